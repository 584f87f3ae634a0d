//go:build unix

package repl

import (
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// reopenTerminal returns a file for the same terminal that honours deadlines,
// or nil. A duplicate would not do: its non-blocking mode would be the shell's too.
func reopenTerminal(terminal *os.File) *os.File {
	info, err := terminal.Stat()
	if err != nil {
		return nil
	}
	paths := []string{"/proc/self/fd/0"}
	if _, err := os.Stat(paths[0]); err != nil {
		paths, _ = filepath.Glob("/dev/tty?*")
	}
	for _, path := range paths {
		if other, err := os.Stat(path); err != nil || !os.SameFile(info, other) {
			continue
		}
		file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
		if err == nil && file.SetReadDeadline(time.Time{}) == nil {
			return file
		}
		file.Close()
	}
	return nil
}

// keepInterruptible undoes the blocking mode that a file is put in when a cell
// hands it to a child process.
func keepInterruptible(file *os.File) {
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = syscall.SetNonblock(int(fd), true) }) // reads then merely block
	}
}
