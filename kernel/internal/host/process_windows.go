package host

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/windows"
)

// inherited returns the handle that Jupyter passed in an environment variable.
func inherited(variable string) (windows.Handle, bool) {
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 64)
	return windows.Handle(n), err == nil && n != 0
}

func signalled(h windows.Handle) bool {
	event, err := windows.WaitForSingleObject(h, windows.INFINITE)
	return err == nil && event == windows.WAIT_OBJECT_0
}

// ParentGone returns a channel that is closed when the program that started the
// kernel ends. Jupyter leaves JPY_PARENT_PID unset for a kernel that should
// outlive it, and the channel is then nil.
func ParentGone() <-chan struct{} {
	parent, ok := inherited("JPY_PARENT_PID")
	if !ok {
		return nil
	}
	gone := make(chan struct{})
	go func() {
		if signalled(parent) {
			close(gone)
		}
	}()
	return gone
}

// OwnsProcessGroup is false: a console's interrupt would reach Jupyter too.
func OwnsProcessGroup() bool { return false }

// InterruptProcessGroup is not possible here.
func InterruptProcessGroup() error { return errors.ErrUnsupported }

// EndChildren does nothing: Windows has no group to signal.
func EndChildren() {}

// OnInterruptEvent calls interrupt each time that Jupyter sets the event which
// stands in for SIGINT.
func OnInterruptEvent(interrupt func()) {
	event, ok := inherited("JPY_INTERRUPT_EVENT")
	if !ok {
		return
	}
	go func() {
		for signalled(event) && windows.ResetEvent(event) == nil {
			interrupt()
		}
	}()
}
