package conformance

import (
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
)

var lossReductions = map[string]nn.Option{"sum": nn.Summed(), "none": nn.Unreduced()}

func init() {
	type loss = func(x, y *tensor.Tensor, options ...nn.Option) *tensor.Tensor
	for name, f := range map[string]loss{"MSE": nn.MSE, "L1": nn.L1, "KLDivergence": nn.KLDivergence} {
		functions[name] = func(x, y *tensor.Tensor, reduction string) *tensor.Tensor { return f(x, y, lossReductions[reduction]) }
	}
	// weighted calls a loss with weights that are constants, if there are any.
	weighted := func(f loss, x, y *tensor.Tensor, as func(*tensor.Tensor) nn.Option, values []float64, options ...nn.Option) *tensor.Tensor {
		weights := tensor.On(x.Device()).Of(x.DType()).From(values)
		defer weights.Free()
		return f(x, y, append(options, optionIf(values != nil, as(weights)))...)
	}
	maps.Copy(functions, map[string]any{
		"CrossEntropy": func(x, y *tensor.Tensor, reduction string, weights []float64, ignore int, smoothing float64) *tensor.Tensor {
			return weighted(nn.CrossEntropy, x, y, nn.ClassWeights, weights, lossReductions[reduction], nn.IgnoreIndex(ignore), nn.LabelSmoothing(smoothing))
		},
		"NLL": func(x, y *tensor.Tensor, reduction string, weights []float64, ignore int) *tensor.Tensor {
			return weighted(nn.NLL, x, y, nn.ClassWeights, weights, lossReductions[reduction], nn.IgnoreIndex(ignore))
		},
		"Huber": func(x, y *tensor.Tensor, reduction string, delta float64) *tensor.Tensor {
			return nn.Huber(x, y, delta, lossReductions[reduction])
		},
		"SmoothL1": func(x, y *tensor.Tensor, reduction string, beta float64) *tensor.Tensor {
			return nn.SmoothL1(x, y, beta, lossReductions[reduction])
		},
		"BinaryCrossEntropy": func(x, y *tensor.Tensor, reduction string, weights []float64) *tensor.Tensor {
			return weighted(nn.BinaryCrossEntropy, x, y, nn.Weights, weights, lossReductions[reduction])
		},
		"WithLogits": func(x, y *tensor.Tensor, reduction string, weights []float64) *tensor.Tensor {
			reversed := slices.Clone(weights)
			slices.Reverse(reversed)
			return weighted(func(x, y *tensor.Tensor, options ...nn.Option) *tensor.Tensor {
				return weighted(nn.BinaryCrossEntropyWithLogits, x, y, nn.PositiveWeights, reversed, options...)
			}, x, y, nn.Weights, weights, lossReductions[reduction])
		},
		"ClipNorm": func(on tensor.Maker, given tensors, limit float64) tensors {
			grads := tensors{given[0].Clone(), given[1].Clone()}
			return append(grads, on.Of(given[0].DType()).Full(optim.ClipNorm(grads, limit)))
		},
		"Optimize": optimize, "Updates": bareUpdates, "Schedule": scheduledRates,
	})
}

func optimize(param *tensor.Tensor, grads tensors, name string) {
	p := tensors{param}
	opt := map[string]*optim.Optimizer{
		"SGD":      optim.NewSGD(p, 0.1),
		"Momentum": optim.NewSGD(p, 0.1, optim.Momentum(0.9), optim.Dampening(0.25), optim.WeightDecay(0.1)),
		"Nesterov": optim.NewSGD(p, 0.1, optim.Momentum(0.9), optim.Nesterov()),
		"Adam":     optim.NewAdam(p, 0.1),
		"Tuned":    optim.NewAdam(p, 0.1, optim.Betas(0.5, 0.75), optim.Epsilon(0.01), optim.WeightDecay(0.1)),
		"AdamW":    optim.NewAdamW(p, 0.1),
	}[name]
	defer opt.Free()
	for _, g := range grads {
		opt.Step(tensors{g})
	}
}

// bareUpdates runs the ops that packages nn and optim hide from any recorder.
func bareUpdates(on tensor.Maker, param, grad *tensor.Tensor) tensors {
	update := func(o op.Op, in ...*tensor.Tensor) {
		var inner []*core.Tensor
		for _, t := range in {
			inner = append(inner, (*core.Tensor)(t))
		}
		core.Update(o, inner...)
	}
	on = on.Of(param.DType())
	bySGD, byAdam := param.Clone(), param.Clone()
	mean, variance := through(param.At(0), (*tensor.Tensor).Clone), through(param.At(1), (*tensor.Tensor).Clone)
	biased := through(grad.Var(0), func(t *tensor.Tensor) *tensor.Tensor { return t.Div(2) })
	temps := tensors{on.Zeros(param.Shape()...), on.Zeros(param.Shape()...), grad.Mean(0), biased}
	defer freeAll(temps)
	update(op.SGDStep{SGD: attr.SGD{LR: 0.1}}, bySGD, grad)
	update(op.AdamStep{Adam: attr.Adam{LR: 0.1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}, Count: 1}, byAdam, temps[0], temps[1], grad)
	update(op.RunningStats{Momentum: 0.1, Count: 2}, mean, variance, temps[2], biased)
	return tensors{bySGD, byAdam, mean, variance}
}

func scheduledRates(on tensor.Maker, name string) *tensor.Tensor {
	param := on.Zeros()
	defer param.Free()
	opt := optim.NewSGD(tensors{param}, 0.5)
	observe := optim.OnPlateau(opt, 0.5, 1)
	schedule := map[string]optim.Schedule{
		"StepDecay": optim.StepDecay(0.5, 0.1, 3), "Milestones": optim.Milestones(0.5, 0.1, 9, 2), "Linear": optim.Linear(0.5, 0.1, 10),
		"Cosine": optim.Cosine(0.5, 0.1, 14), "OneCycle": optim.OneCycle(0.5, 15), "Warmup": optim.Warmup(4, optim.StepDecay(0.5, 0.1, 3)),
		"OnPlateau": func(step int) float64 {
			defer observe(float64(10 - step/4))
			return opt.LR()
		},
	}[name]
	var rates []float64
	for step := range 15 {
		rates = append(rates, schedule(step))
	}
	return on.From(rates)
}
