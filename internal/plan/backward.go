package plan

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/op"
)

// A differentiation adds the backward pass to a builder.
type differentiation struct {
	*Builder
	follows map[*Value]bool // it depends on an argument whose gradient is wanted
	grads   map[*Value]op.Value
	bases   map[*Value]*Value // of each view: the value that it was first taken from
	picked  map[*Value]bool   // a base of which a small part has had a gradient
	step    *step             // whose turn it is
}

// differentiate returns the gradient of each of the given arguments.
func (b *Builder) differentiate(outputs []*Value, arguments []int) []*Value {
	d := differentiation{Builder: b, follows: map[*Value]bool{}, grads: map[*Value]op.Value{}, bases: map[*Value]*Value{}, picked: map[*Value]bool{}}
	for _, i := range arguments {
		d.follows[b.arguments[i]] = true
	}
	forward := b.steps
	for _, s := range forward {
		if _, detached := s.op.(op.Detach); !detached && slices.ContainsFunc(s.in, d.isFollowed) {
			for _, v := range s.out {
				d.follows[v] = v.view.DType.IsFloat()
			}
			if s.isView() && s.rule == nil {
				d.bases[s.out[0]] = d.baseOf(s.in[0])
			}
		}
	}
	for i, v := range outputs {
		if d.follows[v] {
			seed := b.one(op.Full{Spec: v.Spec(), Value: array.IntScalar(1)})
			b.last().seed = i + 1
			d.accumulate(v, seed)
		}
	}
	for _, s := range slices.Backward(forward) {
		if slices.ContainsFunc(s.out, func(v *Value) bool { return d.grads[v] != nil }) {
			b.redraw = s.draw
			d.through(s)
		}
	}
	b.redraw = 0

	grads := make([]*Value, len(arguments))
	for k, i := range arguments {
		if grads[k], _ = d.grads[b.arguments[i]].(*Value); grads[k] == nil {
			grads[k] = b.one(op.Full{Spec: b.arguments[i].Spec(), Value: array.IntScalar(0)})
		}
	}
	return grads
}

func (d *differentiation) isFollowed(v *Value) bool { return d.follows[v] }

func (d *differentiation) accumulate(v *Value, grad op.Value) {
	if old := d.grads[v]; old != nil {
		grad = d.Map(op.Add, old, grad)
	}
	d.grads[v] = grad
}

func (d *differentiation) baseOf(v *Value) *Value { return cmp.Or(d.bases[v], v) }

// Place implements op.Accumulator. It leaves the first part of a base to Set.
func (d *differentiation) Place(input int) (op.Window, int, bool) {
	v := d.step.in[input]
	base := d.baseOf(v)
	again := d.picked[base]
	d.picked[base] = true
	return op.WindowOf(&v.view), base.view.Len(), again && base.whole()
}

// Accumulate implements op.Accumulator. The arena lays each sum over the last.
func (d *differentiation) Accumulate(input int, shape []int, o op.Op, index, values op.Value) {
	base := d.baseOf(d.step.in[input])
	total := d.grads[base]
	if total == nil {
		total = d.one(op.Full{Spec: base.Spec(), Value: array.IntScalar(0)})
	}
	d.grads[base] = d.Reshape(d.one(o, d.Reshape(total, shape...), index, values), base.view.Shape...)
}

// through passes the gradients of a step's outputs on to its inputs. A rule is
// offered every value: those that it reads stay alive, and no others.
func (d *differentiation) through(s *step) {
	if s.rule != nil {
		if d.follows[s.rule.of] {
			d.accumulate(s.rule.of, s.rule.gradient(d.grads[s.out[0]]))
		}
		return
	}
	rule, ok := s.op.(op.Differentiable)
	if !ok {
		panic(array.Errorf(s.op.Name(), array.ErrGrad, "it has no gradient"))
	}
	d.step = s
	turn := &op.Backward{Builder: d, InGrads: make([]op.Value, len(s.in))}
	for _, v := range s.in {
		turn.In, turn.SavedIn, turn.Needed = append(turn.In, v.Spec()), append(turn.SavedIn, v), append(turn.Needed, d.follows[v])
	}
	for _, v := range s.out {
		turn.Out, turn.SavedOut, turn.OutGrads = append(turn.Out, v.Spec()), append(turn.SavedOut, v), append(turn.OutGrads, d.grads[v])
	}
	rule.Backward(turn)
	for i, grad := range turn.InGrads {
		if grad != nil && turn.Needed[i] {
			d.accumulate(s.in[i], grad)
		}
	}
}
