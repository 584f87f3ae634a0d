package symbol_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// randomView returns a view of x, which may be empty or have no axes.
func randomView(r *rand.Rand, x *tensor.Tensor, mayExpand bool) *tensor.Tensor {
	if x.Rank() == 0 {
		return x.Reshape(1, 1)
	}
	axis := r.IntN(x.Rank())
	switch n := x.Dim(axis); r.IntN(8) {
	case 0:
		return x.Transpose(axis, r.IntN(x.Rank()))
	case 1, 2:
		if lo := r.IntN(n + 1); lo < n || r.IntN(4) == 0 {
			return x.SliceStep(axis, lo, n, 1+r.IntN(2))
		}
	case 3:
		if x.Dim(0) > 0 {
			return x.At(r.IntN(x.Dim(0)))
		}
	case 4:
		if x.Rank() > 1 {
			return x.Diagonal(r.IntN(2))
		}
	case 5:
		if mayExpand && x.Rank() < 4 {
			return x.Expand(append([]int{2}, x.Shape()...)...)
		}
	case 6:
		return x.Reshape(x.Size())
	}
	return x.MoveAxis(axis, 0)
}

// viewProgram returns a function of two tensors that reads and writes through random
// views, and passes each run of its steps to section.
func viewProgram(seed uint64, section func(func() *tensor.Tensor) *tensor.Tensor) func(a, b *tensor.Tensor) *tensor.Tensor {
	return func(a, b *tensor.Tensor) *tensor.Tensor {
		r, values, like := rand.New(rand.NewPCG(seed, 2)), tensors{a, b}, tensor.Like(a)
		noise := like.Rand(2) // one draw only: a graph may put several in another order
		views := func(x *tensor.Tensor, mayExpand bool) *tensor.Tensor {
			for range r.IntN(4) {
				x = randomView(r, x, mayExpand)
			}
			return x
		}
		pick := func() *tensor.Tensor { return views(values[r.IntN(len(values))], true) }
		step := func() *tensor.Tensor {
			switch x := pick(); r.IntN(8) {
			case 0:
				return x.Sin()
			case 1:
				return x.Mul(pick().Sum().Cos())
			case 2:
				if x.Rank() > 0 && x.Dim(0) > 0 {
					return x.IndexSelect(0, like.Of(tensor.Int64).From([]int64{0, int64(x.Dim(0) - 1), 0}))
				}
			case 3:
				if x.Rank() > 0 {
					_, order := x.TopK(0, x.Dim(0)/2)
					return x.Gather(0, order).Add(x.Sort(0).Sum().Sin())
				}
			case 4:
				return x
			case 5:
				return x.Add(noise.Sum())
			}
			first := pick()
			y := like.Ones(first.Shape()...)
			if r.IntN(3) > 0 {
				y.Assign(first)
			}
			early := views(y, true)
			for range 1 + r.IntN(3) {
				switch target := views(y, false); r.IntN(5) {
				case 0:
					target.Assign(0.5)
				case 1:
					target.Assign(pick().Sum().Sin())
				case 2:
					target.MulInPlace(views(y, true).Sum().Cos())
				case 3:
					target.AddInPlace(target.Clone().Sin().Flip())
				default:
					if source := views(y, true); slices.Equal(source.Shape(), target.Shape()) {
						target.Assign(source)
					}
				}
			}
			values = append(values, early)
			return y
		}
		for range 1 + r.IntN(4) {
			section(func() *tensor.Tensor {
				for range 1 + r.IntN(4) {
					y := step()
					values = append(values, y)
				}
				return values[len(values)-1]
			})
		}
		total := a.Sum().Add(b.Sum()).Mul(0.01)
		for range 3 {
			x := pick()
			total = total.Add(x.Mul(like.Arange(x.Size()).Cos().Reshape(x.Shape()...)).Sum())
		}
		return total
	}
}

func TestViewsAndWritesGiveOneAnswerHoweverTheyRun(t *testing.T) {
	random := tensor.On(newDevice(t)).Of(tensor.Float64)
	for seed := range uint64(200) {
		tensor.Seed(int(seed))
		what, f := fmt.Sprint("program ", seed), viewProgram(seed, func(f func() *tensor.Tensor) *tensor.Tensor { return f() })
		a, b := random.Randn(3, 4), random.Randn(4, 3, 5).Slice(2, 1, 3).Transpose(0, 2)
		da, db := random.Randn(3, 4), random.Randn(2, 3, 4)
		gradOf := func(f func(a, b *tensor.Tensor) *tensor.Tensor) (*tensor.Tensor, tensors) {
			tensor.Seed(1)
			return tensor.Grad(tensors{a, b}, func() *tensor.Tensor { return f(a, b) })
		}
		loss, grads := gradOf(f)
		sameGrads := func(how string, got ...*tensor.Tensor) {
			near(t, what+how, got[0], grads[0], 1e-10)
			near(t, what+how, got[1], grads[1], 1e-10)
		}

		const h = 1e-6
		moved := func(h float64) float64 {
			tensor.Seed(1)
			return f(a.Add(da.Mul(h)), b.Add(db.Mul(h))).Item()
		}
		if got, want := grads[0].Mul(da).Sum().Add(grads[1].Mul(db).Sum()).Item(), (moved(h)-moved(-h))/(2*h); math.Abs(got-want) > 1e-4*max(1, math.Abs(want)) {
			t.Errorf("%s: the slope is %v, want %v", what, got, want)
		}

		_, again := gradOf(viewProgram(seed, tensor.Checkpoint))
		sameGrads(" in checkpoints", again...)

		planned := func(a *tensor.Tensor) *tensor.Tensor { return f(a, b) }
		for _, forward := range []nn.Func{planned, func(a *tensor.Tensor) *tensor.Tensor { return random.From(planned(a).Item()) }} {
			tensor.Seed(1)
			near(t, what+" hybridized", symbol.Hybridize(forward).Forward(a), loss, 1e-10)
		}

		if seed%4 == 0 { // a trace takes as long as all the rest, many times over
			s := symbol.TraceFunc(func(in tensors) tensors { return tensors{f(in[0], in[1])} }, nil,
				symbol.Input{Name: "a", Shape: a.Shape(), DType: tensor.Float64, Device: a.Device()}, symbol.Input{Name: "b", Shape: b.Shape(), DType: tensor.Float64})
			for _, ex := range []*symbol.Executor{
				s.Bind(a.Device(), nil, symbol.WithGrad("a", "b")),
				reloaded(t, s, nil).Symbol().Bind(a.Device(), nil, symbol.WithGrad("a", "b"), symbol.Recompute()),
			} {
				tensor.Seed(1)
				near(t, what+" bound", ex.Forward(a, b)[0], loss, 1e-10)
				ex.Backward()
				sameGrads(" bound", ex.Grad("a"), ex.Grad("b"))
				ex.Free()
			}
		}
	}
}
