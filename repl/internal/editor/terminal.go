package editor

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/chzyer/readline"
	"golang.org/x/term"
)

const (
	bracketedPasteOn  = "\x1b[?2004h"
	bracketedPasteOff = "\x1b[?2004l"
)

// A Terminal is the user's keyboard and screen. On a nil one, FreshLine and EraseLine do nothing.
type Terminal struct {
	in, out   *os.File
	initial   *readline.State
	plain     bool
	cancelled atomic.Bool

	mu     sync.Mutex
	raw    bool
	closed bool

	asked     bool
	abilities Abilities
}

// OpenTerminal takes over stdin, which must be a terminal, until Close. Prompts
// go to stdout if that is a terminal too, and otherwise to stderr.
func OpenTerminal(stdin, stdout, stderr *os.File) (*Terminal, error) {
	initial, err := readline.GetState(int(stdin.Fd()))
	if err != nil {
		return nil, err
	}
	if !IsTerminal(stdout) {
		return &Terminal{in: stdin, out: stderr, initial: initial, plain: true}, nil
	}
	return &Terminal{in: stdin, out: stdout, initial: initial, plain: os.Getenv("TERM") == "dumb" || !enableEscapes(stdout)}, nil
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Plain reports whether escape sequences, colours among them, are to be avoided.
func (t *Terminal) Plain() bool { return t.plain }

func (t *Terminal) makeRaw() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return os.ErrClosed
	}
	if err := makeRaw(t.in); err != nil {
		return err
	}
	t.raw = true
	t.write(bracketedPasteOn)
	return nil
}

// Restore puts the terminal back in the mode it was found in, whatever has
// changed it since.
func (t *Terminal) Restore() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.raw {
		t.write(bracketedPasteOff)
		t.raw = false
	}
	_ = readline.Restore(int(t.in.Fd()), t.initial) // fails only if the terminal is gone
}

// Close restores the terminal for good. It may be called from any goroutine.
func (t *Terminal) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	t.Restore()
}

// FreshLine moves to the start of a line, unless the cursor is at one. A line's
// worth of spaces wraps only if something already stands on the line.
func (t *Terminal) FreshLine() {
	if !t.canDraw() {
		return
	}
	if columns, _, err := term.GetSize(int(t.out.Fd())); err == nil && columns > 0 {
		t.write(strings.Repeat(" ", columns) + "\r\x1b[K")
	}
}

// EraseLine blanks the cursor's line, where that is possible.
func (t *Terminal) EraseLine() {
	if t.canDraw() {
		t.write("\r\x1b[K")
	}
}

// canDraw is false while the input is on the screen.
func (t *Terminal) canDraw() bool {
	if t == nil || t.plain {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.raw
}

// Columns returns the window's width.
func (t *Terminal) Columns() int {
	columns, _ := t.size()
	return columns
}

func (t *Terminal) size() (columns, rows int) {
	columns, rows, err := term.GetSize(int(t.out.Fd()))
	if err != nil || columns <= 0 || rows <= 0 {
		return 80, 24
	}
	return columns, rows
}

// Read reads what the user has typed.
func (t *Terminal) Read(p []byte) (int, error) { return t.in.Read(p) }

// write ignores errors: a terminal that is gone also fails the next read.
func (t *Terminal) write(text string) { _, _ = t.out.WriteString(text) }
