package nn_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/nn"
)

type tensors = []*tensor.Tensor

func wantNear(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	g, w := got.Float64s(), want.Float64s()
	if !slices.Equal(got.Shape(), want.Shape()) || !slices.EqualFunc(g, w, func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// scale is a linear layer whose product needs no workspace.
func scale(on tensor.Maker, in, out int) *nn.Linear { return &nn.Linear{Weight: on.Ones(out, in)} }

func TestSequentialHoldsOneInputAndOneResult(t *testing.T) {
	device, on := devicetest.New(t)
	net := nn.Sequential{
		nn.NewMaxPool2D(2), nn.Sequential{nn.NewBatchNorm(4), nn.ReLU{}}, nn.NewDropout(0.5), nn.NewLayerNorm(32), nn.Tanh{},
		nn.Sequential{nn.NewAvgPool2D(2), nn.Identity{}, nn.GELU{}}, nn.NewAdaptiveAvgPool2D(1), nn.Flatten{},
	}
	nn.To(net, device)
	x := on.Randn(2, 4, 64, 64)
	base := device.Stats().Live
	y := net.Forward(x)
	const pooled = 4 * 2 * 4 * 32 * 32
	if s := device.Stats(); s.Live-base != 4*2*4 || s.Peak-base != pooled+pooled/4 {
		t.Errorf("the pass holds %d and peaked at %d, want %d and %d", s.Live-base, s.Peak-base, 4*2*4, pooled+pooled/4)
	}
	runtime.KeepAlive([]any{net, x, y})
}

func TestGradKeepsOnlyWhatTheBackwardPassReads(t *testing.T) {
	device, on := devicetest.New(t)
	net := nn.Sequential{
		nn.NewConv2D(1, 2, 3, nn.Padding(1)), nn.NewBatchNorm(2), nn.ReLU{}, nn.NewMaxPool2D(2),
		nn.NewDropout(0.5), nn.Flatten{}, nn.NewLinear(32, 3),
	}
	nn.To(net, device)
	nn.SetTraining(net, true)
	x, labels := on.Randn(5, 1, 8, 8), on.RandInt(0, 3, 5)
	base := device.Stats().Live
	var result *tensor.Tensor
	loss, grads := tensor.Grad(nn.Params(net), func() *tensor.Tensor {
		logits := net.Forward(x)
		defer logits.Free()
		result = nn.CrossEntropy(logits, labels)
		// Batch norm's input and statistics, ReLU's result, Linear's input, the logits and the loss.
		devicetest.WantLive(t, device, base+4*(5*2*64+2+2+5*2*64+5*32+5*3+1))
		return result
	})
	devicetest.WantLive(t, device, base+4*(1+18+2+2+2+96+3))
	runtime.KeepAlive([]any{net, x, labels, result, loss, grads})
}

// spy keeps what it is given and what it returns. It also inherits Linear's methods.
type spy struct {
	*nn.Linear
	in, out *tensor.Tensor
}

func (s *spy) Forward(x *tensor.Tensor) *tensor.Tensor {
	s.in, s.out = x, x.Neg()
	return s.out
}

func TestSequentialLeavesAloneWhatAnotherModuleSaw(t *testing.T) {
	first, last := new(spy), new(spy)
	x := tensor.From([]float32{-1, 2})
	same := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x })
	y := nn.Sequential{nn.Identity{}, nn.Sequential{first}, nn.ReLU{}, same, nn.Sequential{}, nn.Sequential{last}, nn.ReLU{}}.Forward(x)
	for i, got := range (tensors{x, first.in, first.out, last.in, last.out, y}) {
		want := [][]float32{{-1, 2}, {-1, 2}, {1, -2}, {1, 0}, {-1, 0}, {0, 0}}[i]
		wantNear(t, "a kept tensor", got, tensor.From(want), 0)
	}
	nn.Sequential{nn.Flatten{}, nn.ReLU{}}.Forward(x.Unsqueeze(0))
	wantNear(t, "the input, after a view of it", x, tensor.From([]float32{-1, 2}), 0)
}

func TestAFailedPassKeepsNothing(t *testing.T) {
	defer parallel.SetThreads(0)
	parallel.SetThreads(1)
	device, on := devicetest.New(t)
	attention := nn.NewMultiheadAttention(8, 2, nn.Causal())
	nn.To(attention, device)
	x, wrong := on.Randn(2, 3, 8), scale(on, 7, 7)
	base := device.Stats().Live
	for _, fails := range []func(){
		func() { nn.Sequential{attention, nn.ReLU{}, wrong}.Forward(x) },
		func() { attention.Attend(x, x, x, nn.Allow(x)) },
		func() { nn.CrossEntropy(x, x, nn.ClassWeights(x)) },
	} {
		if tensor.Try(fails) == nil {
			t.Error("got no error")
		}
		devicetest.WantLive(t, device, base)
	}
	runtime.KeepAlive([]any{attention, x, wrong})
}

