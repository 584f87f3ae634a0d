package editor

import (
	"strings"
	"testing"
)

func TestLayOut(t *testing.T) {
	prompt := Prompt{First: "> ", Next: ". "}
	for _, c := range []struct {
		text, want  string
		row, column int
	}{
		{"‸", "> ", 0, 2},
		{"a\tb\n\t‸c", "> a   b|.     c", 1, 6},
		{"abcde‸", "> abcde", 0, 7},
		{"abcde‸f", "> abcde|f", 1, 0},
		{"世界😀‸x", "> 世界|😀x", 1, 2},
		{"e\u0301‸\x1b", "> e\u0301\ufffd", 0, 3},
	} {
		before, after, _ := strings.Cut(c.text, "‸")
		f := layOut(prompt, before+after, len(before), nil, 8)
		if got := strings.ReplaceAll(joinRows(f.rows), "\r\n", "|"); got != c.want || f.cursorRow != c.row || f.cursorColumn != c.column {
			t.Errorf("%q: got %q at %d,%d; want %q at %d,%d", c.text, got, f.cursorRow, f.cursorColumn, c.want, c.row, c.column)
		}
	}
}

func TestStyleEndsWithEachRow(t *testing.T) {
	f := layOut(Prompt{First: ">", Next: ".", Style: "32"}, "a`b\nc`", 0, []Span{{1, 6, "33"}}, 80)
	if got, want := joinRows(f.rows), "\x1b[32m>\x1b[0ma\x1b[33m`b\x1b[0m\r\n\x1b[32m.\x1b[0m\x1b[33mc`\x1b[0m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFooterLinesAreCutWithAMark(t *testing.T) {
	for line, want := range map[string]string{"loss 0.5": "loss 0.5", "loss 0.521": "loss 0.…", "世界世界世": "世界世…"} {
		if got := cutTo(line, 8); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestMenuPages(t *testing.T) {
	m := &menu{selected: 4}
	for _, text := range strings.Fields("a bb c d e f g") {
		m.choices = append(m.choices, Choice{text, "about " + text})
	}
	if got, want := joinRows(m.rows(10, 3)), "\x1b[7me\x1b[0m   f\r\ng\r\n(5-7 of 7"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
