package tensor_test

import (
	"errors"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/pool"
	"github.com/gox-notebook/gox/tensor"
)

func TestSumsStayAccurate(t *testing.T) {
	const tenth = float64(float32(0.1))
	x := tensor.Full(tenth, 10_000).Expand(10_000, 10_000)
	for name, c := range map[string]struct{ got, want float64 }{
		"all":     {x.Sum().Item(), 1e8 * tenth},
		"columns": {tensor.Full(tenth, 8).Expand(2_000_000, 8).Sum(0).At(7).Item(), 2e6 * tenth},
	} {
		if math.Abs(c.got-c.want) > 2e-7*c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestSizesPastTwoBillionElements(t *testing.T) {
	device, on := freshDevice(t)
	const rows, columns = 1<<21 + 1, 1 << 10
	if testing.Short() || device.Stats().Limit < 3<<30 {
		t.Skip("needs 3 GiB of memory")
	}
	x := on.Of(tensor.Uint8).Ones(rows, columns)
	x.At(-1, -1).Assign(9)
	wantValues(t, x.Reshape(-1).Slice(0, 1<<31, rows*columns).Sum(), columns+8)
	wantValues(t, x.T().At(-1).ArgMax(), rows-1)
	wantValues(t, x.SliceStep(0, 0, rows, 1<<21).Add(1).Max(1), 2, 10)
}

func TestAnInterruptedOpKeepsNothing(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Ones(1)
	endless := w.Expand(1<<20, 1<<24)
	for name, f := range map[string]func(){
		"Sum":    func() { endless.Sum(1) },
		"MatMul": func() { w.Expand(64, 1<<32).MatMul(w.Expand(1<<32, 64)) },
		"Grad":   func() { gradOf(w, func() *tensor.Tensor { return w.Expand(1 << 44).LogSumExp() }) },
	} {
		interrupt := new(callctx.Interrupt)
		interrupt.Own()
		go func() {
			for len((*pool.Device)(device).Buffers()) == 1 { // until the op has begun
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
		wantLive(t, device, 4)
	}
	runtime.KeepAlive(w)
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
