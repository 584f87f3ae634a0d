//go:build unix

package stdio

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// An outputPipe stands in for descriptor 1 or 2. Its ends stay out of Go's
// poller, which would wake for every write.
type outputPipe struct {
	target, saved int
	r, w          int
}

func duplicate(fd int) (int, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	return copied, os.NewSyscallError("dup", err)
}

// newPipe returns a pipe that children do not inherit, with a read end that never blocks.
func newPipe() (r, w int, err error) {
	var ends [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(ends[:]); err != nil {
		return 0, 0, os.NewSyscallError("pipe", err)
	}
	unix.CloseOnExec(ends[0])
	unix.CloseOnExec(ends[1])
	return ends[0], ends[1], os.NewSyscallError("fcntl", unix.SetNonblock(ends[0], true))
}

func openLog() (*os.File, error) {
	fd, err := duplicate(2)
	if err != nil {
		return nil, err
	}
	log := os.NewFile(uintptr(fd), "log")
	return log, sendCrashesTo(log)
}

func (p *outputPipe) open() (err error) {
	if p.r, p.w, err = newPipe(); err == nil {
		resizePipe(p.w, BatchSize)
	}
	return err
}

func (p *outputPipe) replace(target int) (err error) {
	if p.saved, err = duplicate(target); err != nil {
		return err
	}
	p.target = target
	return os.NewSyscallError("dup2", unix.Dup2(p.w, target))
}

func (p *outputPipe) writer(name string) (*os.File, error) {
	fd, err := duplicate(p.w)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (p *outputPipe) restore() {
	if p.target != 0 {
		_ = unix.Dup2(p.saved, p.target) // both are open, and there is nowhere to report
		unix.Close(p.saved)
	}
	unix.Close(p.w)
}

// read takes what the pipe holds, which may be nothing.
func (p *outputPipe) read(buffer []byte) int {
	for {
		if n, err := unix.Read(p.r, buffer); !errors.Is(err, unix.EINTR) {
			return max(n, 0)
		}
	}
}

// firstReadable waits until a or b has text, and returns 0 for a or 1 for b.
func firstReadable(a, b *outputPipe) int {
	fds := []unix.PollFd{{Fd: int32(a.r), Events: unix.POLLIN}, {Fd: int32(b.r), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	if fds[0].Revents == 0 {
		return 1
	}
	return 0
}
