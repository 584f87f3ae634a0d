// Package parallel spreads a kernel's tasks over a shared set of workers.
//
// Invariants:
//   - The caller always works on its own tasks, so a call never waits for a free
//     worker, and nested or concurrent calls cannot deadlock.
//   - Workers join a call only while fewer than Threads goroutines are at work.
//   - When a call returns or panics, none of its tasks is running and nothing
//     here refers to its body.
//   - Which worker runs which task varies. Results stay independent of the thread
//     count if the split into tasks decides the arithmetic and the worker index
//     only picks scratch space.
package parallel

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/callctx"
)

// MaxThreads is the most threads that SetThreads will set.
const MaxThreads = 1024

var chosenThreads atomic.Int32 // 0 follows GOMAXPROCS

// Threads returns how many goroutines may work at once. By default that is
// GOMAXPROCS, which follows the container's CPU limit and can change at any time.
func Threads() int {
	if n := chosenThreads.Load(); n > 0 {
		return int(n)
	}
	return min(runtime.GOMAXPROCS(0), MaxThreads)
}

// SetThreads sets what Threads returns. Zero or less restores the default.
func SetThreads(n int) {
	chosenThreads.Store(int32(max(0, min(n, MaxThreads))))
}

// For calls body once for each task in [0, n) and returns when all are done.
// Tasks that run at the same time have different worker indexes, all below n.
// A caller that sized scratch space for each worker uses ForWorkers instead,
// because Threads may have grown since.
//
// The interrupt is checked before each task, and a task that takes more than a
// few milliseconds calls Check. If any is skipped, For ends in ctx.Unwind. A panic
// in a task skips the remaining ones and is raised again on the caller.
func For(ctx *callctx.Context, n int, body func(worker, task int)) {
	ForWorkers(ctx, n, n, body)
}

// ForWorkers is For with every worker index below max(workers, 1).
func ForWorkers(ctx *callctx.Context, workers, n int, body func(worker, task int)) {
	workers = min(workers, n)
	if workers > 1 {
		if threads := Threads(); threads > 1 {
			j := &job{ctx: ctx, body: body, tasks: int64(n)}
			j.run(min(workers, threads)-1, threads)
			return
		}
	}
	for task := range n {
		Check(ctx)
		body(0, task)
	}
}

// Ranges cuts [0, n) into pieces of the given size, the last perhaps shorter,
// and runs body on each as For does.
func Ranges(ctx *callctx.Context, n, size int, body func(lo, hi int)) {
	size = max(size, 1)
	For(ctx, (n+size-1)/size, func(_, task int) {
		body(task*size, min(n, (task+1)*size))
	})
}

// A job is one call's tasks.
type job struct {
	ctx   *callctx.Context
	body  func(worker, task int)
	tasks int64

	callerUnwound bool // one of the caller's own tasks ended in Unwind

	next    atomic.Int64
	joined  atomic.Int32            // workers that have taken an index
	failure atomic.Pointer[failure] // the first reason to stop
	helping atomic.Int32            // workers offered the job and not yet done with it
	asleep  atomic.Pointer[chan struct{}]
}

type failure struct{ value any }

var errGoexit = errors.New("parallel: a task called runtime.Goexit")

func (j *job) run(helpers, threads int) {
	atWork.Add(1)
	offered := recruit(j, helpers, threads)
	func() {
		defer j.finish(offered) // also if a task calls Goexit
		j.work(0)
	}()
	f := j.failure.Load()
	if f == nil {
		return
	}
	// Only the caller can be the interrupt's owner, so it must unwind itself.
	if isInterrupt(f.value) {
		j.ctx.Unwind()
	}
	panic(f.value)
}

// work runs tasks until none is left or the job has failed.
func (j *job) work(worker int) {
	returned := false
	defer func() {
		if returned {
			return
		}
		value := recover()
		if value == nil {
			value = errGoexit
		}
		if worker == 0 {
			j.callerUnwound = isInterrupt(value)
		}
		j.failure.CompareAndSwap(nil, &failure{value})
	}()
	for j.failure.Load() == nil {
		task := j.next.Add(1) - 1
		if task >= j.tasks {
			break
		}
		if interrupted(j.ctx) {
			j.failure.CompareAndSwap(nil, &failure{callctx.ErrInterrupted})
			break
		}
		j.body(worker, int(task))
	}
	returned = true
}

// finish takes the job back from workers that have not started on it and waits
// for the others.
func (j *job) finish(offered []*worker) {
	for _, w := range offered {
		if w.offer.CompareAndSwap(j, nil) {
			j.leave()
		}
	}
	if j.callerUnwound && !j.ctx.Interrupted() {
		defer prolongInterrupt(j.ctx)()
	}
	done := func() bool { return j.helping.Load() == 0 }
	if !spinUntil(done) {
		wake := make(chan struct{})
		j.asleep.Store(&wake)
		if !done() {
			<-wake
		}
	}
	atWork.Add(-1)
	j.body = nil // a worker may hold j a moment longer
}

// leave ends one worker's part in the job.
func (j *job) leave() {
	atWork.Add(-1)
	if j.helping.Add(-1) == 0 {
		if wake := j.asleep.Swap(nil); wake != nil {
			close(*wake)
		}
	}
}
