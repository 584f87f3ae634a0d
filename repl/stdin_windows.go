package repl

import "os"

// reopenTerminal returns nil: console reads take no deadline.
func reopenTerminal(*os.File) *os.File { return nil }

func keepInterruptible(*os.File) {}
