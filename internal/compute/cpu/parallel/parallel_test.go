package parallel

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

func useThreads(t *testing.T, n int) {
	SetThreads(n)
	t.Cleanup(func() {
		SetThreads(0)
		if n := atWork.Load(); n != 0 {
			t.Errorf("%d goroutines still count as at work", n)
		}
	})
}

func panicOf(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}

// onTwoWorkers runs two tasks that are certain to overlap.
func onTwoWorkers(ctx *callctx.Context, body func(worker int)) {
	var both sync.WaitGroup
	both.Add(2)
	For(ctx, 2, func(worker, _ int) {
		both.Done()
		both.Wait()
		body(worker)
	})
}

func TestThreadsFollowGOMAXPROCSUnlessSet(t *testing.T) {
	t.Setenv("GOMAXPROCS", "3") // which overrides a container's limit
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	for _, c := range [][2]int{{5, 5}, {1 << 30, MaxThreads}, {-1, 3}, {0, 3}} {
		if SetThreads(c[0]); Threads() != c[1] {
			t.Errorf("SetThreads(%d): got %d threads, want %d", c[0], Threads(), c[1])
		}
	}
}

func TestEachTaskRunsOnceOnAWorkerOfItsOwn(t *testing.T) {
	useThreads(t, 5)
	var callers sync.WaitGroup
	for workers := 1; workers <= 6; workers++ {
		callers.Go(func() {
			for n := range 60 {
				runs, busy := make([]int, n), make([]atomic.Bool, workers)
				ForWorkers(nil, workers, n, func(worker, task int) {
					if busy[worker].Swap(true) {
						t.Errorf("two tasks share worker %d", worker)
					}
					var inner atomic.Int32
					Ranges(nil, 10, 3, func(lo, hi int) { inner.Add(int32(hi - lo)) })
					runs[task] += int(inner.Load())
					busy[worker].Store(false)
				})
				for task, got := range runs {
					if got != 10 {
						t.Errorf("task %d of %d counted %d, want 10", task, n, got)
					}
				}
			}
		})
	}
	callers.Wait()
}

func TestNestedCallsAddNoThreads(t *testing.T) {
	useThreads(t, 3)
	var running atomic.Int32
	For(nil, 6, func(_, _ int) {
		For(nil, 6, func(_, _ int) {
			if n := running.Add(1); n > 3 {
				t.Errorf("%d tasks run at once on 3 threads", n)
			}
			time.Sleep(100 * time.Microsecond)
			running.Add(-1)
		})
	})
}

func TestIdleWorkersSleepAndWake(t *testing.T) {
	useThreads(t, 2)
	for range 3 {
		onTwoWorkers(nil, func(int) {})
		for deadline := time.Now().Add(10 * time.Second); !firstWorkers(1)[0].asleep.Load(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the worker never went to sleep")
			}
		}
	}
}

func TestWorkersHaveNoCallContext(t *testing.T) {
	defer callctx.Bind(callctx.New(callctx.Site{Cell: 1}, nil)).Restore()
	n := 2
	if all := pool.Load(); all != nil {
		n = len(*all) + 2 // so that one worker is started under the context
	}
	useThreads(t, n)
	var all sync.WaitGroup
	all.Add(n)
	For(nil, n, func(worker, _ int) {
		all.Done()
		all.Wait()
		if got := callctx.Current(); (got == nil) != (worker > 0) {
			t.Errorf("worker %d has context %p", worker, got)
		}
	})
}

func TestAFinishedBodyIsCollectable(t *testing.T) {
	useThreads(t, 2)
	captured := func() weak.Pointer[[64]int] {
		data := new([64]int)
		onTwoWorkers(nil, func(worker int) { data[worker]++ })
		return weak.Make(data)
	}()
	runtime.GC()
	if captured.Value() != nil {
		t.Error("what the body captured is still reachable")
	}
}

func TestAPanicReachesTheCallerAfterRunningTasksEnd(t *testing.T) {
	useThreads(t, 2)
	for culprit := range 2 {
		otherEnded := false
		got := panicOf(func() {
			onTwoWorkers(nil, func(worker int) {
				if worker == culprit {
					panic("boom")
				}
				time.Sleep(5 * time.Millisecond)
				otherEnded = true
			})
		})
		if got != "boom" || !otherEnded {
			t.Errorf("worker %d: got panic %v, other task ended: %v", culprit, got, otherEnded)
		}
	}
}

func TestTheEarliestPanicWins(t *testing.T) {
	useThreads(t, 4)
	for first := range 40 {
		got := panicOf(func() {
			For(nil, 40, func(_, task int) {
				if task >= first {
					panic(task)
				}
				time.Sleep(20 * time.Microsecond)
			})
		})
		if got != first {
			t.Errorf("got the panic of task %v, want that of %d", got, first)
		}
	}
}

