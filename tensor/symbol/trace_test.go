package symbol_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
	"github.com/gox-notebook/gox/tensor/zoo"
)

type custom struct {
	W     *tensor.Tensor
	Shift *tensor.Tensor `nn:"-"`
	Scale float64
	calls int
}

func (c *custom) Forward(x *tensor.Tensor) *tensor.Tensor {
	c.calls++
	turned := c.W.T()
	defer turned.Free()
	y := x.MatMul(turned)
	y.MulInPlace(c.Scale)
	if c.Shift != nil {
		y.AddInPlace(c.Shift)
	}
	return y
}

func TestTraceComputesNothingAndFreezesNoWeight(t *testing.T) {
	d := newDevice(t)
	net := &custom{W: tensor.On(d).Randn(3, 4), Scale: 2}
	resetPeak(d)
	s := symbol.Trace(net, 1<<40, 4)
	if peak := d.Stats().Peak; peak != 3*4*4 {
		t.Errorf("the peak is %d", peak)
	}
	m, err := symbol.NewModel(s, symbol.Weights(net))
	if err != nil {
		t.Fatal(err)
	}
	net.W.AddInPlace(1)
	x := tensor.On(d).Randn(2, 4)
	near(t, "after an update", m.Forward(x), net.Forward(x), 0)
}

func TestTraceRefuses(t *testing.T) {
	w := tensor.Ones(2)
	var kept *tensor.Tensor
	for words, f := range map[string]func(x *tensor.Tensor){
		"Item: a tensor's values cannot be read":     func(x *tensor.Tensor) { x.Sum().Item() },
		"Float32s: a tensor's values cannot be read": func(*tensor.Tensor) { w.Float32s() },
		"changes a tensor from outside":              func(x *tensor.Tensor) { w.AddInPlace(x) },
		"gradients cannot be taken":                  func(x *tensor.Tensor) { tensor.Grad(tensors{w}, func() *tensor.Tensor { return w.Sum() }) },
	} {
		refuses(t, tensor.ErrValue, func() {
			symbol.Trace(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { kept = x.Neg(); f(x); return x }), 2)
		}, words)
	}
	near(t, "the weight", w, tensor.Ones(2), 0)
	refuses(t, tensor.ErrFreed, func() { kept.Add(1) }, "made under Trace")
}

func TestZooTracesToMXNetOperators(t *testing.T) {
	net := zoo.ResNet18(10)
	s := symbol.Trace(net, 1, 3, 32, 32)
	if strings.Contains(string(s.JSON()), "_gox_") {
		t.Error("some operators are not MXNet's")
	}
	m, err := symbol.NewModel(s, symbol.Weights(net))
	if err != nil {
		t.Fatal(err)
	}
	x := tensor.Randn(2, 3, 40, 36)
	want := net.Forward(x)
	near(t, "traced", m.Forward(x), want, 2e-6) // a folded batch norm rounds differently
	near(t, "hybridized", symbol.Hybridize(net).Forward(x), m.Forward(x), 0)
}

func TestHybridFollowsItsModule(t *testing.T) {
	net, x := &custom{W: tensor.Randn(3, 4), Scale: 2}, tensor.Randn(2, 4)
	fast := symbol.Hybridize(net)
	same := func(when string) {
		t.Helper()
		before := net.calls
		y := fast.Forward(x)
		if net.calls-before != 1 {
			t.Errorf("%s: Forward ran %d times, want once", when, net.calls-before)
		}
		plain := *net
		near(t, when, y, plain.Forward(x), 0)
	}
	same("at first")
	net.W.AddInPlace(1)
	same("after an update")
	net.W = tensor.Randn(4, 5).T()
	same("with another weight")
	net.Scale = 3
	same("with another setting")
	net.Shift = tensor.Randn(5)
	same("with a tensor that is no parameter")
	nn.As(fast, tensor.Float64)
	same("in float64")
	for n := range 100 {
		fast.Forward(tensor.Ones(n+3, 4))
	}
	same("once its plan has left the cache")

	if named := nn.NamedParams(fast); len(named) != 1 || named[0].Name != "w" {
		t.Errorf("got the parameters %v", named)
	}
	_, got := tensor.Grad(nn.Params(fast), func() *tensor.Tensor { return fast.Forward(x).Square().Sum() })
	_, want := tensor.Grad(nn.Params(net), func() *tensor.Tensor { return net.Forward(x).Square().Sum() })
	near(t, "the gradient", got[0], want[0], 0)

	norm := nn.NewBatchNorm(4)
	hybrid := symbol.Hybridize(norm)
	hybrid.Forward(x)
	nn.SetTraining(norm, true)
	hybrid.Forward(x)
	near(t, "the running mean", norm.RunningMean, x.Mean(0).Mul(0.1), 1e-6)
}

