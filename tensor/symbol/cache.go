package symbol

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/graph/plan"
	"github.com/gox-notebook/gox/tensor"
)

// maxPlans bounds a cache. Plans hold only Go memory, and are quick to make again.
const maxPlans = 32

// A compiled is a model's binding with its weights, or of a hybrid's, only the program.
type compiled struct {
	binding
	key     string
	layers  []layerKey       // of the program's packings when it last ran, guarded by the cache
	tensors []*tensor.Tensor // for each argument; nil for an input or a label
	names   []string         // of the outputs of an ONNX model
	staged  bool             // it is one of several that a call runs
}

// A cache has the plans that were used last, the latest at the end, and their packed weights.
type cache struct {
	mu     sync.Mutex
	plans  []*compiled
	packed packedWeights
	route  atomic.Pointer[route] // of the last call that had stages
}

func (c *cache) find(key string) *compiled {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.plans, func(p *compiled) bool { return p.key == key })
	if i < 0 {
		return nil
	}
	found := c.plans[i]
	c.plans = append(slices.Delete(c.plans, i, i+1), found)
	return found
}

func (c *cache) add(p *compiled) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plans = slices.DeleteFunc(c.plans, func(old *compiled) bool { return old.key == p.key || !old.current() })
	c.plans = append(slices.Delete(c.plans, 0, max(0, len(c.plans)+1-maxPlans)), p)
}

// tidy frees the packed weights that no plan reads, and those of tensors that the
// module has stopped using. It has nothing to do unless a plan is new or has other weights.
func (c *cache) tidy(p *compiled, arguments []core.Operand) {
	layers := lists.Map(p.program.Packings, func(packing *plan.Packing) layerKey { return keyOf(packing, arguments) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.layers != nil && slices.Equal(p.layers, layers) {
		return
	}
	p.layers = layers
	used, wanted := map[uint64]bool{0: true}, map[layerKey]bool{}
	for i := range arguments {
		used[arguments[i].Serial()] = true
	}
	for _, other := range c.plans {
		for _, key := range other.layers {
			wanted[key] = !slices.ContainsFunc(key.handles[:], func(serial uint64) bool { return !used[serial] })
		}
	}
	c.packed.keep(wanted)
}

func (c *cache) free() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.plans {
		p.program.FreeGraphs()
	}
	c.plans = nil
	c.route.Store(nil)
	c.packed.keep(nil)
}

func (c *cache) largestArena() (bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.plans {
		bytes = max(bytes, p.program.Arena())
	}
	return bytes
}

// current reports whether the weights still have the specs and the device that were compiled for.
func (c *compiled) current() bool {
	for i, t := range c.tensors {
		if info, ok := inner(t).Info(); t != nil && (!ok || info.Device != c.device || info.DType != c.arguments[i].Spec.DType || !slices.Equal(info.Shape, c.arguments[i].Spec.Shape)) {
			return false
		}
	}
	return true
}

// run makes one pass on pinned arguments, in the given arena if that is large enough, or
// else in one from the pool. It returns the one that it used, for the caller to free or to keep.
func (c *cache) run(p *pass, compiled *compiled, arguments []core.Operand, draws ir.Draws, arena *tensor.Tensor) (outputs []*tensor.Tensor, used *tensor.Tensor) {
	program := compiled.program
	c.tidy(compiled, arguments)
	p.expect(len(arguments))
	for i, o := range arguments {
		if program.Reads[i].Forward {
			p.take(i, o)
		}
	}
	if arena == nil || bytesOf(arena) < program.Arena() {
		arena = p.makeArena(program.Arena())
	}
	p.Arena, outputs = p.pin(arena), p.makeOutputs(program)
	c.packed.lend(p, program)
	program.Forward(&p.Memory, draws)
	p.commit()
	return outputs, arena
}

// deviceOf returns the device of the first tensor that is not nil.
func deviceOf(name string, tensors []*tensor.Tensor) *pool.Device {
	if t := cmp.Or(tensors...); t != nil {
		return inner(t).MustInfo(name).Device
	}
	return pool.Default()
}
