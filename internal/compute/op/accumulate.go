package op

import "github.com/gox-notebook/gox/internal/compute/array"

// An Accumulator is a Builder that can add to part of a gradient in place. Reading a
// few elements of a large input then costs as little backwards as forwards.
type Accumulator interface {
	// Place returns where an input lies in the vector that sums its gradient, and the
	// length of that. It reports false if Set would do as well.
	Place(input int) (at Window, length int, ok bool)
	// Accumulate replaces that vector, seen in the given shape, by o's result on it.
	Accumulate(input int, shape []int, o Op, index, values Value)
}

// A gradient with less than one part in sparseRatio of its input's elements is
// added in place, which costs more for each element.
const sparseRatio = 8

// A total is the sum so far of the gradients that reach an input.
type total struct {
	*Backward
	input  int
	at     Window
	length int
}

// totalOf returns nil if the input's gradient is better given to Set. At most
// meeting values fall on any one element.
func (b *Backward) totalOf(input, meeting int) *total {
	if a, ok := b.Builder.(Accumulator); ok && b.Out[0].Len() < b.In[input].Len()/sparseRatio && meeting <= maxFloat32Terms {
		if at, length, ok := a.Place(input); ok {
			return &total{b, input, at, length}
		}
	}
	return nil
}

// addPicks adds values where o would put them in the input.
func (t *total) addPicks(o Scatter, index, values Value) {
	if in := (array.View{Spec: t.In[t.input], Strides: t.at.Strides}); in.IsDense() && in.Len() == t.length {
		o.inPlace = true
		t.Builder.(Accumulator).Accumulate(t.input, in.Shape, o, index, values)
		return
	}
	t.at.Shape = index.Spec().Shape
	offsets, n := t.Map(Add, t.Map(Mul, index, whole(t.at.Strides[o.Axis])), t.offsets(o.Axis)), values.Spec().Len()
	flat := Scatter{Add: true, checked: true, inPlace: true}
	t.Builder.(Accumulator).Accumulate(t.input, []int{t.length}, flat, t.Reshape(offsets, n), t.Reshape(values, n))
}

// offsets returns where each of the window's elements lies, but for its steps along one axis.
func (t *total) offsets(skipped int) Value {
	offsets := t.Apply(Full{Spec: array.Spec{DType: array.Int64}, Value: array.IntScalar(int64(t.at.Offset))})
	for axis, n := range t.at.Shape {
		if axis != skipped && n != 1 {
			steps := t.Map(Mul, t.Apply(Arange{DType: array.Int64, Len: n}), whole(t.at.Strides[axis]))
			offsets = t.Map(Add, offsets, t.Reshape(steps, along(axis, len(t.at.Shape), n)...))
		}
	}
	return offsets
}

func whole(n int) Const { return Const(array.IntScalar(int64(n))) }
