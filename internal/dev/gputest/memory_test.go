//go:build cuda

package gputest

import (
	"errors"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func bytesOn(d *storage.Device, n int64) *tensor.Tensor {
	return tensor.On(d).Of(tensor.Uint8).Zeros(int(n))
}

func TestThePoolIsWhatTheDriverCounts(t *testing.T) {
	gpu := fresh(t, 0)
	bytesOn(gpu, 1).Free() // loads the kernel
	for _, poolType := range []storage.PoolType{storage.Naive, storage.Round, storage.Unpooled, storage.BestFit} {
		if err := gpu.SetPoolType(poolType); err != nil {
			t.Fatal(err)
		}
		gpu.EmptyCache()
		rest := gpu.Stats().Used
		check := func(when string, live int64) {
			s := gpu.Stats()
			// On a real card other processes come and go.
			if s.Live != live || s.Live+s.Slack+s.Cached != s.Pool || OnDouble() && s.Used != s.Pool+rest || s.Used <= s.Pool || s.Limit >= s.Total {
				t.Errorf("%s, %s: got %+v, want %d live and a rest of %d", poolType, when, s, live, rest)
			}
		}
		small, large := bytesOn(gpu, 100), bytesOn(gpu, 9*mib+1)
		check("in use", 9*mib+101)
		small.Free()
		large.Free()
		check("freed", 0)
		if pooled := gpu.Stats().Pool; gpu.EmptyCache() != pooled || gpu.Stats().Pool != 0 || (pooled == 0) != (poolType == storage.Unpooled) {
			t.Errorf("%s: %d bytes were cached, and then: %+v", poolType, pooled, gpu.Stats())
		}
		check("emptied", 0)
	}
}

// The double frees at once, and then faults when the queued kernel runs.
func TestEmptyingTheCacheWaitsForItsLastUse(t *testing.T) {
	gpu := fresh(t, 0)
	x := tensor.On(gpu).Ones(3 << 20)
	view := x.At(-1)
	last := view.Clone()
	view.Free()
	x.Free()
	if got := gpu.EmptyCache(); got != 12*mib || last.Item() != 1 {
		t.Errorf("got %d bytes and %v, want %d and 1", got, last, 12*mib)
	}
}

func TestLimit(t *testing.T) {
	gpu := fresh(t, 0)
	gpu.SetLimit(32 * mib)
	kept := bytesOn(gpu, 20*mib)
	oom := outOfMemory(t, func() { kept.Clone() })
	if oom.Device != "gpu:0" || oom.Requested != 20*mib || oom.Live != 20*mib || oom.Pool != 20*mib || oom.Limit != 32*mib || !oom.Capped || oom.Used <= oom.Pool {
		t.Errorf("got %+v", *oom)
	}
	mentions(t, oom, "\npool 20.0 MiB + ", "context and ", " = used")
	kept.Free()
	for range 5 {
		bytesOn(gpu, 20*mib) // each is garbage when the next is made
	}
}

func TestGradRecomputesOnAFullCard(t *testing.T) {
	gpu := fresh(t, 0)
	w := tensor.On(gpu).Rand(1 << 16)
	defer w.Free()
	step := func(then func()) []float32 {
		loss, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
			h := w.Mul(1)
			for range 24 { // which save 6 MiB
				next := h.Tanh()
				h.Free()
				h = next
			}
			defer h.Free()
			then()
			return h.Sum()
		})
		defer loss.Free()
		defer grads[0].Free()
		return grads[0].Float32s()
	}
	want := step(func() {})
	check := func(how string, then func()) {
		(*pool.Device)(gpu).ResetPeak()
		if got := step(then); !slices.Equal(got, want) || (*pool.Device)(gpu).Recomputed().Bytes == 0 {
			t.Errorf("%s, the gradient differs or nothing was recomputed", how)
		}
		storage.Collect() // the sum
		wantLive(t, gpu, 4<<16)
	}
	gpu.SetLimit(4 * mib)
	check("under a limit", func() {})
	gpu.SetLimit(0)
	check("when the driver needs memory", func() { Fail(t, "cuLaunchKernel", 0, 2, OutOfMemory) })
	gpu.EmptyCache()
	Occupy(t, 0, gpu.Stats().Limit-4*mib)
	check("beside another process", func() {})
}

