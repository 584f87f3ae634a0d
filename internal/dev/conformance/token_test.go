package conformance

import (
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

func init() { checks["token"] = checkTokenLinear }

// checkTokenLinear compares it with the ops that it stands for. Package nlp does so for quantised weights.
func checkTokenLinear(t *testing.T, on tensor.Maker) {
	tensor.Seed(1)
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.Float16} {
		for _, width := range []int{5, 48, 1001} {
			x, gains := on.Randn(1, 1, width), on.Of(dtype).Randn(width)
			normed := nn.NormalizeRMS(x, gains, nn.Epsilon(0.5))
			var layers, results tensors
			for _, rows := range []int{66, 66, 6} {
				weight, bias := on.Randn(rows, width).Div(width).As(dtype), on.Of(dtype).Randn(rows)
				layers, results = append(layers, weight, bias), append(results, nn.Affine(normed, weight, bias))
			}
			check := func(o op.TokenLinear, want *tensor.Tensor, in ...tensors) {
				t.Helper()
				got := applyRecord(o, nil, slices.Concat(in...))[0]
				if !slices.Equal(got.Shape(), want.Shape()) || !(got.Sub(want).Abs().Max().Item() < 1e-5) {
					t.Errorf("%+v on %d of %v gave %v, want %v", o, width, dtype, got, want)
				}
			}
			check(op.TokenLinear{Residual: true}, nn.Affine(x, layers[0], nil).Add(results[1]), tensors{x, layers[0], results[1]})
			o := op.TokenLinear{Normed: true, Epsilon: 0.5, Biased: true, Gated: true}
			check(o, results[0].SiLU().Mul(results[1]), tensors{x, gains}, layers[:4])
			o.Gated, o.HeadWidth, o.Turned, o.Rotary = false, 6, 22, attr.Rotary{Base: 100, Width: 6, Start: 7}
			heads := tensor.Concat(2, results...).Reshape(1, 23, 1, 6)
			turned := tensor.Concat(1, nn.Rotary(heads.Slice(1, 0, 22), nn.RotaryBase(100), nn.StartAt(7)), heads.Slice(1, 22, 23))
			check(o, turned, tensors{x, gains}, layers)
			o.Residual = true
			added := on.Randn(1, 1, 138)
			check(o, turned.Add(added.Reshape(turned.Shape()...)), tensors{x, gains}, layers, tensors{added})
		}
	}
	x, weight := on.Ones(4), on.Ones(6, 4)
	for i, misuse := range []struct {
		o  op.TokenLinear
		in tensors
	}{
		{op.TokenLinear{}, tensors{x}}, {op.TokenLinear{}, tensors{x, weight.T()}}, {op.TokenLinear{}, tensors{x, weight.As(tensor.Int64)}},
		{op.TokenLinear{Biased: true}, tensors{x, weight, x}}, {op.TokenLinear{Gated: true}, tensors{x, weight, on.Ones(4, 4)}},
		{op.TokenLinear{Residual: true}, tensors{x, weight, x}}, {op.TokenLinear{HeadWidth: 4}, tensors{x, weight}},
		{op.TokenLinear{HeadWidth: 2, Turned: 4}, tensors{x, weight}},
	} {
		if tensor.Try(func() { applyRecord(misuse.o, nil, misuse.in) }) == nil {
			t.Errorf("misuse %d, %+v, was not refused", i, misuse.o)
		}
	}
}
