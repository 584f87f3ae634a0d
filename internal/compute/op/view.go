package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
)

type sameLayout struct{}

func (sameLayout) View(in array.View, _ []int) ([]int, int, bool) { return in.Strides, in.Offset, true }

// A view needs no gradient of its own: package autodiff goes by where it lies.

// Alias is a view of the whole of its input. Its gradient is that of a write.
type Alias struct {
	sameLayout
	savesNothing
}

func (Alias) Infer(s *Inference)   { s.likeInput() }
func (Alias) Backward(b *Backward) { b.Set(0, b.Grad(0)) }

// Detach is an Alias that gradients treat as a constant.
type Detach struct{ sameLayout }

func (Detach) Infer(s *Inference) { s.likeInput() }

// Reshape gives the same elements another shape, in which one size may be -1.
type Reshape struct {
	Shape []int

	flattens bool
}

// FlattenRows merges all axes but the first. It names no size, so it serves any.
var FlattenRows = Reshape{flattens: true}

// Flattens reports whether o is FlattenRows.
func (o Reshape) Flattens() bool { return o.flattens }

func (o Reshape) Infer(s *Inference) {
	in, shape := s.In[0], o.Shape
	if o.flattens {
		array.CheckAxis("Flatten", 1, in.Shape)
		shape = []int{in.Shape[0], array.Product(in.Shape[1:])}
	}
	open := slices.Index(shape, -1)
	if open >= 0 {
		shape = slices.Clone(shape)
		shape[open] = 1
	}
	if err := (array.Spec{DType: in.DType, Shape: shape}).Check(""); err != nil {
		s.Fail(errs.ErrShape, "cannot reshape %v to %v: one size may be -1, the others must be 0 or more, and there may be at most %d",
			in.Shape, o.Shape, array.MaxRank)
	}
	if known := array.Product(shape); open >= 0 && known == 0 {
		s.Fail(errs.ErrShape, "cannot reshape %v to %v: beside a size of 0, -1 could be anything", in.Shape, o.Shape)
	} else if open >= 0 {
		shape[open] = in.Len() / known
	}
	if array.Product(shape) != in.Len() {
		s.Fail(errs.ErrShape, "cannot reshape %v, which has %d elements, to %v", in.Shape, in.Len(), o.Shape)
	}
	s.Result(in.DType, shape)
}

// View works from the last axis, dealing each evenly spaced run of the input
// out to the new axes. It fails if a new axis would span two runs.
func (Reshape) View(in array.View, shape []int) ([]int, int, bool) {
	if in.IsDense() {
		return array.DenseStrides(shape), in.Offset, true
	}
	strides := make([]int, len(shape))
	from, left, stride := in.Rank()-1, 1, 0
	for axis := len(shape) - 1; axis >= 0; axis-- {
		for ; left%shape[axis] != 0; from-- {
			switch {
			case in.Shape[from] == 1:
			case left == 1:
				left, stride = in.Shape[from], in.Strides[from]
			case in.Strides[from] == left*stride:
				left *= in.Shape[from]
			default:
				return nil, 0, false
			}
		}
		strides[axis] = stride
		left, stride = left/shape[axis], stride*shape[axis]
	}
	return strides, in.Offset, true
}

// Transpose swaps two axes.
type Transpose struct {
	A, B int
}

func (o Transpose) swap(list []int) []int {
	list = slices.Clone(list)
	a, b := array.Wrap(o.A, len(list)), array.Wrap(o.B, len(list))
	list[a], list[b] = list[b], list[a]
	return list
}

func (o Transpose) Infer(s *Inference) {
	s.Axis(0, o.A)
	s.Axis(0, o.B)
	s.Result(s.In[0].DType, o.swap(s.In[0].Shape))
}

func (o Transpose) View(in array.View, _ []int) ([]int, int, bool) {
	return o.swap(in.Strides), in.Offset, true
}

// Permute reorders axes: axis i of the result is Axes[i] of the input.
type Permute struct {
	Axes []int
}

func (o Permute) reorder(list []int) []int {
	return lists.Map(o.Axes, func(axis int) int { return list[array.Wrap(axis, len(list))] })
}

func (o Permute) Infer(s *Inference) {
	in := s.In[0]
	if len(o.Axes) != in.Rank() {
		s.Fail(errs.ErrShape, "got axes %v, want each of the %d axes of shape %v once", o.Axes, in.Rank(), in.Shape)
	}
	array.CheckAxes(o.Name(), o.Axes, in.Shape)
	s.Result(in.DType, o.reorder(in.Shape))
}

