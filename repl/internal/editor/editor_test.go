package editor

import (
	"errors"
	"flag"
	"io"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

const (
	up, down, right, left = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
	home, end             = "\x01", "\x05"
	backspace, del        = "\x7f", "\x1b[3~"
	esc, shiftTab         = "\x1b", "\x1b[Z"
	ctrlC, ctrlD, ctrlG   = "\x03", "\x04", "\x07"
	ctrlK, ctrlO, ctrlR   = "\x0b", "\x0f", "\x12"
	ctrlS, ctrlU, ctrlW   = "\x13", "\x15", "\x17"
	ctrlY                 = "\x19"
)

// bursts is input that arrives in pieces, with a long pause after each.
type bursts struct {
	current string
	later   []string
}

var errNoMoreKeys = errors.New("no more keys")

func (b *bursts) ready(timeout time.Duration) bool {
	return b.current != "" || timeout >= pasteWait && len(b.later) > 0
}

func (b *bursts) Read(p []byte) (int, error) {
	for b.current == "" {
		if len(b.later) == 0 {
			return 0, errNoMoreKeys
		}
		b.current, b.later = b.later[0], b.later[1:]
	}
	n := copy(p, b.current)
	b.current = b.current[n:]
	return n, nil
}

// braces is a language whose text is unfinished while a brace is open.
type braces struct{}

func (braces) NeedsMore(text string) (bool, string) {
	depth := max(0, strings.Count(text, "{")-strings.Count(text, "}"))
	return depth > 0, strings.Repeat("\t", depth)
}

func (braces) Complete(text string, cursor int) (choices []Choice, start, end int) {
	start = strings.LastIndexAny(text[:cursor], " \t\n") + 1
	for _, word := range []string{"Take", "Tan", "Tanh", "größe", "grün"} {
		if strings.HasPrefix(word, text[start:cursor]) {
			choices = append(choices, Choice{Text: word})
		}
	}
	return choices, start, cursor
}

func (braces) Highlight(string) []Span { return nil }

// typed returns text as separate key presses.
func typed(text string) []string { return strings.Split(text, "") }

func keys(groups ...any) (all []string) {
	for _, group := range groups {
		switch group := group.(type) {
		case string:
			all = append(all, group)
		case []string:
			all = append(all, group...)
		}
	}
	return all
}

func nowhere(t *testing.T) *Terminal {
	t.Helper()
	out, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { out.Close() })
	return &Terminal{out: out}
}

// press returns the text after the keys, with ‸ at the cursor or ⏎ if it was finished.
func press(term *Terminal, input *bursts) (string, error) {
	e := New(term, braces{}, &History{entries: []string{"x := 1", "if x {\n\ty()\n}", "x + 2", "z"}})
	e.keys.source = input
	e.mu.Lock()
	err := e.edit()
	text, cursor := e.buf.text(), e.buf.cursor()
	switch {
	case err == nil:
		return text + "⏎", nil
	case errors.Is(err, errNoMoreKeys):
		return text[:cursor] + "‸" + text[cursor:], nil
	}
	return text, err
}

