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
	if f.Exact() {
		mustNotNarrow(&m, in)
	}
	return (*Tensor)(core.ApplyMap(&m, in...))
}

// RSub returns u - t, for a Go number that comes first.
func (t *Tensor) RSub(u any) *Tensor { return t.after(op.Sub, u) }

// RDiv returns u / t, as Div does.
func (t *Tensor) RDiv(u any) *Tensor { return t.after(op.Div, u) }

// RMod returns u % t, as Mod does.
func (t *Tensor) RMod(u any) *Tensor { return t.after(op.Mod, u) }

// after applies a function of two operands, of which t is the second.
func (t *Tensor) after(f *op.Func, first any) *Tensor {
	tensor, constant := operand(f.Name(), first)
	if constant == (array.Scalar{}) {
		return (*Tensor)(tensor).with(f, t)
	}
	m := op.Map{Func: f}
	m.Constants[0] = constant
	return (*Tensor)(core.ApplyMap(&m, t.core()))
}

// mustNotNarrow fails if promotion would change an integer tensor that has no axes.
func mustNotNarrow(m *op.Map, in []*core.Tensor) {
	dtype := m.ComputeType(func(i int) array.Spec { return in[i].MustInfo(m.Func.Name()).Spec })
	if dtype.IsFloat() {
		return
	}
	s := scope{name: m.Func.Name()}
	defer s.end()
	for _, input := range in {
		if s.info((*Tensor)(input)).Rank() == 0 {
			s.mustHold(dtype, (*Tensor)(input))
		}
	}
}

// Where returns a where the Bool condition is true and b elsewhere. Each of a and
// b is a *Tensor or a Go number; all three are broadcast together.
func Where(condition *Tensor, a, b any) *Tensor { return condition.with(op.Where, a, b) }

// MatMul returns the matrix product. It multiplies the last two axes and
// broadcasts the others. A vector is a row on the left and a column on the right.
func (t *Tensor) MatMul(u *Tensor) *Tensor {
	return (*Tensor)(core.Apply(op.MatMul{}, t.core(), u.core()))
}

// Square returns t * t.
func (t *Tensor) Square() *Tensor {
	if core.Autocasting() && array.DType(t.DType()).IsHalf() {
		return t.Pow(2) // which is Float32
	}
	return t.with(op.Mul, t)
}

// Softmax returns Exp(t), scaled to sum to 1 along an axis.
func (t *Tensor) Softmax(axis int) *Tensor { return t.apply(op.Softmax{Axis: axis}) }

// LogSoftmax returns the logarithm of Softmax, without its underflow.
func (t *Tensor) LogSoftmax(axis int) *Tensor { return t.apply(op.Softmax{Axis: axis, Log: true}) }
