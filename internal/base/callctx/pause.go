package callctx

import (
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// paused is closed when the pause that is under way ends.
var paused atomic.Pointer[chan struct{}]

// Pause calls f while every other goroutine waits at its next Check, or is blocked, so that f
// sees no value half stored. It waits only so long for them, and they for f. f must not call Check.
func Pause(f func()) {
	const patience = 200 * time.Millisecond
	over := make(chan struct{})
	if paused.CompareAndSwap(nil, &over) {
		defer close(over)
		defer paused.Store(nil)
	}
	raises.Add(1)
	busy := []metrics.Sample{{Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"}}
	for start := time.Now(); time.Since(start) < patience; time.Sleep(100 * time.Microsecond) {
		if metrics.Read(busy); busy[0].Value.Uint64()+busy[1].Value.Uint64() <= 1 {
			break
		}
	}
	f()
}

// heed is the part of Check that is seldom needed.
func (c *Context) heed() {
	if over := paused.Load(); over != nil && !c.Interrupted() {
		const longest = 2 * time.Second
		select {
		case <-*over:
		case <-time.After(longest): // it may hold a lock that is needed
			paused.CompareAndSwap(over, nil)
		}
	}
	if c.Interrupted() {
		c.Unwind()
	}
}
