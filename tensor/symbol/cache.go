package symbol

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/plan"
	"github.com/gox-notebook/gox/internal/pool"
	"github.com/gox-notebook/gox/tensor"
)

// maxPlans bounds a cache. Plans hold only Go memory, and are quick to make again.
const maxPlans = 32

// A compiled is a program, and what to give it.
type compiled struct {
	key     string
	device  *pool.Device
	program *plan.Program // nil if the module must run eagerly
	specs   []array.Spec  // of the program's arguments
	names   []string
	tensors []*tensor.Tensor // nil for an input, or a label that is not read
	inputs  []int
	layers  []layerKey // of the program's packings
}

// A cache has the plans that were used last, the latest at the end, and their packed weights.
type cache struct {
	mu     sync.Mutex
	plans  []*compiled
	packed packedWeights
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
	wanted := map[layerKey]bool{}
	for _, p := range c.plans {
		for _, key := range p.layers {
			wanted[key] = true
		}
	}
	c.packed.keep(wanted)
}

// free is clear, and frees the packed weights at once.
func (c *cache) free() {
	c.clear()
	c.packed.keep(nil)
}

// clear leaves the packed weights for the next plan to take over.
func (c *cache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.plans = nil
}

func (c *cache) largestArena() (bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.plans {
		if p.program != nil {
			bytes = max(bytes, p.program.Arena())
		}
	}
	return bytes
}

func appendSpec(key []byte, spec array.Spec) []byte {
	key = append(key, byte(spec.DType), byte(spec.Rank()))
	for _, n := range spec.Shape {
		key = binary.AppendUvarint(key, uint64(n))
	}
	return key
}

// build compiles the program, once the arguments are known.
func (c *compiled) build(b *plan.Builder, outputs []op.Value) {
	options := plan.Options{Kind: c.device.Kind()}
	for i, t := range c.tensors {
		if t != nil {
			options.Weights = append(options.Weights, i)
		}
	}
	c.program = b.Compile(outputs, options)
	for _, packing := range c.program.Packings {
		c.layers = append(c.layers, keyOf(packing, c.weight))
	}
}

func (c *compiled) weight(i int) *tensor.Tensor { return c.tensors[i] }

// current reports whether the weights still have the specs and the device that were compiled for.
func (c *compiled) current() bool {
	for i, t := range c.tensors {
		if info, ok := inner(t).Info(); t != nil && (!ok || info.Device != c.device || info.DType != c.specs[i].DType || !slices.Equal(info.Shape, c.specs[i].Shape)) {
			return false
		}
	}
	return true
}

func (c *compiled) arguments(inputs []*tensor.Tensor) []*tensor.Tensor {
	all := slices.Clone(c.tensors)
	for k, i := range c.inputs {
		all[i] = inputs[k]
	}
	return all
}

func (c *compiled) plan() Plan {
	p := planOf(c.program)
	for i, t := range c.tensors {
		if t != nil {
			p.Parameters += c.specs[i].Bytes()
		}
	}
	return p
}

// run makes one pass, in the given arena if that is large enough. Otherwise it
// takes one from the pool, which it returns for the caller to free or to keep.
func (c *compiled) run(name string, packed *packedWeights, inputs []*tensor.Tensor, arena *tensor.Tensor) (outputs []*tensor.Tensor, taken *tensor.Tensor) {
	p := newPass(name, c.device)
	defer p.end()
	stamps := make([]core.Stamp, len(c.tensors))
	for i, t := range c.arguments(inputs) {
		if p.Arguments = append(p.Arguments, core.Operand{}); c.program.Reads[i].Forward {
			checked := p.check(c.names[i], t, c.specs[i])
			stamps[i], p.Arguments[i] = checked.Stamp(), p.dense(t, checked)
		}
	}
	if arena == nil || bytesOf(arena) < c.program.Arena() {
		taken = p.makeArena(c.program.Arena())
		arena = taken
	}
	p.Arena, outputs = p.pin(arena), p.makeOutputs(c.program)
	packed.lend(p, c.program, c.weight, stamps)
	c.program.Forward(&p.Memory)
	p.commit()
	return outputs, taken
}

// deviceOf returns the device of the first tensor that is not nil.
func deviceOf(name string, tensors []*tensor.Tensor) *pool.Device {
	for _, t := range tensors {
		if t != nil {
			return inner(t).MustInfo(name).Device
		}
	}
	return pool.Default()
}
