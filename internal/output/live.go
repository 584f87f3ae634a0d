package output

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	leastPause = 100 * time.Millisecond
	// restFactor is how many times as long as a frame took the pause after it lasts.
	restFactor = 20
)

// A Live is a display that is drawn again as its subject changes, but not too
// often. The last change is always shown. The zero value is ready to use.
type Live struct {
	mu      sync.Mutex
	id      string
	frame   func() Data
	due     time.Time   // of the next frame
	pending *time.Timer // set while a change has yet to be shown
	open    bool        // a frame has been shown that was not final
}

var (
	waitingMu sync.Mutex
	waiting   []*Live // those with a pending change, oldest first
)

// Changed says that frame would now give something new. It may call frame on any
// goroutine, so the caller must not hold a lock that frame takes.
func (l *Live) Changed(frame func() Data) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frame = frame
	if l.pending != nil {
		return
	}
	wait := time.Until(l.due)
	if wait <= 0 {
		l.show(false)
		return
	}
	l.pending = time.AfterFunc(wait, l.flush)
	waitingMu.Lock()
	defer waitingMu.Unlock()
	waiting = append(waiting, l)
}

// Finish shows the latest state as final, unless that has been done.
func (l *Live) Finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open || l.pending != nil {
		l.show(true)
	}
}

// Flush shows every change that is pending.
func Flush() {
	waitingMu.Lock()
	lives := slices.Clone(waiting)
	waitingMu.Unlock()
	for _, l := range lives {
		l.flush()
	}
}

// flush runs where no cell can take the blame for a panic, which would end the process.
func (l *Live) flush() {
	defer func() {
		if value := recover(); value != nil {
			fmt.Fprintln(os.Stderr, "gox: cannot update a display:", value)
		}
	}()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending != nil {
		l.show(false)
	}
}

func (l *Live) show(final bool) {
	// It waits until the frame is out, so that Flush waits for one being drawn.
	defer l.stopWaiting()
	if l.id == "" {
		l.id = rand.Text()
	}
	start := time.Now()
	data := l.frame()
	l.due, l.open = time.Now().Add(max(leastPause, restFactor*time.Since(start))), !final
	data.Transient = map[string]any{ID: l.id, Final: final}
	Current().Display(data, Seen(l.id))
}

func (l *Live) stopWaiting() {
	if l.pending == nil {
		return
	}
	l.pending.Stop()
	l.pending = nil
	waitingMu.Lock()
	defer waitingMu.Unlock()
	waiting = slices.DeleteFunc(waiting, func(other *Live) bool { return other == l })
}
