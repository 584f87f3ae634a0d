package editor

import (
	"io"
	"strings"
)

// maxUnfinished is how much of a line is kept back, in bytes. A picture is one line.
const maxUnfinished = 64 << 20

// An unfinishedLine waits for its end, since the input starts a line of its own.
type unfinishedLine struct {
	to   io.Writer
	text strings.Builder
}

// Interject writes text to a stream on the terminal, above the input if there is
// one, which stays as it is. It may be called from any goroutine.
func (e *Editor) Interject(to io.Writer, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.reading {
		_, _ = io.WriteString(to, text) // there is nowhere to report
		return
	}
	end := strings.LastIndexByte(text, '\n') + 1
	if end > 0 || e.unfinished.text.Len() > maxUnfinished || e.unfinished.text.Len() > 0 && e.unfinished.to != to {
		e.printAbove(to, text[:end])
		e.draw()
	}
	e.unfinished.to = to
	e.unfinished.text.WriteString(text[end:])
}

// printAbove erases the input, and writes what was kept back and then whole lines.
func (e *Editor) printAbove(to io.Writer, lines string) {
	columns, _ := e.term.size()
	e.term.write(e.screen.erase(columns))
	if held := &e.unfinished; held.text.Len() > 0 {
		if held.to != to || lines == "" {
			held.text.WriteByte('\n')
		}
		_, _ = io.WriteString(held.to, held.text.String())
		held.text.Reset()
	}
	if lines != "" {
		_, _ = io.WriteString(to, lines)
	}
}
