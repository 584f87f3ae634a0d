package optim_test

import (
	"errors"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

type tensors = []*tensor.Tensor

func wantValues(t *testing.T, x *tensor.Tensor, want ...float64) {
	t.Helper()
	if got := x.Float64s(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAStepTakesOnlyItsState(t *testing.T) {
	for moments, create := range []func(tensors) *optim.Optimizer{
		func(p tensors) *optim.Optimizer { return optim.NewSGD(p, 1) },
		func(p tensors) *optim.Optimizer { return optim.NewSGD(p, 1, optim.Momentum(0.9)) },
		func(p tensors) *optim.Optimizer { return optim.NewAdam(p, 1) },
	} {
		device, on := devicetest.New(t)
		params, grads := tensors{on.Ones(100), on.Ones(7)}, tensors{on.Ones(100), nil}
		opt := create(params)
		devicetest.WantLive(t, device, 828)
		opt.Step(grads)
		opt.Step(grads)
		if s, want := device.Stats(), int64(828+400*moments); s.Live != want || s.Peak != want {
			t.Errorf("live is %d and the peak %d, want %d", s.Live, s.Peak, want)
		}
		opt.Free()
		devicetest.WantLive(t, device, 828)
		runtime.KeepAlive([]any{params, grads})
	}
}

func TestAFailedStepChangesNothing(t *testing.T) {
	device, on := devicetest.New(t)
	params := tensors{on.Ones(1), on.Ones(1 << 20)}
	one, big, elsewhere := on.Ones(1), on.Ones(1<<20), tensor.Ones(1<<20)
	opt, live := optim.NewAdam(params, 0.5, optim.Epsilon(0)), device.Stats().Live
	for want, step := range map[string]func(){
		"got 1 gradients for 2":    func() { opt.Step(tensors{one}) },
		"gradient 1 has shape [1]": func() { opt.Step(tensors{one, one}) },
		"gradient 1 is on cpu:0":   func() { opt.Step(tensors{one, elsewhere}) },
		"gradient 1 is nil or was": func() { opt.Step(tensors{one, new(tensor.Tensor)}) },
		"inside Grad":              func() { tensor.Grad(params[1:], func() *tensor.Tensor { opt.Step(tensors{one, big}); return nil }) },
		"out of memory": func() {
			device.EmptyCache()
			device.SetLimit(live + 6<<20)
			defer device.SetLimit(0)
			opt.Step(tensors{one, big})
		},
	} {
		if err := tensor.Try(step); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		wantValues(t, params[0], 1)
		devicetest.WantLive(t, device, live)
	}
	opt.Step(tensors{one, big})
	if got := params[0].Item(); math.Abs(got-0.5) > 1e-6 { // only a first step is of exactly lr
		t.Errorf("got %v, want 0.5", got)
	}
}

func TestAnInterruptComesBetweenSteps(t *testing.T) {
	var params, grads tensors
	for range 200 {
		params, grads = append(params, tensor.Zeros(5000)), append(grads, tensor.Full(-1, 5000))
	}
	opt := optim.NewSGD(params, 1)
	for range 10 {
		interrupt, started := new(callctx.Interrupt), make(chan struct{})
		go func() {
			<-started
			interrupt.Raise()
		}()
		func() {
			defer callctx.Bind(callctx.New(callctx.Site{}, interrupt)).Restore()
			defer func() {
				if err, _ := recover().(error); !errors.Is(err, callctx.ErrInterrupted) {
					t.Errorf("got %v", err)
				}
			}()
			for close(started); ; {
				opt.Step(grads)
			}
		}()
		if all := tensor.Concat(0, params...); all.Min().Item() != all.Max().Item() {
			t.Fatalf("the parameters have had from %v to %v steps", all.Min().Item(), all.Max().Item())
		}
	}
}

func TestAGradientMayBeAParameter(t *testing.T) {
	a, b := tensor.Full(3, 1), tensor.Full(5, 1)
	optim.NewSGD(tensors{a, b}, 1).Step(tensors{b, a})
	wantValues(t, tensor.Concat(0, a, b), -2, 2)
}

func TestTrainingResumesFromSavedState(t *testing.T) {
	path := filepath.Join(t.TempDir(), "opt.safetensors")
	for _, create := range []func(tensors, float64, ...optim.Option) *optim.Optimizer{
		optim.NewSGD, optim.NewAdam, optim.NewAdamW,
		func(p tensors, lr float64, _ ...optim.Option) *optim.Optimizer {
			return optim.NewSGD(p, lr, optim.Momentum(lr), optim.Dampening(0.5))
		},
	} {
		params, grads := tensors{tensor.Randn(3), tensor.Randn(2)}, tensors{tensor.Randn(3), tensor.Randn(2)}
		opt := create(params, 0.1, optim.WeightDecay(0.3))
		opt.Step(tensors{tensor.Randn(3), nil})
		copies := tensors{params[0].Clone(), params[1].Clone()}
		resumed := create(copies, 0.7)
		resumed.Step(tensors{nil, nil})
		if err := errors.Join(opt.Save(path), resumed.Load(path)); err != nil {
			t.Fatal(err)
		}
		opt.Step(grads)
		resumed.Step(grads)
		wantValues(t, tensor.Concat(0, copies...), tensor.Concat(0, params...).Float64s()...)
	}
}

// The first case is the stored format, which every later version must read.
func TestLoadingState(t *testing.T) {
	const first = `{"version":1,"settings":{"kind":"SGD","lr":2,"weight_decay":0,"momentum":0.5},"steps":[3]}`
	for _, c := range []struct{ header, name, want string }{
		{first, "0.momentum_buffer", ""},
		{first, "0.exp_avg", "0.momentum_buffer is missing"},
		{"", "weight", "nn.Load reads weights"},
		{first[:20], "0.momentum_buffer", "damaged"},
		{`{"version":2,"settings":[]}`, "x", "has version 2"},
		{strings.Replace(first, "SGD", "Adam", 1), "x", "for Adam, not SGD"},
		{strings.Replace(first, "[3]", "[3,3]", 1), "x", "for 2 parameters, not 1"},
		{strings.Replace(first, "[3]", "[0]", 1), "0.momentum_buffer", "extra tensors"},
		{strings.Replace(first, `"lr":2`, `"lr":-2`, 1), "0.momentum_buffer", "learning rate is -2"},
	} {
		device, on := devicetest.New(t)
		path := filepath.Join(t.TempDir(), "opt.safetensors")
		if err := tensorio.SaveAll(path, map[string]*tensor.Tensor{c.name: tensor.Full(4, 1)}, tensorio.Metadata(map[string]string{"gox.optim": c.header})); err != nil {
			t.Fatal(err)
		}
		p := on.Zeros(1)
		opt, want := optim.NewSGD(tensors{p}, 1), -6.0
		if err := opt.Load(path); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if c.want != "" {
			want = -1
			devicetest.WantLive(t, device, 4)
		}
		opt.Step(tensors{on.Ones(1)})
		wantValues(t, p, want)
	}
}

func TestClipping(t *testing.T) {
	g := tensor.From([]float32{-3, 0.5, 4})
	optim.ClipValue(tensors{g, nil}, 1)
	wantValues(t, g, -1, 0.5, 1)
	if norm := optim.ClipNorm(tensors{g, tensor.Full(math.Inf(1))}, 0.1); !math.IsInf(norm, 1) {
		t.Errorf("got a norm of %v", norm)
	}
	wantValues(t, g, -1, 0.5, 1)
	huge := tensor.Full(0x1p100, 4) // whose squares overflow
	if norm := optim.ClipNorm(tensors{huge, huge}, 1); norm != 0x1p101 {
		t.Errorf("got a norm of %v", norm)
	}
	wantValues(t, huge, 0.5, 0.5, 0.5, 0.5)
}

func TestBatches(t *testing.T) {
	device, on := devicetest.New(t)
	x, y := on.Arange(10), tensor.On(storage.CPU(1)).Arange(10)
	epoch := func(size int, options ...optim.BatchOption) (rows []float64, sizes []int) {
		for inputs, targets := range optim.Batches(x, y, size, options...) {
			wantValues(t, targets, inputs.Float64s()...)
			rows, sizes = append(rows, inputs.Float64s()...), append(sizes, inputs.Dim(0))
			inputs.Free()
		}
		return rows, sizes
	}
	tensor.Seed(1)
	first, sizes := epoch(4)
	second, _ := epoch(4)
	tensor.Seed(1)
	again, whole := epoch(math.MaxInt)
	wantValues(t, x, slices.Sorted(slices.Values(first))...)
	if !slices.Equal(sizes, []int{4, 4, 2}) || slices.Equal(first, second) || !slices.Equal(first, again) || !slices.Equal(whole, []int{10}) {
		t.Errorf("got sizes %v and %v, and orders %v, %v and %v", sizes, whole, first, second, again)
	}
	rows, _ := epoch(4, optim.InOrder(), optim.DropLast())
	wantValues(t, tensor.Arange(8), rows...)
	for inputs := range optim.Batches(x, nil, 3) {
		inputs.Free()
		break
	}
	devicetest.WantLive(t, device, 40)
	runtime.KeepAlive(x)
}

func TestMisuse(t *testing.T) {
	p := tensors{tensor.Ones(1)}
	for want, call := range map[string]func(){
		"there are no parameters":     func() { optim.NewSGD(nil, 1) },
		"0 and 1 are the same tensor": func() { optim.NewSGD(tensors{p[0], p[0]}, 1) },
		"parameter 0 is int64":        func() { optim.NewSGD(tensors{tensor.RandPerm(1)}, 1) },
		"learning rate is NaN":        func() { optim.NewSGD(p, 1).SetLR(math.NaN()) },
		"Momentum does not apply":     func() { optim.NewAdam(p, 1, optim.Momentum(0.9)) },
		"Nesterov needs Momentum":     func() { optim.NewSGD(p, 1, optim.Nesterov()) },
		"the betas are 0.9 and 1":     func() { optim.NewAdamW(p, 1, optim.Betas(0.9, 1)) },
		"the size is 0":               func() { optim.Batches(p[0], nil, 0) },
		"as many rows":                func() { optim.Batches(p[0], tensor.Ones(2), 1) },
		"the period is 0":             func() { optim.StepDecay(1, 1, 0) },
		"the limit is -1":             func() { optim.ClipNorm(p, -1) },
	} {
		if err := tensor.Try(call); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParametersThatShareElementsGetBothUpdates(t *testing.T) {
	w := tensor.Zeros(2, 2)
	optim.NewSGD([]*tensor.Tensor{w, w.T()}, 1).Step([]*tensor.Tensor{tensor.Full(10, 2, 2), tensor.Arange(4).Reshape(2, 2)})
	wantValues(t, w, -10, -12, -11, -13)
}

func TestWhatWasNeverMadeIsNamed(t *testing.T) {
	for want, err := range map[string]error{
		"the optimiser has no parameters": new(optim.Optimizer).Load("state.safetensors"),
		"Warmup: the schedule":            tensor.Try(func() { optim.Warmup(1, nil) }),
		"OnPlateau: the optimiser is nil": tensor.Try(func() { optim.OnPlateau(nil, 0.5, 1) }),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The rates are those of PyTorch's ReduceLROnPlateau, but for the negative loss.
func TestOnPlateau(t *testing.T) {
	for name, c := range map[string]struct {
		factor   float64
		patience int
		losses   []float64
		want     float64
	}{
		"the floor":            {0.1, 0, slices.Repeat([]float64{1}, 400), 1e-8},
		"the floor of halving": {0.5, 0, slices.Repeat([]float64{1}, 400), 0x1p-26},
		"patience starts anew": {0.5, 2, slices.Repeat([]float64{1}, 9), 0.25},
		"small gains add up":   {0.5, 1, []float64{1, 0.99994, 0.99988, 0.99982, 0.99976}, 1},
		"NaN is no better":     {0.5, 0, []float64{math.NaN(), 2, math.NaN(), 1}, 0.25},
		"a loss of zero":       {0.5, 0, []float64{0, 0}, 0.5},
		"a negative loss":      {0.5, 0, []float64{-1, -1, -2}, 0.5},
	} {
		opt := optim.NewSGD(tensors{tensor.Ones(1)}, 1)
		observe := optim.OnPlateau(opt, c.factor, c.patience)
		for _, loss := range c.losses {
			observe(loss)
		}
		if math.Abs(opt.LR()/c.want-1) > 1e-12 {
			t.Errorf("%s: got a rate of %v, want %v", name, opt.LR(), c.want)
		}
	}
}
