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
	}
}

// WeightName returns what NameWeight was given, or "".
func (t *Tensor) WeightName() string {
	if c := t.now.Load(); c != nil {
		return c.buffer.Name.Load().String()
	}
	return ""
}

// NameWeights names the weights of a value that is a layer, or is known to have some.
// Package nn sets it, during initialisation.
var NameWeights = func(model any, hasLayers bool) {}

// A whereabouts is an op's place in a model.
type whereabouts pool.Whereabouts

// whereaboutsOf also takes for a weight what was computed from none, since its model may not have been walked yet.
func whereaboutsOf(in []Operand) (at whereabouts) {
	var unnamed uint64
	for i := range in {
		switch b := in[i].buffer; {
		case b.Name.Load() != nil:
			return whereabouts{Weight: b.ID(), Named: true, Reads: true}
		case b.Made.Weight == 0 && (i == 1 || unnamed == 0 && len(in) > 1) && in[i].DType.IsFloat():
			unnamed = b.ID()
		case at.Weight == 0:
			at = after(b)
		}
	}
	if unnamed != 0 && !at.Named {
		return whereabouts{Weight: unnamed, Reads: true}
	}
	return at
}

// after returns the place of an op that reads b and no weight.
func after(b *pool.Buffer) whereabouts {
	return whereabouts{Weight: b.Made.Weight, Named: b.Made.Named}
}

// explain names the layer in a panic's value, if that is a lack of memory, and returns the value.
func (at whereabouts) explain(failure any) any {
	if err, ok := failure.(*storage.OutOfMemoryError); ok && at.Weight != 0 {
		name := pool.NameOf(at.Weight).String()
		if end := strings.LastIndex(name, "."); end > 0 {
			err.Layer, err.AfterLayer = name[:end], !at.Reads
		}
	}
	return failure
}
