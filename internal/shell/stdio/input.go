package stdio

import (
	"context"
	"os"
	"sync"
	"time"
)

// How often a running cell is checked for a waiting reader.
const (
	firstCheck   = time.Millisecond
	slowestCheck = 25 * time.Millisecond
)

// An Asker gets more input for a waiting reader. It returns false for end of
// file, and must return when ctx is done.
type Asker func(ctx context.Context) (text string, ok bool)

// An Input is os.Stdin as a new pipe for each cell. Between cells it is at end
// of file. The zero Input has not yet touched os.Stdin.
type Input struct {
	mu       sync.Mutex
	std      *os.File
	original os.File
	r, w     *os.File
	stop     context.CancelFunc
}

// Begin gives a cell its standard input. It calls ask, on another goroutine,
// whenever a read waits with nothing left to take. With a nil ask the input is empty.
func (in *Input) Begin(ask Asker) error {
	r, w, err := newInputPipe()
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.std == nil {
		in.std, in.original = os.Stdin, *os.Stdin
	}
	redirect(in.std, r)
	if in.r != nil {
		in.end()
		in.r.Close()
	}
	ctx, stop := context.WithCancel(context.Background())
	in.r, in.w, in.stop = r, w, stop
	if ask == nil {
		in.end()
		return nil
	}
	// Most cells are over before the first check, and never cost a goroutine.
	timer := time.AfterFunc(firstCheck, func() { feed(ctx, r, w, ask) })
	in.stop = func() { timer.Stop(); stop() }
	return nil
}

func feed(ctx context.Context, r, w *os.File, ask Asker) {
	for pause := firstCheck; ; pause = min(2*pause, slowestCheck) {
		if readerIsBlocked(r) {
			text, ok := ask(ctx)
			if ctx.Err() != nil {
				return
			}
			if !ok {
				w.Close()
				return
			}
			if _, err := w.WriteString(text); err != nil {
				return
			}
			pause = firstCheck
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Interrupt fails the cell's present and later reads. They get an error where
// the system allows, so that half an input is not mistaken for all of it.
func (in *Input) Interrupt() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.r == nil {
		return
	}
	in.stop()
	// The write end stays open if it can: end of file could overtake the deadline.
	if in.r.SetReadDeadline(time.Unix(1, 0)) != nil {
		in.w.Close()
	}
}

// End gives end of file to whatever still reads.
func (in *Input) End() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.r != nil {
		in.end()
	}
}

func (in *Input) end() {
	in.stop()
	in.w.Close()
}

// Close puts the original standard input back.
func (in *Input) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.r != nil {
		redirect(in.std, &in.original)
		in.end()
		in.r.Close()
		in.std, in.r = nil, nil
	}
}
