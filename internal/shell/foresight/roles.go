package foresight

import (
	"reflect"
	"runtime"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A buffer's role comes from the code that allocates it or, if it is older than the run, from
// the value that holds it. Parameters, key-value caches and workspace tell the model themselves.

var module = strings.TrimSuffix(reflect.TypeFor[trial]().PkgPath(), "internal/shell/foresight")

type clue struct {
	start string // of a name, after the module's path
	role  pool.Role
}

// makers are functions. The first that matches counts, in the innermost call that has any.
var makers = []clue{
	{"internal/compute/core.(*journal)", pool.Activations},
	{"internal/compute/core.(*segment).recompute", pool.Activations},
	{"internal/compute/core.(*derivation).record", pool.Activations},
	{"internal/compute/core.(*derivation).value", pool.Activations},
	{"internal/compute/core.(*derivation)", pool.Gradients},
	{"internal/compute/autodiff.(*Pass)", pool.Gradients},
	{"internal/compute/core.Convert", pool.Weights},
	{"internal/graph/onnx.Weight", pool.Weights},
	{"tensor/internal/pretrained.", pool.Weights},
	{"tensor/symbol.(*packedWeights)", pool.Caches},
	{"tensor/symbol.Load", pool.Weights},
	{"tensor/nn.New", pool.Weights},
	{"tensor/optim.(*Accumulator)", pool.Gradients},
	{"tensor/optim.Batches", pool.Activations},
	{"tensor/optim.(*GradScaler)", pool.Gradients},
	{"tensor/optim.Clip", pool.Gradients},
	{"tensor/optim.", pool.OptimiserState},
	{"tensor/dataset.", pool.Other},
	{"tensor/tensorio.", pool.Other},
	{"internal/lang/", pool.Activations},
}

// holders are types.
var holders = []clue{
	{"tensor/symbol.packed", pool.Caches},
	{"tensor/optim.Accumulator", pool.Gradients},
	{"tensor/optim.", pool.OptimiserState},
	{"tensor/nn.", pool.Weights}, {"tensor/nlp.", pool.Weights}, {"tensor/vision.", pool.Weights}, {"tensor/zoo.", pool.Weights},
	{"tensor/symbol.", pool.Weights}, {"tensor/internal/encoder.", pool.Weights},
}

func clueTo(clues []clue, name string) (clue, bool) {
	name, own := strings.CutPrefix(name, module)
	return lists.Find(clues, func(c clue) bool { return own && strings.HasPrefix(name, c.start) })
}

func noteHolder(t *core.Tensor, holder reflect.Type) {
	if holder != nil {
		if c, ok := clueTo(holders, holder.PkgPath()+"."+holder.Name()); ok {
			t.Serves(c.role)
		}
	}
}

var cluesAt sync.Map // by program counter; the zero clue for none

// callersRole looks at a few calls first, since to unwind the stack costs more than the rest of a dry op.
func callersRole() pool.Role {
	const inPool = 6
	var calls [40]uintptr
	seen := 0
	for _, depth := range []int{12, len(calls)} {
		for _, pc := range calls[seen:runtime.Callers(inPool, calls[:depth])] {
			found, known := cluesAt.Load(pc)
			if !known {
				frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
				found, _ = clueTo(makers, frame.Function)
				cluesAt.Store(pc, found)
			}
			if c := found.(clue); c.start != "" {
				return c.role
			}
			seen++
		}
	}
	return pool.Activations
}
