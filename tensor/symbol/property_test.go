package symbol_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// randomProgram returns a function of two 4×4 matrices whose values branch, join,
// alias one another and are written in place.
func randomProgram(seed uint64) func(tensors) tensors {
	return func(in tensors) tensors {
		r, values := rand.New(rand.NewPCG(seed, 0)), tensors{in[0].Add(in[1]), in[0], in[1]}
		// One draw only: a graph may put several in another order.
		all, noise := values[0], tensor.Of(tensor.Float64).Rand(4)
		pick := func() *tensor.Tensor { return values[max(0, len(values)-1-r.IntN(5))] }
		for range 1 + r.IntN(40) {
			a, b := pick(), pick()
			var y *tensor.Tensor
			switch r.IntN(10) {
			case 0:
				y = a.Tanh()
			case 1:
				y = a.Mul(b).Sin()
			case 2:
				y = a.MatMul(b).Mul(0.25).Tanh()
			case 3:
				y = a.T()
			case 4:
				y = a.Sub(a.T())
			case 5:
				y = a.Softmax(r.IntN(2))
			case 6:
				y = tensor.Concat(1, a.Slice(1, 0, 1), b.Slice(1, 1, 4))
			case 7:
				y = a.Reshape(2, 8).Sigmoid().Reshape(4, 4).Add(b.At(0))
			case 8:
				y = a.Neg()
				view := y.T()
				y.At(r.IntN(4)).AddInPlace(b.At(0))
				y = view
			default:
				y = a.Add(b.Detach()).Mul(noise)
			}
			values = append(values, y)
		}
		return tensors{pick(), values[r.IntN(len(values))], all}
	}
}

func TestRandomProgramsMatchEagerCalls(t *testing.T) {
	random := tensor.Of(tensor.Float64)
	in, shape := tensors{random.Randn(4, 4), random.Randn(4, 4)}, []int{4, 4}
	for seed := range uint64(300) {
		f := randomProgram(seed)
		var want tensors
		tensor.Seed(1)
		_, grads := tensor.Grad(in, func() *tensor.Tensor {
			want = f(in)
			return want[0].Add(want[1]).Add(want[2]).Sum()
		})
		s := symbol.TraceFunc(f, nil, symbol.Input{Name: "b", Shape: shape, DType: tensor.Float64}, symbol.Input{Name: "a", Shape: shape, DType: tensor.Float64})
		for i, options := range [][]symbol.Option{nil, {symbol.WithGrad("a", "b")}, {symbol.WithGrad("a", "b"), symbol.Recompute()}} {
			what := fmt.Sprintf("program %d, binding %d", seed, i)
			ex := s.Bind(storage.CPU(0), nil, options...)
			tensor.Seed(1)
			for k, y := range ex.Forward(in...) {
				near(t, what, y, want[k], 1e-12)
				y.Assign(99) // the outputs are the caller's
			}
			if options != nil {
				ex.Backward()
				near(t, what, ex.Grad("b"), grads[0], 1e-12)
				near(t, what, ex.Grad("a"), grads[1], 1e-12)
			}
			ex.Free()
		}
	}
}
