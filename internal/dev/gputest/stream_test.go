//go:build cuda

package gputest

import (
	"errors"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

func TestWorkIsQueuedUntilAWait(t *testing.T) {
	NeedDouble(t)
	x := tensor.On(fresh(t, 0)).Zeros(16)
	for name, wait := range map[string]func(){"WaitAll": tensor.WaitAll, "a read": func() { x.Float32s() }} {
		x.Mul(x).Add(x).Tanh() // which loads the kernels, and fills the cache
		tensor.WaitAll()
		waits, allocs := Calls("cuStreamSynchronize"), Calls(growingCall(GPU(t, 0)))
		x.Mul(x).Add(x).Tanh()
		if Queued(0) != 3 || Calls("cuStreamSynchronize") != waits || Calls(growingCall(GPU(t, 0))) != allocs {
			t.Errorf("three ops queued %d kernels, and made %d waits and %d allocations",
				Queued(0), Calls("cuStreamSynchronize")-waits, Calls(growingCall(GPU(t, 0)))-allocs)
		}
		if wait(); Queued(0) != 0 {
			t.Errorf("%s left %d kernels queued", name, Queued(0))
		}
	}
}

func TestTheDoubleCountsWork(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	x := on.Ones(16)
	got := Count(t, func() { x.Mul(x).Add(on.From(make([]float32, 16))).Slice(0, 0, 3).Float32s() })
	if want := (Work{Kernels: 2, Waits: 1, Uploaded: 64, Downloaded: 12}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestALaunchAllocatesNoGoMemory(t *testing.T) {
	perOp := func(d *storage.Device) float64 {
		x, y := tensor.On(d).Ones(4, 4), tensor.On(d).Ones(4)
		return testing.AllocsPerRun(100, func() { x.Add(y).Free() })
	}
	if gpu, cpu := perOp(fresh(t, 0)), perOp(storage.CPU(0)); gpu > cpu {
		t.Errorf("an op allocates %v times on a GPU, and %v on the CPU", gpu, cpu)
	}
}

func TestAnyGoroutineMayCallAnything(t *testing.T) {
	devices := []*storage.Device{fresh(t, 0), somePeer(t)}
	var workers sync.WaitGroup
	for worker := range 8 {
		workers.Go(func() {
			for i := range 40 {
				here, there := devices[(worker+i)%2], devices[(worker+i+1)%2]
				x := tensor.On(here).Full(float64(worker), 8, 8)
				runtime.Gosched() // perhaps to another thread, with another context
				y := x.MatMul(x).T().To(there).IndexSelect(0, tensor.On(there).From([]int64{7, 0}))
				x.Free()
				switch i % 4 {
				case 0:
					here.EmptyCache()
				case 1:
					tensor.WaitAll()
				case 2:
					if err := tensor.Try(func() { y.IndexSelect(0, tensor.On(there).From([]int64{2})) }); !errors.Is(err, tensor.ErrIndex) {
						t.Errorf("got %v, want ErrIndex", err)
					}
				}
				if got, want := y.Sum().Item(), float64(16*8*worker*worker); got != want {
					t.Errorf("got %v, want %v", got, want)
				}
			}
		})
	}
	workers.Wait()
}

func TestABadIndexLeavesTheGPUUsable(t *testing.T) {
	gpu := fresh(t, 0)
	for name, misuse := range map[string]func(on tensor.Maker){
		"Gather":      func(on tensor.Maker) { on.Ones(3).Gather(0, on.From([]int64{0, 1 << 40, 7})) },
		"IndexSelect": func(on tensor.Maker) { on.Ones(3, 2).IndexSelect(0, on.From([]int64{2, -4, 3})) },
		"Embed":       func(on tensor.Maker) { nn.Embed(on.From([]int64{1, 3, 9}), on.Ones(3, 2)) },
		"labels":      func(on tensor.Maker) { nn.CrossEntropy(on.Ones(3, 2), on.From([]int64{0, 5, 2})) },
	} {
		got, want := tensor.Try(func() { misuse(tensor.On(gpu)) }), tensor.Try(func() { misuse(tensor.On(storage.CPU(0))) })
		if !errors.Is(got, tensor.ErrIndex) || want == nil || got.Error() != want.Error() {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
		if got := tensor.On(gpu).Arange(5).Gather(0, tensor.On(gpu).From([]int64{4})).Item(); got != 4 {
			t.Errorf("after %s: got %v, want 4", name, got)
		}
	}
}

// Every other test relies on this to find a path that reads a GPU's memory from Go.
func TestTheHostFaultsOnDeviceMemory(t *testing.T) {
	NeedDouble(t)
	x := core.Pin("test", (*core.Tensor)(tensor.On(fresh(t, 0)).Ones(1)))
	defer x.Unpin()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if _, ok := recover().(runtime.Error); !ok {
			t.Error("there was no fault")
		}
	}()
	t.Log(*(*float32)(x.First()))
}

// They also rely on it to round as the embedded PTX does, which fuses this product and sum.
func TestTheDoubleRunsThePTX(t *testing.T) {
	NeedDouble(t)
	on := tensor.On(fresh(t, 0))
	const x = 1 + 0x1p-13
	image, weight := on.From([]float32{1, x}).Reshape(2, 1, 1), on.From([]float32{-1, x}).Reshape(1, 2, 1, 1)
	if got := nn.Convolve(image, weight, nil).Item(); got != x*x-1 {
		t.Errorf("got %x, want %x", got, x*x-1)
	}
}
