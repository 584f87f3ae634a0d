//go:build cuda

package gputest

import (
	"math"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
)

func TestAStepsLaunchesAndWaits(t *testing.T) {
	gpu := fresh(t, 0)
	on := tensor.On(gpu)
	classifier := nn.Sequential{nn.NewLinear(16, 32), nn.ReLU{}, nn.NewLinear(32, 10)}
	transformer := nn.Sequential{nn.NewEmbedding(10, 16), nn.NewTransformerEncoderLayer(16, 2), nn.NewTransformerEncoderLayer(16, 2), nn.NewLinear(16, 10)}
	for _, c := range []struct {
		name      string
		net       nn.Module
		x, labels *tensor.Tensor
		half      bool
		most      int // launches for the gradients
	}{
		{"classifier", classifier, on.Randn(8, 16), on.RandInt(0, 10, 8), false, 19},
		{"classifier", classifier, on.Randn(8, 16), on.RandInt(0, 10, 8), true, 31},
		{"transformer", transformer, on.RandInt(0, 10, 2, 4), on.RandInt(0, 10, 8), false, 143},
		{"transformer", transformer, on.RandInt(0, 10, 2, 4), on.RandInt(0, 10, 8), true, 245},
	} {
		nn.To(c.net, gpu)
		nn.SetTraining(c.net, true)
		params := nn.Params(c.net)
		opt := adamW(params)
		var grads []*tensor.Tensor
		grad := func() {
			_, grads = tensor.Grad(params, func() (loss *tensor.Tensor) {
				forward := func() { loss = nn.CrossEntropy(c.net.Forward(c.x).Reshape(-1, 10), c.labels) }
				if c.half {
					tensor.Autocast(tensor.BFloat16, forward)
				} else {
					forward()
				}
				return loss
			})
		}
		grad()
		opt.Step(grads)
		if got := Count(t, grad); got.Kernels > c.most || got.Waits != 0 || got.Uploaded != 0 {
			t.Errorf("%s, half %v: the gradients took %+v, want at most %d launches and no wait", c.name, c.half, got, c.most)
		}
		if got := Count(t, func() { opt.Step(grads) }); got != (Work{Kernels: 1}) {
			t.Errorf("%s, half %v: the step took %+v, want one launch", c.name, c.half, got)
		}
		tensor.WaitAll()
	}
}

// manyTensors returns more than one launch takes, of sizes on both sides of a block's.
func manyTensors(on tensor.Maker) (all []*tensor.Tensor) {
	for i := range 100 {
		all = append(all, on.Randn([]int{1, 0, 7, 255, 513, 2048, 2049, 9000}[i%8]/(1+i/16)))
	}
	return all
}

func wantSame(t *testing.T, what string, got, want []*tensor.Tensor) {
	t.Helper()
	for i := range want {
		if !slices.Equal(got[i].Float64s(), want[i].Float64s()) {
			t.Errorf("%s: tensor %d is %v, want %v", what, i, got[i], want[i])
			return
		}
	}
}

func clones(tensors []*tensor.Tensor) (all []*tensor.Tensor) {
	for _, x := range tensors {
		all = append(all, x.Clone())
	}
	return all
}

func TestAStepOverAllIsAStepForEach(t *testing.T) {
	gpu := fresh(t, 0)
	type list = []*tensor.Tensor
	for name, c := range map[string]struct {
		dtype    tensor.DType
		launches int
		make     func(list) *optim.Optimizer
	}{
		"SGD":      {tensor.Float32, 2, func(p list) *optim.Optimizer { return optim.NewSGD(p, 0.1, optim.WeightDecay(0.1)) }},
		"Nesterov": {tensor.Float64, 2, func(p list) *optim.Optimizer { return optim.NewSGD(p, 0.1, optim.Momentum(0.9), optim.Nesterov()) }},
		"AdamW":    {tensor.BFloat16, 2, adamW},
		"Adam":     {tensor.Float16, 4, func(p list) *optim.Optimizer { return optim.NewAdam(p, 0.1, optim.Maximize()) }},
		"RMSprop":  {tensor.Float32, 2, func(p list) *optim.Optimizer { return optim.NewRMSprop(p, 0.1, optim.Centered(), optim.Momentum(0.5)) }},
		"Adagrad":  {tensor.Float32, 2, func(p list) *optim.Optimizer { return optim.NewAdagrad(p, 0.1, optim.LRDecay(0.1)) }},
	} {
		on := tensor.On(gpu).Of(c.dtype)
		together, grads := manyTensors(on), manyTensors(on)
		apart, opt := clones(together), c.make(together)
		opt.Step(grads)
		if got := Count(t, func() { opt.Step(grads) }); got != (Work{Kernels: c.launches}) {
			t.Errorf("%s took %+v, want %d launches", name, got, c.launches)
		}
		for i := range apart {
			one := c.make(apart[i : i+1])
			one.Step(grads[i : i+1])
			one.Step(grads[i : i+1])
		}
		wantSame(t, name, together, apart)
	}
}

// Views of the same elements are updated in turn, as on the CPU.
func TestAStepOnSharedElements(t *testing.T) {
	var results []*tensor.Tensor
	for _, device := range []*storage.Device{storage.CPU(0), fresh(t, 0)} {
		on := tensor.On(device).Of(tensor.Float32)
		w := on.Arange(8)
		params := []*tensor.Tensor{w.Slice(0, 0, 6), w.Slice(0, 4, 8), w.SliceStep(0, 0, 8, 2)}
		optim.NewSGD(params, 0.5, optim.WeightDecay(0.5)).Step([]*tensor.Tensor{on.Ones(6), on.Ones(4), on.Ones(4)})
		results = append(results, w)
	}
	wantSame(t, "the weights", results[1:], results[:1])
}

func TestClippingAndUnscalingTakeAFewLaunches(t *testing.T) {
	gpu := fresh(t, 0)
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
		grads := append(manyTensors(tensor.On(gpu).Of(dtype)), tensor.On(gpu).Of(dtype).Randn(70001))
		want, norm, got := clones(grads), 0.0, 0.0
		for _, g := range want {
			norm = math.Hypot(norm, g.As(tensor.Float32).Norm().Item())
		}
		for _, g := range want {
			g.MulInPlace(3 / (norm + 1e-6))
			g.ClampInPlace(-0.01, 0.01)
		}
		work := Count(t, func() {
			got = optim.ClipNorm(grads, 3)
			optim.ClipValue(grads, 0.01)
		})
		if got != norm || work.Kernels != 8 || work.Waits != 1 {
			t.Errorf("got the norm %v by %+v, want %v by 8 launches and a wait", got, work, norm)
		}
		wantSame(t, "clipping", grads, want)
	}

	params := manyTensors(tensor.On(gpu))
	scaler, opt, factor := optim.NewGradScaler(), optim.NewSGD(params, 0.1), 3e38
	loss := func() *tensor.Tensor { return tensor.Concat(0, params...).Sum().Mul(factor) }
	for _, want := range []bool{false, true} {
		var grads []*tensor.Tensor
		plain := Count(t, func() { tensor.Grad(params, loss) })
		scaled := Count(t, func() { _, grads = scaler.Grad(params, loss) })
		stepped := false
		step := Count(t, func() { stepped = scaler.Step(opt, grads) })
		if stepped != want || scaled.Kernels-plain.Kernels > 11 || scaled.Waits != 1 || step.Kernels > 6 || step.Waits > 1 {
			t.Errorf("stepped is %v, by %+v and %+v; a plain Grad takes %+v", stepped, scaled, step, plain)
		}
		factor = 1
	}
}
