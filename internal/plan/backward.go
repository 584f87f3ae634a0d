package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/op"
)

// A differentiation adds the backward pass to a builder.
type differentiation struct {
	*Builder
	follows map[*Value]bool // it depends on an argument whose gradient is wanted
	grads   map[*Value]op.Value
}

// differentiate returns the gradient of each of the given arguments.
func (b *Builder) differentiate(outputs []*Value, arguments []int) []*Value {
	d := differentiation{b, map[*Value]bool{}, map[*Value]op.Value{}}
	for _, i := range arguments {
		d.follows[b.arguments[i]] = true
	}
	forward := b.steps
	for _, s := range forward {
		if _, detached := s.op.(op.Detach); !detached && slices.ContainsFunc(s.in, d.isFollowed) {
			for _, v := range s.out {
				d.follows[v] = v.view.DType.IsFloat()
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
	turn := &op.Backward{Builder: d.Builder, InGrads: make([]op.Value, len(s.in))}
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
