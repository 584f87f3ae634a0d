package core

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/op"
)

// A variable is elements of a buffer that depend on the parameters, as all the views
// of one family see them.
type variable struct {
	extent             // all that was read or written
	useful bool        // the loss depends on it
	lost   *array.Spec // if it stands for a tensor that the tape did not see made

	// The gradient is grad in the window at, and zero elsewhere. It stays as it came
	// until other elements are touched, and then becomes flat.
	grad *Tensor
	at   op.Window
	flat bool // grad is a vector of the whole extent, in a buffer of its own
}

// A part is a window on a variable, or a constant if that is nil.
type part struct {
	*variable
	window op.Window
}

// An extent is a range of offsets in a buffer.
type extent struct{ start, end int }

var everything = extent{end: math.MaxInt}

func extentOf(w op.Window) extent { return extent{w.Offset, w.End()} }

func (x extent) overlaps(o extent) bool { return x.start < o.end && o.start < x.end }

func (x extent) contains(o extent) bool { return x.start <= o.start && o.end <= x.end }

func (x *extent) extend(o extent) { x.start, x.end = min(x.start, o.start), max(x.end, o.end) }

func (x extent) span() op.Window {
	return op.Window{Shape: []int{x.end - x.start}, Strides: []int{1}, Offset: x.start}
}

// within returns where w lies in a vector of the extent.
func (x extent) within(w op.Window) op.Window {
	w.Offset -= x.start
	return w
}

// then applies an op to t, and frees t.
func (e env) then(t *Tensor, o op.Op) *Tensor {
	defer t.Free()
	return e.apply(nil, o, t)
}

// exclusive reports whether t is dense, and the only holder of the whole of its buffer.
func (t *Tensor) exclusive() bool {
	c := t.contents()
	return c.buffer.Counts() == 1 && c.IsDense() && c.Bytes() == c.buffer.Size()
}

// owned returns t if it is exclusive. Otherwise it returns a copy, and frees t.
func (e env) owned(t *Tensor) *Tensor {
	if t.exclusive() {
		return t
	}
	return e.then(t, op.Clone{})
}

// rearranged turns g, which it takes over, from the gradient of one window into that
// of another on the same elements. As a rule that needs no copy.
func (e env) rearranged(g *Tensor, from, to op.Window) *Tensor {
	if from.Equal(to) {
		return g
	}
	if order := from.Order(); !slices.IsSorted(order) {
		g = e.then(g, op.Permute{Axes: order})
	}
	order := to.Order()
	shape, inverse := make([]int, len(order)), make([]int, len(order))
	for i, axis := range order {
		shape[i], inverse[axis] = to.Shape[axis], i
	}
	if g = e.then(g, op.Reshape{Shape: shape}); !slices.IsSorted(order) {
		g = e.then(g, op.Permute{Axes: inverse})
	}
	return g
}

// flatten makes the gradient flat, and returns it.
func (v *variable) flatten(e env) *Tensor {
	if v.flat {
		return v.grad
	}
	span := v.span()
	if v.at.SameElements(span) {
		v.grad = e.owned(e.rearranged(v.grad, v.at, span))
	} else {
		v.grad = e.then(v.grad, op.Embed{Part: v.within(v.at), Shape: span.Shape})
	}
	v.at, v.flat = span, true
	return v.grad
}

// add adds g, which it takes over, to the gradient of p's elements.
func (p part) add(e env, g *Tensor) {
	defer func() { g.Free() }()
	if axes := p.window.Repeated(); axes != nil {
		g = e.then(g, op.Reduce{Kind: op.Sum, Axes: axes, Keep: true})
		p.window.Shape = g.Spec().Shape
	}
	switch {
	case p.grad == nil:
		p.grad, p.at, g = g, p.window, nil
		return
	case p.flat || !p.window.SameElements(p.at):
		total := e.apply(nil, p.within(p.window), p.flatten(e))
		defer total.Free()
		e.applyInPlace("Grad", op.Add.Op(), []*Tensor{total, g})
		return
	}
	g = e.rearranged(g, p.window, p.at)
	switch old := p.grad; {
	case old.exclusive():
		e.applyInPlace("Grad", op.Add.Op(), []*Tensor{old, g})
	case g.exclusive():
		e.applyInPlace("Grad", op.Add.Op(), []*Tensor{g, old})
		p.grad, g = g, old
	default:
		p.grad = e.apply(nil, op.Add.Op(), old, g)
		old.Free()
	}
}

// take returns the gradient of p's elements, or nil for zero, and leaves zeros in
// its place: what they held before they were written has no effect.
func (p part) take(e env) *Tensor {
	if p.variable == nil || p.grad == nil || p.window.Apart(p.at) {
		return nil
	}
	if !p.window.SameElements(p.at) {
		p.flatten(e)
	}
	if g := p.grad; p.window.SameElements(p.at) {
		p.grad, p.flat = nil, false
		return e.rearranged(g, p.at, p.window)
	}
	total := e.apply(nil, p.within(p.window), p.grad)
	defer total.Free()
	c := total.contents()
	zero := e.apply(c.buffer.Device(), op.Full{Spec: array.Spec{DType: c.DType}, Value: array.IntScalar(0)})
	defer zero.Free()
	g := e.apply(nil, op.Clone{}, total)
	defer g.Free()
	e.assign("Grad", total, zero)
	return g.contents().share()
}

// collect returns a parameter's gradient in a buffer that no other result shares.
func (p part) collect(e env, param Info) *Tensor {
	if g := p.take(e); g != nil {
		return e.owned(g)
	}
	return e.apply(param.Device, op.Full{Spec: param.Spec, Value: array.IntScalar(0)})
}