func (o Permute) View(in array.View, _ []int) ([]int, int, bool) {
	return o.reorder(in.Strides), in.Offset, true
}

// Expand broadcasts its input. A size of -1 keeps the input's.
type Expand struct {
	Shape []int
}

func (o Expand) Infer(s *Inference) {
	in, shape := s.In[0], slices.Clone(o.Shape)
	for axis, n := range shape {
		if own := axis - (len(shape) - in.Rank()); n == -1 && own >= 0 {
			shape[axis] = in.Shape[own]
		}
	}
	if !array.BroadcastsTo(in.Shape, shape) {
		s.Fail(errs.ErrShape, "cannot expand %v to %v: only sizes of 1 can change, and new axes come first", in.Shape, o.Shape)
	}
	s.Result(in.DType, shape)
}

func (Expand) View(in array.View, shape []int) ([]int, int, bool) {
	strides := make([]int, len(shape))
	for axis := range strides {
		strides[axis] = in.BroadcastStride(axis, len(shape))
	}
	return strides, in.Offset, true
}

// Slice takes every Step-th index of [Lo, Hi) along an axis. The bounds count
// from the end if negative, and are then clamped to the axis.
type Slice struct {
	Axis, Lo, Hi, Step int
}

func clampIndex(i, n int) int { return min(max(array.Wrap(i, n), 0), n) }

func (o Slice) Infer(s *Inference) {
	axis, shape := s.Axis(0, o.Axis), slices.Clone(s.In[0].Shape)
	if o.Step < 1 {
		s.Fail(errs.ErrValue, "the step is %d, want 1 or more", o.Step)
	}
	span := clampIndex(o.Hi, shape[axis]) - clampIndex(o.Lo, shape[axis])
	if shape[axis] = 0; span > 0 {
		shape[axis] = 1 + (span-1)/o.Step
	}
	s.Result(s.In[0].DType, shape)
}

func (o Slice) View(in array.View, shape []int) ([]int, int, bool) {
	axis, strides := array.Wrap(o.Axis, in.Rank()), in.Strides
	if o.Step > 1 && shape[axis] > 1 {
		strides = slices.Clone(strides)
		strides[axis] *= o.Step
	}
	return strides, in.Offset + clampIndex(o.Lo, in.Shape[axis])*in.Strides[axis], true
}

// At fixes an index along each of the first axes, which it drops.
type At struct {
	Index []int
}

func (o At) Infer(s *Inference) {
	in := s.In[0]
	if len(o.Index) > in.Rank() {
		s.Fail(errs.ErrIndex, "got %d indexes for shape %v, want at most %d", len(o.Index), in.Shape, in.Rank())
	}
	for axis, i := range o.Index {
		if n := in.Shape[axis]; i < -n || i >= n {
			s.Fail(errs.ErrIndex, "index %d is out of range for axis %d of shape %v", i, axis, in.Shape)
		}
	}
	s.Result(in.DType, in.Shape[len(o.Index):])
}

func (o At) View(in array.View, _ []int) ([]int, int, bool) {
	offset := in.Offset
	for axis, i := range o.Index {
		offset += array.Wrap(i, in.Shape[axis]) * in.Strides[axis]
	}
	return in.Strides[len(o.Index):], offset, true
}

// A Selection is a view of some of its input's elements, each at most once.
type Selection interface {
	Op
	Viewer
}

// Embed is the reverse of a selection: zeros of the given shape, with the input
// in the part that the selection picks.
type Embed struct {
	savesNothing
	Part  Selection
	Shape []int
}

func (o Embed) Infer(s *Inference) {
	s.Result(s.In[0].DType, o.Shape)
	part := Inference{In: []array.Spec{s.Out[0]}}
	if part.Infer(o.Part); !slices.Equal(part.Out[0].Shape, s.In[0].Shape) {
		s.Fail(errs.ErrShape, "got shape %v for a part of shape %v", s.In[0].Shape, part.Out[0].Shape)
	}
}

func (o Embed) CPU(r *Run) {
	r.fill(r.Out[0], array.IntScalar(0))
	r.Copy(selected(o.Part, r.Out[0], r.In[0].Shape), r.In[0])
}

func (o Embed) GPU(r *Run) { o.CPU(r) }

func selected(part Viewer, v array.View, shape []int) array.View {
	v.Strides, v.Offset, _ = part.View(v, shape)
	v.Shape = shape
	return v
}

func (o Embed) Backward(b *Backward) { b.Set(0, b.Apply(o.Part, b.Grad(0))) }
