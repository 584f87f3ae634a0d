package op

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Window is a view with the given layout on a dense input of one axis. It
// describes where a tensor lies in its buffer.
type Window struct {
	Shape, Strides []int
	Offset         int
}

// WindowOf returns where v lies in its buffer.
func WindowOf(v *array.View) Window { return Window{v.Shape, v.Strides, v.Offset} }

func (w Window) Infer(s *Inference) {
	if s.In[0].Rank() != 1 || w.End() > s.In[0].Len() {
		s.Fail(errs.ErrShape, "a window that ends at %d does not fit shape %v", w.End(), s.In[0].Shape)
	}
	s.Dense(0)
	s.Result(s.In[0].DType, w.Shape)
}

func (w Window) View(in array.View, _ []int) ([]int, int, bool) {
	return w.Strides, in.Offset + w.Offset, true
}

// End returns the offset after the last element.
func (w Window) End() int {
	end := w.Offset + 1
	for axis, n := range w.Shape {
		if n == 0 {
			return 0
		}
		end += (n - 1) * w.Strides[axis]
	}
	return end
}

// Apart reports whether the windows certainly share no element.
func (w Window) Apart(o Window) bool { return w.End() <= o.Offset || o.End() <= w.Offset }

// Equal reports whether the windows match position for position.
func (w Window) Equal(o Window) bool {
	return w.Offset == o.Offset && slices.Equal(w.Shape, o.Shape) && slices.Equal(w.Strides, o.Strides)
}

// Repeated returns the axes along which positions share an element.
func (w Window) Repeated() (axes []int) {
	for axis, n := range w.Shape {
		if n > 1 && w.Strides[axis] == 0 {
			axes = append(axes, axis)
		}
	}
	return axes
}

// Order returns the axes as they are nested in memory, the outermost first.
func (w Window) Order() []int {
	axes := lists.Range(0, len(w.Shape))
	slices.SortStableFunc(axes, func(a, b int) int { return cmp.Compare(w.Strides[b], w.Strides[a]) })
	return axes
}

// Packed returns a window with the same shape and order, at offset 0 and without gaps.
func (w Window) Packed() Window {
	if array.AreDenseStrides(w.Strides, w.Shape) {
		return Window{Shape: w.Shape, Strides: w.Strides}
	}
	strides, stride := make([]int, len(w.Shape)), 1
	for _, axis := range slices.Backward(w.Order()) {
		strides[axis], stride = stride, stride*w.Shape[axis]
	}
	return Window{Shape: w.Shape, Strides: strides}
}

// SameElements reports whether one window is the other, permuted and reshaped.
func (w Window) SameElements(o Window) bool {
	return w.Equal(o) || w.Offset == o.Offset && slices.Equal(w.runs(), o.runs())
}

// A run is evenly spaced elements.
type run struct{ count, stride int }

// runs returns the fewest axes that reach w's elements, the innermost first.
func (w Window) runs() (runs []run) {
	for _, axis := range slices.Backward(w.Order()) {
		next, last := run{w.Shape[axis], w.Strides[axis]}, len(runs)-1
		if last >= 0 && runs[last].count*runs[last].stride == next.stride {
			runs[last].count *= next.count
		} else if next.count != 1 {
			runs = append(runs, next)
		}
	}
	return runs
}

// Insert is its first input, a vector, with the second written to a window of it,
// or added to that. Given the vector to write over, it touches only the window.
type Insert struct {
	savesNothing
	At  Window
	Add bool
}

func (o Insert) Infer(s *Inference) {
	if s.In[0].Rank() != 1 || o.At.End() > s.In[0].Len() || !array.BroadcastsTo(s.In[1].Shape, o.At.Shape) {
		s.Fail(errs.ErrShape, "cannot put shape %v in a window of %v that ends at %d, in shape %v", s.In[1].Shape, o.At.Shape, o.At.End(), s.In[0].Shape)
	}
	s.Dense(0)
	s.Cast(1, s.In[0].DType)
	s.likeInput()
}

func (Insert) MayOverwrite([]array.Spec) bool { return true }

func (o Insert) CPU(r *Run) {
	if !r.Out[0].Is(&r.In[0]) {
		r.Copy(r.Out[0], r.In[0])
	}
	if part := selected(o.At, r.Out[0], o.At.Shape); !o.Add {
		r.Copy(part, r.In[1])
	} else if r.In[0], r.Out[0] = part, part; part.Len() > 0 {
		r.Launch(Add.Op())
	}
}

func (o Insert) GPU(r *Run) { o.CPU(r) }

func (o Insert) Backward(b *Backward) {
	g := b.Grad(0)
	if b.Needs(1) {
		b.Set(1, b.Apply(o.At, g))
	}
	if b.Needs(0) && o.Add {
		b.Set(0, g)
	} else if b.Needs(0) {
		b.Set(0, b.Apply(o, g, b.Apply(Full{Spec: array.Spec{DType: b.In[0].DType}, Value: array.IntScalar(0)})))
	}
}
