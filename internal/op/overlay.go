package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
)

func init() { register(Window{}) }

// A Window is a view with the given layout on a dense input of one axis. It
// describes where a tensor lies in its buffer.
type Window struct {
	Shape, Strides []int
	Offset         int
}

// WindowOf returns where v lies in its buffer.
func WindowOf(v *array.View) Window { return Window{v.Shape, v.Strides, v.Offset} }

func (Window) Name() string { return "Window" }

func (w Window) Infer(s *Inference) {
	if s.In[0].Rank() != 1 || w.end() > s.In[0].Len() {
		s.Fail(array.ErrShape, "a window that ends at %d does not fit shape %v", w.end(), s.In[0].Shape)
	}
	s.Dense(0)
	s.Result(s.In[0].DType, w.Shape)
}

func (w Window) View(in array.View, _ []int) ([]int, int, bool) {
	return w.Strides, in.Offset + w.Offset, true
}

// end returns the offset after the last element.
func (w Window) end() int {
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
func (w Window) Apart(o Window) bool { return w.end() <= o.Offset || o.end() <= w.Offset }

// Equal reports whether the windows match position for position.
func (w Window) Equal(o Window) bool {
	return w.Offset == o.Offset && slices.Equal(w.Shape, o.Shape) && slices.Equal(w.Strides, o.Strides)
}

// An Overlay is what a write through one view does to another view of the same
// buffer. Its inputs are the other view's old value and the values written; its
// output is the other view's new value. The write itself computes that, so an
// Overlay is only a gradient.
type Overlay struct {
	savesNothing
	Seen, Written Window
}

func (o Overlay) Backward(b *Backward) {
	seen, written := o.Seen, o.Written
	start := min(seen.Offset, written.Offset)
	seen.Offset -= start
	written.Offset -= start
	span := []int{max(seen.end(), written.end())}

	if b.Needs(0) {
		all := b.Apply(Full{Spec: array.Spec{DType: array.Bool, Shape: written.Shape}, Value: array.BoolScalar(true)})
		replaced := b.Apply(seen, b.Apply(Embed{Part: written, Shape: span}, all))
		b.Set(0, b.Map(Where, replaced, Number(0), b.Grad(0)))
	}
	if b.Needs(1) {
		seen.Shape = slices.Clone(seen.Shape)
		for axis, stride := range seen.Strides {
			if stride == 0 {
				seen.Shape[axis] = 1
			}
		}
		placed := b.Apply(Embed{Part: seen, Shape: span}, b.SumTo(b.Grad(0), seen.Shape))
		b.Set(1, b.Apply(Clone{}, b.Apply(written, placed)))
	}
}
