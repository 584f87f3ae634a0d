package core

import (
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A machine applies ops to tensors. It implements op.Machine.
type machine struct {
	env
	device *pool.Device // for ops with no inputs
}

// placed is an op with no inputs, on a device of its own.
type placed struct {
	op.Op
	device *pool.Device
}

func tensorsOf(values []op.Value) []*Tensor {
	tensors := make([]*Tensor, len(values))
	for i, v := range values {
		tensors[i] = v.(*Tensor)
	}
	return tensors
}

func (m *machine) Apply(o op.Op, values ...op.Value) []op.Value {
	device, in := m.device, tensorsOf(values)
	if p, ok := o.(placed); ok {
		o, device = p.Op, p.device
	}
	e, entry := m.enter(device, o, in, false)
	defer entry.leave()
	out := e.applyAll(device, o, in)
	results := make([]op.Value, len(out))
	for i, t := range out {
		results[i] = t
	}
	return results
}

func (m *machine) ApplyLast(o op.Op, values ...op.Value) op.Value {
	in := tensorsOf(values)
	e, entry := m.enter(nil, o, in, false)
	defer entry.leave()
	return e.applyLast(o, in)
}

func (m *machine) Share(v op.Value) op.Value {
	if m.recorder != nil || m.deferral != nil {
		return m.Apply(op.Alias{}, v)[0]
	}
	return Share("Alias", v.(*Tensor))
}

func (*machine) Free(v op.Value) {
	t, _ := v.(*Tensor)
	t.Free()
}

func (*machine) Exclusive(v op.Value) bool {
	c := v.(*Tensor).contents()
	return c.buffer.Counts() == 1 && c.IsDense() && c.Bytes() == c.buffer.Size()
}

// own returns v if it is exclusive. Otherwise it returns a copy, and frees v.
func (m *machine) own(v op.Value) *Tensor {
	if !m.Exclusive(v) {
		v = m.ApplyLast(op.Clone{}, v)
	}
	return v.(*Tensor)
}

// contents is for handles that only this goroutine knows, and has not freed.
func (t *Tensor) contents() *contents {
	if c := t.now.Load(); c != nil {
		return c
	}
	panic(t.unusable("Grad")) // %reset has
}

// Evaluate runs a graph op by op, so that a Grad or a Trace can follow it.
func Evaluate(device *pool.Device, g *ir.Graph, draws ir.Draws, arguments []*Tensor) []*Tensor {
	known := make(map[*ir.Value]op.Value, len(g.Nodes)+len(arguments))
	for i, v := range g.Arguments {
		known[v] = arguments[i]
	}
	return tensorsOf(ir.Evaluate(&machine{current(), device}, known, draws, g.Outputs))
}
