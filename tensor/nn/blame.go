package nn

import (
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func init() {
	core.NameWeights = func(model any, hasLayers bool) {
		if model == nil || !hasLayers && !isLayer(reflect.TypeOf(model)) {
			return
		}
		var all []*entry
		survey(model, func(p part) {
			if t, ok := liveTensor(p); ok {
				all = append(all, &entry{names: []string{p.name}, tensor: (*tensor.Tensor)(t), whole: true})
			}
		})
		nameWeights(all)
	}
}

// nameWeights lets an out-of-memory error name the layer. The last comes first, so that
// what is shared keeps the first of its names.
func nameWeights(all []*entry) {
	for i := len(all) - 1; i >= 0; i-- {
		if e := all[i]; e.whole && !e.tied && len(e.names) > 0 {
			(*core.Tensor)(e.tensor).NameWeight(e.names[0], len(all))
		}
	}
}

// survey walks a model for an error's sake, so it stops at a fault rather than raise another.
func survey(model any, visit func(part)) {
	defer func() { _ = recover() }()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // another goroutine may be changing it
	root := rootOf(model)
	root.Shared = true
	w := newWalker("Forward", 1, visit)
	w.walk(root)
	w.openFuncs()
}

func liveTensor(p part) (*core.Tensor, bool) {
	if p.Value.Type() != tensorType {
		return nil, false
	}
	t := (*core.Tensor)(p.Value.Interface().(*tensor.Tensor))
	_, ok := t.Info()
	return t, ok
}

// blame is given what the module in a slot of s panicked with. An op knows only the last
// weight on the way to it, so if it has none of its own, the slot may say more.
func (s Sequential) blame(slot *Module, failure any) {
	err, ok := failure.(*storage.OutOfMemoryError)
	if !ok || err.Layer != "" && !err.AfterLayer {
		return
	}
	if path := s.pathOf(slot); path != "" && !isBelow(err.Layer, path) {
		err.Layer, err.AfterLayer = path, false
	}
}

// pathOf returns a slot's name in the model that s is part of, or "". s does not know its own
// place, but the weight that is nearest to the slot has a name in both.
func (s Sequential) pathOf(slot *Module) (path string) {
	var local string
	var weights [][2]string // in s and in the model
	survey(s, func(p part) {
		if t, ok := liveTensor(p); ok && t.WeightName() != "" {
			weights = append(weights, [2]string{p.name, t.WeightName()})
		} else if p.slot == any(slot) && local == "" {
			local = p.name
		}
	})
	nearest := -1
	for _, names := range weights {
		shared := commonAncestor(local, names[0])
		below := func(name string) string { return "." + strings.TrimPrefix(name[len(shared):], ".") }
		if above, ok := strings.CutSuffix("."+names[1], below(names[0])); ok && len(shared) > nearest && local != "" {
			nearest, path = len(shared), strings.Trim(above+below(local), ".")
		}
	}
	return path
}

// isBelow reports whether name is that of a part of the module outer, where "" is the model.
func isBelow(name, outer string) bool {
	return outer == "" && name != "" || strings.HasPrefix(name, outer+".")
}

func commonAncestor(a, b string) string {
	for a != b && a != "" && !isBelow(b, a) {
		a = parentOf(a)
	}
	return a
}
