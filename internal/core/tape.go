package core

import (
	"sync"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/pool"
)

// A tape is the record of one call of Grad. It knows tensors by the serials of
// their handles and writes nothing to them, so any number of tapes can follow
// the same parameters at once.
type tape struct {
	mu       sync.Mutex
	closed   bool
	used     bool // an op has read a parameter, if only to detach it
	nodes    []*node
	handles  map[uint64]tracked
	buffers  map[uint64]*history // by ID, for each buffer that holds a variable
	segments []*segment
}

// A variable is a value that depends on the parameters.
type variable struct {
	grad   *Tensor
	useful bool // the loss depends on it
}

// tracked is what a handle stands for, as of some writes to its buffer.
type tracked struct {
	variable *variable // nil for a constant
	writes   int
}

// A history lists the writes to a buffer. A handle catches up with them when it
// is next read, so a write need not know which other views exist.
type history struct {
	parameters []recordedWrite // where they lie, as if they had been written first
	writes     []recordedWrite
}

type recordedWrite struct {
	window op.Window
	source *variable
	family uint64
}

// A node is an op with a variable among its inputs.
type node struct {
	name              string
	gradient          op.Differentiable // nil if it has none
	device            *pool.Device
	in, out           []array.Spec
	sources, results  []*variable // nil for constants
	savedIn, savedOut []*saved
}

// A saved value is kept for a node's gradient, or else will be recomputed.
type saved struct {
	tensor  *Tensor
	version uint64
	later   *deferred
}

// gradRecorder is a recorder that belongs to a Grad.
type gradRecorder interface {
	Recorder
	// follows is Watches, but only for what a gradient may pass through.
	follows(name string, target *Operand, in []Operand) bool
	// open returns the tape, or nil once its Grad has stopped recording.
	open() *tape
}

func (t *tape) RecorderName() string { return "Grad" }

func (t *tape) open() *tape {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	return t
}

// track makes o's handle stand for v from now on.
func (t *tape) track(o *Operand, v *variable) {
	h := t.buffers[o.buffer.ID()]
	if h == nil {
		if v == nil {
			return
		}
		h = new(history)
		t.buffers[o.buffer.ID()] = h
	}
	t.handles[o.serial] = tracked{v, len(h.writes)}
}

// variableOf returns what o stands for now, or nil for a constant.
func (t *tape) variableOf(o *Operand) *variable {
	h := t.buffers[o.buffer.ID()]
	if h == nil {
		return nil
	}
	known, seen := t.handles[o.serial]
	if seen && known.writes == len(h.writes) {
		return known.variable
	}
	v := known.variable
	if !seen { // it was made before Grad, and may be another view of a parameter
		for _, p := range h.parameters {
			if p.family == o.family {
				v = t.overlay(o, v, p.window, p.source)
			}
		}
	}
	for _, w := range h.writes[min(known.writes, len(h.writes)):] {
		if o.family > w.family { // it was detached from the view that was written
			w.source = nil
		}
		v = t.overlay(o, v, w.window, w.source)
	}
	t.track(o, v)
	return v
}

// overlay returns what o stands for if it stood for v, and then a window of its
// buffer came to hold source.
func (t *tape) overlay(o *Operand, v *variable, written op.Window, source *variable) *variable {
	seen := op.WindowOf(&o.View)
	if seen.Equal(written) {
		return source
	}
	if seen.Apart(written) || v == nil && source == nil {
		return v
	}
	overlaid := new(variable)
	t.nodes = append(t.nodes, &node{
		name: "Assign", gradient: op.Overlay{Seen: seen, Written: written}, device: o.buffer.Device(),
		in: []array.Spec{o.Spec, {DType: o.DType, Shape: written.Shape}}, out: []array.Spec{o.Spec},
		sources: []*variable{v, source}, results: []*variable{overlaid},
	})
	return overlaid
}

func (t *tape) Record(o op.Op, in, out []Operand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.record(o, in, out, keep)
	}
}