func TestBatchNormUpdatesOnceUnderCheckpoint(t *testing.T) {
	layer, x := nn.NewBatchNorm(1, nn.Momentum(0.5)), tensor.From([][]float32{{1}, {5}})
	nn.SetTraining(layer, true)
	tensor.Grad(nn.Params(layer), func() *tensor.Tensor {
		return tensor.Checkpoint(func() *tensor.Tensor { return layer.Forward(x).Square().Sum() })
	})
	if got := []float64{layer.RunningMean.Item(), layer.RunningVar.Item(), layer.NumBatchesTracked.Item()}; !slices.Equal(got, []float64{1.5, 4.5, 1}) {
		t.Errorf("got a mean, variance and count of %v", got)
	}
}

func TestInitialisation(t *testing.T) {
	tensor.Seed(1)
	attention, table := nn.NewMultiheadAttention(96, 2), nn.NewEmbedding(100, 100, nn.PaddingIndex(-1))
	for bound, weight := range map[float64]*tensor.Tensor{
		0.1: nn.NewLinear(100, 50).Weight, 0.5: nn.NewLinear(4, 5000).Bias, 1.0 / 6: nn.NewConv2D(8, 200, 3, nn.Groups(2)).Weight,
		0.125: attention.InProjWeight, 1 / math.Sqrt(96): attention.OutProj.Weight,
	} {
		if low, high := weight.Min().Item()/bound, weight.Max().Item()/bound; math.Abs(low+0.995) > 0.0051 || math.Abs(high-0.995) > 0.0051 {
			t.Errorf("shape %v spans %v to %v of ±%v", weight.Shape(), low, high, bound)
		}
	}
	if deviation := table.Weight.Std().Item(); math.Abs(deviation-1) > 0.03 || table.Weight.At(99).Any().Bool() {
		t.Errorf("the embedding has a deviation of %v, and the padding %v", deviation, table.Weight.At(99))
	}
}

