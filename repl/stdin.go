package repl

import (
	"os"
	"time"
)

// A cellInput is the os.Stdin that cells see: the terminal, opened again so that
// a read can be broken off. Otherwise a read that outlives its cell, such as an
// interrupted fmt.Scan, would go on taking keys from the prompt.
type cellInput struct {
	original *os.File
	lent     *os.File // nil if the terminal cannot be opened again; cells then share original
}

func lendStdin() *cellInput {
	in := &cellInput{original: os.Stdin, lent: reopenTerminal(os.Stdin)}
	if in.lent != nil {
		os.Stdin = in.lent
	}
	return in
}

// allow lets reads wait for input.
func (in *cellInput) allow() {
	keepInterruptible(in.lent)
	_ = in.lent.SetReadDeadline(time.Time{}) // fails only if there is no such file, or a cell closed it
}

// revoke fails every read, waiting or to come, until allow.
func (in *cellInput) revoke() { _ = in.lent.SetReadDeadline(time.Now()) }

func (in *cellInput) close() {
	if in.lent != nil {
		os.Stdin = in.original
		in.lent.Close()
	}
}
