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
//   - Each worker starts on a run of neighbouring tasks, the same from call to call,
//     so that it finds in its own cache what the last kernel left there. Then it
//     takes what the others have not reached.
package parallel

import (
	"errors"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// For calls body once for each task in [0, n) and returns when all are done.
// Tasks that run at the same time have different worker indexes, all below n.
// A caller that sized scratch space for each worker uses ForWorkers instead,
// because Threads may have grown since.
//
// The interrupt is checked before each task, and a task that takes more than a
// few milliseconds calls Check. If any is skipped, For ends in ctx.Unwind. A panic
// in a task skips the later ones, and that of the earliest task is raised again on
// the caller, as it would be on one thread.
func For(ctx *callctx.Context, n int, body func(worker, task int)) {
	ForWorkers(ctx, n, n, body)
}

// ForWorkers is For with every worker index below max(workers, 1).
func ForWorkers(ctx *callctx.Context, workers, n int, body func(worker, task int)) {
	workers = min(workers, n)
	if workers > 1 {
		if threads := Threads(); threads > 1 {
			newJob(ctx, body, n, min(workers, threads)).run(threads)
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
	ctx    *callctx.Context
	body   func(worker, task int)
	shares []share // one for each worker index
	pair   [2]share

	callerUnwound bool // one of the caller's own tasks ended in Unwind

	failure atomic.Pointer[failure] // of the earliest task
	helping atomic.Int32            // workers offered the job and not yet done with it
	asleep  atomic.Pointer[chan struct{}]
}

// A share is a run of tasks, on a cache line of its own.
type share struct {
	next atomic.Int64
	end  int64
	_    [48]byte
}

func newJob(ctx *callctx.Context, body func(worker, task int), tasks, workers int) *job {
	j := &job{ctx: ctx, body: body}
	if j.shares = j.pair[:]; workers > len(j.pair) {
		j.shares = make([]share, workers)
	}
	first := int64(0)
	for i := range j.shares {
		j.shares[i].next.Store(first)
		first += int64((tasks + workers - 1 - i) / workers)
		j.shares[i].end = first
	}
	return j
}

// A failure stops the tasks after its own. That of an interrupt stops all.
type failure struct {
	task  int64
	value any
}

func (j *job) fail(task int64, value any) {
	if isInterrupt(value) {
		task = -1
	}
	for f := (&failure{task, value}); ; {
		if old := j.failure.Load(); old != nil && old.task <= task || j.failure.CompareAndSwap(old, f) {
			return
		}
	}
}

var errGoexit = errors.New("parallel: a task called runtime.Goexit")

func (j *job) run(threads int) {
	atWork.Add(1)
	offered := recruit(j, threads)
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

// work runs tasks until none is left. The caller, worker 0, meets them in order,
// so none before the earliest failure is left out.
func (j *job) work(worker int) {
	returned, task := false, int64(0)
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
		j.fail(task, value)
	}()
	for i := range j.shares {
		s := &j.shares[(worker+i)%len(j.shares)]
		for s.next.Load() < s.end {
			if task = s.next.Add(1) - 1; task >= s.end {
				break
			}
			if interrupted(j.ctx) {
				j.fail(task, callctx.ErrInterrupted)
			}
			if f := j.failure.Load(); f != nil && f.task < task {
				break
			}
			j.body(worker, int(task))
		}
	}
	returned = true
}

// finish takes the job back from workers that have not started on it and waits
// for the others.
func (j *job) finish(offered []*worker) {
	for _, w := range offered {
		if w.offer.Load() == j && w.offer.CompareAndSwap(j, nil) {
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
