package symbol_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

type tabled struct {
	step  nn.Module
	table []float32
}

func (m *tabled) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.step.Forward(x).Add(tensor.From(m.table).Sum())
}

func TestHybridSeesClosuresAndTables(t *testing.T) {
	var steps []nn.Func // of the same code
	factors := []float64{2, 3}
	for i := range factors {
		steps = append(steps, func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(factors[i]) })
	}
	net := &tabled{step: steps[0], table: make([]float32, 2000)}
	fast := symbol.Hybridize(net)
	gives := func(when string, want float32) {
		t.Helper()
		near(t, when, fast.Forward(tensor.Ones(1)), tensor.From([]float32{want}), 0)
	}
	gives("at first", 2)
	net.step = steps[1]
	gives("with another closure", 3)
	net.table[1999] = 10
	gives("with another table", 13)
	factors[1] = 4
	gives("with another captured value", 14)
}

// recurrent stores tensors in each kind of place.
type recurrent struct {
	steps   int
	state   *tensor.Tensor
	history []*tensor.Tensor
	named   map[string]*tensor.Tensor
}

func (m *recurrent) Forward(x *tensor.Tensor) *tensor.Tensor {
	if m.steps++; m.steps == 1 {
		m.state, m.named["sum"] = tensor.Zeros(1), tensor.Zeros(1)
	}
	m.state = m.state.Add(x)
	m.named["sum"] = m.named["sum"].Add(m.state)
	m.history = append(m.history, m.state)
	return m.named["sum"].Add(m.history[0]).Mul(m.steps)
}

func TestTracingLeavesStoredTensorsWhole(t *testing.T) {
	net, x := &recurrent{named: map[string]*tensor.Tensor{}}, tensor.Ones(1)
	fast := symbol.Hybridize(net)
	for _, want := range []float32{2, 8, 21} {
		near(t, "a step", fast.Forward(x), tensor.From([]float32{want}), 0)
	}
	symbol.Trace(net, 1)
	near(t, "after Trace", net.Forward(x), tensor.From([]float32{44}), 0)
}

// A logger shares a map with other goroutines, and may keep its result there.
type logger struct {
	mu      sync.Mutex
	log     map[int]any
	last    *tensor.Tensor
	forward func(l *logger, y *tensor.Tensor)
}

func (l *logger) set(key int, value any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log[key] = value
}

func (l *logger) Forward(x *tensor.Tensor) *tensor.Tensor {
	y := x.Neg()
	l.forward(l, y)
	return y
}

func TestTracingWhileAMapIsWrittenUnderALock(t *testing.T) {
	for name, store := range map[string]func(*logger, *tensor.Tensor){
		"nothing":    func(*logger, *tensor.Tensor) {},
		"in a field": func(l *logger, y *tensor.Tensor) { l.last = y },
		"in the map": func(l *logger, y *tensor.Tensor) { l.set(-1, y); l.set(-2, y) },
	} {
		kept := tensor.Ones(1)
		net := &logger{log: map[int]any{-1: kept}, forward: store}
		var stop atomic.Bool
		var writing sync.WaitGroup
		written := 0
		writing.Go(func() {
			for ; !stop.Load(); written++ {
				net.set(written%300, written)
			}
		})
		for range 10 {
			symbol.Trace(net, 1)
			symbol.Hybridize(net).Plan(1)
		}
		stop.Store(true)
		writing.Wait()
		if net.last != nil || net.log[-1] != kept || net.log[-2] != nil {
			t.Errorf("%s: what Forward stored was left: %v, %v and %v", name, net.last, net.log[-1], net.log[-2])
		}
		for i := max(written-300, 0); i < written; i++ {
			if net.log[i%300] != i {
				t.Fatalf("%s: the other goroutine's %d became %v", name, i, net.log[i%300])
			}
		}
	}
}

func TestTracingKeepsWhatAnotherGoroutineStoresMeanwhile(t *testing.T) {
	theirs := tensor.Ones(1)
	net := &logger{log: map[int]any{}, forward: func(l *logger, y *tensor.Tensor) {
		var writing sync.WaitGroup
		writing.Go(func() { l.set(1, theirs) })
		writing.Wait()
		l.set(2, y)
	}}
	if symbol.Trace(net, 1); len(net.log) != 1 || net.log[1] != theirs {
		t.Errorf("got %v", net.log)
	}
}

func TestTracingWhileTheCallerHasTheLock(t *testing.T) {
	net := &logger{log: map[int]any{0: "old"}, forward: func(l *logger, y *tensor.Tensor) {
		l.log[1] = y
		delete(l.log, 0)
	}}
	net.mu.Lock()
	defer net.mu.Unlock()
	if symbol.Trace(net, 1); len(net.log) != 1 || net.log[0] != "old" {
		t.Errorf("got %v", net.log)
	}
}

