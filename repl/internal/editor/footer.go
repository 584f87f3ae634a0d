package editor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"
)

// A Footer is some lines at the foot of a terminal. They lie outside its scrolling
// region, so whatever else is printed, by anyone, neither spoils them nor is drawn
// over. A nil Footer shows nothing.
type Footer struct {
	out *os.File

	mu     sync.Mutex
	lines  []string
	rows   int // of the terminal, when they were drawn
	closed bool
}

const (
	saveCursor, restoreCursor = "\x1b7", "\x1b8"
	wrapOff, wrapOn           = "\x1b[?7l", "\x1b[?7h"
	wholeScreenScrolls        = "\x1b[r"
	eraseBelow                = "\x1b[J"
	// lineFeed keeps the column.
	lineFeed = "\x1bD"
)

// NewFooter returns nil unless out is a terminal that takes escape sequences.
func NewFooter(out *os.File) *Footer {
	if !IsTerminal(out) || os.Getenv("TERM") == "dumb" || !enableEscapes(out) {
		return nil
	}
	return &Footer{out: out}
}

// Show replaces the lines. With none, the terminal is as it was.
func (f *Footer) Show(lines []string) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	columns, rows, err := term.GetSize(int(f.out.Fd()))
	if err != nil || f.closed {
		lines = nil
	}
	lines = slices.Clone(lines[len(lines)-min(len(lines), rows*3/4, max(rows-2, 0)):])
	for i, line := range lines {
		lines[i] = cutTo(line, columns)
	}
	if rows == f.rows && slices.Equal(lines, f.lines) {
		return
	}
	// All goes in one write, so that no other can come between its steps.
	var text strings.Builder
	if len(lines) != len(f.lines) || rows != f.rows {
		if len(f.lines) > 0 {
			text.WriteString(saveCursor + wholeScreenScrolls + restoreCursor + eraseBelow)
		}
		if n := len(lines); n > 0 {
			fmt.Fprintf(&text, "%s\x1b[%dA%s\x1b[1;%dr%s", strings.Repeat(lineFeed, n), n, saveCursor, rows-n, restoreCursor)
		}
	}
	if len(lines) > 0 {
		text.WriteString(saveCursor + wrapOff)
		for i, line := range lines {
			fmt.Fprintf(&text, "\x1b[%d;1H\x1b[K%s", rows-len(lines)+i+1, line)
		}
		text.WriteString(wrapOn + restoreCursor)
	}
	f.lines, f.rows = lines, rows
	_, _ = f.out.WriteString(text.String()) // a terminal that is gone needs no footer
}

// cutTo marks where a line is cut. The terminal would put its last character there
// instead, and so turn 0.521 into 0.1. A line with escape sequences is left to it.
func cutTo(line string, columns int) string {
	if strings.Contains(line, "\x1b") || textWidth(line) <= columns {
		return line
	}
	used := 0
	for i, r := range line {
		_, n := glyph(r, used)
		if used += n; used >= columns {
			return line[:i] + "…"
		}
	}
	return line
}

// Close takes the footer away for good. It may be called from any goroutine.
func (f *Footer) Close() {
	if f != nil {
		f.mu.Lock()
		f.closed = true
		f.mu.Unlock()
		f.Show(nil)
	}
}
