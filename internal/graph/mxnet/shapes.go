package mxnet

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
)

func init() {
	define("_copy identity", func(*reader) Operator { return record(oneInput, op.Alias{}) })
	define("BlockGrad stop_gradient", func(*reader) Operator { return record(oneInput, op.Detach{}) })
	define("Flatten flatten", func(*reader) Operator { return unary(flatten) })
	define("Reshape reshape", reshape)
	define("Concat concat", func(a *reader) Operator { return record(a.variadic(), op.Concat{Axis: a.axis("dim", 1)}) })
	define("SliceChannel split", split)
	define("Cast cast", func(a *reader) Operator {
		dtype := a.dtype(a.required("dtype"))
		return unary(func(c *Context, x op.Value) op.Value { return cast(c, x, dtype) })
	})
	define("SwapAxis swapaxes", func(a *reader) Operator {
		return record(oneInput, op.Transpose{A: a.axis("dim1", 0), B: a.axis("dim2", 0)})
	})
	define("transpose", transpose)
	define("reverse flip", func(a *reader) Operator {
		axes := a.axes(a.required("axis"))
		if axes == nil {
			return record(oneInput, op.Alias{})
		}
		return record(oneInput, op.Flip{Axes: axes})
	})
	define("expand_dims", expandDims)
	define("squeeze", squeeze)
	define("broadcast_to", broadcastTo)
	define("slice_axis", sliceAxis)
	define("slice", slice)
}

func reshape(a *reader) Operator {
	codes, reverse := a.tuple("shape", -4, math.MaxInt), a.bool("reverse", false)
	if target, keep := a.tuple("target_shape", 0, math.MaxInt), a.bool("keep_highest", false); codes == nil && target != nil {
		// In the oldest spelling, 0 is the size to infer.
		for i, n := range target {
			switch {
			case i == 0 && keep:
				n = 0
			case n == 0:
				n = -1
			}
			codes = append(codes, n)
		}
	} else if codes == nil && a.problems == nil {
		a.reject("shape", "at least one size")
	}
	return unary(func(c *Context, x op.Value) op.Value {
		from, codes := slices.Clone(shapeOf(x)), slices.Clone(codes)
		if reverse {
			slices.Reverse(from)
			slices.Reverse(codes)
		}
		shape, ok := decodeShape(from, codes)
		if !ok {
			fail(errs.ErrShape, "the shape %v does not apply to an input of shape %v", a.attrs["shape"], shapeOf(x))
		}
		if reverse {
			slices.Reverse(shape)
		}
		return c.One(op.Reshape{Shape: shape}, x)
	})
}

// decodeShape resolves every code but -1, which stays for op.Reshape.
func decodeShape(from, codes []int) (shape []int, ok bool) {
	for i := 0; i < len(codes); i++ {
		used := 1
		switch code := codes[i]; {
		case code > 0 || code == -1:
			shape = append(shape, code)
		case code == -2:
			shape, used = append(shape, from...), len(from)
		case code == 0 && len(from) > 0:
			shape = append(shape, from[0])
		case code == -3 && len(from) > 1:
			shape, used = append(shape, from[0]*from[1]), 2
		case code == -4 && len(from) > 0 && i+2 < len(codes):
			first, second := codes[i+1], codes[i+2]
			if first == -1 && second > 0 {
				first = from[0] / second
			} else if second == -1 && first > 0 {
				second = from[0] / first
			}
			if min(first, second) < 1 || from[0]%first != 0 || from[0]/first != second {
				return nil, false
			}
			shape, i = append(shape, first, second), i+2
		default:
			return nil, false
		}
		from = from[min(used, len(from)):]
	}
	return shape, true
}

// maxOutputs bounds what one node can make a graph hold.
const maxOutputs = 1 << 12

func split(a *reader) Operator {
	n, axis, drop := a.int(a.required("num_outputs"), 1, 1, maxOutputs), a.axis("axis", 1), a.bool("squeeze_axis", false)
	return Operator{Slots: oneInput, Outputs: n, Lower: func(c *Context, in []op.Value) []op.Value {
		shape := shapeOf(in[0])
		axis := array.CheckAxis("", axis, shape)
		width := shape[axis] / n
		if shape[axis]%n != 0 || drop && width != 1 {
			fail(errs.ErrShape, "axis %d of shape %v does not split into %d equal parts, of length 1 if squeeze_axis", axis, shape, n)
		}
		parts := make([]op.Value, n)
		for i := range parts {
			parts[i] = c.One(op.Slice{Axis: axis, Lo: i * width, Hi: (i + 1) * width, Step: 1}, in[0])
			if drop {
				parts[i] = atLeastOneAxis(c, c.Reshape(parts[i], slices.Delete(slices.Clone(shape), axis, axis+1)...))
			}
		}
		return parts
	}}
}

func transpose(a *reader) Operator {
	if axes := a.axes("axes"); axes != nil {
		return record(oneInput, op.Permute{Axes: axes})
	}
	return unary(func(c *Context, x op.Value) op.Value {
		axes := lists.Range(0, x.Spec().Rank())
		slices.Reverse(axes)
		return c.One(op.Permute{Axes: axes}, x)
	})
}

func expandDims(a *reader) Operator {
	axis := a.axis(a.required("axis"), 0)
	return unary(func(c *Context, x op.Value) op.Value {
		shape := slices.Clone(shapeOf(x))
		if axis < -len(shape)-1 || axis > len(shape) {
			fail(errs.ErrShape, "axis %d is out of range for shape %v", axis, shape)
		}
		return c.Reshape(x, slices.Insert(shape, array.Wrap(axis, len(shape)+1), 1)...)
	})
}

func squeeze(a *reader) Operator {
	axes := a.axes("axis")
	return unary(func(c *Context, x op.Value) op.Value {
		return atLeastOneAxis(c, c.Reshape(x, array.Squeezed("", axes, shapeOf(x))...))
	})
}

func broadcastTo(a *reader) Operator {
	shape := a.tuple(a.required("shape"), 0, math.MaxInt)
	for i, n := range shape {
		if n == 0 {
			shape[i] = -1
		}
	}
	return record(oneInput, op.Expand{Shape: shape})
}

func sliceAxis(a *reader) Operator {
	return record(oneInput, op.Slice{
		Axis: a.axis(a.required("axis"), 0), Lo: a.int(a.required("begin"), 0, -math.MaxInt, math.MaxInt), Hi: a.int("end", math.MaxInt, -math.MaxInt, math.MaxInt), Step: 1,
	})
}

func slice(a *reader) Operator {
	begin, end, step := a.tuple(a.required("begin"), none, math.MaxInt), a.tuple(a.required("end"), none, math.MaxInt), a.tuple("step", none, math.MaxInt)
	if len(end) != len(begin) {
		a.reject("end", "as many numbers as begin has")
	}
	if step != nil && len(step) != len(begin) || slices.ContainsFunc(step, func(n int) bool { return n < 1 && n != none }) {
		a.reject("step", "a positive number for each in begin")
	}
	or := func(tuple []int, axis, otherwise int) int {
		if tuple == nil || tuple[axis] == none {
			return otherwise
		}
		return tuple[axis]
	}
	return unary(func(c *Context, x op.Value) op.Value {
		for axis := range begin {
			x = c.One(op.Slice{Axis: axis, Lo: or(begin, axis, 0), Hi: or(end, axis, math.MaxInt), Step: or(step, axis, 1)}, x)
		}
		return x
	})
}
