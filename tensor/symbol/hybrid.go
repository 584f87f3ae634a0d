package symbol

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"weak"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/plan"
	"github.com/gox-notebook/gox/internal/pool"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A Hybrid is a module that runs on compiled plans. Package nn finds the same
// parameters in it, under the same names, as in the module that it wraps.
type Hybrid struct {
	module

	static bool
	plans  cache          `nn:"-"`
	arena  *tensor.Tensor `nn:"-"`
	using  sync.Mutex     // held while a call has the arena

	tracing sync.RWMutex                      // held while the module's own Forward may be changing it
	seen    state                             // what the plans were traced from
	funcs   []reflect.Value                   `nn:"-"` // those that seen refers to
	cells   []weak.Pointer[callctx.Interrupt] `nn:"-"` // the runs that have called it; a new one may have redefined what Forward uses
}

type module = nn.Module

// maxCells is how many cells' goroutines can call a module in turn without its being traced again.
const maxCells = 64

// Hybridize returns a module that traces net once for each shape of input, and then
// runs that plan in one arena, borrowed from the pool for the call. Option: [StaticAlloc].
//
// On the CPU it keeps a packed copy of the weights of the layers that it fuses, and packs
// a layer again after any change to them, so it sees every update. When a field of
// net changes, as by nn.SetTraining, and in each new cell, it traces again; otherwise it
// cannot see global or captured variables change. Each call reads net's fields, so no
// goroutine may write a map of net's meanwhile. It calls net's own Forward under tensor.Grad and [Trace],
// inside nn.DataParallel, and if that changes tensors outside itself, as batch norm does in training.
func Hybridize(net nn.Module, options ...Option) *Hybrid {
	if net == nil {
		fail("Hybridize", tensor.ErrValue, "the module is nil")
	}
	return &Hybrid{module: net, static: settle("Hybridize", options).static}
}

// Forward returns what the module's own Forward would.
func (h *Hybrid) Forward(x *tensor.Tensor) *tensor.Tensor {
	h.check("Forward")
	// A replica is a copy for one call, and shares the original's plans and arena but not its locks.
	if core.Recorded() || callctx.Current().Fence() != 0 {
		return h.module.Forward(x)
	}
	info := describe("Forward", "the input", x)
	c := h.compile(info.Device, info.Spec)
	if c.program == nil {
		return h.module.Forward(x)
	}
	inputs := []*tensor.Tensor{x}
	if !h.static || !h.using.TryLock() {
		outputs, arena := c.run("Forward", &h.plans.packed, inputs, nil)
		arena.Free()
		return outputs[0]
	}
	defer h.using.Unlock()
	if kept, ok := inner(h.arena).Info(); ok && (kept.Device != info.Device || kept.BufferBytes < c.program.Arena() || kept.BufferBytes > h.plans.largestArena()) {
		h.arena.Free()
		h.arena = nil
	}
	outputs, taken := c.run("Forward", &h.plans.packed, inputs, h.arena)
	if taken != nil {
		h.arena = taken
	}
	return outputs[0]
}

// Plan returns the memory of a call with an input of the given shape, and of the
// dtype and on the device of the module's weights.
func (h *Hybrid) Plan(shape ...int) Plan {
	h.check("Plan")
	device, input := inputFor(nn.Params(h.module), shape)
	c := h.compile(device, input)
	if c.program == nil {
		fail("Plan", tensor.ErrValue, "the module changes tensors outside its Forward, so it runs without a plan")
	}
	return c.plan()
}

// Free releases the plans, the packed weights, and the arena that [StaticAlloc] keeps.
// The next call makes them again.
func (h *Hybrid) Free() {
	if h == nil {
		return
	}
	h.plans.free()
	h.using.Lock()
	defer h.using.Unlock()
	h.arena.Free()
	h.arena = nil
}

// String names the module's type.
func (h *Hybrid) String() string { return fmt.Sprintf("hybridized %T", h.module) }

func (h *Hybrid) check(op string) {
	if h == nil || h.module == nil {
		fail(op, tensor.ErrValue, "the module is nil or zero; make one with Hybridize")
	}
}

func (h *Hybrid) cached(key string, cell weak.Pointer[callctx.Interrupt]) *compiled {
	if c := h.plans.find(key); c != nil && slices.Contains(h.cells, cell) && c.current() && stateOf(h.module) == h.seen {
		return c
	}
	return nil
}

func (h *Hybrid) compile(device *pool.Device, input array.Spec) *compiled {
	key := string(appendSpec([]byte(device.String()), input))
	cell := weak.Make(callctx.Current().Origin())
	h.tracing.RLock()
	c := h.cached(key, cell)
	h.tracing.RUnlock()
	if c != nil {
		return c
	}

	h.tracing.Lock()
	defer h.tracing.Unlock()
	if c := h.cached(key, cell); c != nil {
		return c
	}
	if !slices.Contains(h.cells, cell) {
		h.cells = append(slices.Delete(h.cells, 0, max(0, len(h.cells)+1-maxCells)), cell)
		h.plans.clear()
	} else if stateOf(h.module) != h.seen {
		h.plans.clear()
	}
	r, effects := record(h.module, device, input)
	var fields snapshot
	h.seen = stateInto(h.module, &fields)
	h.funcs = fields.funcs
	c = &compiled{}
	if !effects {
		c = compileRecording(r, device)
	}
	c.key = key
	h.plans.add(c)
	return c
}

func compileRecording(r *core.Recording, device *pool.Device) *compiled {
	b, values := new(plan.Builder), make([]op.Value, len(r.Specs))
	c := &compiled{device: device, inputs: []int{0}, specs: r.Specs[:1:1], names: []string{"the input"}, tensors: []*tensor.Tensor{nil}}
	values[0] = b.Argument(r.Specs[0])
	for _, t := range r.Captured {
		values[t.Value] = b.Argument(r.Specs[t.Value])
		c.specs, c.names, c.tensors = append(c.specs, r.Specs[t.Value]), append(c.names, "a weight"), append(c.tensors, (*tensor.Tensor)(t.Tensor))
	}
	for _, s := range r.Steps {
		in := make([]op.Value, len(s.In))
		for i, value := range s.In {
			in[i] = values[value]
		}
		for i, v := range b.Apply(s.Op, in...) {
			values[s.Out[i]] = v
		}
	}
	c.build(b, []op.Value{values[r.Outputs[0]]})
	return c
}

// inputFor returns the input that suits some weights.
func inputFor(weights []*tensor.Tensor, shape []int) (*pool.Device, array.Spec) {
	input := array.Spec{DType: array.Float32, Shape: slices.Clone(shape)}
	if len(weights) > 0 {
		input.DType = array.DType(weights[0].DType()).Floating()
	}
	return deviceOf("Trace", weights), input
}
