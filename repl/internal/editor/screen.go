package editor

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// A Style is the parameters of an ANSI graphic rendition, such as "1;32". The
// empty one is plain text.
type Style string

// Apply returns text in the style.
func (s Style) Apply(text string) string {
	if s == "" || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

const (
	tabWidth = 4
	noWrap   = math.MaxInt
)

// glyph returns what to print for r in the given column of its line, and how
// many columns that takes.
func glyph(r rune, column int) (string, int) {
	switch kind := width.LookupRune(r).Kind(); {
	case r == '\t':
		n := tabWidth - column%tabWidth
		return strings.Repeat(" ", n), n
	case unicode.IsControl(r):
		return "\ufffd", 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return string(r), 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return string(r), 2
	}
	return string(r), 1
}

func textWidth(text string) (columns int) {
	for _, r := range text {
		_, n := glyph(r, columns)
		columns += n
	}
	return columns
}

// A row is one line of the screen. None reaches the last column, where
// terminals disagree about when the cursor wraps.
type row struct {
	text  []byte
	width int
	style Style // in force at the end of text
}

func (r *row) add(text string, width int, style Style) {
	if style != r.style {
		r.text = []byte(r.String())
		if r.style = style; style != "" {
			r.text = fmt.Appendf(r.text, "\x1b[%sm", style)
		}
	}
	r.text = append(r.text, text...)
	r.width += width
}

// addClipped adds as much of text as fits on a screen that wide.
func (r *row) addClipped(text string, style Style, columns int) {
	for _, c := range text {
		shown, n := glyph(c, r.width)
		if r.width+n >= columns {
			return
		}
		r.add(shown, n, style)
	}
}

func (r *row) String() string {
	if r.style != "" {
		return string(r.text) + "\x1b[0m"
	}
	return string(r.text)
}

func plainRow(text string, style Style, columns int) (r row) {
	r.addClipped(text, style, columns)
	return r
}

// A frame is what the editor shows.
type frame struct {
	rows                    []row
	cursorRow, cursorColumn int
	footer                  []row // stays in view beneath the text
}

// layOut breaks text into rows for a screen that wide.
func layOut(prompt Prompt, text string, cursor int, spans []Span, columns int) frame {
	styles := make([]Style, len(text))
	for _, span := range spans {
		for i := max(span.Start, 0); i < min(span.End, len(text)); i++ {
			styles[i] = span.Style
		}
	}
	var f frame
	current := plainRow(prompt.First, prompt.Style, columns)
	column := 0 // in the line of text, which tab stops follow
	for i, r := range text + "\n" {
		shown, n := glyph(r, column)
		if r != '\n' && current.width+n >= columns && current.width > 0 {
			f.rows, current = append(f.rows, current), row{}
		}
		if i == cursor {
			f.cursorRow, f.cursorColumn = len(f.rows), current.width
		}
		if r == '\n' {
			f.rows, current = append(f.rows, current), plainRow(prompt.Next, prompt.Style, columns)
			column = 0
			continue
		}
		current.add(shown, n, styles[i])
		column += n
	}
	return f
}

// A screen remembers the last frame drawn, so as to draw the next over it. Its
// methods return what to send to the terminal.
type screen struct {
	// widths are those of the rows above the cursor, then the cursor's column.
	widths []int
	top    int // the first row in view, of a text taller than the terminal
}

// erase removes the last frame, and leaves the cursor where that began.
func (s *screen) erase(columns int) string {
	up := 0
	for _, width := range s.widths {
		up += 1 + max(0, width-1)/columns // a window made narrower has wrapped the row
	}
	s.widths = nil
	return "\r" + move(up-1, 'A') + "\x1b[J"
}

func (s *screen) draw(f frame, columns, height int) string {
	footer := f.footer[:min(len(f.footer), height-1)]
	inView := min(len(f.rows), height-len(footer))
	s.top = max(min(s.top, f.cursorRow, len(f.rows)-inView), f.cursorRow-inView+1)
	rows := slices.Concat(f.rows[s.top:s.top+inView], footer)
	cursorRow := f.cursorRow - s.top

	out := s.erase(columns) + joinRows(rows) + move(len(rows)-1-cursorRow, 'A') + "\r" + move(f.cursorColumn, 'C')
	for _, r := range rows[:cursorRow] {
		s.widths = append(s.widths, r.width)
	}
	s.widths = append(s.widths, f.cursorColumn)
	return out
}

// finish draws a frame that is never to be erased.
func (s *screen) finish(f frame, columns int) string {
	s.top = 0
	return s.erase(columns) + joinRows(f.rows)
}

func (s *screen) clear() string {
	s.widths = nil
	return "\x1b[H\x1b[2J"
}

func joinRows(rows []row) string {
	texts := make([]string, len(rows))
	for i := range rows {
		texts[i] = rows[i].String()
	}
	return strings.Join(texts, "\r\n")
}

// move returns the sequence that moves the cursor n cells up ('A') or right ('C').
func move(n int, direction byte) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf("\x1b[%d%c", n, direction)
}
