package tensor

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// bind makes m apply its function to t and further operands, each a tensor or a
// Go number, and appends its inputs to in.
func (t *Tensor) bind(name string, m *op.Map, in []*core.Tensor, operands []any) []*core.Tensor {
	in = append(in, t.core())
	for i, arg := range operands {
		tensor, constant := operand(name, arg)
		if m.Constants[1+i] = constant; constant == (array.Scalar{}) {
			in = append(in, tensor)
		}
	}
	return in
}

func (t *Tensor) with(f *op.Func, operands ...any) *Tensor {
	m := op.Map{Func: f}
	in := t.bind(f.Name(), &m, make([]*core.Tensor, 0, cpu.MaxOperands), operands)
	return (*Tensor)(core.ApplyMap(&m, in...))
}

// withExact is with, for a function whose result is not merely wrapped round if
// an operand is. Promotion narrows an integer tensor that has no axes.
func (t *Tensor) withExact(f *op.Func, operands ...any) *Tensor {
	m := op.Map{Func: f}
	in := t.bind(f.Name(), &m, make([]*core.Tensor, 0, cpu.MaxOperands), operands)
	dtype := m.ComputeType(func(i int) array.Spec { return in[i].MustInfo(f.Name()).Spec })
	if !dtype.IsFloat() {
		s := scope{name: f.Name()}
		defer s.end()
		for _, input := range in {
			if info := s.info((*Tensor)(input)); info.Rank() == 0 {
				s.mustHold(dtype, (*Tensor)(input))
			}
		}
	}
	return (*Tensor)(core.ApplyMap(&m, in...))
}

// Add returns t + u. Like every method that takes an operand of type any, it
// takes a *Tensor, which is broadcast against t, or a Go number.
func (t *Tensor) Add(u any) *Tensor { return t.with(op.Add, u) }

// Sub returns t - u.
func (t *Tensor) Sub(u any) *Tensor { return t.with(op.Sub, u) }

// Mul returns t * u.
func (t *Tensor) Mul(u any) *Tensor { return t.with(op.Mul, u) }

// Div returns t / u. Integers give Float32.
func (t *Tensor) Div(u any) *Tensor { return t.with(op.Div, u) }

// Pow returns t to the power u.
func (t *Tensor) Pow(u any) *Tensor { return t.withExact(op.Pow, u) }

// FloorDiv returns t / u, rounded down.
func (t *Tensor) FloorDiv(u any) *Tensor { return t.withExact(op.FloorDiv, u) }

// Mod returns the remainder of FloorDiv, which has the sign of u.
func (t *Tensor) Mod(u any) *Tensor { return t.withExact(op.Mod, u) }

// Maximum returns the greater of t and u, or NaN if either is.
func (t *Tensor) Maximum(u any) *Tensor { return t.withExact(op.Maximum, u) }

// Minimum returns the lesser of t and u, or NaN if either is.
func (t *Tensor) Minimum(u any) *Tensor { return t.withExact(op.Minimum, u) }

// Atan2 returns the angle of the point (u, t).
func (t *Tensor) Atan2(u any) *Tensor { return t.with(op.Atan2, u) }

// Eq returns t == u, as Bool.
func (t *Tensor) Eq(u any) *Tensor { return t.with(op.Eq, u) }

// Ne returns t != u, as Bool.
func (t *Tensor) Ne(u any) *Tensor { return t.with(op.Ne, u) }

// Lt returns t < u, as Bool.
func (t *Tensor) Lt(u any) *Tensor { return t.with(op.Lt, u) }

// Le returns t <= u, as Bool.
func (t *Tensor) Le(u any) *Tensor { return t.with(op.Le, u) }

// Gt returns t > u, as Bool.
func (t *Tensor) Gt(u any) *Tensor { return t.with(op.Gt, u) }

// Ge returns t >= u, as Bool.
func (t *Tensor) Ge(u any) *Tensor { return t.with(op.Ge, u) }

// And returns whether both t and u are non-zero, as Bool.
func (t *Tensor) And(u any) *Tensor { return t.with(op.And, u) }

// Or returns whether t or u is non-zero, as Bool.
func (t *Tensor) Or(u any) *Tensor { return t.with(op.Or, u) }

// Xor returns whether exactly one of t and u is non-zero, as Bool.
func (t *Tensor) Xor(u any) *Tensor { return t.with(op.Xor, u) }

// Clamp returns t limited to the range from low to high. For one bound, use
// Maximum or Minimum.
func (t *Tensor) Clamp(low, high any) *Tensor { return t.withExact(op.Clamp, low, high) }

// Where returns a where the Bool condition is true and b elsewhere. Each of a and
// b is a *Tensor or a Go number; all three are broadcast together.
func Where(condition *Tensor, a, b any) *Tensor { return condition.withExact(op.Where, a, b) }

// MatMul returns the matrix product. It multiplies the last two axes and
// broadcasts the others. A vector is a row on the left and a column on the right.
func (t *Tensor) MatMul(u *Tensor) *Tensor {
	return (*Tensor)(core.Apply(op.MatMul{}, t.core(), u.core()))
}
