package session

import (
	"fmt"

	"github.com/gox-notebook/gox/display"
)

// Options are fixed for the life of a session.
type Options struct {
	// Args is what os.Args holds for the user's code; nil leaves it alone.
	Args []string
	// NoMemoryLine starts the session as after "%mem auto off".
	NoMemoryLine bool
	// Script ends the run as a Go program's would end: os.Exit and a panic in
	// any goroutine fail the running cell.
	Script bool
	// Engine is one of Engines, or empty for the first.
	Engine string
}

// A Cell is one piece of input.
type Cell struct {
	Code string
	// File and Line place the cell's first line in a script. With no File,
	// positions read "cell N".
	File string
	Line int
	// Dir is where go:embed finds files, if not in the current directory.
	Dir string
	// Silent cells take no execution count, stay out of the history, and show
	// neither a result nor the memory line.
	Silent bool
	// Interrupted, if set, is asked once Interrupt can reach the cell, so that an
	// interrupt that came a moment too early is not lost.
	Interrupted func() bool
}

// A Frontend shows what a session produces. Printed text is not sent here: the
// user's code and the magics write to os.Stdout and os.Stderr. Background
// goroutines keep using the frontend of the latest cell, from any goroutine.
type Frontend interface {
	// Result shows the value of the cell's last expression.
	Result(data display.Data)
	// Display shows a bundle. With update set, it replaces the earlier one that
	// has the same Transient["display_id"].
	Display(data display.Data, update bool)
	// ClearOutput erases the cell's output; with wait, when more arrives.
	ClearOutput(wait bool)
	// Page shows help, such as the answer to "name?".
	Page(text string)
	// MemoryLine shows the lines that follow a cell, one for each device in use.
	MemoryLine(data display.Data)
}

// The names that an Error can have.
const (
	CompileError = "CompileError"
	Panic        = "Panic"
	OutOfMemory  = "OutOfMemoryError"
	Interrupted  = "Interrupted"
	MagicError   = "MagicError"
	Exit         = "Exit"
)

// An Error is why a cell stopped. It holds only text, never the user's values.
type Error struct {
	Name    string
	Message string   // complete, with its position where there is one
	Trace   []string // lines to show beneath the message, innermost frame first
	Status  int      // what a script exits with: 1, 130 if interrupted, or os.Exit's argument
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s", e.Name, e.Message) }

// Completeness says whether input can run as it is. The values are Jupyter's.
type Completeness string

// The answers of IsComplete.
const (
	Complete   Completeness = "complete"
	Incomplete Completeness = "incomplete"
	Invalid    Completeness = "invalid"
)

// A HistoryEntry is one cell that has run.
type HistoryEntry struct {
	Count int
	Code  string
}
