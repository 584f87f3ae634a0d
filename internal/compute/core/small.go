package core

import (
	"runtime"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// ApplyMap is Apply for an element-wise function. A small one costs far less
// than its dispatch, so where there is nothing to convert, broadcast or record,
// it goes straight to its loop.
func ApplyMap(m *op.Map, in ...*Tensor) *Tensor {
	e := current()
	if e.recorder == nil && e.deferral == nil && e.ctx.Detector() == nil && profile.Of(e.ctx) == nil && (e.half() == 0 || m.Autocast() == op.AsGiven) {
		if t := e.mapSmall(m, in); t != nil {
			return t
		}
	}
	return e.serve(m.Op(), in)
}

// mapSmall returns nil unless the inputs are small, dense, alike, unmarked and on a CPU.
// It leaves every misuse for apply to report.
func (e env) mapSmall(m *op.Map, in []*Tensor) *Tensor {
	var operands [cpu.MaxOperands]*contents
	for i, t := range in {
		if t == nil || t.Has(Adapted) {
			return nil
		}
		if operands[i] = t.now.Load(); operands[i] == nil || !operands[i].isPlainLike(operands[0]) || operands[i].hasMarks() {
			return nil
		}
	}
	first := operands[0]
	loop, n := m.Loop(first.DType), first.Len()
	if loop == nil || n == 0 || n > cpu.SmallMap || first.buffer.Device().Kind() != pool.KindCPU || first.modelled() {
		return nil
	}
	e.ctx.Check()

	held := 0
	defer func() {
		for _, c := range operands[:held] {
			c.buffer.Release()
		}
	}()
	var inputs cpu.Pointers
	sharers := int64(1) // counts on the first buffer that are the first handle's
	for i, c := range operands[:len(in)] {
		if !c.buffer.Retain() {
			return nil
		}
		runtime.KeepAlive(in[i]) // or a sweep could release the buffer before Retain
		held, inputs[i] = i+1, c.Pointer(0)
		if in[i] == in[0] {
			sharers++
		}
	}
	t, constants := in[0], m.Constants[:m.Func.Arity()]
	name := m.Func.Name()
	if t.donatedTo == name && first.buffer.Counts() == sharers && first.buffer.Size() == first.Bytes() {
		t.donatedTo = ""
		reuse(first.buffer)
		cpu.MapSmall(loop, first.DType, n, inputs[0], inputs, constants)
		return t
	}
	// It is written before it has a handle, which could be freed meanwhile.
	at := after(first.buffer)
	out := at.allocate(e.ctx, name, first.buffer.Device(), first.Spec, first.Strides)
	out.buffer.Made = pool.Whereabouts(at)
	cpu.MapSmall(loop, first.DType, n, out.Base, inputs, constants)
	return newTensor(out)
}

// isPlainLike reports whether c has values, is laid out as a fresh tensor is, and
// has the other's spec and device.
func (c *contents) isPlainLike(other *contents) bool {
	if c != other && (c.DType != other.DType || c.buffer.Device() != other.buffer.Device() || !slices.Equal(c.Shape, other.Shape)) {
		return false
	}
	return !c.hollow() && array.AreDenseStrides(c.Strides, c.Shape)
}
