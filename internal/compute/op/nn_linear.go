package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

func init() { register(Linear{}, Embedding{}, EmbeddingGrad{}, Dropout{}) }

// commonFloat brings the inputs from the given one on to their common dtype, which
// it returns. Integers are refused: they are usually pixels or labels, given by mistake.
func (s *Inference) commonFloat(from int) (dtype array.DType) {
	for _, in := range s.In[from:] {
		if !in.DType.IsFloat() {
			s.Fail(errs.ErrDType, "got %v of shape %v, want "+array.FloatNames+"; convert it with As", in.DType, in.Shape)
		}
		dtype = array.Promote(dtype, in.DType)
	}
	for i := from; i < len(s.In); i++ {
		s.Cast(i, dtype)
	}
	return dtype
}

// denseFloats is commonFloat, and also asks for all of the inputs dense.
func (s *Inference) denseFloats(from int) array.DType {
	for i := range s.In {
		s.Dense(i)
	}
	return s.commonFloat(from)
}

// wantShape checks the shape of an input, if there is such an input.
func (s *Inference) wantShape(input int, what string, shape ...int) {
	if input >= 0 && input < len(s.In) && !slices.Equal(s.In[input].Shape, shape) {
		s.Fail(errs.ErrShape, "the %s has shape %v, want %v for an input of shape %v", what, s.In[input].Shape, slices.Clone(shape), s.In[0].Shape)
	}
}

// wholeNumbers has an input of indexes read as dense Int64.
func (s *Inference) wholeNumbers(input int, what string) {
	if d := s.In[input].DType; d.IsFloat() || d == array.Bool {
		s.Fail(errs.ErrDType, "the %s are %v, want integers; convert them with As(tensor.Int64)", what, d)
	}
	s.Cast(input, array.Int64)
	s.Dense(input)
}

// optional returns an input, or the zero View if there is no such input.
func (r *Run) optional(input int) array.View {
	if input < 0 || input >= len(r.In) {
		return array.View{}
	}
	return r.In[input]
}

func (r *Run) layers() cpu.Layers { return cpu.LayersOf(r.Out[0].DType) }

// Linear is x·weightᵀ + bias over the last axis of x. The bias is optional.
type Linear struct{ savesTheOtherFactor }

func (Linear) Name() string { return "Linear" }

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
	return cpu.MatMulWorkspace(out[0].DType, cpu.Products{Batch: 1, M: out[0].Len() / outputs, N: outputs, K: inputs})
}

func (Linear) CPU(r *Run) {
	weight := &r.In[1]
	weight.Shape, weight.Strides = []int{weight.Shape[1], weight.Shape[0]}, []int{weight.Strides[1], weight.Strides[0]}
	MatMul{}.CPU(r)
	if len(r.In) > 2 {
		r.layers().AddToRows(r.Ctx, r.Out[0], r.In[2])
	}
}

// savesTheOtherFactor is embedded by ops on an input, a weight and a bias.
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

// Embedding replaces each index in its first input by that row of its second.
type Embedding struct {
	Padding int // a row that gets no gradient, or -1
}

func (Embedding) Name() string { return "Embedding" }

func (o Embedding) Infer(s *Inference) {
	table := s.In[1].Shape
	if len(table) != 2 || table[1] == 0 {
		s.Fail(errs.ErrShape, "the weight has shape %v, want [rows width] with a width of at least 1", table)
	}
	if o.Padding >= table[0] {
		s.Fail(errs.ErrIndex, "the padding index %d is out of range for a table of %d rows", o.Padding, table[0])
	}
	s.wholeNumbers(0, "indexes")
	s.Result(s.denseFloats(1), slices.Concat(s.In[0].Shape, table[1:]))
}

func (Embedding) CPU(r *Run)      { r.layers().Embedding(r.Ctx, r.Out[0], r.In[0], r.In[1]) }
func (Embedding) Saves(int) Saved { return SavedInputs(0) }

func (o Embedding) Backward(b *Backward) {
	total := b.totalOf(1, b.In[0].Len())
	if total == nil {
		b.Set(1, b.Apply(EmbeddingGrad{Of: o, Table: b.In[1].Shape}, b.Input(0), b.Grad(0)))
		return
	}
	shape := []int{b.In[0].Len(), b.In[1].Shape[1]}
	index, rows := b.Reshape(b.Input(0), shape[0], 1), b.Reshape(b.Grad(0), shape...)
	if o.Padding >= 0 {
		rows = b.Map(Where, b.Map(Eq, index, whole(o.Padding)), Number(0), rows)
	}
	total.addPicks(Scatter{Add: true, checked: true, slices: true}, b.Apply(Expand{Shape: shape}, index), rows)
}

// EmbeddingGrad takes the indexes and the gradient of the result.
type EmbeddingGrad struct {
	Of    Embedding
	Table []int
}

func (EmbeddingGrad) Name() string         { return "EmbeddingGrad" }
func (o EmbeddingGrad) Infer(s *Inference) { s.Result(s.denseFloats(1), o.Table) }

func (o EmbeddingGrad) CPU(r *Run) {
	r.layers().EmbeddingGrad(r.Ctx, r.Out[0], r.In[1], r.In[0], int64(o.Of.Padding))
}

// Dropout zeroes each element with probability Rate, and scales the rest up to
// keep the mean. Its gradient makes the same draws again, so no mask is kept.
type Dropout struct {
	savesNothing
	Rate   float64
	Stream Stream
	First  int // the position of the input in a larger batch, in elements
}

func (Dropout) Name() string { return "Dropout" }

func (o Dropout) Infer(s *Inference) {
	if !(o.Rate >= 0 && o.Rate <= 1) {
		s.Fail(errs.ErrValue, "the rate is %v, want 0 to 1", o.Rate)
	}
	s.Result(s.denseFloats(0), s.In[0].Shape)
}

func (Dropout) MayOverwrite([]array.Spec) bool { return true }

func (o Dropout) CPU(r *Run) {
	r.layers().Dropout(r.Ctx, r.Out[0], r.In[0], o.Rate, o.Stream, o.First)
}

func (o Dropout) Backward(b *Backward) { b.Set(0, b.Builder.ApplyLast(o, b.Grad(0))) }