func TestMisuse(t *testing.T) {
	ones, ints := tensor.Ones, tensor.Of(tensor.Int64).Full
	training := &nn.BatchNorm{Training: true}
	for _, c := range []struct {
		kind error
		text string
		call func()
	}{
		{tensor.ErrShape, "Linear: the input has shape [2 5], but the weight [4 3] wants a last axis of 3", func() { nn.NewLinear(3, 4).Forward(ones(2, 5)) }},
		{tensor.ErrShape, "the bias has shape [3], want [4]", func() { nn.Affine(ones(3), ones(4, 3), ones(3)) }},
		{tensor.ErrShape, "at least 1, got [0 4]", func() { nn.NewLinear(0, 4) }},
		{tensor.ErrValue, "Stride does not apply; it takes NoBias, InitNormal", func() { nn.NewLinear(3, 4, nn.Stride(2)) }},
		{tensor.ErrFreed, "Linear: the tensor is nil", func() { new(nn.Linear).Forward(ones(1)) }},
		{tensor.ErrDType, "Conv2D: got int64", func() { nn.NewConv2D(1, 1, 1).Forward(ints(1, 1, 2, 2)) }},
		{tensor.ErrShape, "has 2 channels, but the weight [4 3 1 1] wants 3", func() { nn.NewConv2D(3, 4, 1).Forward(ones(1, 2, 2, 2)) }},
		{tensor.ErrShape, "too small for a kernel of [3 3]", func() { nn.NewConv2D(1, 1, 3).Forward(ones(1, 2, 9)) }},
		{tensor.ErrShape, "only the batch may be 0", func() { nn.MaxPool(ones(1, 1, 0, 2), 1) }},
		{tensor.ErrValue, "into 2 groups", func() { nn.NewConv2D(3, 4, 1, nn.Groups(2)) }},
		{tensor.ErrValue, "the stride is [0 0]", func() { nn.NewConv2D(3, 4, 1, nn.Stride(0)) }},
		{tensor.ErrValue, "the dilation is", func() { nn.NewConv2D(3, 4, 3, nn.Dilation(math.MaxInt)) }},
		{tensor.ErrValue, "more than half of the kernel", func() { nn.NewMaxPool2D(2, nn.Padding(2)) }},
		{tensor.ErrValue, "the kernel size is [0 0]", func() { new(nn.Pool2D).Forward(ones(1, 2, 2)) }},
		{tensor.ErrShape, "one value for each channel", func() { training.Forward(ones(1, 3)) }},
		{tensor.ErrShape, "the weight has shape [2], want [3]", func() { nn.NewBatchNorm(2).Forward(ones(4, 3)) }},
		{tensor.ErrShape, "running mean and variance have shapes [2] and [3]", func() { nn.NormalizeBatch(ones(4, 3), ones(2), ones(3), nil, nil, true) }},
		{tensor.ErrShape, "want one that ends in [2]", func() { nn.NewLayerNorm(2, nn.NoAffine()).Forward(ones(4, 3)) }},
		{tensor.ErrValue, "the rate is NaN", func() { nn.NewDropout(math.NaN()) }},
		{tensor.ErrIndex, "index -1 is out of range for a table of 3 rows", func() { nn.NewEmbedding(3, 2).Forward(ints(-1, 1)) }},
		{tensor.ErrDType, "the indexes are float32", func() { nn.NewEmbedding(3, 2).Forward(ones(1)) }},
		{tensor.ErrShape, "cannot be split among 3 heads", func() { nn.NewMultiheadAttention(4, 3) }},
		{tensor.ErrShape, "want [batch queries 4]", func() { nn.NewMultiheadAttention(4, 2).Forward(ones(2, 3, 5)) }},
		{tensor.ErrDType, "ScoreBias takes floats", func() { nn.Attention(ones(2, 2), ones(2, 2), ones(2, 2), nn.Allow(ones(2, 2))) }},
		{tensor.ErrShape, "want [batch keys]", func() { nn.Attention(ones(3, 2, 2), ones(3, 2, 2), ones(3, 2, 2), nn.KeyPadding(ones(2, 2).Gt(0))) }},
		{tensor.ErrIndex, "label 3, at position 0, is out of range for 3 classes", func() { nn.CrossEntropy(ones(2, 3), ints(3, 2)) }},
		{tensor.ErrDType, "the labels are float32", func() { nn.CrossEntropy(ones(2, 3), ones(2)) }},
		{tensor.ErrShape, "the labels have shape [2 1], want [2]", func() { nn.CrossEntropy(ones(2, 3), ints(0, 2, 1)) }},
		{tensor.ErrFreed, "ClassWeights: the tensor is nil", func() { nn.NLL(ones(2, 3), ints(0, 2), nn.ClassWeights(nil)) }},
		{tensor.ErrShape, "shape [4 1] and the target [4]", func() { nn.MSE(ones(4, 1), ones(4)) }},
		{tensor.ErrValue, "for logits use", func() { nn.BinaryCrossEntropy(tensor.Full(2, 1), ones(1)) }},
		{tensor.ErrValue, "module 1 is nil", func() { nn.Sequential{nn.ReLU{}, nil}.Forward(ones(1)) }},
		{tensor.ErrDevice, "cpu:0 is listed twice", func() { nn.DataParallel(nn.ReLU{}, storage.CPU(0), storage.CPU(0)) }},
		{tensor.ErrValue, "a DataParallel already", func() { nn.DataParallel(nn.DataParallel(nn.ReLU{}, storage.CPU(0)), storage.CPU(0)) }},
		{tensor.ErrValue, "the model is nil", func() { nn.Params(nil) }},
		{tensor.ErrValue, "held by value", func() { nn.SetTraining(struct{ Training bool }{}, true) }},
		{tensor.ErrValue, `the tag nn:",frozen"`, func() {
			nn.Params(struct {
				W *tensor.Tensor `nn:",frozen"`
			}{})
		}},
		{tensor.ErrGrad, "inside Grad", func() {
			layer := nn.NewLinear(1, 1)
			tensor.Grad(nn.Params(layer), func() *tensor.Tensor { nn.To(layer, storage.CPU(1)); return nil })
		}},
	} {
		if err := tensor.Try(c.call); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %q (%v)", err, c.text, c.kind)
		}
	}
}

func TestAChosenZeroIsNotTheDefault(t *testing.T) {
	x := tensor.From([][]float32{{-1, 2}, {3, 5}})
	for name, c := range map[string]struct {
		layer nn.Module
		want  *tensor.Tensor
	}{
		"LeakyReLU": {nn.NewLeakyReLU(0), x.ReLU()}, "ELU": {nn.NewELU(0), x.ReLU()},
		"Softmax": {nn.NewSoftmax(0), x.Softmax(0)}, "LogSoftmax": {nn.NewLogSoftmax(0), x.LogSoftmax(0)},
	} {
		if got := c.layer.Forward(x); !got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
