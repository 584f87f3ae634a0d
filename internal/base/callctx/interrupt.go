package callctx

import (
	"bytes"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
)

// ErrInterrupted is the value that an interrupted call panics with. Code that
// recovers from panics lets this one go on.
var ErrInterrupted = errors.New("interrupted")

// An Interrupt asks one call to stop. While it is pending, every goroutine
// under the call unwinds at its next check. It stops being pending when the
// goroutine that owns it unwinds, so that the owner's deferred calls can run.
type Interrupt struct {
	pending   atomic.Bool
	unwinding atomic.Bool // its owner has begun to
	abandoned atomic.Bool
	lostWork  atomic.Bool // another goroutine has unwound, since it became pending

	mu    sync.Mutex
	owner uint64
	done  chan struct{} // made on demand; closed while pending
}

// Own makes the calling goroutine the one whose unwinding ends an interrupt.
func (i *Interrupt) Own() {
	id := Goroutine()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.owner = id
}

// Raise makes the interrupt pending. Any goroutine may call it, at any time.
func (i *Interrupt) Raise() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.pending.Swap(true) && i.done != nil {
		close(i.done)
	}
	raises.Add(1)
}

var raises atomic.Uint64

// Raises counts the interrupts that have been raised in the process. A loop that
// has passed Check need not check its context again until this changes.
func Raises() uint64 { return raises.Load() }

// Nudge changes Raises, so that every loop looks at its context.
func Nudge() { raises.Add(1) }

// Abandon marks a call that did not stop in time, and that nobody waits for now.
func (i *Interrupt) Abandon() { i.abandoned.Store(true) }

// Abandoned reports whether the call was abandoned and has yet to unwind.
func (c *Context) Abandoned() bool { return c.Interrupted() && c.interrupt.abandoned.Load() }

// Spoiled reports whether the result of compiled code that has just returned must not so much
// as be stored: the call was abandoned, or a goroutine that shared the work has unwound.
func (c *Context) Spoiled() bool {
	return c.Interrupted() && (c.interrupt.abandoned.Load() || c.interrupt.lostWork.Load())
}

// Unwinding reports whether the call's owner has been interrupted, so that an
// interrupt that other code has recovered from can be raised again.
func (c *Context) Unwinding() bool {
	return c != nil && c.interrupt != nil && c.interrupt.unwinding.Load()
}

// Clear withdraws an interrupt.
func (i *Interrupt) Clear() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.unwinding.Store(false)
	i.clearLocked()
}

func (i *Interrupt) clearLocked() {
	i.lostWork.Store(false)
	if i.pending.Swap(false) {
		i.done = nil
	}
}

// Interrupted reports whether the call should stop. Work that is skipped
// because of it must end in Unwind, never in Check: the interrupt may no longer
// be pending by then, and a half-made result would be returned.
func (c *Context) Interrupted() bool {
	return c != nil && c.interrupt != nil && c.interrupt.pending.Load()
}

// Check unwinds if the call should stop, and waits out a Pause.
func (c *Context) Check() {
	if c.Interrupted() || paused.Load() != nil {
		c.heed()
	}
}

// Unwind panics with ErrInterrupted.
func (c *Context) Unwind() {
	if c != nil && c.interrupt != nil {
		i, id := c.interrupt, Goroutine()
		i.mu.Lock()
		if i.owner == id {
			i.unwinding.Store(true)
			i.clearLocked()
		} else if i.pending.Load() {
			i.lostWork.Store(true)
		}
		i.mu.Unlock()
	}
	panic(ErrInterrupted)
}

// Done returns a channel that is closed when the call should stop, or nil if
// nothing can stop it. A wait that it ends calls Unwind.
func (c *Context) Done() <-chan struct{} {
	if c == nil || c.interrupt == nil {
		return nil
	}
	if c.dry != nil {
		c.dry.waited.Store(c.dry.Calls.Load() + 1)
	}
	i := c.interrupt
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.done == nil {
		i.done = make(chan struct{})
		if i.pending.Load() {
			close(i.done)
		}
	}
	return i.done
}

// Goroutine returns the caller's number, which is never 0 and is not used again. It takes microseconds.
func Goroutine() uint64 {
	var buf [40]byte
	fields := bytes.Fields(buf[:runtime.Stack(buf[:], false)])
	id, err := strconv.ParseUint(string(fields[1]), 10, 64)
	if err != nil {
		panic("callctx: the runtime's stack header has changed: " + err.Error())
	}
	return id
}

// Ended reports whether the goroutine with that number has. It stops the world.
func Ended(goroutine uint64) bool {
	for size := 1 << 16; ; size *= 4 {
		stacks := make([]byte, size)
		if n := runtime.Stack(stacks, true); n < size {
			header := "goroutine " + strconv.FormatUint(goroutine, 10) + " "
			return !bytes.HasPrefix(stacks, []byte(header)) && !bytes.Contains(stacks[:n], []byte("\n\n"+header))
		}
	}
}
