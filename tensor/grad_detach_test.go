package tensor_test

import (
	"testing"

	"github.com/gox-notebook/gox/tensor"
)

type scalarFunc = func() *tensor.Tensor

func plainly(f scalarFunc) *tensor.Tensor { return f() }

// The wanted values are PyTorch's.
func TestAWriteThroughDetachLeavesTheGradientsPath(t *testing.T) {
	for name, c := range map[string]struct {
		write func(y, w *tensor.Tensor)
		loss  float64
		grad  []float64
	}{
		"nothing changes": {func(y, _ *tensor.Tensor) { y.Detach().ClampInPlace(-100, 100) }, 45, []float64{18, 36}},
		"Clamp":           {func(y, _ *tensor.Tensor) { y.Detach().ClampInPlace(0, 4) }, 25, []float64{18, 24}},
		"Assign":          {func(y, _ *tensor.Tensor) { y.Detach().Assign(1) }, 2, []float64{6, 6}},
		"a view of it":    {func(y, _ *tensor.Tensor) { y.Detach().At(0).MulInPlace(2) }, 72, []float64{36, 36}},
		"of a view":       {func(y, _ *tensor.Tensor) { y.At(1).Detach().Assign(0) }, 9, []float64{18, 0}},
		"followed values": {func(y, w *tensor.Tensor) { y.Detach().AddInPlace(w) }, 80, []float64{24, 48}},
		"between writes": {func(y, w *tensor.Tensor) {
			y.AddInPlace(w)
			y.Detach().SubInPlace(3)
			y.MulInPlace(2)
		}, 104, []float64{32, 160}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, wrap := range []func(scalarFunc) *tensor.Tensor{plainly, tensor.Checkpoint} {
				w := tensor.From([]float32{1, 2})
				loss, grads := tensor.Grad(tensors{w}, func() *tensor.Tensor {
					return wrap(func() *tensor.Tensor {
						y := w.Mul(3)
						c.write(y, w)
						return y.Square().Sum()
					})
				})
				wantValues(t, loss, c.loss)
				wantValues(t, grads[0], c.grad...)
			}
		})
	}
}

func TestAParameterCanBeChangedThroughDetach(t *testing.T) {
	w := tensor.From([]float32{1, 5})
	wantValues(t, gradOf(w, func() *tensor.Tensor {
		w.Detach().ClampInPlace(0, 2)
		return w.Square().Sum()
	}), 2, 4)
	wantValues(t, w, 1, 2)
}

func TestDetachCannotChangeASavedValue(t *testing.T) {
	w := tensor.Ones(2)
	wantError(t, tensor.ErrGrad, "Grad: the gradient of Exp needs", func() {
		gradOf(w, func() *tensor.Tensor {
			y := w.Exp()
			y.Detach().AddInPlace(1)
			return y.Sum()
		})
	})
	wantError(t, tensor.ErrGrad, "Grad: the gradient of Mul needs", func() {
		gradOf(w, func() *tensor.Tensor {
			defer w.Detach().AddInPlace(1)
			return w.Mul(w).Sum()
		})
	})
}
