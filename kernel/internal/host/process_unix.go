//go:build unix

package host

import (
	"errors"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// ParentGone returns a channel that is closed when the program that started the
// kernel ends. Jupyter leaves JPY_PARENT_PID unset for a kernel that should
// outlive it, and the channel is then nil.
func ParentGone() <-chan struct{} {
	jupyter, err := strconv.Atoi(os.Getenv("JPY_PARENT_PID"))
	if err != nil || jupyter <= 1 {
		return nil
	}
	exists := func() bool { return !errors.Is(unix.Kill(jupyter, 0), unix.ESRCH) }
	// A wrapper may stand between, and may put Jupyter out of sight in another namespace.
	parent, visible := os.Getppid(), exists()
	orphaned := !visible && parent == 1
	gone := make(chan struct{})
	go func() {
		for !orphaned && os.Getppid() == parent && (!visible || exists()) {
			time.Sleep(250 * time.Millisecond)
		}
		close(gone)
	}()
	return gone
}

// OwnsProcessGroup reports whether the rest of the kernel's process group are
// all its descendants, as they are when Jupyter starts it.
func OwnsProcessGroup() bool {
	session, err := unix.Getsid(0)
	return err == nil && session == os.Getpid()
}

// InterruptProcessGroup sends SIGINT to the group, the kernel included.
func InterruptProcessGroup() error { return unix.Kill(0, unix.SIGINT) }

// EndChildren asks the processes that cells have left running to end. It is for
// a kernel on its way out: SIGTERM stays ignored.
func EndChildren() {
	if OwnsProcessGroup() {
		signal.Ignore(unix.SIGTERM)
		_ = unix.Kill(0, unix.SIGTERM) // nothing more can be done for one that is out of reach
	}
}

// OnInterruptEvent is for Windows; here an interrupt comes as SIGINT.
func OnInterruptEvent(func()) {}
