package symbol_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

func TestATracedWriteThroughDetachLeavesTheGradientsPath(t *testing.T) {
	x, w := tensor.From([][]float32{{1, 2}, {3, 4}}), tensor.From([]float32{1, 2})
	weights := map[string]*tensor.Tensor{"w": w}
	for name, f := range map[string]nn.Func{
		"whole": func(y *tensor.Tensor) *tensor.Tensor { y.Detach().ClampInPlace(2, 5); return y },
		"part":  func(y *tensor.Tensor) *tensor.Tensor { y.T().Detach().At(1).AddInPlace(w); return y },
		"its own path": func(y *tensor.Tensor) *tensor.Tensor {
			detached := y.Detach()
			detached.At(0).Assign(w.Mul(7))
			return detached.Add(y)
		},
	} {
		loss := func(x *tensor.Tensor) *tensor.Tensor { return f(x.Mul(w)).Square().Sum() }
		wantLoss, want := tensor.Grad(tensors{w}, func() *tensor.Tensor { return loss(x) })
		s := symbol.TraceFunc(func(in tensors) tensors { return tensors{loss(in[0])} }, weights, symbol.Input{Name: "data", Shape: x.Shape()})
		ex := s.Bind(storage.CPU(0), symbol.Shapes{"data": x.Shape()}, symbol.Args(weights), symbol.WithGrad())
		near(t, name, ex.Forward(x)[0], wantLoss, 0)
		ex.Backward()
		near(t, name, ex.Grad("w"), want[0], 0)
	}

	s := symbol.Trace(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.Neg()
		y.Detach().ClampInPlace(-1, 1)
		return y
	}), 1, 2)
	got := reloaded(t, s, nil).Forward(tensor.From([][]float32{{float32(math.Inf(1)), 0.5}})).Float64s()
	if !slices.Equal(got, []float64{-1, -0.5}) || strings.Contains(string(s.JSON()), "_gox_") {
		t.Errorf("got %v, want [-1 -0.5] from MXNet's operators alone", got)
	}
}
