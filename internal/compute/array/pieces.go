package array

import (
	"iter"
	"slices"
)

// Pieces cuts v into views of at most most elements, which in turn hold its
// elements in row-major order. Each comes with the number that lie before it.
func (v View) Pieces(most int) iter.Seq2[int, View] {
	return func(yield func(int, View) bool) {
		if v.Len() > 0 {
			v.pieces(most, 0, yield)
		}
	}
}

func (v View) pieces(most, before int, yield func(int, View) bool) bool {
	if v.Len() <= most {
		return yield(before, v)
	}
	rowLen := v.Len() / v.Shape[0]
	rows := max(1, most/rowLen)
	for row := 0; row < v.Shape[0]; row += rows {
		part := v
		part.Offset += row * v.Strides[0]
		if rows == 1 {
			part.Shape, part.Strides = v.Shape[1:], v.Strides[1:]
		} else {
			part.Shape = slices.Concat([]int{min(rows, v.Shape[0]-row)}, v.Shape[1:])
		}
		if !part.pieces(most, before+row*rowLen, yield) {
			return false
		}
	}
	return true
}

// At returns the element at a row-major position, as a view with no axes.
func (v View) At(position int) View {
	for axis, n := range slices.Backward(v.Shape) {
		v.Offset += position % n * v.Strides[axis]
		position /= n
	}
	v.Shape, v.Strides = nil, nil
	return v
}
