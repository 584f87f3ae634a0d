package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

func init() { register(MatMul{}) }

// MatMul multiplies the matrices in the last two axes of its inputs, and
// broadcasts the other axes. A vector is a row on the left and a column on the
// right, and that axis is left out of the result.
type MatMul struct{}

func (MatMul) Name() string { return "MatMul" }

// matrixShapes returns the shapes of the inputs and the result with vectors as
// matrices. A batch on the left of a single matrix becomes one tall matrix.
func matrixShapes(left, right []int) (a, b, out []int, ok bool) {
	a, b = left, right
	if len(b) == 1 {
		b = []int{b[0], 1}
	}
	if len(a) == 1 || len(a) > 2 && len(b) == 2 {
		a = []int{array.Product(a[:len(a)-1]), a[len(a)-1]}
	}
	if len(b) == 2 {
		return a, b, []int{a[0], b[1]}, true
	}
	batch, ok := array.Broadcast(a[:len(a)-2], b[:len(b)-2])
	return a, b, slices.Concat(batch, []int{a[len(a)-2], b[len(b)-1]}), ok
}

func (MatMul) Infer(s *Inference) {
	left, right := s.In[0].Shape, s.In[1].Shape
	if len(left) == 0 || len(right) == 0 {
		s.Fail(errs.ErrShape, "shapes %v and %v: both need at least one axis; Mul scales by a number", left, right)
	}
	a, b, shape, ok := matrixShapes(left, right)
	if columns, rows := a[len(a)-1], b[len(b)-2]; columns != rows {
		s.Fail(errs.ErrShape, "shapes %v and %v do not match: the first has %d columns and the second %d rows", left, right, columns, rows)
	}
	if !ok {
		s.Fail(errs.ErrShape, "shapes %v and %v do not broadcast before their last two axes", left, right)
	}
	switch {
	case len(left) == 2 && len(right) == 2:
	case len(right) <= 2:
		shape = slices.Concat(left[:len(left)-1], right[1:])
		if len(left) > 2 {
			s.Dense(0)
		}
	case len(left) == 1:
		shape = slices.Delete(shape, len(shape)-2, len(shape)-1)
	}
	dtype := array.Promote(s.In[0].DType, s.In[1].DType)
	if dtype == array.Bool {
		s.Fail(errs.ErrDType, "not defined for bool; convert it with As")
	}
	s.Cast(0, dtype)
	s.Cast(1, dtype)
	s.Result(dtype, shape)
}

func (MatMul) CPUWorkspace(in, _ []array.Spec) int64 {
	if a, b := in[0].Shape, in[1].Shape; len(a) == 2 && len(b) == 2 { // with no allocation
		return cpu.MatMulWorkspace(in[0].DType, cpu.Products{Batch: 1, M: a[0], N: b[1], K: a[1]})
	}
	a, _, out, _ := matrixShapes(in[0].Shape, in[1].Shape)
	rank := len(out)
	return cpu.MatMulWorkspace(in[0].DType, cpu.Products{Batch: array.Product(out[:rank-2]), M: out[rank-2], N: out[rank-1], K: a[len(a)-1]})
}

func (MatMul) CPU(r *Run) {
	if r.In[0].Len() == 0 {
		cpu.Fill(r.Ctx, r.Out[0], array.IntScalar(0))
		return
	}
	if r.In[0].Rank() == 2 && r.In[1].Rank() == 2 {
		cpu.MatMul(r.Ctx, r.Out[0], r.In[0], r.In[1], r.Work)
		return
	}
	a, b, out, _ := matrixShapes(r.In[0].Shape, r.In[1].Shape)
	cpu.MatMul(r.Ctx, reshaped(r.Out[0], out), reshaped(r.In[0], a), reshaped(r.In[1], b), r.Work)
}

// reshaped is for a view that is dense, or that only gains or loses sizes of 1.
func reshaped(v array.View, shape []int) array.View {
	if !slices.Equal(v.Shape, shape) {
		v.Strides, _, _ = Reshape{}.View(v, shape)
		v.Shape = shape
	}
	return v
}

func (MatMul) Saves(input int) Saved { return SavedInputs(1 - input) }

func (MatMul) Backward(b *Backward) {
	left, right, out, _ := matrixShapes(b.In[0].Shape, b.In[1].Shape)
	g := b.Reshape(b.Grad(0), out...)
	transposed := func(input int, shape []int) Value {
		return b.Apply(Transpose{A: -1, B: -2}, b.Reshape(b.Input(input), shape...))
	}
	if b.Needs(0) {
		b.Set(0, b.Reshape(b.SumTo(b.Apply(MatMul{}, g, transposed(1, right)), left), b.In[0].Shape...))
	}
	if b.Needs(1) {
		b.Set(1, b.Reshape(b.SumTo(b.Apply(MatMul{}, transposed(0, left), g), right), b.In[1].Shape...))
	}
}
