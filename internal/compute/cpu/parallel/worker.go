package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

const (
	// spinTime is how long a goroutine polls before it sleeps. Waking a sleeping
	// thread takes tens of microseconds, longer than many kernels, and kernels come
	// in bursts.
	spinTime = 500 * time.Microsecond
	// yieldTime is how long it polls before it lets other goroutines run, which
	// takes a lock that all of them share.
	yieldTime = 25 * time.Microsecond
)

type worker struct {
	offer  atomic.Pointer[job] // nil when free, taken while it is recruited or works
	index  int                 // in the job on offer
	asleep atomic.Bool
	wake   chan struct{}
	_      [32]byte // keeps the rest off the cache line being polled
	seat   seat
	_      [48]byte
}

var (
	taken  = new(job)
	atWork atomic.Int32 // callers, and workers that hold an offer or a job

	growing sync.Mutex
	pool    atomic.Pointer[[]*worker] // only grows
)

// firstWorkers returns n workers, starting those that do not exist yet.
func firstWorkers(n int) []*worker {
	if all := pool.Load(); all != nil && len(*all) >= n {
		return (*all)[:n]
	}
	growing.Lock()
	defer growing.Unlock()
	var all []*worker
	if old := pool.Load(); old != nil {
		all = append(all, *old...)
	}
	for len(all) < n {
		w := &worker{wake: make(chan struct{}, 1)}
		go w.serve()
		all = append(all, w)
	}
	pool.Store(&all)
	return all[:n]
}

// recruit offers j to a free worker for each share but the caller's. All that got
// the offer are among those it returns.
func recruit(j *job, threads int) []*worker {
	callerSeat.look()
	workers, index, woken := firstWorkers(threads-1), 1, false
	for i, w := range workers {
		if w.offer.Load() != nil {
			continue
		}
		if int(atWork.Add(1)) > threads {
			atWork.Add(-1)
			workers = workers[:i]
			break
		}
		if !w.offer.CompareAndSwap(nil, taken) {
			atWork.Add(-1)
			continue
		}
		j.helping.Add(1)
		w.index = index
		w.offer.Store(j)
		if w.asleep.Load() && w.asleep.CompareAndSwap(true, false) {
			w.wake <- struct{}{}
			woken = true
		}
		if index++; index == len(j.shares) {
			workers = workers[:i+1]
			break
		}
	}
	if woken {
		// The runtime holds the goroutine woken last for this thread, and another
		// thread naps before it takes it away. This one takes that place.
		go func() {}()
	}
	return workers
}

func (w *worker) serve() {
	callctx.Bind(nil)
	defer func() { go w.serve() }() // reached only if a task calls Goexit
	for {
		w.awaitOffer()
		w.help()
	}
}

func (w *worker) awaitOffer() {
	offered := func() bool {
		j := w.offer.Load()
		return j != nil && j != taken
	}
	for !spinUntil(offered) {
		w.asleep.Store(true)
		// Whoever clears the flag first decides whether a wake-up is sent.
		if offered() && w.asleep.CompareAndSwap(true, false) {
			return
		}
		<-w.wake
	}
}

// help is a function of its own so that no idle stack frame refers to a job.
//
//go:noinline
func (w *worker) help() {
	j := w.offer.Load()
	if j == nil || j == taken || !w.offer.CompareAndSwap(j, taken) {
		return
	}
	defer func() {
		w.offer.Store(nil)
		j.leave()
	}()
	w.spread()
	j.work(w.index)
}

// spinUntil polls for up to spinTime, letting runnable goroutines go first, and
// reports whether the condition came true.
func spinUntil(condition func() bool) bool {
	var start time.Time
	for nextYield := yieldTime; ; {
		for range 64 {
			if condition() {
				return true
			}
			pause()
		}
		if start.IsZero() {
			start = time.Now()
		} else if waited := time.Since(start); waited > spinTime {
			return false
		} else if waited > nextYield {
			runtime.Gosched()
			nextYield = waited + yieldTime
		}
	}
}
