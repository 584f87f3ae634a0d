package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// MatMul multiplies the matrices in the last two axes of its inputs, and
// broadcasts the other axes. A vector is a row on the left and a column on the
// right, and that axis is left out of the result.
type MatMul struct{ savesTheOtherFactor }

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

func productWorkspace(dtype array.DType, p cpu.Products) int64 {
	return floatWorkspace(dtype, p, cpu.MatMulWorkspace[float32], cpu.MatMulWorkspace[float64])
}

func (MatMul) CPUWorkspace(in, _ []array.Spec) int64 {
	if a, b := in[0].Shape, in[1].Shape; len(a) == 2 && len(b) == 2 { // with no allocation
		return productWorkspace(in[0].DType, cpu.Products{Batch: 1, M: a[0], N: b[1], K: a[1]})
	}
	a, _, out, _ := matrixShapes(in[0].Shape, in[1].Shape)
	rank := len(out)
	return productWorkspace(in[0].DType, cpu.Products{Batch: array.Product(out[:rank-2]), M: out[rank-2], N: out[rank-1], K: a[len(a)-1]})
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

func (MatMul) GPUWorkspace(in, _ []array.Spec) int64 {
	a, _, out, _ := matrixShapes(in[0].Shape, in[1].Shape)
	rank := len(out)
	return cuda.MatMulWorkspace(cuda.Products{DType: in[0].DType, Batch: array.Product(out[:rank-2]), M: out[rank-2], N: out[rank-1], K: a[len(a)-1]})
}

func (MatMul) GPU(r *Run) { multiplyOnGPU(r, r.In[1], array.View{}) }

func multiplyOnGPU(r *Run, right, bias array.View) {
	switch {
	case r.In[0].Len() > 0:
		a, b, out, _ := matrixShapes(r.In[0].Shape, right.Shape)
		cuda.MatMul(r.Stream, reshaped(r.Out[0], out), reshaped(r.In[0], a), reshaped(right, b), bias, r.GPUWork)
	case bias.DType != 0:
		cuda.Copy(r.Stream, r.Out[0], bias)
	default:
		cuda.Fill(r.Stream, r.Out[0], array.IntScalar(0))
	}
}

// reshaped is for a view that is dense, or that only gains or loses sizes of 1.
func reshaped(v array.View, shape []int) array.View {
	if !slices.Equal(v.Shape, shape) {
		return selected(Reshape{}, v, shape)
	}
	return v
}

func (MatMul) Backward(b *Backward) {
	left, right, out, _ := matrixShapes(b.In[0].Shape, b.In[1].Shape)
	g := b.Reshape(b.Grad(0), out...)
	if b.Needs(0) {
		b.Set(0, b.Reshape(b.SumTo(b.Apply(MatMul{}, g, b.transposed(b.Reshape(b.Input(1), right...))), left), b.In[0].Shape...))
	}
	if b.Needs(1) {
		b.Set(1, b.Reshape(b.SumTo(b.Apply(MatMul{}, b.transposed(b.Reshape(b.Input(0), left...)), g), right), b.In[1].Shape...))
	}
}

// Linear is x·weightᵀ + bias over the last axis of x. The bias is optional.
type Linear struct{ savesTheOtherFactor }

func (Linear) Infer(s *Inference) {
	x, weight := s.In[0].Shape, s.In[1].Shape
	if len(weight) != 2 {
		s.Fail(errs.ErrShape, "the weight has shape %v, want [outputs inputs]", weight)
	}
	if len(x) == 0 || x[len(x)-1] != weight[1] {
		s.Fail(errs.ErrShape, "the input has shape %v, but the weight %v wants a last axis of %d", x, weight, weight[1])
	}
	s.wantShape(2, "bias", weight[0])
	if len(x) > 2 {
		s.Dense(0)
	}
	if len(s.In) > 2 {
		s.Dense(2)
	}
	s.Result(s.commonFloat(0), slices.Concat(x[:len(x)-1], weight[:1]))
}

func (Linear) CPUWorkspace(in, out []array.Spec) int64 {
	outputs, inputs := in[1].Shape[0], in[1].Shape[1]
	return productWorkspace(out[0].DType, cpu.Products{Batch: 1, M: out[0].Len() / outputs, N: outputs, K: inputs})
}

func linearCPU[T array.Float](_ Linear, r floatRun[T]) {
	r.In[1] = transposed(r.In[1])
	MatMul{}.CPU(r.Run)
	if len(r.In) > 2 {
		cpu.AddToRows(r.Ctx, r.out(0), r.in(2))
	}
}

func (Linear) GPUWorkspace(in, out []array.Spec) int64 {
	outputs, inputs := in[1].Shape[0], in[1].Shape[1]
	return cuda.MatMulWorkspace(cuda.Products{DType: out[0].DType, Batch: 1, M: out[0].Len() / outputs, N: outputs, K: inputs})
}

func (Linear) GPU(r *Run) { multiplyOnGPU(r, transposed(r.In[1]), optional(r.In, 2)) }

func transposed(v array.View) array.View {
	v.Shape, v.Strides = []int{v.Shape[1], v.Shape[0]}, []int{v.Strides[1], v.Strides[0]}
	return v
}

// savesTheOtherFactor is embedded by ops on two factors, and perhaps a bias.
type savesTheOtherFactor struct{}

func (savesTheOtherFactor) Saves(input int) Saved {
	if input > 1 {
		return 0
	}
	return SavedInputs(1 - input)
}

func (Linear) Backward(b *Backward) {
	x, weight := b.In[0].Shape, b.In[1].Shape
	rows := array.Product(x[:len(x)-1])
	g := b.Reshape(b.Grad(0), rows, weight[0])
	if b.Needs(0) {
		b.Set(0, b.Reshape(b.Apply(MatMul{}, g, b.Input(1)), x...))
	}
	if b.Needs(1) {
		b.Set(1, b.Apply(MatMul{}, b.Apply(Transpose{A: 0, B: 1}, g), b.Reshape(b.Input(0), rows, weight[1])))
	}
	if len(b.In) > 2 && b.Needs(2) {
		b.Set(2, g)
	}
}
