package session

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/display"
)

// printer is a frontend that writes everything to standard output, in order.
type printer struct{}

func text(data display.Data) any { return data.Data[display.MIMETypeText] }

func (printer) Result(data display.Data)     { fmt.Println("=>", text(data)) }
func (printer) ClearOutput(wait bool)        { fmt.Println("clear, wait:", wait) }
func (printer) Page(page string)             { fmt.Println(strings.TrimSpace(page)) }
func (printer) MemoryLine(data display.Data) { fmt.Println(text(data)) }
func (printer) Display(data display.Data, update bool) {
	fmt.Println(map[bool]string{false: "display:", true: "update:"}[update], text(data))
}

// A notebook is a session whose output is captured.
type notebook struct {
	*Session
	t      *testing.T
	output *os.File
}

// engineUnderTest is empty except within TestOnYaegi.
var engineUnderTest string

func newNotebook(t *testing.T, options Options) *notebook {
	t.Helper()
	path := t.TempDir() + "/output"
	writer, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	options.Engine = engineUnderTest
	s, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout, os.Stderr = writer, writer
	t.Cleanup(func() {
		s.Close()
		os.Stdout, os.Stderr = stdout, stderr
		writer.Close()
		reader.Close()
	})
	return &notebook{s, t, reader}
}

// run returns all that a cell printed, followed by its error.
func (n *notebook) run(code string) string {
	failure := n.Execute(Cell{Code: code}, printer{})
	printed, err := io.ReadAll(n.output)
	if err != nil {
		n.t.Error(err)
	}
	if failure != nil {
		return string(printed) + strings.Join(append([]string{failure.Error()}, failure.Trace...), "\n") + "\n"
	}
	return string(printed)
}

// expect runs a cell and compares its output with want, in which "..." stands
// for any text within a line, and a line of "......" for any lines.
func (n *notebook) expect(code, want string) {
	n.t.Helper()
	if got := n.run(code); !matches(got, want) {
		n.t.Errorf("cell %d:\n%s\n--- got\n%s--- want\n%s", n.NextCount()-1, code, got, want)
	}
}

func matches(got, want string) bool {
	if want != "" && !strings.HasSuffix(want, "\n") {
		want += "\n"
	}
	pattern := strings.NewReplacer(`\.\.\.\.\.\.`+"\n", `(?:.*\n)*`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(want))
	return regexp.MustCompile(`\A` + pattern + `\z`).MatchString(got)
}
