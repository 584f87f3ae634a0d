//go:build unix

package stdio

import (
	"os"
	"reflect"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// newInputPipe returns a pipe whose ends are both in Go's poller. Those of
// os.Pipe would leave it as soon as a cell called os.Stdin.Fd.
func newInputPipe() (r, w *os.File, err error) {
	readEnd, writeEnd, err := newPipe()
	if err == nil {
		err = unix.SetNonblock(writeEnd, true)
	}
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(readEnd), "/dev/stdin"), os.NewFile(uintptr(writeEnd), "|stdin"), nil
}

// pollDesc mirrors the start of the runtime's record of a polled descriptor.
// The tests of Input hold it to the real layout.
type pollDesc struct {
	_      uintptr
	fd     uintptr
	_      uintptr
	_      uint32
	reader atomic.Uintptr // a parked goroutine, or a state of at most pdWait
}

const pdWait = 2

// readerIsBlocked reports whether a goroutine waits in r.Read for bytes that are not
// there. Only the pipe's one writer may ask. The poller's record is exact, where
// the file's read lock is also held by a read that has just been satisfied.
func readerIsBlocked(r *os.File) (waiting bool) {
	raw, err := r.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { // fails only if the cell closed its input
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); n != 0 || err != nil {
			return
		}
		field := reflect.ValueOf(r).Elem().FieldByName("pfd").FieldByName("pd").FieldByName("runtimeCtx")
		desc := *(**pollDesc)(unsafe.Pointer(field.UnsafeAddr()))
		waiting = desc != nil && desc.fd == fd && desc.reader.Load() > pdWait
	})
	return waiting
}
