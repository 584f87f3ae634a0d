//go:build unix

package editor

import (
	"errors"
	"os"
	"os/signal"
	"time"

	"github.com/chzyer/readline"
	"golang.org/x/sys/unix"
)

func enableEscapes(*os.File) bool { return true }

// makeRaw uses readline's raw mode because it leaves output processing on, so
// lines that background goroutines print still start at the left.
func makeRaw(in *os.File) error {
	_, err := readline.MakeRaw(int(in.Fd()))
	return err
}

// ready waits until a read would not block. It uses select, since poll does not
// work on macOS terminals.
func (t *Terminal) ready(timeout time.Duration) bool {
	fd := int(t.in.Fd())
	for deadline := time.Now().Add(timeout); ; {
		var readable unix.FdSet
		readable.Set(fd)
		left := unix.NsecToTimeval(int64(max(0, time.Until(deadline))))
		if n, err := unix.Select(fd+1, &readable, nil, nil, &left); !errors.Is(err, unix.EINTR) {
			return n > 0 || err != nil // the read will report the error
		}
	}
}

// suspend stops the job as Ctrl-Z would have, and returns when it is resumed.
func (t *Terminal) suspend() {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, unix.SIGCONT)
	defer signal.Stop(resumed)
	if unix.Kill(0, unix.SIGTSTP) != nil {
		return
	}
	select {
	case <-resumed:
	case <-time.After(200 * time.Millisecond): // with no shell to resume it, a job is not stopped
	}
}
