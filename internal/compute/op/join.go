package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// Concat joins its inputs along an axis, in their common dtype.
type Concat struct {
	savesNothing
	Axis int
}

func (o Concat) Infer(s *Inference) {
	axis, first := s.Axis(0, o.Axis), s.In[0].Shape
	shape, dtype := slices.Clone(first), s.In[0].DType
	shape[axis] = 0
	for i, in := range s.In {
		if in.Rank() != len(first) || !slices.Equal(in.Shape[:axis], first[:axis]) || !slices.Equal(in.Shape[axis+1:], first[axis+1:]) {
			s.Fail(errs.ErrShape, "tensor %d has shape %v and tensor 0 has %v: they may differ only along axis %d", i, in.Shape, first, axis)
		}
		shape[axis], dtype = min(shape[axis]+in.Shape[axis], 1<<62), array.Promote(dtype, in.DType)
	}
	s.Result(dtype, shape)
}

func (o Concat) CPU(r *Run) {
	part := r.Out[0]
	axis := array.Wrap(o.Axis, part.Rank())
	for _, in := range r.In {
		r.Ctx.Check()
		part.Shape = in.Shape
		r.Copy(part, in)
		part.Offset += in.Shape[axis] * part.Strides[axis]
	}
}

func (o Concat) GPU(r *Run) { o.CPU(r) }

func (o Concat) Backward(b *Backward) {
	lo := 0
	for i, in := range b.In {
		hi := lo + in.Shape[array.Wrap(o.Axis, in.Rank())]
		if b.Needs(i) {
			b.Set(i, b.Apply(Slice{Axis: o.Axis, Lo: lo, Hi: hi, Step: 1}, b.Grad(0)))
		}
		lo = hi
	}
}

// Flip reverses the given axes, or all if there are none. It copies, since a
// stride is never negative.
type Flip struct {
	savesNothing
	Axes []int
}

func (o Flip) Infer(s *Inference) {
	array.CheckAxes(o.Name(), o.Axes, s.In[0].Shape)
	s.likeInput()
}

func (o Flip) CPU(r *Run) {
	cpu.Flip(r.Ctx, r.Out[0], r.In[0], array.CheckAxes(o.Name(), o.Axes, r.In[0].Shape))
}

func (o Flip) GPU(r *Run) {
	cuda.Flip(r.Stream, r.Out[0], r.In[0], array.CheckAxes(o.Name(), o.Axes, r.In[0].Shape))
}

func (o Flip) Backward(b *Backward) { b.Set(0, b.Apply(o, b.Grad(0))) }

// Diagonal replaces axes A and B by a last one, along which B's index is A's
// plus Offset.
type Diagonal struct {
	A, B, Offset int
}

// without returns list without the two axes, and with last after the others.
func (o Diagonal) without(list []int, last int) []int {
	rest := make([]int, 0, len(list)-1)
	for axis, n := range list {
		if axis != array.Wrap(o.A, len(list)) && axis != array.Wrap(o.B, len(list)) {
			rest = append(rest, n)
		}
	}
	return append(rest, last)
}

func (o Diagonal) Infer(s *Inference) {
	shape := s.In[0].Shape
	array.CheckAxes(o.Name(), []int{o.A, o.B}, shape)
	rows, columns := shape[s.Axis(0, o.A)], shape[s.Axis(0, o.B)]
	s.Result(s.In[0].DType, o.without(shape, max(0, min(rows+min(o.Offset, 0), columns-max(o.Offset, 0)))))
}

func (o Diagonal) View(in array.View, shape []int) ([]int, int, bool) {
	down, across := in.Strides[array.Wrap(o.A, in.Rank())], in.Strides[array.Wrap(o.B, in.Rank())]
	offset := in.Offset
	if shape[len(shape)-1] > 0 {
		offset += max(o.Offset, 0)*across - min(o.Offset, 0)*down
	}
	return o.without(in.Strides, down+across), offset, true
}
