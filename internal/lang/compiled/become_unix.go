//go:build !windows

package compiled

import (
	"os"
	"syscall"
)

// become runs another program in this one's place. It returns only if it cannot.
func become(program string) error { return syscall.Exec(program, os.Args, os.Environ()) }
