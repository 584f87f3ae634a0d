package nn_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// ownMode tells the functions whether to train.
type ownMode struct {
	Layer    *nn.Linear
	Apply    func(x *tensor.Tensor, training bool) *tensor.Tensor `nn:"-"`
	training bool
}

func (m *ownMode) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Apply(m.Layer.Forward(x), m.training)
}

func gradientsOf(net nn.Module, params tensors) tensors {
	_, grads := tensor.Grad(params, func() *tensor.Tensor { return net.Forward(tensor.Randn(4, 4, 4)).Square().Mean() })
	return grads
}

func step(params, grads tensors) error {
	return tensor.Try(func() { optim.NewSGD(params, 0.1).Step(grads) })
}

func wantUnsetMode(t *testing.T, err error, layer string) {
	t.Helper()
	for _, words := range []string{"Step: the gradients came through " + layer, "nn.SetTraining(model, true)", "nn.SetTraining(model, false)"} {
		if !errors.Is(err, tensor.ErrGrad) || !strings.Contains(err.Error(), words) {
			t.Fatalf("got %v, want an error with %q", err, words)
		}
	}
}

func TestStepRefusesAModeThatWasNeverSet(t *testing.T) {
	linear := func() *nn.Linear { return nn.NewLinear(4, 4) }
	models := map[string]func() nn.Module{
		"batch norm":                func() nn.Module { return nn.Sequential{linear(), nn.NewBatchNorm(4), nn.ReLU{}} },
		"batch norm/first":          func() nn.Module { return nn.NewBatchNorm(4) },
		"batch norm/without affine": func() nn.Module { return nn.Sequential{nn.NewBatchNorm(4, nn.NoAffine()), linear()} },
		"dropout":                   func() nn.Module { return nn.Sequential{linear(), nn.NewDropout(0.5), nn.Tanh{}, linear()} },
		"dropout/of the input":      func() nn.Module { return nn.Sequential{&nn.Dropout{Rate: 0.5}, nn.Tanh{}, linear()} },
		"dropout/in attention":      func() nn.Module { return nn.NewMultiheadAttention(4, 2, nn.DropRate(0.5)) },
		"dropout/as a function": func() nn.Module {
			return &ownMode{Layer: linear(), Apply: func(x *tensor.Tensor, training bool) *tensor.Tensor { return nn.Drop(x, 0.5, training) }}
		},
		"batch norm/as a function": func() nn.Module {
			return &ownMode{Layer: linear(), Apply: func(x *tensor.Tensor, training bool) *tensor.Tensor {
				on := tensor.On(x.Device())
				return nn.NormalizeBatch(x, on.Zeros(4), on.Ones(4), nil, nil, training)
			}}
		},
	}
	wrappers := map[string]func(nn.Module) nn.Module{
		"plain":        func(net nn.Module) nn.Module { return net },
		"Hybridize":    func(net nn.Module) nn.Module { return symbol.Hybridize(net) },
		"DataParallel": func(net nn.Module) nn.Module { return nn.DataParallel(net, storage.CPU(0), storage.CPU(1)) },
		"Checkpoint":   func(net nn.Module) nn.Module { return checkpointed{net} },
	}
	for name, build := range models {
		for wrapper, wrap := range wrappers {
			t.Run(name+"/"+wrapper, func(t *testing.T) {
				for _, training := range []bool{false, true} {
					net := wrap(build())
					net.Forward(tensor.Ones(4, 4, 4)) // inference needs no mode
					params := nn.Params(net)
					before := params[0].Clone()
					layer, _, _ := strings.Cut(name, "/")
					wantUnsetMode(t, step(params, gradientsOf(net, params)), layer)
					wantNear(t, "a weight after the refusal", params[0], before, 0)

					nn.SetTraining(net, training)
					if err := step(params, gradientsOf(net, params)); err != nil {
						t.Errorf("after SetTraining(net, %v): %v", training, err)
					}
				}
			})
		}
	}
}

type checkpointed struct{ nn.Module }

func (c checkpointed) Forward(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Checkpoint(func() *tensor.Tensor { return c.Module.Forward(x) })
}

