package symbol

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/plan"
	"github.com/gox-notebook/gox/internal/pool"
	"github.com/gox-notebook/gox/tensor"
)

// maxPlans bounds a cache. Plans hold only Go memory, and are quick to make again.
const maxPlans = 32

// A compiled is a program, and what to give it.
type compiled struct {
	key     string
	program *plan.Program // nil if the module must run eagerly
	specs   []array.Spec  // of the program's arguments
	names   []string
	tensors []*tensor.Tensor // nil for an input, or a label that is not read
	inputs  []int
}

// A cache has the plans that were used last, the latest at the end.
type cache struct {
	mu    sync.Mutex
	plans []*compiled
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
	c.plans = slices.DeleteFunc(c.plans, func(old *compiled) bool { return old.key == p.key })
	c.plans = append(slices.Delete(c.plans, 0, max(0, len(c.plans)+1-maxPlans)), p)
}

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

// current reports whether the weights still have the specs that were compiled for.
func (c *compiled) current() bool {
	for i, t := range c.tensors {
		if info, ok := inner(t).Info(); t != nil && (!ok || info.DType != c.specs[i].DType || !slices.Equal(info.Shape, c.specs[i].Shape)) {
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
func (c *compiled) run(name string, device *pool.Device, inputs []*tensor.Tensor, arena *tensor.Tensor) (outputs []*tensor.Tensor, taken *tensor.Tensor) {
	p := newPass(name, device)
	defer p.end()
	for i, t := range c.arguments(inputs) {
		if p.Arguments = append(p.Arguments, core.Operand{}); c.program.Reads[i].Forward {
			p.Arguments[i] = p.dense(t, p.check(c.names[i], t, c.specs[i]))
		}
	}
	if arena == nil || bytesOf(arena) < c.program.Arena() {
		taken = p.makeArena(c.program.Arena())
		arena = taken
	}
	p.Arena, outputs = p.pin(arena), p.makeOutputs(c.program)
	c.program.Forward(&p.Memory)
	p.commit()
	return outputs, taken
}

// deviceOf returns the device of the first tensor that is not nil.
func deviceOf(op string, tensors []*tensor.Tensor) *pool.Device {
	for _, t := range tensors {
		if t != nil {
			return inner(t).MustInfo(op).Device
		}
	}
	return pool.Default()
}
