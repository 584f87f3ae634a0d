//go:build cuda

package gputest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/graph/plan"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// A formula is a module with a weight like its input, and one for each row and each column.
type formula struct {
	Whole, Row, Column *tensor.Tensor
	f                  func(m *formula, x *tensor.Tensor) *tensor.Tensor
}

func (m *formula) Forward(x *tensor.Tensor) *tensor.Tensor { return m.f(m, x) }

// pass returns the result and the gradients, and the launches and the arena of a first pass.
func (m *formula) pass(t *testing.T, gpu *storage.Device, x *tensor.Tensor, joins bool) (results []*tensor.Tensor, launches int, arena int64) {
	defer func(was bool) { plan.JoinsElementwise = was }(plan.JoinsElementwise)
	plan.JoinsElementwise = joins
	tensor.Seed(1)
	ex := symbol.Trace(m, x.Shape()...).Bind(gpu, symbol.Shapes{"data": x.Shape()}, symbol.WithGrad())
	for _, p := range ex.Params() {
		p.Assign(tensor.Like(p).Randn(p.Shape()...))
	}
	x, grads := x.To(gpu), ex.Grads()
	work := Count(t, func() {
		results = ex.Forward(x)
		ex.Backward()
	})
	return append(results, grads...), work.Kernels, ex.Plan().Activations
}

func sameBits(a, b *tensor.Tensor) bool {
	return slices.EqualFunc(a.Float64s(), b.Float64s(), func(x, y float64) bool { return math.Float64bits(x) == math.Float64bits(y) || x != x && y != y })
}

func newFormula(rows, columns int, f func(m *formula, x *tensor.Tensor) *tensor.Tensor) *formula {
	return &formula{tensor.Randn(columns, rows), tensor.Randn(rows, 1), tensor.Randn(columns), f}
}

func TestAChainIsOneLaunchEachWay(t *testing.T) {
	gpu := fresh(t, 0)
	m := &formula{Whole: tensor.Randn(6, 50), f: func(m *formula, x *tensor.Tensor) *tensor.Tensor {
		x = x.Mul(m.Whole)
		return x.Add(1).Tanh().Mul(x.Sigmoid()).GELU().Sub(0.5).Abs().Sqrt()
	}}
	_, apart, before := m.pass(t, gpu, tensor.Randn(6, 50), false)
	_, joined, after := m.pass(t, gpu, tensor.Randn(6, 50), true)
	if joined != 3 || apart < 18 || after > before { // with one to fill the seed
		t.Errorf("got %d launches and %d bytes, against %d and %d apart; want 3 and no more", joined, after, apart, before)
	}
}

func TestChainsGiveTheBitsOfTheirOps(t *testing.T) {
	type T = *tensor.Tensor
	gpu, random := fresh(t, 0), rand.New(rand.NewPCG(1, 2))
	ops := []func(a, b T) T{
		func(a, b T) T { return a.Add(b) }, func(a, b T) T { return a.Sub(b) }, func(a, b T) T { return a.Mul(b) }, func(a, b T) T { return a.Div(b) },
		func(a, b T) T { return a.Maximum(b) }, func(a, b T) T { return a.Atan2(b) }, func(a, b T) T { return tensor.Where(a.Gt(b), a, 0.1) },
		func(a, b T) T { return a.Mul(b.Le(0.3).As(a.DType())) }, func(a, _ T) T { return a.Mul(0.3).Add(0.7) }, func(a, _ T) T { return a.Pow(3) },
		func(a, _ T) T { return a.GELU() }, func(a, _ T) T { return a.GELUTanh() }, func(a, _ T) T { return a.SiLU() }, func(a, _ T) T { return a.Tanh() },
		func(a, _ T) T { return a.Sigmoid() }, func(a, _ T) T { return a.ReLU() }, func(a, _ T) T { return a.LeakyReLU(0.1) }, func(a, _ T) T { return a.Softplus() },
		func(a, _ T) T { return a.Clamp(-1, 0.5) }, func(a, _ T) T { return a.Abs().Add(1).Log().Add(1).Rsqrt() }, func(a, _ T) T { return a.Sin().Exp() },
		func(a, _ T) T { return a.Erf() }, func(a, _ T) T { return a.As(tensor.BFloat16) }, func(a, _ T) T { return a.As(tensor.Float16) },
		func(a, _ T) T { return a.As(tensor.Float32) }, func(a, _ T) T { return a.As(tensor.Float64) },
		func(a, b T) T { return a.Sub(b.Mean()) }, func(a, _ T) T { return a.Flip(0) }, func(a, b T) T { return a.Add(b.Slice(0, 0, 1)) },
	}
	saved := 0
	for round := range 40 {
		picks, rows, columns := random.Perm(1 << 12)[:[]int{6, 15, 60}[round%3]], 1+random.IntN(4), []int{1, 7, 8, 133}[round%4]
		m := newFormula(rows, columns, func(m *formula, x T) T {
			values := []T{m.Row, m.Column, m.Whole.T(), x.Mul(m.Row).Add(m.Column).Mul(m.Whole.T())}
			for _, pick := range picks {
				values = append(values, ops[pick%len(ops)](values[len(values)-1], values[pick/len(ops)%len(values)]))
			}
			return values[len(values)-1].As(tensor.Float32)
		})
		x := tensor.Randn(rows, columns)
		want, apart, _ := m.pass(t, gpu, x, false)
		got, joined, _ := m.pass(t, gpu, x, true)
		saved += apart - joined
		for i := range want {
			if !sameBits(got[i], want[i]) {
				t.Errorf("round %d: result %d is %v, want %v", round, i, fmt.Sprintf("%.9g", got[i]), fmt.Sprintf("%.9g", want[i]))
			}
		}
	}
	if saved < 1000 {
		t.Errorf("joining saved only %d launches", saved)
	}
}

func TestAutocastCopiesNoLogits(t *testing.T) {
	gpu := fresh(t, 0)
	logits, labels := tensor.On(gpu).Of(tensor.BFloat16).Randn(16, 1024), tensor.On(gpu).RandInt(0, 1024, 16)
	grad := func(f func() *tensor.Tensor) (results []*tensor.Tensor) {
		tensor.Autocast(tensor.BFloat16, func() {
			loss, grads := tensor.Grad([]*tensor.Tensor{logits}, f)
			results = append(grads, loss)
		})
		return results
	}
	before := gpu.Stats().Live
	got := grad(func() *tensor.Tensor {
		loss := nn.CrossEntropy(logits, labels)
		if more := gpu.Stats().Live - before; more > 1024 {
			t.Errorf("the loss keeps %d bytes, want far fewer than the logits have", more)
		}
		return loss
	})
	wantSame(t, "the gradient and the loss", got, grad(func() *tensor.Tensor { return nn.CrossEntropy(logits.As(tensor.Float32), labels) }))
}
