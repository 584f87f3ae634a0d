package tensor_test

import (
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

var shortPrograms = flag.Int("short-programs", 16, "how many random programs to run short of memory")

const (
	side      = 64
	sideBytes = side * side * 4
)

func recomputed(device *storage.Device) pool.Recomputed { return (*pool.Device)(device).Recomputed() }

// bitsOf frees the tensors, and returns their elements in a form in which NaNs and zeros can be compared.
func bitsOf(tensors ...*tensor.Tensor) (bits []uint32) {
	for _, x := range tensors {
		for _, v := range x.Float32s() {
			bits = append(bits, math.Float32bits(v))
		}
		x.Free()
	}
	return bits
}

// leaveRoom limits a device to what its pool must hold now, and so many more bytes. It returns what is live.
func leaveRoom(device *storage.Device, bytes int64) int64 {
	storage.Collect()
	device.EmptyCache()
	s := device.Stats()
	device.SetLimit(s.Pool + bytes)
	return s.Live
}

func isShortage(err error) bool {
	_, ok := errors.AsType[*storage.OutOfMemoryError](err)
	return ok
}

// A program is a random function of square matrices, which is the same whenever its seed is.
type program struct {
	*rand.Rand
	on      tensor.Maker
	weights []*tensor.Tensor
	norm    *nn.BatchNorm
	planned nn.Module
	tidy    bool // it frees as an interpreter would, rather than leave that to sweeps
	nested  bool
}

func (p *program) weight() *tensor.Tensor { return p.weights[p.IntN(len(p.weights))] }

// then returns y, which was computed from x.
func (p *program) then(x, y *tensor.Tensor) *tensor.Tensor {
	if p.tidy {
		x.Free()
	}
	return y
}

func (p *program) squashed(x *tensor.Tensor) *tensor.Tensor { return p.then(x, x.Tanh()) }

// steps leaves x as it is.
func (p *program) steps(x *tensor.Tensor, count, depth int) *tensor.Tensor {
	x = x.Mul(1)
	for range count {
		x = p.then(x, p.step(x, depth))
	}
	return x
}

func (p *program) step(x *tensor.Tensor, depth int) (y *tensor.Tensor) {
	kinds := 17
	if depth > 1 {
		kinds = 13
	}
	switch p.IntN(kinds) {
	case 0, 1:
		return p.squashed(x.MatMul(p.weight()))
	case 2:
		return p.squashed(x.Add(p.weight()))
	case 3:
		dropout := nn.NewDropout(0.3)
		nn.SetTraining(dropout, true)
		return p.squashed(dropout.Forward(x))
	case 4:
		return nn.Sequential{p.norm, nn.ReLU{}}.Forward(x)
	case 5:
		turned := x.T()
		return p.then(turned, turned.Softmax(p.IntN(2)))
	case 6:
		row := x.At(p.IntN(side))
		return p.squashed(p.then(row, x.Mul(row)))
	case 7: // a write to a part
		y = x.Add(1)
		part, source := y.Slice(1, 8, 24), x.Slice(1, 30, 46)
		part.MulInPlace(source)
		return p.squashed(p.then(part, p.then(source, y)))
	case 8: // a write to what a saved value was made from
		sum := x.Add(p.weight())
		y = p.squashed(sum.Mul(2))
		y = p.then(y, p.steps(y, 2, 2))
		sum.AddInPlace(y)
		return p.squashed(p.then(y, sum))
	case 9: // the same for a constant that no op made
		constant := p.on.From(slices.Repeat([]float32{p.Float32()}, side))
		y = p.squashed(x.Add(constant))
		y = p.then(y, p.steps(y, 2, 2))
		if depth == 0 { // or a Checkpoint might refuse it
			constant.AddInPlace(1)
		}
		return p.squashed(p.then(y, p.then(constant, y.Add(constant))))
	case 10:
		noise := p.on.Rand(side, side)
		mask := p.then(noise, noise.Gt(0.5))
		return p.squashed(p.then(mask, tensor.Where(mask, x, p.weight())))
	case 11: // a write that no tape follows
		y = x.Mul(3)
		values := y.Detach()
		values.ClampInPlace(-1, 1)
		return p.squashed(p.then(values, y))
	case 12:
		return p.planned.Forward(x)
	case 13:
		tensor.Autocast(tensor.BFloat16, func() { y = p.steps(x, 3, 2) })
		return p.then(y, y.As(tensor.Float32))
	case 14:
		return tensor.Checkpoint(func() *tensor.Tensor { return p.steps(x, 2, depth+1) })
	case 15:
		return tensor.CustomGrad([]*tensor.Tensor{x},
			func(in []*tensor.Tensor) *tensor.Tensor { return in[0].Sin() },
			func(in []*tensor.Tensor, _, grad *tensor.Tensor) []*tensor.Tensor {
				return []*tensor.Tensor{grad.Mul(in[0].Cos())}
			})
	default:
		if !p.nested {
			y = p.steps(x, 3, depth+1)
			return p.then(y, y.Add(x))
		}
		_, grads := tensor.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor {
			y := p.steps(x, 4, depth+1)
			return p.then(y, y.Sum())
		})
		return p.squashed(p.then(grads[0], x.Add(grads[0])))
	}
}

