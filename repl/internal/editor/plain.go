package editor

import (
	"errors"
	"io"
	"strings"
	"time"
)

// cancelCheckInterval is how soon a line-by-line read notices Cancel.
const cancelCheckInterval = 50 * time.Millisecond

// Cancel tells a reader of an interrupt signal, which is how Ctrl-C arrives
// when the terminal is not raw. It may be called from any goroutine.
func (t *Terminal) Cancel() { t.cancelled.Store(true) }

// Confirm asks a question whose default answer, which Ctrl-D also gives, is yes.
func (t *Terminal) Confirm(question string) bool {
	for {
		answer, err := New(t, noLanguage{}, &History{}).ReadCell(Prompt{First: question})
		if err != nil {
			return !errors.Is(err, ErrCancelled)
		}
		switch strings.ToLower(strings.TrimSpace(answer)) {
		case "", "y", "yes":
			return true
		case "n", "no":
			return false
		}
	}
}

type noLanguage struct{}

func (noLanguage) NeedsMore(string) (bool, string)           { return false, "" }
func (noLanguage) Complete(string, int) ([]Choice, int, int) { return nil, 0, 0 }
func (noLanguage) Highlight(string) []Span                   { return nil }

// readPlain reads a cell where the screen cannot be drawn on, leaving the
// editing of each line to the terminal driver.
func (e *Editor) readPlain(prompt Prompt) (string, error) {
	text, err := e.readLine(prompt.First)
	for err == nil {
		if more, _ := e.lang.NeedsMore(text); !more {
			break
		}
		var line string
		if line, err = e.readLine(prompt.Next); errors.Is(err, io.EOF) {
			err = ErrCancelled
		}
		text += "\n" + line
	}
	return strings.TrimRight(text, " \t\n"), err
}

func (e *Editor) readLine(prompt string) (string, error) {
	e.term.cancelled.Store(false)
	e.term.write(prompt)
	var line []byte
	for {
		for !e.term.ready(cancelCheckInterval) {
			if e.term.cancelled.Load() {
				e.term.write("\n")
				return "", ErrCancelled
			}
		}
		c, err := e.keys.readByte()
		if err != nil {
			e.term.write("\n")
			return "", err
		}
		if c == '\n' {
			return strings.TrimSuffix(string(line), "\r"), nil
		}
		line = append(line, c)
	}
}
