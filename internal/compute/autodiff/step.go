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

// A Pass visits steps in reverse. It is the op.Builder of each one's rule, and
// keeps its slices from step to step, since small steps are mostly allocation.
type Pass struct {
	m    op.Machine
	step Step
	rule op.Backward
	made []op.Value // in this step
}

// NewPass returns a backward pass that applies its ops on m, and says whether
// they will be differentiated in turn.
func NewPass(m op.Machine, differentiated bool) *Pass {
	room := new([16]op.Value) // for most steps, so that these need not grow
	return &Pass{m: m, made: room[:0:10], rule: op.Backward{Differentiated: differentiated, OutGrads: room[10:10:12], InGrads: room[12:12]}}
}

// Through passes the gradients of a step's results on to its sources.
func (t *Pass) Through(s Step, saved Saved) {
	defer t.free(&t.made)
	defer t.free(&t.rule.InGrads)
	for _, p := range s.Results {
		t.made = append(t.made, p.Take(t.m))
	}
	if !slices.ContainsFunc(t.made, func(g op.Value) bool { return g != nil }) {
		return
	}
	if s.Rule == nil {
		panic(op.NoGradient(s.Name))
	}
	b := &t.rule
	t.step, *b = s, op.Backward{In: s.In, Out: s.Out, Builder: t, OutGrads: append(b.OutGrads[:0], t.made...), Needed: b.Needed[:0], InGrads: b.InGrads,
		Differentiated: b.Differentiated}
	for _, p := range s.Sources {
		b.Needed, b.InGrads = append(b.Needed, p.Variable != nil), append(b.InGrads, nil)
	}
	b.SavedIn, b.SavedOut = saved.Values()
	s.Rule.Backward(b)
	// As a rule a gradient was just made, and needs no second handle.
	grads, recent := b.InGrads, t.made[max(0, len(t.made)-8):]
	for i, g := range grads {
		if grads[i] = nil; g == nil || !b.Needed[i] {
			continue
		}
		if k := slices.Index(recent, g); k >= 0 {
			grads[i], recent[k] = g, nil
		} else {
			grads[i] = t.m.Share(g)
		}
	}
	t.free(&t.made) // first, so that a gradient which was only passed on has one holder
	saved.Done()
	for i, g := range grads {
		if grads[i] = nil; g != nil {
			s.Sources[i].Add(t.m, g)
		}
	}
}

func (t *Pass) free(values *[]op.Value) {
	for _, v := range *values {
		t.m.Free(v)
	}
	*values = (*values)[:0]
}

// Apply implements op.Builder.
func (t *Pass) Apply(o op.Op, in ...op.Value) []op.Value {
	out := t.m.Apply(o, in...)
	t.made = append(t.made, out...)
	return out
}

// ApplyLast implements op.Builder.
func (t *Pass) ApplyLast(o op.Op, in ...op.Value) op.Value {
	t.made = append(t.made, t.m.ApplyLast(o, in...))
	return t.made[len(t.made)-1]
}

// Place implements op.Accumulator.
func (t *Pass) Place(input int) (op.Window, int, bool) {
	p := t.step.Sources[input]
	return p.within(p.Window), p.End - p.Start, p.grad != nil || !p.Window.SameElements(p.span())
}

// Accumulate implements op.Accumulator.
func (t *Pass) Accumulate(input int, shape []int, o op.Op, index, values op.Value) {
	p, m := t.step.Sources[input], t.m
	if p.expect(m, values.Spec().Len()); p.grad == nil {
		p.at = p.span()
		p.grad = zeros(m, array.Spec{DType: t.step.In[input].DType, Shape: p.at.Shape})
	}
	p.flatten(m)
	p.grad = m.ApplyLast(o, m.ApplyLast(op.Reshape{Shape: shape}, p.grad), index, values)
	p.grad = m.ApplyLast(op.Reshape{Shape: p.at.Shape}, p.grad)
}