// randomStep returns a training step, which gives the loss, the gradients and the running statistics.
func randomStep(on tensor.Maker, seed uint64) func() []uint32 {
	tensor.Seed(int(seed))
	x := on.Randn(side, side)
	weights := []*tensor.Tensor{on.Randn(side, side).Mul(0.2), on.Randn(side, side).Mul(0.2)}
	norm, inner := nn.NewBatchNorm(side), nn.Sequential{nn.NewLinear(side, side), nn.NewLayerNorm(side), nn.ReLU{}}
	nn.To([]any{norm, inner}, x.Device())
	nn.SetTraining(norm, true)
	planned, params := symbol.Hybridize(inner), nn.Params([]any{weights, norm, inner})
	return func() []uint32 {
		tensor.Seed(int(seed))
		norm.RunningMean.MulInPlace(0)
		p := &program{rand.New(rand.NewPCG(seed, 1)), on, weights, norm, planned, seed%4 != 0, seed%3 == 0}
		loss, grads := tensor.Grad(params, func() *tensor.Tensor { return p.steps(x.MatMul(weights[0]), 30, 0).Var() })
		return bitsOf(append(grads, loss, norm.RunningMean.Clone())...)
	}
}

func TestGradientsAreTheSameShortOfMemory(t *testing.T) {
	survived := 0
	for seed := range uint64(*shortPrograms) {
		device, on := freshDevice(t)
		device.SetLimit(256 << 10) // so that the weights leave little of their segments free
		step := randomStep(on, seed)
		device.SetLimit(0)
		want := step()
		random := rand.New(rand.NewPCG(seed, 2))
		for range 2 {
			before, done := leaveRoom(device, int64(16+random.IntN(24))*sideBytes), recomputed(device)
			var got []uint32
			switch err := tensor.Try(func() { got = step() }); {
			case err != nil && !isShortage(err):
				t.Fatalf("seed %d: %v", seed, err)
			case err != nil:
				t.Logf("seed %d: %v", seed, err)
			case !slices.Equal(got, want):
				t.Fatalf("seed %d: the results differ from those with memory enough", seed)
			case recomputed(device).Bytes > done.Bytes:
				survived++
			}
			storage.Collect()
			wantLive(t, device, before)
		}
		device.SetLimit(0)
		if !slices.Equal(step(), want) {
			t.Fatalf("seed %d: the results differ afterwards", seed)
		}
	}
	if t.Logf("%d runs of %d got through by recomputing", survived, 2**shortPrograms); survived < *shortPrograms {
		t.Error("want at least half")
	}
}

// tanhChain returns the Tanh of x, so many times over, and leaves only what a gradient saves.
func tanhChain(x *tensor.Tensor, length int) *tensor.Tensor {
	x = x.Mul(1)
	for range length {
		next := x.Tanh()
		x.Free()
		x = next
	}
	return x
}

func chainGradient(w *tensor.Tensor, length int, then func()) []uint32 {
	loss, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
		y := tanhChain(w, length)
		defer y.Free()
		then()
		return y.Sum()
	})
	return bitsOf(loss, grads[0])
}

func TestAChainNeedsAboutTheRootOfItsLength(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	want := chainGradient(w, 900, func() {})
	if r := recomputed(device); r != (pool.Recomputed{}) {
		t.Errorf("with memory enough, it recomputed %+v", r)
	}
	before := leaveRoom(device, 60*sideBytes)
	var runs []int64
	for range 2 {
		done := recomputed(device).Bytes
		if !slices.Equal(chainGradient(w, 900, func() {}), want) {
			t.Error("the gradient differs")
		}
		runs = append(runs, (recomputed(device).Bytes-done)/sideBytes)
		storage.Collect()
		wantLive(t, device, before)
		device.EmptyCache()
	}
	if runs[0] < 840 || runs[0] > 1400 || runs[1] != runs[0] {
		t.Errorf("it ran %v ops again, want the same twice, and most of the 900 once", runs)
	}
}

func TestTooLittleMemoryFailsWithoutThrashing(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	before := leaveRoom(device, 5*sideBytes) // enough for the square of the chain's length in ops
	if err := tensor.Try(func() { chainGradient(w, 400, func() {}) }); !isShortage(err) {
		t.Errorf("got %v, want out of memory", err)
	}
	if ops := recomputed(device).Bytes / sideBytes; ops > 4*402 {
		t.Errorf("it ran %d ops again, want at most 4 times the forward pass", ops)
	}
	wantLive(t, device, before)
	runtime.KeepAlive(w)
}

