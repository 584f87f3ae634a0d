package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/internal/callctx"
)

// spinTime is how long a goroutine polls before it sleeps. Waking a sleeping
// thread takes tens of microseconds, longer than many kernels, and kernels come
// in bursts.
const spinTime = 200 * time.Microsecond

type worker struct {
	offer  atomic.Pointer[job] // nil when free, taken while it works
	asleep atomic.Bool
	wake   chan struct{}
	_      [104]byte // keeps neighbours off the cache line being polled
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

// recruit offers j to at most want free workers. All that got the offer are
// among those it returns.
func recruit(j *job, want, threads int) []*worker {
	workers := firstWorkers(threads - 1)
	for i, w := range workers {
		if want == 0 {
			return workers[:i]
		}
		if w.offer.Load() != nil {
			continue
		}
		if int(atWork.Add(1)) > threads {
			atWork.Add(-1)
			return workers[:i]
		}
		j.helping.Add(1)
		if !w.offer.CompareAndSwap(nil, j) {
			j.leave()
			continue
		}
		want--
		if w.asleep.CompareAndSwap(true, false) {
			w.wake <- struct{}{}
		}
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
	offered := func() bool { return w.offer.Load() != nil }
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
	if j == nil || !w.offer.CompareAndSwap(j, taken) {
		return
	}
	defer func() {
		w.offer.Store(nil)
		j.leave()
	}()
	j.work(int(j.joined.Add(1)))
}

// spinUntil polls for up to spinTime, letting runnable goroutines go first, and
// reports whether the condition came true.
func spinUntil(condition func() bool) bool {
	var start time.Time
	for {
		for range 2048 {
			if condition() {
				return true
			}
		}
		if start.IsZero() {
			start = time.Now()
		} else if time.Since(start) > spinTime {
			return false
		}
		runtime.Gosched()
	}
}
