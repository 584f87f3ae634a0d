package conformance

import (
	"maps"
	"math"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func init() {
	maps.Copy(functions, map[string]any{
		"Where":  tensor.Where,
		"Concat": tensor.Concat,
		"Einsum": tensor.Einsum,
		"Stack":  tensor.Stack,
		"PadBorder": func(x *tensor.Tensor, axis, before, after int, mode string) *tensor.Tensor {
			borders := map[string]tensor.Border{"replicate": tensor.Edge, "reflect": tensor.Reflect, "circular": tensor.Wrap}
			return x.PadWith(axis, before, after, borders[mode])
		},

		"Zeros":  func(on tensor.Maker, d tensor.DType, shape ...int) *tensor.Tensor { return on.Of(d).Zeros(shape...) },
		"Ones":   func(on tensor.Maker, d tensor.DType, shape ...int) *tensor.Tensor { return on.Of(d).Ones(shape...) },
		"Eye":    func(on tensor.Maker, d tensor.DType, n int) *tensor.Tensor { return on.Of(d).Eye(n) },
		"Arange": func(on tensor.Maker, d tensor.DType, n int) *tensor.Tensor { return on.Of(d).Arange(n) },
		"Full": func(on tensor.Maker, d tensor.DType, v float64, shape ...int) *tensor.Tensor {
			return on.Of(d).Full(v, shape...)
		},
		"Linspace": func(on tensor.Maker, d tensor.DType, first, last float64, n int) *tensor.Tensor {
			return on.Of(d).Linspace(first, last, n)
		},

		"ThereAndBack": func(x *tensor.Tensor) *tensor.Tensor {
			return through(x.To(storage.CPU(2)), (*tensor.Tensor).Square, func(t *tensor.Tensor) *tensor.Tensor { return t.To(x.Device()) })
		},
		"WriteThroughViews": writeThroughViews,
	})
}

// As in PyTorch, alpha has no part in the result for a positive value.
func init() {
	checks["elu"] = func(t *testing.T, on tensor.Maker) {
		for _, dtype := range floatTypes {
			for _, alpha := range []float64{math.Inf(1), math.NaN()} {
				got := on.Of(dtype).From([]float64{1, -1}).ELU(alpha)
				if err := compareFloats(got.Float64s(), []float64{1, -alpha}, 0); err != nil {
					t.Errorf("%v with an alpha of %v: %v", dtype, alpha, err)
				}
			}
		}
	}
}

func writeThroughViews(on tensor.Maker, x, y *tensor.Tensor) tensors {
	z, fresh := x.Mul(2), on.Of(x.DType()).Zeros(x.Shape()...)
	columns, row, right, scale, top := z.T(), z.At(1), z.Slice(1, 1, z.Dim(1)), y.At(0), fresh.At(0)
	defer freeAll(tensors{columns, row, right, scale, top})
	column, repeated := columns.At(1), row.Expand(2, -1)
	row.Assign(y)
	right.MulInPlace(scale)
	top.Assign(row)
	return tensors{z, column, repeated, fresh}
}
