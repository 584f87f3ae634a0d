package tensor_test

import (
	"math"
	"testing"

	"github.com/gox-notebook/gox/tensor"
)

func TestLogSumExpGradientOfLargeValues(t *testing.T) {
	x := tensor.From([][]float32{{1e8, 1e8, 1e8, 1e8}, {1e8, 0, 1e8, -1e8}})
	wantValues(t, gradOf(x, func() *tensor.Tensor { return x.LogSumExp(1).Sum() }), 0.25, 0.25, 0.25, 0.25, 0.5, 0, 0.5, 0)
}

func TestWideIntegersAreNotNarrowedUnnoticed(t *testing.T) {
	x, mask := tensor.From([]int32{1, 2}), tensor.From([]bool{true, false})
	big, small := tensor.From(int64(1<<32+5)), tensor.From(int64(-5))
	for name, f := range map[string]func(v *tensor.Tensor) *tensor.Tensor{
		"Where":      func(v *tensor.Tensor) *tensor.Tensor { return tensor.Where(mask, v, x) },
		"MaskedFill": func(v *tensor.Tensor) *tensor.Tensor { return x.MaskedFill(mask, v) },
		"Minimum":    func(v *tensor.Tensor) *tensor.Tensor { return v.Minimum(x) },
		"Clamp":      func(v *tensor.Tensor) *tensor.Tensor { return x.Clamp(-9, v) },
	} {
		wantError(t, tensor.ErrValue, name+": 4294967301 is out of range for int32", func() { f(big) })
		if got := f(small); got.DType() != tensor.Int32 || got.At(0).Int64() != -5 {
			t.Errorf("%s gives %v, want int32 that starts with -5", name, got)
		}
	}
	wantError(t, tensor.ErrValue, "MaskedFill: -5 is out of range for uint8", func() {
		x.As(tensor.Uint8).MaskedFill(mask, tensor.From([]int32{1, -5}))
	})
}

func TestAllCloseSeparatesLargeIntegers(t *testing.T) {
	for _, c := range []struct {
		a, b int64
		atol float64
		want bool
	}{
		{1 << 60, 1<<60 + 1, 0, false}, {1 << 60, 1<<60 + 1, 1, true}, {1<<60 + 2, 1 << 60, 1, false},
		{math.MaxInt64, math.MinInt64, 1e19, false}, {math.MinInt64, math.MaxInt64, 2e19, true},
	} {
		if got := tensor.From([]int64{c.a}).AllClose(tensor.From([]int64{c.b}), 0, c.atol); got != c.want {
			t.Errorf("%d and %d within %v: got %v", c.a, c.b, c.atol, got)
		}
	}
}

func TestSmallOpsAllocateOnlyTheirResult(t *testing.T) {
	x := tensor.Ones(16)
	const handleAndBuffer = 2
	if got := testing.AllocsPerRun(100, func() { x.Mul(x).Free() }); got != handleAndBuffer {
		t.Errorf("got %v allocations, want %d", got, handleAndBuffer)
	}
}

// Rows this short are folded several at a time. The transposed copy takes another path.
func TestReductionsOverManyShortRows(t *testing.T) {
	for _, shape := range [][]int{{1, 70001, 3}, {17, 1500, 10}, {2, 4099, 63}} {
		x := tensor.Of(tensor.Float64).Randn(shape...)
		byRows := x.T().Clone()
		for name, reduce := range map[string]func(*tensor.Tensor, ...int) *tensor.Tensor{
			"Sum": (*tensor.Tensor).Sum, "Max": (*tensor.Tensor).Max, "Var": (*tensor.Tensor).Var, "ArgMin": (*tensor.Tensor).ArgMin,
			"Norm": (*tensor.Tensor).Norm, "LogSumExp": (*tensor.Tensor).LogSumExp,
		} {
			if got, want := reduce(x, 1), reduce(byRows, 2); !got.AllClose(want, 1e-11, 1e-10) {
				t.Errorf("%s of %v is %v, want %v", name, shape, got, want)
			}
		}
		if !x.Softmax(1).AllClose(byRows.Softmax(2).T(), 1e-11, 0) {
			t.Errorf("Softmax of %v differs from that of its transpose", shape)
		}
	}
}