func TestAnUnsetModeStaysWithWhatIsMadeOfTheGradients(t *testing.T) {
	halve := symbol.Hybridize(nn.Func(func(g *tensor.Tensor) *tensor.Tensor { return g.Div(2) }))
	for name, change := range map[string]func(g, sum *tensor.Tensor) *tensor.Tensor{
		"ClipNorm":       func(g, _ *tensor.Tensor) *tensor.Tensor { optim.ClipNorm(tensors{g}, 1e-6); return g },
		"ClipValue":      func(g, _ *tensor.Tensor) *tensor.Tensor { optim.ClipValue(tensors{g}, 1e-6); return g },
		"a mean":         func(g, sum *tensor.Tensor) *tensor.Tensor { return sum.Add(g).Div(2) },
		"a sum in place": func(g, sum *tensor.Tensor) *tensor.Tensor { sum.MulInPlace(0); sum.AddInPlace(g); return sum },
		"Assign":         func(g, sum *tensor.Tensor) *tensor.Tensor { sum.Assign(0); sum.At(0).Assign(g.At(0)); return sum },
		"Stack":          func(g, sum *tensor.Tensor) *tensor.Tensor { return tensor.Stack(0, sum, g).Mean(0) },
		"a move":         func(g, _ *tensor.Tensor) *tensor.Tensor { return g.To(storage.CPU(1)).Detach().To(storage.CPU(0)) },
		"Hybridize":      func(g, _ *tensor.Tensor) *tensor.Tensor { return halve.Forward(g) },
	} {
		t.Run(name, func(t *testing.T) {
			net, sum := nn.Sequential{nn.NewLinear(4, 4, nn.NoBias()), nn.NewDropout(0.5)}, tensor.Zeros(4, 4)
			params := nn.Params(net)
			run := func() error { return step(params, tensors{change(gradientsOf(net, params)[0], sum)}) }
			wantUnsetMode(t, run(), "dropout")
			nn.SetTraining(net, true)
			if err := run(); err != nil {
				t.Errorf("after SetTraining: %v", err)
			}
		})
	}
}

func TestAModeThatDoesNotMatterNeedsNoSetting(t *testing.T) {
	head, x := nn.NewLinear(4, 4), tensor.Randn(4, 4)
	params := nn.Params(head)
	forgotten := nn.Sequential{nn.NewLinear(4, 4), nn.NewBatchNorm(4), nn.NewDropout(0.5), nn.NewLinear(4, 4)}
	byHand := &nn.Dropout{Rate: 0.5, Training: true}
	byHand.Forward(x)
	byHand.Training = false
	_, saliency := tensor.Grad(tensors{x}, func() *tensor.Tensor { return forgotten.Forward(x).Sum() })
	for name, f := range map[string]func() *tensor.Tensor{
		"a frozen backbone": func() *tensor.Tensor { return head.Forward(forgotten[:2].Forward(x)) },
		"a teacher":         func() *tensor.Tensor { return head.Forward(x).Sub(forgotten.Forward(x)) },
		"Detach":            func() *tensor.Tensor { return head.Forward(forgotten[:3].Forward(head.Forward(x)).Detach()) },
		"an unused result":  func() *tensor.Tensor { y := head.Forward(x); forgotten.Forward(y).Sum(); return y },
		"a rate of 0":       func() *tensor.Tensor { return nn.NewDropout(0).Forward(head.Forward(x)) },
		"a constant false":  func() *tensor.Tensor { return nn.Drop(head.Forward(x), 0.5, false) },
		"a field":           func() *tensor.Tensor { return byHand.Forward(head.Forward(x)) },
		"attacked inputs":   func() *tensor.Tensor { return head.Forward(x.Add(saliency[0])) },
	} {
		_, grads := tensor.Grad(params, func() *tensor.Tensor { return f().Square().Mean() })
		if err := step(params, grads); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAModelsOwnModeOutlastsAConversion(t *testing.T) {
	net := &ownMode{Layer: nn.NewLinear(4, 4), Apply: func(x *tensor.Tensor, training bool) *tensor.Tensor { return nn.Drop(x, 0.5, training) }}
	params := nn.Params(net)
	nn.As(net, tensor.Float64)
	wantUnsetMode(t, step(params, gradientsOf(net, params)), "dropout")
	nn.SetTraining(net, false)
	nn.As(net, tensor.Float32)
	if err := step(params, gradientsOf(net, nn.Params(net))); err != nil {
		t.Error(err)
	}
}

func TestAnUpdateByHandDoesNotTaintTheWeights(t *testing.T) {
	net := nn.Sequential{nn.NewLinear(4, 4, nn.NoBias()), nn.NewDropout(0.5)}
	params := nn.Params(net)
	params[0].SubInPlace(gradientsOf(net, params)[0])
	nn.SetTraining(net, true)
	if err := step(params, tensors{gradientsOf(net, params)[0].Add(params[0].Mul(0.01))}); err != nil {
		t.Error(err)
	}
}
