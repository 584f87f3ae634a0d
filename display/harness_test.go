package display_test

import (
	"encoding/base64"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/show/output"
)

// A notebook keeps what is shown.
type notebook struct {
	mu      sync.Mutex
	shown   []display.Data
	updates int
	visible []display.Data // what a front end would have left
}

func newNotebook(t *testing.T) *notebook {
	n, before := new(notebook), output.Current()
	output.Use(n)
	t.Cleanup(func() {
		output.Flush()
		output.Use(before)
	})
	return n
}

func (n *notebook) ShowsMarkup() {}
func (n *notebook) ClearOutput(bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.visible = nil
}

func (n *notebook) Display(data display.Data, update bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.shown = append(n.shown, data); update {
		n.updates++
	} else {
		n.visible = append(n.visible, data)
	}
	for i, old := range n.visible {
		if id := data.Transient[output.ID]; id != nil && id == old.Transient[output.ID] {
			n.visible[i] = data
		}
	}
}

// wantVisible takes a part of the text of each display that should be left.
func (n *notebook) wantVisible(t *testing.T, parts ...string) {
	t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.visible) != len(parts) {
		t.Fatalf("%d displays are left, want %q", len(n.visible), parts)
	}
	for i, part := range parts {
		contains(t, text(n.visible[i]), part)
	}
}

func (n *notebook) last() display.Data {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.shown[len(n.shown)-1]
}

func (n *notebook) show(value any) display.Data {
	display.Show(value)
	return n.last()
}

func text(data display.Data) string { return data.Data[display.MIMETypeText].(string) }
func html(data display.Data) string { return data.Data[display.MIMETypeHTML].(string) }

func contains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%.3000s", want, got)
		}
	}
}

func panics(t *testing.T, want string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		contains(t, fmt.Sprint(recover()), want)
	}()
	f()
}

// hostile would be markup, or would move a terminal's cursor, if it did not stay text.
const hostile = `"><script>&x</script>` + "\x1b[2J\x00"

var embeddedSVG = regexp.MustCompile(`data:image/svg\+xml;base64,([^"]*)`)

// readMarkup checks that markup is well formed and has no other tags than gox
// writes, and returns its text.
func readMarkup(t *testing.T, markup string) string {
	t.Helper()
	for _, match := range embeddedSVG.FindAllStringSubmatch(markup, -1) {
		svg, _ := base64.StdEncoding.DecodeString(match[1])
		readMarkup(t, string(svg))
	}
	tags := strings.Fields("div span b table thead tbody tr th td img svg g path circle text image")
	decoder := xml.NewDecoder(strings.NewReader(regexp.MustCompile(`<img[^>]*>`).ReplaceAllString(markup, "$0</img>")))
	var all strings.Builder
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all.String()
		} else if err != nil {
			t.Fatalf("%v in %.3000s", err, markup)
		}
		switch token := token.(type) {
		case xml.CharData:
			all.WriteString(string(token) + "|")
		case xml.StartElement:
			if !slices.Contains(tags, token.Name.Local) {
				t.Errorf("there is a <%s>", token.Name.Local)
			}
		}
	}
}
