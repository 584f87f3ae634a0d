package conformance

import (
	"math"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func TestGPUSharesFewLongRows(t *testing.T) {
	tr := newTrial(t)
	const width = 16390
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64, tensor.BFloat16} {
		x, g, w := normal(dtype, 2, width).Add(3), normal(dtype, 2, width), normal(dtype, width)
		for _, o := range []op.Softmax{{Axis: 1}, {Axis: 1, Log: true}} {
			tr.must(tr.agree(4, o, tr.spiked(x)))
			tr.must(tr.agree(400, op.SoftmaxGrad{Of: o}, g, applyRecord(o, nil, tensors{x})[0]))
		}
		tr.must(tr.agree(4, op.Softmax{}, x.T()))

		labels := tensor.From([]int64{width - 1, -100})
		loss := op.ClassLoss{ClassLoss: attr.ClassLoss{Logits: true, Ignore: -100, Smoothing: 0.1, Mean: true}, Weighted: true}
		tr.must(tr.agree(4, loss, labels, x, w.Abs()))
		tr.must(tr.agree(4, op.ClassLossGrad{Of: loss, Shape: x.Shape()}, labels, x, w.Abs(), normal(dtype, 2)))

		layer := op.LayerNorm{Affine: op.Affine{Weight: true}, Epsilon: 1e-5, Shape: []int{width}}
		tr.must(tr.agree(4, layer, x, w))
		tr.must(tr.agree(4, op.LayerNormGrad{Of: layer}, g, x, w))
		tr.must(tr.agree(4, op.RMSNorm{Epsilon: 1e-5, Shape: []int{width}}, x))
		tr.must(tr.agree(4, op.GroupNorm{Affine: op.Affine{Weight: true}, Groups: 1, Epsilon: 1e-5}, x.Reshape(1, 10, -1), normal(dtype, 10)))
		tr.must(tr.agreeOn("a layer norm in place", 4, func(_ *storage.Device, in tensors) tensors {
			return tensors{(*tensor.Tensor)(core.ApplyLast(layer, cores(tensors{in[0].Clone(), in[1]})...))}
		}, x, w))
	}
}

func TestGPUTakesLongProductsInParts(t *testing.T) {
	tr := newTrial(t)
	const n = 17000
	for _, changes := range []map[int]float64{
		{}, {700: -1, 1800: 0}, {10: 0, 900: 1e200, 901: 1e200, 2000: -1}, {10: 0, 2000: math.Inf(1)}, {60: 1e300, 700: 1e300, 1500: -1e-300, 1600: 1e-300},
		{60: 1e-300, 700: 1e200, 701: 1e200}, {60: 1e-300, 700: 1e-300, 1500: 1e300}, {1200: math.NaN()}, {5: math.Inf(-1), 2400: 0},
	} {
		values := tensor.Of(tensor.Float64).Randn(n).Mul(0.01).Add(1).Float64s()
		for at, v := range changes {
			values[at] = v
		}
		x := tensor.Of(tensor.Float64).From(values)
		tr.must(tr.agreeOn("CumProd and its gradient", 100, func(_ *storage.Device, in tensors) tensors {
			_, grads := tensor.Grad(in, func() *tensor.Tensor { return in[0].CumProd(0).Sum() })
			return tensors{in[0].CumProd(0), grads[0]}
		}, x))
	}
}

func TestGPUAddsManyValuesToOnePlace(t *testing.T) {
	tr := newTrial(t)
	places := tensor.RandInt(0, 2000, 16500, 1).Clamp(1995, 1998).Sub(1995)
	tr.must(tr.agree(0, op.Scatter{Add: true}, whole(tensor.Float32, 4, 1), places, whole(tensor.Float32, 16500, 1)))
	tr.must(tr.agree(0, op.EmbeddingGrad{Of: op.Embedding{Padding: 1}, Table: []int{4, 2}}, places.Flatten(0), whole(tensor.BFloat16, 16500, 2)))
}

// The ops of a GPT-2 step at batch 8 by 1,024.
func TestGPUWidensNoHalvesOfALanguageModel(t *testing.T) {
	half := func(shape ...int) array.Spec { return array.Spec{DType: array.BFloat16, Shape: shape} }
	x, w, logits, table, ids := half(8192, 768), half(768), half(8192, 50257), half(50257, 768), array.Spec{DType: array.Int64, Shape: []int{8192}}
	loss, layer := op.ClassLoss{ClassLoss: attr.ClassLoss{Logits: true}}, op.LayerNorm{Affine: op.Affine{Weight: true}, Shape: w.Shape}
	for _, c := range []struct {
		op op.Op
		in []array.Spec
	}{
		{op.Embedding{}, []array.Spec{ids, table}}, {op.EmbeddingGrad{Table: table.Shape}, []array.Spec{ids, x}},
		{layer, []array.Spec{x, w}}, {op.LayerNormGrad{Of: layer}, []array.Spec{x, x, w}}, {op.RMSNorm{Shape: w.Shape}, []array.Spec{x}},
		{op.GELUTanh.Op(), []array.Spec{x}}, {op.Dropout{Rate: 0.1}, []array.Spec{x}},
		{op.Softmax{Axis: 1}, []array.Spec{logits}}, {op.SoftmaxGrad{}, []array.Spec{logits, logits}},
		{loss, []array.Spec{ids, logits}}, {op.ClassLossGrad{Of: loss, Shape: logits.Shape}, []array.Spec{ids, logits, half(8192)}},
		{op.AdamStep{}, []array.Spec{table, table, table, table}},
	} {
		infer := op.Inference{In: c.in}
		infer.Infer(c.op)
		if bytes := op.WorkspaceOf(c.op, pool.KindGPU, infer.In, infer.Out); bytes > 2<<20 {
			t.Errorf("%s takes %d bytes of workspace, want only its partial sums", c.op.Name(), bytes)
		}
	}
}
