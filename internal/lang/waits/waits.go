// Package waits has the standard library's blocking calls in forms that the
// call context's interrupt can end.
//
// Invariant: an interrupted wait leaves what it waited on usable. A lock that
// arrives late is given back, and a child process is ended.
package waits

import (
	"sync"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// await receives from c. At an interrupt it calls cancel, and unwinds.
func await[T any](c <-chan T, cancel func()) (value T) {
	ctx := callctx.Current()
	select {
	case value = <-c:
	case <-ctx.Done():
		cancel()
		ctx.Unwind()
	}
	return value
}

// Sleep is time.Sleep.
func Sleep(d time.Duration) { await(time.After(d), func() {}) }

// WaitGroup is wg.Wait.
func WaitGroup(wg *sync.WaitGroup) {
	finished := make(chan any, 1)
	go func() {
		// An abandoned Wait panics if the group is used again meanwhile.
		defer func() { finished <- recover() }()
		wg.Wait()
	}()
	if misuse := await(finished, func() {}); misuse != nil {
		panic(misuse)
	}
}

// Lock is m.Lock, for a lock that tryLock can also take.
func Lock(tryLock func() bool, m sync.Locker) {
	if tryLock() {
		return
	}
	taken, abandoned := make(chan struct{}), make(chan struct{})
	go func() {
		m.Lock()
		select {
		case taken <- struct{}{}:
		case <-abandoned:
			m.Unlock()
		}
	}()
	await(taken, func() { close(abandoned) })
}

// Cond is c.Wait. It holds c.L again when it unwinds, as deferred calls expect.
// An interrupt wakes the other waiters too, which find their condition unmet.
func Cond(c *sync.Cond) {
	ctx := callctx.Current()
	interrupt, woken := ctx.Done(), make(chan struct{})
	defer close(woken)
	go func() {
		select {
		case <-interrupt:
		case <-woken:
			return
		}
		// The first broadcast may come before the wait has begun.
		for {
			c.Broadcast()
			select {
			case <-time.After(time.Millisecond):
			case <-woken:
				return
			}
		}
	}()
	func() {
		// The lock's methods may be interpreted, and would unwind before they had it.
		defer callctx.Bind(ctx.Uninterruptible()).Restore()
		c.Wait()
	}()
	ctx.Check()
}
