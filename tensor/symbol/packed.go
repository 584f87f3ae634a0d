package symbol

import (
	"maps"
	"sync"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/graph/plan"
	"github.com/gox-notebook/gox/tensor"
)

// packedWeights has the packings of an owner's plans, which all its input shapes and
// goroutines share. A pass pins those that it reads, so any may be freed at any time.
type packedWeights struct {
	mu     sync.Mutex
	layers map[layerKey]packedLayer
}

type layerKey struct {
	recipe  string
	handles [plan.MaxSources]uint64
}

type packedLayer struct {
	weights *tensor.Tensor
	stamps  [plan.MaxSources]core.Stamp // of the sources, from before they were read
}

func keyOf(packing *plan.Packing, arguments []core.Operand) layerKey {
	key := layerKey{recipe: packing.Recipe}
	for k, i := range packing.Sources {
		key.handles[k] = arguments[i].Serial()
	}
	return key
}

// lend gives a pass, which has its arguments, the program's packings. It makes those
// that are missing, or whose sources have been written to or replaced. The pass
// takes them back out if it fails.
func (w *packedWeights) lend(p *pass, program *plan.Program) {
	if len(program.Packings) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.layers == nil {
		w.layers = map[layerKey]packedLayer{}
	}
	for _, packing := range program.Packings {
		var layer packedLayer
		for k, i := range packing.Sources {
			layer.stamps[k] = p.given[i].Stamp()
		}
		key := keyOf(packing, p.given)
		old := w.layers[key]
		if old.weights != nil && old.stamps == layer.stamps {
			p.Packed = append(p.Packed, p.pin(old.weights))
			continue
		}
		old.weights.Free()
		delete(w.layers, key)
		layer.weights = p.makeAs("the packed weights", packing.Spec())
		p.undo = append(p.undo, func() { w.drop(key, layer) })
		p.Packed = append(p.Packed, p.pin(layer.weights))
		packing.Fill(&p.Memory, p.Packed[len(p.Packed)-1])
		w.layers[key] = layer
	}
}

func (w *packedWeights) drop(key layerKey, layer packedLayer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.layers[key] == layer {
		delete(w.layers, key)
	}
}

// keep frees all layers but the wanted ones.
func (w *packedWeights) keep(wanted map[layerKey]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.layers, func(key layerKey, layer packedLayer) bool {
		if !wanted[key] {
			layer.weights.Free()
		}
		return !wanted[key]
	})
}