func TestWorkersStartOnTheirOwnShares(t *testing.T) {
	useThreads(t, 3)
	var all sync.WaitGroup
	all.Add(3)
	firsts := [3]int{-1, -1, -1}
	For(nil, 10, func(worker, task int) {
		if firsts[worker] < 0 {
			firsts[worker] = task
			all.Done()
			all.Wait()
		}
	})
	if want := [3]int{0, 4, 7}; firsts != want {
		t.Errorf("the workers started on tasks %v, want %v", firsts, want)
	}
}

func TestGoexitOnAWorkerIsAPanicAndTheWorkerSurvives(t *testing.T) {
	useThreads(t, 2)
	for range 2 {
		err, _ := panicOf(func() {
			onTwoWorkers(nil, func(worker int) {
				if worker == 1 {
					runtime.Goexit()
				}
			})
		}).(error)
		if !errors.Is(err, errGoexit) {
			t.Errorf("got %v, want %v", err, errGoexit)
		}
	}
}

func TestInterruptSkipsTasksAndUnwindsTheOwner(t *testing.T) {
	for _, threads := range []int{1, 3} {
		useThreads(t, threads)
		interrupt := new(callctx.Interrupt)
		interrupt.Own()
		ctx := callctx.New(callctx.Site{}, interrupt)
		var started, ended atomic.Int32
		err, _ := panicOf(func() {
			For(ctx, 1000, func(_, _ int) {
				started.Add(1)
				interrupt.Raise()
				time.Sleep(time.Millisecond)
				ended.Add(1)
			})
		}).(error)
		if !errors.Is(err, callctx.ErrInterrupted) || ctx.Interrupted() {
			t.Errorf("got %v, still pending: %v", err, ctx.Interrupted())
		}
		if int(started.Load()) > threads || started.Load() != ended.Load() {
			t.Errorf("%d tasks started and %d ended on %d threads", started.Load(), ended.Load(), threads)
		}
	}
}

func TestUnwindingOnAWorkerEndsTheOwnersInterrupt(t *testing.T) {
	useThreads(t, 2)
	interrupt := new(callctx.Interrupt)
	interrupt.Own()
	ctx := callctx.New(callctx.Site{}, interrupt)
	err, _ := panicOf(func() {
		onTwoWorkers(ctx, func(worker int) {
			if worker == 1 {
				interrupt.Raise()
				ctx.Check()
			}
		})
	}).(error)
	if !errors.Is(err, callctx.ErrInterrupted) || ctx.Interrupted() {
		t.Errorf("got %v, still pending: %v", err, ctx.Interrupted())
	}
}

func TestLongTasksStopAfterTheOwnerHasUnwoundInItsOwn(t *testing.T) {
	useThreads(t, 2)
	interrupt := new(callctx.Interrupt)
	interrupt.Own()
	ctx := callctx.New(callctx.Site{}, interrupt)
	ownerUnwound := make(chan struct{})
	got := panicOf(func() {
		onTwoWorkers(ctx, func(worker int) {
			if worker == 0 {
				defer close(ownerUnwound)
				interrupt.Raise()
				Check(ctx)
			}
			<-ownerUnwound
			for range 10000 {
				Check(ctx)
				time.Sleep(time.Millisecond)
			}
			t.Error("the worker's task ran to its end")
		})
	})
	if !isInterrupt(got) || interrupted(ctx) {
		t.Errorf("got %v, still interrupted: %v", got, interrupted(ctx))
	}
}

func BenchmarkFor(b *testing.B) {
	for b.Loop() {
		For(nil, 8, func(_, _ int) {})
	}
}

// BenchmarkWake reports the median time until a second worker is in a task.
func BenchmarkWake(b *testing.B) {
	if Threads() < 2 {
		b.Skip("there is one thread")
	}
	for name, gap := range map[string]time.Duration{"polling": 0, "asleep": 4 * spinTime} {
		b.Run(name, func(b *testing.B) {
			var delays []time.Duration
			for b.Loop() {
				for idle := time.Now(); time.Since(idle) < gap; {
				}
				var arrived atomic.Int32
				start := time.Now()
				For(nil, 2, func(worker, _ int) {
					for arrived.Add(1); arrived.Load() < 2; {
					}
					if worker == 0 {
						delays = append(delays, time.Since(start))
					}
				})
			}
			slices.Sort(delays)
			b.ReportMetric(float64(delays[len(delays)/2].Nanoseconds())/1e3, "median-µs")
		})
	}
}
