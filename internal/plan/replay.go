package plan

import (
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/pool"
)

// A replay is a forward pass with its views, to be run op by op.
type replay struct {
	arguments, outputs []*Value
	steps              []*step
}

func newReplay(b *Builder, outputs []*Value) *replay {
	return &replay{b.arguments, outputs, prune(b.steps, outputs)}
}

// Replay runs a program with no backward pass as eager ops, so that a Grad or a
// Trace can follow it. It frees each temporary after its last use.
func (p *Program) Replay(device *pool.Device, arguments []*core.Tensor) []*core.Tensor {
	r, draws := p.replay, p.NewDraws()
	given, made := map[*Value]*core.Tensor{}, map[*Value]*core.Tensor{}
	defer func() {
		for _, t := range made {
			t.Free()
		}
	}()
	for i, v := range r.arguments {
		given[v] = arguments[i]
	}
	lastUse := map[*Value]*step{}
	for _, s := range r.steps {
		for _, v := range s.in {
			lastUse[v] = s
		}
	}
	for _, v := range r.outputs {
		delete(lastUse, v)
	}
	for _, s := range r.steps {
		in := make([]*core.Tensor, len(s.in))
		for i, v := range s.in {
			if in[i] = made[v]; in[i] == nil {
				in[i] = given[v]
			}
		}
		for i, t := range apply(device, s.drawing(draws), in) {
			made[s.out[i]] = t
		}
		for _, v := range s.in {
			if lastUse[v] == s {
				made[v].Free()
			}
		}
	}
	outputs := make([]*core.Tensor, len(r.outputs))
	for i, v := range r.outputs {
		outputs[i] = made[v]
		delete(made, v)
	}
	return outputs
}

func apply(device *pool.Device, o op.Op, in []*core.Tensor) []*core.Tensor {
	if len(in) == 0 {
		return []*core.Tensor{core.Create(device, o)}
	}
	return core.ApplyAll(o, in...)
}