func TestMoreThanTheCardHas(t *testing.T) {
	gpu := fresh(t, 0)
	oom := outOfMemory(t, func() { bytesOn(gpu, gpu.Stats().Total) })
	if oom.Capped || oom.Total != gpu.Stats().Total || oom.Pool != 0 {
		t.Errorf("got %+v", *oom)
	}
	if got := tensor.On(gpu).Ones(3).Sum().Item(); got != 3 {
		t.Errorf("afterwards: got %v, want 3", got)
	}
}

func TestAnotherProcessFillsTheCard(t *testing.T) {
	gpu := fresh(t, 0)
	Occupy(t, 0, gpu.Stats().Limit-40*mib)
	bytesOn(gpu, 10*mib).Free()
	bytesOn(gpu, 20*mib)
	x := bytesOn(gpu, 36*mib) // needs the garbage collected and the cache emptied
	if s := gpu.Stats(); s.Live != 36*mib || s.Pool != 36*mib {
		t.Errorf("got %+v", s)
	}
	_ = outOfMemory(t, func() { x.Clone() })
	wantLive(t, gpu, 36*mib)
	x.Free()
}

// The driver's free bytes are no promise, and it needs memory for itself too.
func TestTheDriverRunsOutOfMemory(t *testing.T) {
	NeedDouble(t)
	for _, call := range []string{growingCall(GPU(t, 0)), "cuLaunchKernel"} {
		t.Run(call+" recovers", func(t *testing.T) {
			gpu := fresh(t, 0)
			garbage := bytesOn(gpu, 10*mib)
			bytesOn(gpu, 12*mib).Free()
			garbage.Clone().Free()
			Fail(t, call, 0, 1, OutOfMemory)
			x := tensor.On(gpu).Ones(5 << 20)
			if s := gpu.Stats(); s.Pool != 20*mib || x.At(-1).Item() != 1 {
				t.Errorf("got %+v", s)
			}
		})
		t.Run(call+" fails", func(t *testing.T) {
			gpu := fresh(t, 0)
			Fail(t, call, 0, 2, OutOfMemory)
			oom := outOfMemory(t, func() { tensor.On(gpu).Ones(5 << 20) })
			if call == "cuLaunchKernel" {
				mentions(t, oom, "needs more than the driver has left")
			}
			wantLive(t, gpu, 0)
			if got := tensor.On(gpu).Ones(5 << 20).At(-1).Item(); got != 1 {
				t.Errorf("afterwards: got %v, want 1", got)
			}
		})
	}
}

// Each call of the driver that some work makes is failed in turn.
func TestAFailedCallKeepsNothing(t *testing.T) {
	NeedDouble(t)
	a, b := fresh(t, 0), fresh(t, 1)
	work := func() float64 {
		var temps []*tensor.Tensor
		keep := func(x *tensor.Tensor) *tensor.Tensor {
			temps = append(temps, x)
			return x
		}
		defer func() {
			for _, x := range temps {
				x.Free()
			}
		}()
		x := keep(keep(keep(tensor.On(a).From([][]float32{{1, 2}, {3, 4}})).T()).To(b))
		return keep(keep(keep(x.Add(x)).IndexSelect(0, keep(tensor.On(b).From([]int64{1})))).Sum()).Item()
	}
	work()
	const invalidValue = 1
	for _, call := range []string{"cuLaunchKernel", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemcpyPeerAsync",
		"cuStreamSynchronize", "cuEventCreate", "cuEventRecord", "cuStreamWaitEvent"} {
		before := Calls(call)
		if work(); Calls(call) == before {
			t.Errorf("nothing calls %s", call)
		}
		for skip := range Calls(call) - before {
			Fail(t, call, skip, 1, invalidValue)
			err := tensor.Try(func() { work() })
			if mentions(t, err, "gpu:", "CUDA_ERROR_INVALID_VALUE"); !errors.Is(err, tensor.ErrDevice) {
				t.Errorf("call %d of %s: got %v, want ErrDevice", skip, call, err)
			}
			wantLive(t, a, 0)
			wantLive(t, b, 0)
			if got := work(); got != 12 {
				t.Errorf("after call %d of %s failed: got %v, want 12", skip, call, got)
			}
		}
	}
}