func TestNilsAreRefused(t *testing.T) {
	var none *symbol.Hybrid
	none.Free()
	refuses(t, tensor.ErrValue, func() { none.Plan(1) }, "make one with Hybridize")
	refuses(t, tensor.ErrValue, func() { new(symbol.Hybrid).Forward(tensor.Ones(1)) }, "make one with Hybridize")
	refuses(t, tensor.ErrValue, func() { symbol.TraceFunc(nil, nil) }, "the function is nil")
}

func TestAnAutoencodersTargetIsItsInput(t *testing.T) {
	data, x := symbol.Var("data"), tensor.From([]float32{1, 3})
	s := symbol.Apply("LinearRegressionOutput", "out", nil, symbol.Apply("broadcast_mul", "scale", nil, data, symbol.Var("w")), data)
	args := map[string]*tensor.Tensor{"w": tensor.From([]float32{2, 2})}
	ex := s.Bind(storage.CPU(0), symbol.Shapes{"data": {2}}, symbol.Args(args), symbol.WithGrad())
	defer ex.Free()
	ex.Forward(x)
	ex.Backward()
	near(t, "the gradient", ex.Grad("w"), tensor.From([]float32{1, 9}), 0)
	near(t, "the model", ex.Model().Forward(x), x.Mul(2), 0)
}

func TestHybridInsideDataParallel(t *testing.T) {
	x := tensor.Randn(6, 2)
	for _, training := range []bool{false, true} {
		plain, wrapped := nn.NewBatchNorm(2), nn.NewBatchNorm(2)
		fast := symbol.Hybridize(wrapped, symbol.StaticAlloc())
		fast.Forward(x)
		plain.Training, wrapped.Training = training, training
		near(t, "the result", nn.DataParallel(fast, storage.CPU(0), storage.CPU(1)).Forward(x), plain.Forward(x), 1e-5)
		near(t, "the running mean", wrapped.RunningMean, plain.RunningMean, 1e-6)
	}
}

func TestAPlanDoesNotWriteOverAnOperandThatIsStillToBeRead(t *testing.T) {
	net, x := nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		h := x.Tanh()
		return nn.NormalizeLayer(h, h, nil).Neg()
	}), tensor.From([]float32{-1, 0.5, 2})
	near(t, "the result", symbol.Hybridize(net).Forward(x), net.Forward(x), 0)
}

type switchable struct {
	first, second, active *nn.Linear
	scale, shift          *tensor.Tensor
	turn                  complex128
	notes                 map[*switchable]*tensor.Tensor
}

func (m *switchable) Forward(x *tensor.Tensor) *tensor.Tensor {
	y := m.active.Forward(x).Add(imag(m.turn))
	if m.scale != nil {
		return y.Mul(m.scale)
	}
	return y.Add(m.shift)
}

func TestHybridSeesWhatMovesBetweenFields(t *testing.T) {
	tensor.Seed(1)
	net, x := &switchable{first: nn.NewLinear(2, 2), second: nn.NewLinear(2, 2), scale: tensor.Full(3)}, tensor.Ones(2)
	fast := symbol.Hybridize(net)
	for i, change := range []func(){
		func() { net.active = net.first },
		func() { net.active = net.second },
		func() { net.scale, net.shift = nil, net.scale },
		func() { net.turn = 2i },
		func() { net.notes = map[*switchable]*tensor.Tensor{net: x} }, // a cycle through a key
	} {
		change()
		near(t, fmt.Sprint("after change ", i), fast.Forward(x), net.Forward(x), 0)
	}
}

type untracked struct {
	frozen nn.Module `nn:"-"`
	cache  *past     `nn:"-"`
}

type past struct{ keys tensors }

func (m *untracked) Forward(x *tensor.Tensor) *tensor.Tensor {
	if x = m.frozen.Forward(x); m.cache == nil {
		return x
	}
	m.cache.keys = append(m.cache.keys, x)
	return tensor.Stack(0, m.cache.keys...).Sum(0)
}

func TestHybridSeesTaggedTensorsAndLayers(t *testing.T) {
	net, x := &untracked{frozen: nn.ReLU{}}, tensor.From([]float32{-2})
	fast := symbol.Hybridize(net)
	gives := func(when string, want float32) {
		t.Helper()
		near(t, when, fast.Forward(x), tensor.From([]float32{want}), 0)
	}
	gives("at first", 0)
	net.frozen = nn.Identity{}
	gives("with another layer", -2)
	net.cache = new(past)
	gives("with a cache", -2)
	gives("with one step cached", -4)
}
