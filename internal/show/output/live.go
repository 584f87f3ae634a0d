package output

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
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
	last    Data        // that frame
	erased  bool        // by Clear
	active  bool        // it has changed since the last Clear
}

var (
	waiting    liveList // those with a pending change
	unfinished liveList // those that are open, in the cell's output
)

// A liveList is in the order of arrival.
type liveList struct {
	mu    sync.Mutex
	lives []*Live
}

func (list *liveList) add(l *Live) {
	list.mu.Lock()
	defer list.mu.Unlock()
	list.lives = append(list.lives, l)
}

func (list *liveList) remove(l *Live) {
	list.mu.Lock()
	defer list.mu.Unlock()
	list.lives = slices.DeleteFunc(list.lives, func(other *Live) bool { return other == l })
}

func (list *liveList) all() []*Live {
	list.mu.Lock()
	defer list.mu.Unlock()
	return slices.Clone(list.lives)
}

func (list *liveList) take() (lives []*Live) {
	list.mu.Lock()
	defer list.mu.Unlock()
	lives, list.lives = list.lives, nil
	return lives
}

// Changed says that frame would now give something new. It may call frame on any
// goroutine, so the caller must not hold a lock that frame takes.
func (l *Live) Changed(frame func() Data) {
	if callctx.Dry() != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frame, l.active = frame, true
	if l.pending == nil {
		if wait := time.Until(l.due); wait > 0 {
			l.showAfter(wait)
		} else {
			l.show(false)
		}
	}
	if l.erased {
		l.send() // the old frame holds its place until the next is due
	}
}

func (l *Live) showAfter(wait time.Duration) {
	l.pending = time.AfterFunc(wait, l.flush)
	waiting.add(l)
}

// restore follows a Clear. It pauses, since more output is what a Clear may be
// waiting for. One that has not changed since the Clear before may have been
// abandoned, as when each epoch makes its own, so it stays away until it does.
func (l *Live) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open && l.active && l.pending == nil {
		l.showAfter(max(leastPause, time.Until(l.due)))
	}
	l.erased, l.active = l.open, false
}

// Finish shows the latest state as final, unless that has been done.
func (l *Live) Finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if (l.open || l.pending != nil) && callctx.Dry() == nil {
		l.show(true)
	}
}

// Flush shows every change that is pending.
func Flush() {
	for _, l := range waiting.all() {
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
	l.last = l.frame()
	l.due, l.open = time.Now().Add(max(leastPause, restFactor*time.Since(start))), !final
	l.last.Transient = map[string]any{ID: l.id, Final: final}
	if l.send(); final {
		l.last = Data{}
		unfinished.remove(l)
	}
}

func (l *Live) send() {
	if l.erased = false; Update(l.last) {
		unfinished.add(l)
	}
}

func (l *Live) stopWaiting() {
	if l.pending == nil {
		return
	}
	l.pending.Stop()
	l.pending = nil
	waiting.remove(l)
}