func TestKeys(t *testing.T) {
	const block = "if a {\n\tb\t// c\n\n\t\td\n}"
	term := nowhere(t)
	for _, c := range []struct {
		name string
		keys []string
		want string
	}{
		{"insert", keys(typed("é世c"), left, left, "b", end, "d", home, "a"), "a‸éb世cd"},
		{"delete", keys(typed("aé世b"), left, backspace, left, del, ctrlD, del), "a‸"},
		{"Delete on nothing", keys(del), "‸"},
		{"unknown sequences", keys("a", "\x1b[15;2~", "\x1bOP", "\x1bx", "\x00", "b"), "ab‸"},
		{"bad UTF-8", keys("\xc3", "a"), "\ufffda‸"},
		{"kill and yank", keys(typed("ab cd"), ctrlW, home, ctrlY, ctrlK, ctrlU), "‸"},
		{"kill the first word", keys(typed("ab cd"), home, right, right, ctrlW, end, ctrlY), " cdab‸"},
		{"kill a middle word", keys(typed("a bc d"), left, left, ctrlW), "a ‸ d"},
		{"transpose", keys("a", "\x14", "b", "\x14"), "ba‸"},
		{"words", keys(typed("ab cd ef"), "\x1b[1;5D", "\x1bb"), "ab ‸cd ef"},

		{"indent", keys(typed("{\r{\ra\r}\r}\r")), "{\n\t{\n\t\ta\n\t}\n}⏎"},
		{"indent by hand", keys("\t", "\t", shiftTab, "a"), "\ta‸"},
		{"Enter inside the last line", keys(typed("ab"), left, "\r"), "ab⏎"},
		{"Enter on an earlier line", keys("a", ctrlO, "b", up, "\r"), "a\n‸\nb"},
		{"Alt-Enter", keys("{", "\x1b\r"), "{⏎"},
		{"join lines", keys("a", ctrlO, "b", ctrlO, "c", home, backspace, up, ctrlK), "a‸bc"},
		{"cross lines", keys("a", ctrlO, "b", left, left, "c", right), "ac\n‸b"},
		{"keep the column", keys(typed("\t世b"), ctrlO, typed("123456"), up), "\t世‸b\n123456"},

		{"paste", keys("\x1b[200~" + block + "\n\x1b[201~"), block + "\n‸"},
		{"paste in pieces", keys("\x1b[200~a\r", "\nb\r\x03c\x1b[2", "01~\r"), "a\nb\nc⏎"},
		{"paste after an indent", keys(typed("{\r"), "\x1b[200~\ta\x1b[201~"), "{\n\ta‸"},
		{"paste with no end", keys("\x1b[200~a\rb"), "a\nb‸"},
		{"bare paste", keys(strings.ReplaceAll(block, "\n", "\r") + "\r"), block + "⏎"},
		{"bare paste with CRLF", keys(strings.ReplaceAll(block, "\n", "\r\n")), block + "‸"},
		{"bare paste by lines", keys("{\r", "\ta\r", "}\r"), "{\n\ta\n}⏎"},

		{"one completion", keys(typed("a grö b"), left, left, "\t"), "a größe‸ b"},
		{"shared prefix", keys(typed("g\t")), "gr‸"},
		{"no completion", keys(typed("q\t")), "q‸"},
		{"cycle", keys(typed("T\t\t\t(")), "Tan(‸"},
		{"cycle back", keys(typed("T\t"), shiftTab), "Tanh‸"},
		{"accept", keys(typed("T\t\t\r")), "Take‸"},
		{"run with nothing chosen", keys(typed("T\t\r")), "Ta⏎"},
		{"abandon the menu", keys(typed("T\t\t"), esc), "Ta‸"},

		{"recall", keys(up, up), "x + 2‸"},
		{"recall several lines", keys(up, up, up, "\r"), "if x {\n\ty()\n}⏎"},
		{"move through a recalled entry", keys(up, up, up, up, up, up, up), "x := 1‸"},
		{"recall by prefix", keys("x", up, up), "x := 1‸"},
		{"back to the draft", keys("x", up, up, down, down, down), "x‸"},
		{"search", keys(ctrlR, typed("y(")), "if x {\n\t‸y()\n}"},
		{"search again", keys(ctrlR, "x", ctrlR, ctrlR, ctrlR, ctrlS, "\r"), "if ‸x {\n\ty()\n}"},
		{"search then edit", keys(ctrlR, typed(":=q"), backspace, end, "0"), "x := 10‸"},
		{"abandon a search", keys("a", ctrlR, "x", ctrlG), "a‸"},
	} {
		if got, err := press(term, &bursts{later: c.keys}); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestLeavingKeys(t *testing.T) {
	if _, err := press(nowhere(t), &bursts{later: keys(typed("{\r"), ctrlC)}); !errors.Is(err, ErrCancelled) {
		t.Errorf("Ctrl-C: got %v", err)
	}
	if _, err := press(nowhere(t), &bursts{later: keys("a", backspace, ctrlD)}); !errors.Is(err, io.EOF) {
		t.Errorf("Ctrl-D: got %v", err)
	}
}

func TestLaterInputIsLeftUnread(t *testing.T) {
	input := &bursts{current: "read()\ranswer\r"}
	if got, _ := press(nowhere(t), input); got != "read()⏎" || input.current != "answer\r" {
		t.Errorf("got %q, leaving %q", got, input.current)
	}
}

func TestAnyKeysLeaveValidText(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	term := nowhere(t)
	anyKey := rapid.SampledFrom(keys(typed("Tgx é世{}\t\x14\x0c"), up, down, left, right, home, end, backspace, del, esc, shiftTab,
		ctrlG, ctrlK, ctrlO, ctrlR, ctrlS, ctrlU, ctrlW, ctrlY, "\x1bb", "\x1bf", "\x1bd", "\x1b[5~", "\x1b[200~a\rb\x1b[201~"))
	rapid.Check(t, func(t *rapid.T) {
		if got, err := press(term, &bursts{later: rapid.SliceOfN(anyKey, 30, 80).Draw(t, "keys")}); err != nil || !utf8.ValidString(got) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
