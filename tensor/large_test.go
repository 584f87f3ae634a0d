package tensor_test

import (
	"errors"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func TestSumsStayAccurate(t *testing.T) {
	if testing.Short() || raceDetector {
		t.Skip("adds 100 million values many times")
	}
	const n, tenth = 100_000_000, float64(float32(0.1))
	device, on := freshDevice(t)
	needMemory(t, device, 1<<30)
	x := on.Full(tenth, n)
	for name, c := range map[string]struct {
		got  func() *tensor.Tensor
		want float64
	}{
		"Sum":        {func() *tensor.Tensor { return x.Sum() }, n * tenth},
		"columns":    {func() *tensor.Tensor { return x.Reshape(-1, 8).Sum(0).At(7) }, n / 8 * tenth},
		"Mean":       {func() *tensor.Tensor { return x.Mean() }, tenth},
		"Norm":       {func() *tensor.Tensor { return x.Norm() }, 1e4 * tenth},
		"CumSum":     {func() *tensor.Tensor { return x.CumSum().At(-1) }, n * tenth},
		"Dot":        {func() *tensor.Tensor { return x.Dot(x) }, n * tenth * tenth},
		"MatMul":     {func() *tensor.Tensor { return x.MatMul(x) }, n * tenth * tenth},
		"ScatterAdd": {func() *tensor.Tensor { return on.Zeros(1).ScatterAdd(0, on.From([]int{0}).Expand(n), x) }, n * tenth},
	} {
		if got := c.got().Item(); math.Abs(got-c.want) > 2e-7*c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func needMemory(t *testing.T, device *storage.Device, bytes int64) {
	if device.Stats().Limit < bytes {
		t.Skipf("needs %d GiB of memory", bytes>>30)
	}
}

func TestSizesPastTwoBillionElements(t *testing.T) {
	if testing.Short() || raceDetector {
		t.Skip("reads 2 GiB many times")
	}
	device, on := freshDevice(t)
	needMemory(t, device, 5<<30)
	const rows, columns, n = 1<<21 + 1, 1 << 10, 1<<31 + 1<<10
	bytes := on.Of(tensor.Uint8)
	x := bytes.Ones(rows, columns)
	flat, last := x.Reshape(-1), on.From([]int{n - 1})
	flat.At(n - 1).Assign(9)
	wantValues(t, flat.Slice(0, 1<<31, n).Sum(), columns+8)
	wantValues(t, x.T().At(-1).ArgMax(), rows-1)
	wantValues(t, x.SliceStep(0, 0, rows, 1<<21).Add(1).Max(1), 2, 10)
	wantValues(t, x.SliceStep(0, 0, rows, 1<<21).CumSum(0, 1).At(-1, -1), 2*columns+8)
	wantValues(t, flat.Sum(), n+8)
	wantValues(t, flat.ArgMax(), n-1)
	wantValues(t, flat.Gather(0, last), 9)
	wantValues(t, flat.IndexSelect(0, last), 9)
	wantValues(t, x.Index(on.From([]int{0, -1}), on.From([]int{-1})), 1, 9)
	if got, want := flat.String(), "[1 1 1 ... 1 1 9]"; !strings.HasPrefix(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}

	// One result at a time, to stay under 5 GiB.
	wantEnd := func(y *tensor.Tensor, want ...float64) {
		t.Helper()
		end := y.Slice(0, n-2, n+9)
		wantValues(t, end, want...)
		end.Free()
		y.Free()
	}
	wantEnd(tensor.Concat(0, flat, bytes.Full(7, 1)), 1, 9, 7)
	wantEnd(flat.ScatterAdd(0, last, 2), 1, 11)
	mask := flat.Gt(1)
	wantValues(t, mask.NonZero(), n-1)
	wantEnd(mask, 0, 1)

	// The running sums would take 16 GiB, so the kernel writes them all to one place.
	total := []int64{0}
	out := array.ViewOf(total, array.Spec{DType: array.Int64, Shape: []int{n}})
	in := array.ViewOf([]uint8{3}, array.Spec{DType: array.Uint8, Shape: []int{n}})
	out.Strides[0], in.Strides[0] = 0, 0
	if cpu.Scan(nil, out, in, 0, false, false); total[0] != 3*n {
		t.Errorf("the running sum ends at %d, want %d", total[0], 3*n)
	}
}

func TestAnInterruptedOpKeepsNothing(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Ones(1)
	endless, zeros := w.Expand(1<<20, 1<<24), on.From(0).Expand(1<<40)
	for name, f := range map[string]func(){
		"Sum":        func() { endless.Sum(1) },
		"MatMul":     func() { w.Expand(64, 1<<32).MatMul(w.Expand(1<<32, 64)) },
		"TopK":       func() { endless.TopK(1, 1) },
		"Einsum":     func() { tensor.Einsum("ij,kj", w.Expand(64, 1<<32), w.Expand(64, 1<<32)) },
		"ScatterAdd": func() { w.ScatterAdd(0, zeros, w) },
		"Grad":       func() { gradOf(w, func() *tensor.Tensor { return w.Expand(1 << 44).LogSumExp() }) },
	} {
		interrupt := new(callctx.Interrupt)
		interrupt.Own()
		go func() {
			for len((*pool.Device)(device).Buffers()) == 2 { // until the op has begun
				runtime.Gosched()
			}
			time.Sleep(2 * time.Millisecond) // so that it is likely to be inside a task
			interrupt.Raise()
		}()
		err, _ := isatest.PanicOf(func() {
			defer callctx.Bind(callctx.New(callctx.Site{}, interrupt)).Restore()
			t.Errorf("%s: Try returned %v", name, tensor.Try(f))
		}).(error)
		if !errors.Is(err, callctx.ErrInterrupted) {
			t.Errorf("%s: got %v, want the interrupt", name, err)
		}
		wantLive(t, device, 12)
	}
	runtime.KeepAlive(tensors{w, zeros})
}

func TestBuffersKnowWhereTheyWereAllocated(t *testing.T) {
	device, on := freshDevice(t)
	site := callctx.Site{Cell: 4, Line: 2}
	defer callctx.Bind(callctx.New(site, nil)).Restore()
	x := on.Ones(3)
	defer x.Free()
	if got := (*pool.Device)(device).Buffers(); len(got) != 1 || got[0].Site != site {
		t.Errorf("got %+v, want one buffer from %+v", got, site)
	}
}
