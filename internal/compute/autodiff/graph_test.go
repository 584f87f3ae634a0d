package autodiff_test

import (
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
)

// The function is the sum of (x₀x₁)³ and (x₁x₂)³, on overlapping views. Each round
// differentiates the sum of the last round's gradient.
func TestABackwardPassCanBeDifferentiated(t *testing.T) {
	b := new(ir.Builder)
	x := b.Argument(array.Spec{DType: array.Float64, Shape: []int{3}})
	pq := b.One(op.Mul.Op(), b.One(op.Slice{Hi: 2, Step: 1}, x), b.One(op.Slice{Lo: 1, Hi: 3, Step: 1}, x))
	y := b.One(op.Mul.Op(), pq, b.One(op.Mul.Op(), pq, pq))
	for range 3 {
		y = autodiff.Differentiate(b, []*ir.Value{y}, []*ir.Value{x})[0]
		b.Outputs = append(b.Outputs, y)
	}
	at := []float64{0.5, -1, 2}
	got := core.Evaluate(nil, &b.Graph, nil, []*core.Tensor{(*core.Tensor)(tensor.From(at))})

	// Summing the partial derivatives of p³q³ gives 3p²q³ + 3p³q², then 6pq³ + 18p²q² + 6p³q.
	for round, partial := range []func(p, q float64) float64{
		func(p, q float64) float64 { return 3 * p * p * q * q * q },
		func(p, q float64) float64 { return 6*p*q*q*q + 9*p*p*q*q },
		func(p, q float64) float64 { return 6*q*q*q + 36*p*q*q + 18*p*p*q },
	} {
		by := func(p, q int) float64 { return partial(at[p], at[q]) }
		want := tensor.From([]float64{by(0, 1), by(1, 0) + by(1, 2), by(2, 1)})
		if got := (*tensor.Tensor)(got[round]); !got.AllClose(want, 1e-12, 0) {
			t.Errorf("derivative %d: got %v, want %v", round+1, got, want)
		}
	}
}
