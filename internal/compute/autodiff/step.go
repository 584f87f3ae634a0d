// Package autodiff is reverse-mode differentiation. It only applies ops to values, on
// an op.Machine, so it serves eager tensors and graphs alike, and what it adds to a
// graph can be differentiated in turn.
//
// A view is no step: an op on one reads a window of the variable that it looks at,
// and a write changes a window of that. The backward pass visits the same windows in
// reverse, so it does as much work as the forward pass did.
package autodiff

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// A Step is an op with a variable among its inputs, or a write.
type Step struct {
	Name             string
	Rule             op.Differentiable // nil if it has no gradient
	In, Out          []array.Spec
	Sources, Results []Part
}

// Saved has the values that a step's rule reads.
type Saved interface {
	// Values returns the op's inputs and outputs, with nil for any that were not kept.
	Values() (in, out []op.Value)
	// Done is called once the rule has read them.
	Done()
}

// Backward passes the gradients of the step's results on to its sources.
func (s *Step) Backward(m op.Machine, saved Saved) {
	t := &turn{Machine: m, Step: *s, made: make([]op.Value, len(s.Results), 8+len(s.Results))}
	defer t.free()
	for i, p := range s.Results {
		t.made[i] = p.Take(m)
	}
	if !slices.ContainsFunc(t.made, func(g op.Value) bool { return g != nil }) {
		return
	}
	if s.Rule == nil {
		panic(errs.Errorf(s.Name, errs.ErrGrad, "it has no gradient; Detach its input to treat it as a constant"))
	}
	b := &op.Backward{In: s.In, Out: s.Out, Builder: t, OutGrads: slices.Clone(t.made), InGrads: make([]op.Value, len(s.In))}
	b.Needed = lists.Map(s.Sources, func(p Part) bool { return p.Variable != nil })
	b.SavedIn, b.SavedOut = saved.Values()
	s.Rule.Backward(b)
	grads := b.InGrads
	for i, g := range grads {
		if grads[i] = nil; g != nil && b.Needed[i] {
			grads[i] = m.Share(g)
		}
	}
	t.free() // first, so that a gradient which was only passed on has one holder
	t.made = grads
	saved.Done()
	for i, g := range grads {
		if g != nil {
			grads[i] = nil
			t.Sources[i].Add(m, g)
		}
	}
}

// A turn is the op.Builder of one step's rule.
type turn struct {
	op.Machine
	Step
	made []op.Value
}

func (t *turn) free() {
	for _, v := range t.made {
		t.Free(v)
	}
}

func (t *turn) Apply(o op.Op, in ...op.Value) []op.Value {
	out := t.Machine.Apply(o, in...)
	t.made = append(t.made, out...)
	return out
}

func (t *turn) ApplyLast(o op.Op, in ...op.Value) op.Value {
	t.made = append(t.made, t.Machine.ApplyLast(o, in...))
	return t.made[len(t.made)-1]
}

// Place implements op.Accumulator.
func (t *turn) Place(input int) (op.Window, int, bool) {
	p := t.Sources[input]
	return p.within(p.Window), p.End - p.Start, p.grad != nil || !p.Window.SameElements(p.span())
}

// Accumulate implements op.Accumulator.
func (t *turn) Accumulate(input int, shape []int, o op.Op, index, values op.Value) {
	p, m := t.Sources[input], t.Machine
	if p.grad == nil {
		p.at = p.span()
		p.grad = zeros(m, array.Spec{DType: t.In[input].DType, Shape: p.at.Shape})
	}
	p.flatten(m)
	p.grad = m.ApplyLast(o, m.ApplyLast(op.Reshape{Shape: shape}, p.grad), index, values)
	p.grad = m.ApplyLast(op.Reshape{Shape: p.at.Shape}, p.grad)
}
