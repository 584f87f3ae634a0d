package core

import (
	"strings"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// An out-of-memory error names a layer, although nothing announces that one is running. A walk
// over a model names its weights, and each result remembers the last weight on the way to it.

// NameWeight gives t's path in a model of so many tensors. The largest model's stands.
func (t *Tensor) NameWeight(path string, modelSize int) {
	c := t.now.Load()
	if c == nil {
		return
	}
	name := pool.WeightName{Path: path, ModelSize: modelSize}
	if old := c.buffer.Name.Load(); old == nil || *old != name && old.ModelSize <= modelSize {
		c.buffer.Name.Store(new(name))
		c.buffer.Weight.Store(nil) // or weights that are made from each other would form a chain
	}
}

// WeightName returns what NameWeight was given, or "".
func (t *Tensor) WeightName() string {
	if c := t.now.Load(); c != nil {
		return weightName(c.buffer)
	}
	return ""
}

func weightName(b *pool.Buffer) string {
	if name := b.Name.Load(); name != nil {
		return name.Path
	}
	return ""
}

// NameWeights names the weights of a value that is a layer, or is known to have some.
// Package nn sets it, during initialisation.
var NameWeights = func(model any, hasLayers bool) {}

// A whereabouts is an op's place in a model.
type whereabouts struct {
	weight *pool.Buffer // has no count; nil if unknown
	reads  bool         // the op reads that weight, rather than comes after it
}

// locate also takes for a weight what was computed from none, since its model may not have been walked yet.
func locate(in []Operand) (at whereabouts) {
	var unnamed *pool.Buffer
	for i := range in {
		b := in[i].buffer
		if b.Name.Load() != nil {
			return whereabouts{b, true}
		}
		if before := b.Weight.Load(); before == nil && in[i].DType.IsFloat() && (i == 1 || unnamed == nil && len(in) > 1) {
			unnamed = b
		} else if at.weight == nil {
			at.weight = before
		}
	}
	if unnamed != nil && (at.weight == nil || at.weight.Name.Load() == nil) {
		return whereabouts{unnamed, true}
	}
	return at
}

// leaveOn has an op's results remember it.
func (at whereabouts) leaveOn(out []Operand) {
	for i := range out {
		b := out[i].buffer
		if b.ReadWeight = at.reads; at.weight != b && b.Weight.Load() != at.weight {
			b.Weight.Store(at.weight)
		}
	}
}

func whereaboutsOf(result *Operand) whereabouts {
	return whereabouts{result.buffer.Weight.Load(), result.buffer.ReadWeight}
}

// explain names the layer in a panic's value, if that is a lack of memory, and returns the value.
func (at whereabouts) explain(failure any) any {
	if err, ok := failure.(*storage.OutOfMemoryError); ok && at.weight != nil {
		name := weightName(at.weight)
		if end := strings.LastIndex(name, "."); end > 0 {
			err.Layer, err.AfterLayer = name[:end], !at.reads
		}
	}
	return failure
}
