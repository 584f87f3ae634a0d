package core

import (
	"hash/maphash"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// In a dry run, tensors are on the devices of a pool.Model. All goes as it would, but that
// no kernel runs, nothing is copied, and every element reads as 1.

func (c *contents) modelled() bool { return c.buffer.Device().Modelled() }

// Twin returns a tensor on a model that is to a dry run what t is to the session.
func (t *Tensor) Twin(m *pool.Model) *Tensor {
	twin, c := new(Tensor), t.now.Load()
	if c == nil || c.hollow() {
		if twin.first = t.first; t.Serial() != 0 {
			twin.handle.HoldAs(&t.handle, nil)
		}
		return twin
	}
	twin.first = *c
	twin.first.buffer = m.Twin(c.buffer)
	twin.first.Base = twin.first.buffer.Data()
	if old := c.marks(); old != nil {
		twin.first.buffer.Marks = unsafe.Pointer(&marks{unset: old.unset, mode: old.mode, spoiled: old.spoiled})
	}
	twin.flags.Store(t.flags.Load())
	twin.owner.Store(escaped)
	twin.now.Store(&twin.first)
	twin.handle.HoldAs(&t.handle, twin.first.buffer)
	return twin
}

// Serves tells a model what t's buffer is for.
func (t *Tensor) Serves(role pool.Role) {
	if c := t.now.Load(); c != nil {
		c.buffer.Serves(role)
	}
}

var shapeSeed = maphash.MakeSeed()

// CountStep tells a dry run of a kernel, or of a whole plan, that it has left out.
func CountStep(name string, in, out []Operand) {
	sum := maphash.String(shapeSeed, name)
	for _, operands := range [][]Operand{in, out} {
		for i := range operands {
			for _, n := range operands[i].Shape {
				sum = (sum ^ uint64(n)) * 0x100000001b3
			}
		}
	}
	if run := callctx.Dry(); run != nil {
		run.Step(sum)
	}
}

// HasWorkspace tells a model how much of an arena is that.
func (o *Operand) HasWorkspace(bytes int64) { o.buffer.HasWorkspace(bytes) }

// placeholders returns ones in a shape.
func placeholders(spec array.Spec) array.View {
	one := array.ViewOf(alignedBytes(spec.DType.Size()), array.Spec{DType: spec.DType})
	cpu.Fill(nil, one, array.IntScalar(1))
	one.Shape, one.Strides = spec.Shape, make([]int, spec.Rank())
	return one
}

// refuseReal keeps a dry run from a tensor that it has found by some way that was not copied.
func refuseReal(b *pool.Buffer) {
	if !b.Device().Modelled() {
		callctx.Refuse("it would change a tensor that no variable holds")
	}
}
