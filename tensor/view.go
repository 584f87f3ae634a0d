package tensor

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// Reshape returns the same elements in another shape, in which one size may be
// -1. It is a view, unless t's layout makes a copy necessary.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	return t.apply(op.Reshape{Shape: slices.Clone(shape)})
}

// Flatten merges the axes from the given one on, as Reshape would.
func (t *Tensor) Flatten(from int) *Tensor {
	if from == 1 && t != nil && t.core().IsDense() { // a trace need not then try other sizes
		return t.apply(op.FlattenRows)
	}
	shape := t.core().MustInfo("Flatten").Shape
	if len(shape) == 0 {
		shape = []int{1}
	}
	from = array.CheckAxis("Flatten", from, shape)
	return t.apply(op.Reshape{Shape: append(shape[:from:from], array.Product(shape[from:]))})
}

// Squeeze returns a view without the given axes, which must have length 1, or
// without all axes of length 1 if none is given.
func (t *Tensor) Squeeze(axes ...int) *Tensor {
	return t.apply(op.Reshape{Shape: array.Squeezed("Squeeze", axes, t.core().MustInfo("Squeeze").Shape)})
}

// Unsqueeze returns a view with a new axis of length 1 at the given position in
// the result.
func (t *Tensor) Unsqueeze(axis int) *Tensor {
	shape := t.core().MustInfo("Unsqueeze").Shape
	if rank := len(shape); axis < -rank-1 || axis > rank {
		panic(errs.Errorf("Unsqueeze", ErrShape, "axis %d is out of range for shape %v; want %d to %d", axis, shape, -rank-1, rank))
	}
	return t.apply(op.Reshape{Shape: slices.Insert(slices.Clone(shape), array.Wrap(axis, len(shape)+1), 1)})
}

// T returns a view with the last two axes swapped. A vector or a single number
// stays as it is.
func (t *Tensor) T() *Tensor {
	if t.core().MustInfo("T").Rank() < 2 {
		return t.apply(op.Alias{})
	}
	return t.apply(op.Transpose{A: -2, B: -1})
}

// Transpose returns a view with two axes swapped.
func (t *Tensor) Transpose(a, b int) *Tensor { return t.apply(op.Transpose{A: a, B: b}) }

// Permute returns a view whose i-th axis is axes[i] of t.
func (t *Tensor) Permute(axes ...int) *Tensor { return t.apply(op.Permute{Axes: slices.Clone(axes)}) }

// Expand returns a view of t broadcast to a shape, in which -1 keeps t's size.
// The view takes no memory, and cannot be written to.
func (t *Tensor) Expand(shape ...int) *Tensor { return t.apply(op.Expand{Shape: slices.Clone(shape)}) }

// Slice returns a view of the indexes from lo up to but not including hi along
// an axis. As in NumPy, a negative bound counts from the end, and a bound beyond
// the axis stops at its end.
func (t *Tensor) Slice(axis, lo, hi int) *Tensor { return t.SliceStep(axis, lo, hi, 1) }

// SliceStep is Slice, but takes only every step-th index. step must be positive.
func (t *Tensor) SliceStep(axis, lo, hi, step int) *Tensor {
	return t.apply(op.Slice{Axis: axis, Lo: lo, Hi: hi, Step: step})
}

// At returns a view with an index fixed along each of the first axes: At(1) is
// the second row of a matrix, and At(1, -1) its last element.
func (t *Tensor) At(index ...int) *Tensor { return t.apply(op.At{Index: slices.Clone(index)}) }

// MoveAxis returns a view with one axis moved to another position, and the others
// in their order.
func (t *Tensor) MoveAxis(from, to int) *Tensor {
	shape := t.core().MustInfo("MoveAxis").Shape
	from, to = array.CheckAxis("MoveAxis", from, shape), array.CheckAxis("MoveAxis", to, shape)
	others := slices.Delete(lists.Range(0, len(shape)), from, from+1)
	return t.apply(op.Permute{Axes: slices.Insert(others, to, from)})
}

// Diagonal returns a view of a diagonal of the matrices in the last two axes: the
// main one for an offset of 0, one above it for 1, one below it for -1.
func (t *Tensor) Diagonal(offset int) *Tensor {
	return t.apply(op.Diagonal{A: -2, B: -1, Offset: offset})
}
