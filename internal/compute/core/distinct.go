package core

import (
	"cmp"
	"slices"
)

// Distinct returns a view, which the caller frees, with each of t's elements once
// and in the order of memory, and how many times each of them appears in t. It
// is the quickest way through a tensor when order does not matter.
func Distinct(name string, t *Tensor) (view *Tensor, repeats int) {
	refuseRead(name)
	in := t.pin(name)
	var axes []int
	repeats = 1
	for axis, n := range in.Shape {
		if in.Strides[axis] == 0 && n > 0 {
			repeats *= n
		} else {
			axes = append(axes, axis)
		}
	}
	slices.SortStableFunc(axes, func(a, b int) int { return cmp.Compare(in.Strides[b], in.Strides[a]) })
	c := in.contents
	c.Shape, c.Strides = make([]int, len(axes)), make([]int, len(axes))
	for i, axis := range axes {
		c.Shape[i], c.Strides[i] = in.Shape[axis], in.Strides[axis]
	}
	return newTensor(c), repeats
}