func TestAHopelessRequestDropsNothing(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	leaveRoom(device, 20*sideBytes)
	chainGradient(w, 10, func() {
		if err := tensor.Try(func() { on.Ones(mib) }); !isShortage(err) {
			t.Errorf("got %v, want out of memory", err)
		}
	})
	if r := recomputed(device); r != (pool.Recomputed{}) {
		t.Errorf("it recomputed %+v", r)
	}
}

func TestTheCheapestValuesAreDropped(t *testing.T) {
	const width = 512
	device, on := freshDevice(t)
	x, w := on.Rand(side, width), on.Rand(width, width).Mul(0.001)
	step := func() {
		loss, grads := tensor.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor {
			h := x.Mul(1)
			for range 20 { // which saves each product and each Tanh
				product := h.MatMul(w)
				sine := product.Sin()
				h.Free()
				h = sine.Tanh()
				product.Free()
				sine.Free()
			}
			defer h.Free()
			return h.Sum()
		})
		bitsOf(loss, grads[0])
	}
	leaveRoom(device, 42*side*width*4)
	step()
	if r := recomputed(device); r.Bytes == 0 || r.Work > r.Usual/100*2 {
		t.Errorf("it recomputed %+v, want some Tanhs and no product", r)
	}
}

func TestAChangedValueIsRefusedShortOfMemoryToo(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	before := leaveRoom(device, 16*sideBytes)
	err := tensor.Try(func() {
		tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
			saved := w.Tanh()
			y := tanhChain(saved, 30)
			saved.AddInPlace(1)
			return y.Sum()
		})
	})
	if !errors.Is(err, tensor.ErrGrad) {
		t.Errorf("got %v, want the error of a value that was changed in place", err)
	}
	storage.Collect()
	wantLive(t, device, before)
	runtime.KeepAlive(w)
}

func TestAJacobianShortOfMemory(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	jacobian := func() []uint32 {
		result, all := tensor.Jacobian([]*tensor.Tensor{w}, func() *tensor.Tensor { return tanhChain(w, 40).Reshape(8, -1).Sum(1) })
		return bitsOf(result, all[0])
	}
	want := jacobian()
	leaveRoom(device, 26*sideBytes)
	if !slices.Equal(jacobian(), want) || recomputed(device).Bytes == 0 {
		t.Errorf("the Jacobian differs, or nothing was recomputed: %+v", recomputed(device))
	}
}

func TestAGradMakesRoomForOtherGoroutines(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	want := chainGradient(w, 30, func() {})
	leaveRoom(device, 36*sideBytes)
	full, served := make(chan bool), make(chan error)
	go func() {
		<-full
		served <- tensor.Try(func() { on.Ones(20*side, side).Free() })
	}()
	got := chainGradient(w, 30, func() {
		close(full)
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	if !slices.Equal(got, want) {
		t.Error("the gradient differs")
	}
}

func TestGradsShareAShortDevice(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	want := chainGradient(w, 60, func() {})
	before := leaveRoom(device, 55*sideBytes)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			for range 10 {
				if !slices.Equal(chainGradient(w, 60, func() {}), want) {
					t.Error("the gradient differs")
				}
			}
		})
	}
	group.Wait()
	storage.Collect()
	wantLive(t, device, before)
	runtime.KeepAlive(w)
}

// The gradient does not read what is added, so another goroutine may change that at any time.
func TestARecipeOutlastsAnotherGoroutinesWrites(t *testing.T) {
	device, on := freshDevice(t)
	w := on.Rand(side, side)
	step := func(concurrently bool) []uint32 {
		shift := on.From(slices.Repeat([]float32{0.5}, side*side)).Reshape(side, side)
		var writer sync.WaitGroup
		defer writer.Wait()
		loss, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
			h := w.Mul(1)
			for range 30 {
				sum := h.Add(shift)
				h.Free()
				h = sum.Tanh()
				sum.Free()
			}
			if concurrently {
				writer.Go(func() { shift.AddInPlace(1) })
			}
			return h.Sum()
		})
		return bitsOf(loss, grads[0])
	}
	want := step(false)
	leaveRoom(device, 16*sideBytes)
	for range 20 {
		if !slices.Equal(step(true), want) {
			t.Fatal("the gradient differs")
		}
	}
}

func TestAValueIsRemadeFromAnotherDevice(t *testing.T) {
	short, _ := freshDevice(t)
	_, on := freshDevice(t)
	w := on.Rand(side, side)
	step := func() []uint32 {
		loss, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor { return tanhChain(w.Sin().To(short), 30).Sum() })
		return bitsOf(loss, grads[0])
	}
	want := step()
	leaveRoom(short, 10*sideBytes)
	if !slices.Equal(step(), want) || recomputed(short).Bytes == 0 {
		t.Errorf("the gradient differs, or nothing was recomputed: %+v", recomputed(short))
	}
}
