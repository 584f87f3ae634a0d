package parallel

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Linux may wake a thread on the processor of the thread that woke it, and leave
// the two there for hundreds of milliseconds, at half speed. A worker that finds
// itself so placed moves. No thread stays pinned.

// A seat is where a thread was last seen running.
type seat struct {
	cpu  atomic.Int32
	seen atomic.Int64 // time since started
}

const seatTime = 2 * time.Millisecond // for which a look is trusted

var (
	started    = time.Now().Add(-2 * seatTime)
	callerSeat seat // of the latest caller
)

// look records the calling thread's processor, and reports whether that was due.
func (s *seat) look() bool {
	now := int64(time.Since(started))
	if now-s.seen.Load() < int64(seatTime) {
		return false
	}
	s.seen.Store(now)
	s.cpu.Store(currentCPU())
	return true
}

// currentCPU returns -1 if the system does not say.
func currentCPU() int32 {
	cpu := int32(-1)
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return cpu
}

// spread moves w's thread if the caller or an earlier worker is on its processor.
func (w *worker) spread() {
	if !w.seat.look() || w.seat.cpu.Load() < 0 {
		return
	}
	own := int(w.seat.cpu.Load())
	var occupied unix.CPUSet
	occupied.Set(int(callerSeat.cpu.Load()))
	for _, other := range *pool.Load() {
		if other == w && !occupied.IsSet(own) {
			return
		}
		if other.offer.Load() != nil {
			occupied.Set(int(other.seat.cpu.Load()))
		}
	}
	w.seat.cpu.Store(moveOff(&occupied))
}

// moveOff takes the calling thread to a processor that it may use and that is not
// in the set, if there is one. It returns where the thread then is.
func moveOff(occupied *unix.CPUSet) int32 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, free unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) == nil {
		for i := range free {
			free[i] = allowed[i] &^ occupied[i]
		}
	}
	if free.Count() > 0 && unix.SchedSetaffinity(0, &free) == nil {
		defer func() { _ = unix.SchedSetaffinity(0, &allowed) }() // it holds the set just accepted
	}
	return currentCPU()
}