func TestGradFollowsAModel(t *testing.T) {
	m, x := loadModel(t, "mnist_mlp"), tensor.Rand(3, 784)
	w := m.Params()
	byHand := func() *tensor.Tensor {
		y := x
		for _, layer := range []string{"0", "1", "2"} {
			name := strings.TrimSuffix(m.Symbol().Arguments()[1+2*int(layer[0]-'0')], "weight")
			y = y.ReLU().MatMul(w[name+"weight"].T()).Add(w[name+"bias"])
		}
		return y.Softmax(1).Square().Sum()
	}
	_, got := tensor.Grad(nn.Params(m), func() *tensor.Tensor { return m.Forward(x).Square().Sum() })
	_, want := tensor.Grad(nn.Params(m), byHand)
	for i := range 6 {
		near(t, "a gradient", got[i], want[i], 1e-4)
	}
}

func TestArenasAreBorrowedOrKept(t *testing.T) {
	d := newDevice(t)
	m := loadModel(t, "det1").To(d)
	x := tensor.On(d).Rand(1, 3, 60, 60)
	plan, before := m.Plan(symbol.Shapes{"data": x.Shape()}), d.Stats().Live
	resetPeak(d)
	free(m.Run(x))
	if got, want := d.Stats().Peak, int64(x.Size()*4)+plan.Total(); got != want {
		t.Errorf("the peak is %d, want %d", got, want)
	}
	between := before + plan.Packed
	wantLive(t, d, "after Run", between)

	static := symbol.Hybridize(m, symbol.StaticAlloc())
	static.Forward(x).Free()
	plan = static.Plan(x.Shape()...)
	wantLive(t, d, "with StaticAlloc", between+plan.Packed+plan.Activations+plan.Workspace)

	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 10 {
				part := x.Slice(2, 0, 12+(client*10+i)%48)
				results := tensors{static.Forward(part), m.Forward(part), part}
				near(t, "a concurrent call", results[0], results[1], 0)
				free(results)
			}
		})
	}
	clients.Wait()
	static.Free()
	m.Free()
	storage.Collect()
	wantLive(t, d, "after Free", before)
	free(append(nn.Params(m), x))
}

func TestAStepRefusesGradientsOfATraceWhoseModeWasNeverSet(t *testing.T) {
	step := func(net nn.Module, wanted ...string) error {
		s := apply("FullyConnected", "head", "num_hidden=2", symbol.Trace(net, 4, 3))
		ex := s.Bind(storage.CPU(0), nil, symbol.Args(symbol.Weights(net)), symbol.AllowMissing(), symbol.WithGrad(wanted...))
		defer ex.Free()
		ex.Forward(tensor.Randn(4, 3))
		ex.Backward()
		return tensor.Try(func() { optim.NewSGD(ex.Params(), 0.1).Step(ex.Grads()) })
	}
	for name, layer := range map[string]nn.Module{"dropout": nn.NewDropout(0.5), "batch norm": nn.NewBatchNorm(3)} {
		net := nn.Sequential{nn.NewLinear(3, 3), layer}
		mentions(t, step(net), name, "before Trace", "nn.SetTraining(model, true)", "nn.SetTraining(model, false)")
		if err := step(net, "head_weight"); (err == nil) != (name == "batch norm") {
			t.Errorf("training only a head on %s gave the error %v", name, err)
		}
		for _, training := range []bool{false, true} {
			if nn.SetTraining(net, training); step(net) != nil {
				t.Errorf("%s, set to %v: %v", name, training, step(net))
			}
		}
	}
}

func TestAModelWithALossCanBeTraced(t *testing.T) {
	m, _ := symbol.NewModel(apply("MakeLoss", "loss", "", apply("square", "square", "", symbol.Var("data"))), nil)
	near(t, "the result", reloaded(t, symbol.Trace(m, 2, 3), nil).Forward(ramp()), ramp().Square(), 0)
}
