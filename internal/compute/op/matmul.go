package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// MatMul multiplies the matrices in the last two axes of its inputs, and
// broadcasts the other axes. A vector is a row on the left and a column on the
// right, and that axis is left out of the result.
type MatMul struct {
	savesTheOtherFactor
	// rounds, if it is a half, is the dtype of a result that would be Float32. So the
	// gradient of a weight of halves is never whole in Float32.
	rounds array.DType
}

func (MatMul) TakesHalves(pool.Kind) bool { return true }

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

func (o MatMul) Infer(s *Inference) {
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
	s.castFactors(dtype)
	s.Result(rounded(dtype, o.rounds), shape)
}

// rounded returns to if that is a half and dtype is Float32, and otherwise dtype.
func rounded(dtype, to array.DType) array.DType {
	if dtype == array.Float32 && to.IsHalf() {
		return to
	}
	return dtype
}

// castFactors brings the inputs to a dtype, but leaves halves and Float32 to be mixed.
func (s *Inference) castFactors(dtype array.DType) {
	for i, in := range s.In {
		if in.DType.Computed() != dtype.Computed() {
			s.Cast(i, dtype)
		}
	}
}

// floatFactors is commonFloat for kernels that take such a mixture.
func (s *Inference) floatFactors() array.DType {
	var given [recurrentRoles]array.DType // no op has more
	for i := range s.In {
		given[i] = s.In[i].DType
	}
	dtype := s.commonFloat(0)
	for i := range s.In {
		s.Cast(i, given[i])
	}
	s.castFactors(dtype)
	return dtype
}

// denseFactors is floatFactors, and also asks for all of the inputs dense.
func (s *Inference) denseFactors() array.DType {
	for i := range s.In {
		s.Dense(i)
	}
	return s.floatFactors()
}

// productDType returns the half that any operand has, or else the dtype that all have.
func productDType(in, out []array.Spec) array.DType {
	if i := slices.IndexFunc(in, isHalf); i >= 0 {
		return in[i].DType
	}
	return out[0].DType
}

func productWorkspace(dtype array.DType, p cpu.Products) int64 {
	if dtype.IsHalf() {
		return 4 * int64(cpu.MixedMatMulWorkspace(p))
	}
	return floatWorkspace(dtype, p, cpu.MatMulWorkspace[float32], cpu.MatMulWorkspace[float64])
}

func (MatMul) CPUWorkspace(in, results []array.Spec) int64 {
	dtype := productDType(in, results)
	if a, b := in[0].Shape, in[1].Shape; len(a) == 2 && len(b) == 2 { // with no allocation
		return productWorkspace(dtype, cpu.Products{Batch: 1, M: a[0], N: b[1], K: a[1]})
	}
	a, _, out, _ := matrixShapes(in[0].Shape, in[1].Shape)
	rank := len(out)
	return productWorkspace(dtype, cpu.Products{Batch: array.Product(out[:rank-2]), M: out[rank-2], N: out[rank-1], K: a[len(a)-1]})
}

func (MatMul) CPU(r *Run) { r.multiply(r.In[1], array.View{}) }

func (MatMul) GPUWorkspace(in, results []array.Spec) int64 {
	a, _, out, _ := matrixShapes(in[0].Shape, in[1].Shape)
	rank := len(out)
	return cuda.MatMulWorkspace(cuda.Products{DType: productDType(in, results), Batch: array.Product(out[:rank-2]), M: out[rank-2], N: out[rank-1], K: a[len(a)-1]})
}

func (o MatMul) GPU(r *Run) { o.CPU(r) }

// multiply sets the output to the first input times b, plus bias unless that is the zero View.
func (r *Run) multiply(b, bias array.View) {
	out, a := r.Out[0], r.In[0]
	if a.Len() == 0 {
		if bias.DType != 0 {
			r.Copy(out, bias)
		} else {
			r.fill(out, array.IntScalar(0))
		}
		return
	}
	if a.Rank() != 2 || b.Rank() != 2 {
		left, right, result, _ := matrixShapes(a.Shape, b.Shape)
		out, a, b = reshaped(out, result), reshaped(a, left), reshaped(b, right)
	}
	switch {
	case r.Stream != nil:
		cuda.MatMul(r.Stream, out, a, b, bias, r.GPUWork)
	case r.half() != 0:
		cpu.MixedMatMul(r.Ctx, out, a, b, bias, array.Reinterpret[float32](r.Work))
	default:
		cpu.MatMul(r.Ctx, out, a, b, bias, r.Work)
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
	productFor := func(input int, shape []int) MatMul {
		if array.Product(shape[:len(shape)-2]) < array.Product(out[:len(out)-2]) { // it is yet to be summed
			return MatMul{}
		}
		return MatMul{rounds: b.In[input].DType}
	}
	if b.Needs(0) {
		b.Set(0, b.Reshape(b.SumTo(b.Apply(productFor(0, left), g, b.transposed(b.Reshape(b.Input(1), right...))), left), b.In[0].Shape...))
	}
	if b.Needs(1) {
		b.Set(1, b.Reshape(b.SumTo(b.Apply(productFor(1, right), b.transposed(b.Reshape(b.Input(0), left...)), g), right), b.In[1].Shape...))
	}
}

// Linear is x·weightᵀ + bias over the last axis of x. The bias is optional.
type Linear struct{ savesTheOtherFactor }

func (Linear) TakesHalves(pool.Kind) bool { return true }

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
	s.Result(s.floatFactors(), slices.Concat(x[:len(x)-1], weight[:1]))
}

func (Linear) CPUWorkspace(in, out []array.Spec) int64 {
	outputs, inputs := in[1].Shape[0], in[1].Shape[1]
	return productWorkspace(productDType(in, out), cpu.Products{Batch: 1, M: out[0].Len() / outputs, N: outputs, K: inputs})
}

func (Linear) CPU(r *Run) { r.multiply(transposed(r.In[1]), optional(r.In, 2)) }

func (Linear) GPUWorkspace(in, out []array.Spec) int64 {
	outputs, inputs := in[1].Shape[0], in[1].Shape[1]
	return cuda.MatMulWorkspace(cuda.Products{DType: productDType(in, out), Batch: 1, M: out[0].Len() / outputs, N: outputs, K: inputs})
}

func (o Linear) GPU(r *Run) {
	x, weight := r.In[0], r.In[1]
	tokens := r.Out[0].Len() / weight.Shape[0]
	if x.Rank() != 2 && x.IsDense() {
		x = denseAt(x, 0, tokens, weight.Shape[1])
	}
	if x.Rank() != 2 || !r.Stream.SuitsThin(x, weight) {
		o.CPU(r)
		return
	}
	layers := []cuda.ThinLayer{{Weight: weight, Bias: optional(r.In, 2)}}
	cuda.ThinProducts(r.Stream, &cuda.Thin{Out: denseAt(r.Out[0], 0, tokens, weight.Shape[0]), In: x, Layers: layers})
}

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
		b.Set(0, b.Reshape(b.Apply(MatMul{rounds: b.In[0].DType}, g, b.Input(1)), x...))
	}
	if b.Needs(1) {
		b.Set(1, b.Apply(MatMul{rounds: b.In[1].DType}, b.Apply(Transpose{A: 0, B: 1}, g), b.Reshape(b.Input(0), rows, weight[1])))
	}
	if len(b.In) > 2 && b.Needs(2) {
		b.Set(2, g)
	}
}