// needsFirst reports whether the buffer of an op's first input holds a parameter,
// or would be saved for the op's gradient.
func (t *tape) needsFirst(o op.Op, in []Operand) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return false
	}
	var saves op.Saved
	if gradient, ok := o.(op.Differentiable); ok && in[0].DType.IsFloat() {
		for i := range in {
			if t.variableOf(&in[i]) != nil {
				saves |= gradient.Saves(i)
			}
		}
	}
	for i := range in {
		if saves.HasInput(i) && in[i].buffer == in[0].buffer {
			return true
		}
	}
	return t.buffers[in[0].buffer.ID()].isParameter()
}

func keep(o *Operand) *saved { return &saved{tensor: o.share(), version: o.version} }

func (t *tape) record(o op.Op, in, out []Operand, save func(*Operand) *saved) {
	_, detached := o.(op.Detach)
	for i := 0; i < len(in) && !t.used; i++ {
		t.used = t.buffers[in[i].buffer.ID()].isParameter()
	}
	var sources []*variable
	if !detached && hasFloat(out) {
		for i := range in {
			if v := t.variableOf(&in[i]); v != nil {
				if sources == nil {
					sources = make([]*variable, len(in))
				}
				sources[i] = v
			}
		}
	}
	if sources == nil {
		for i := range out {
			t.track(&out[i], nil)
		}
		return
	}

	n := &node{name: o.Name(), device: in[0].buffer.Device(), sources: sources, results: make([]*variable, len(out))}
	var saves op.Saved
	if n.gradient, _ = o.(op.Differentiable); n.gradient != nil {
		for i, v := range sources {
			if v != nil {
				saves |= n.gradient.Saves(i)
			}
		}
	}
	n.in, n.savedIn = describe(in, saves.HasInput, save)
	n.out, n.savedOut = describe(out, saves.HasOutput, save)
	for i := range out {
		if out[i].DType.IsFloat() {
			n.results[i] = new(variable)
			t.track(&out[i], n.results[i])
		}
	}
	t.nodes = append(t.nodes, n)
}

func hasFloat(operands []Operand) bool {
	for i := range operands {
		if operands[i].DType.IsFloat() {
			return true
		}
	}
	return false
}

func describe(operands []Operand, wanted func(int) bool, save func(*Operand) *saved) (specs []array.Spec, kept []*saved) {
	specs = make([]array.Spec, len(operands))
	for i := range operands {
		if specs[i] = operands[i].Spec; wanted(i) {
			if kept == nil {
				kept = make([]*saved, len(operands))
			}
			kept[i] = save(&operands[i])
		}
	}
	return specs, kept
}

func (t *tape) Watches(name string, target *Operand, in []Operand) bool {
	return t.follows(name, target, in)
}

func (t *tape) follows(name string, target *Operand, in []Operand) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed || !target.DType.IsFloat() {
		return false
	}
	if h := t.buffers[target.buffer.ID()]; h != nil {
		if h.isParameter() {
			panic(array.Errorf(name, array.ErrGrad, "cannot change a parameter (shape %v) in place inside Grad; change it before or after, or work on a Clone", target.Shape))
		}
		return true
	}
	for i := range in {
		if t.variableOf(&in[i]) != nil {
			return true
		}
	}
	return false
}

func (t *tape) RecordWrite(target, source *Operand) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed {
		t.recordWrite(target, source)
	}
}

func (t *tape) recordWrite(target, source *Operand) {
	v, h := t.variableOf(source), t.buffers[target.buffer.ID()]
	if h == nil {
		if v == nil {
			return
		}
		h = new(history)
		t.buffers[target.buffer.ID()] = h
	}
	h.writes = append(h.writes, recordedWrite{op.WindowOf(&target.View), v, target.family})
	t.track(target, v)
}

// release frees what the node saved and its results' gradients.
func (n *node) release() {
	for _, list := range [][]*saved{n.savedIn, n.savedOut} {
		for _, s := range list {
			if s != nil {
				s.release()
			}
		}
	}
	for _, v := range n.results {
		if v != nil {
			v.grad.Free()
		}
	}
	*n = node{}
}

func (s *saved) release() {
	s.tensor.Free()
	if s.later != nil {
		s.later.cancel()
	}
}

// discard frees everything. A goroutine may still have the tape in its context,
// so it also lets go of its Go memory.
func (t *tape) discard() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.nodes {
		n.release()
	}
	for _, s := range t.segments {
		s.release()
	}
	t.closed, t.nodes, t.handles, t.buffers, t.segments = true, nil, nil, nil, nil
}
