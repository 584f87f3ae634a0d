// Package stdio takes over the process's standard streams, for a kernel, for a
// run that writes a notebook, or while the REPL's user types.
//
// Invariants:
//   - os.Stdin, os.Stdout and os.Stderr keep their addresses, so whatever stored
//     one, such as package log or an earlier cell's bufio.Reader, follows along.
//   - Printed text waits in a pipe of fixed size. A writer that outruns the
//     reader blocks; nothing else buffers it.
//   - A fatal runtime error goes to the original standard error.
package stdio

import "os"

// redirect makes std stand for the same open file as f. A File is one pointer, so
// a goroutine that is using std sees either the old file or the new.
//
//go:norace
//go:noinline
func redirect(std, f *os.File) { *std = *f }
