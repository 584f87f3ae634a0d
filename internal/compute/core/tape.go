package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A tape is the record of one call of Grad. It knows values by their buffers, and
// keeps their gradients itself, so any number of tapes can follow the same
// parameters at once.
type tape struct {
	name  string // of the call
	marks *marks // of an op's result that only this tape follows

	outer   []*tape // those of the Grads that this one is inside
	locates bool    // under DetectNaN
	journal *journal
	tally   *Tally // if it only counts what it would save

	latch
	used       bool // an op has read a parameter, if only to detach it
	ranAhead   bool // see GradientsAhead
	nodes      []*node
	variables  map[Kin]*variable
	parameters map[uint64][]listed  // by buffer
	leaves     map[handleID]part    // the parameters, and the views made of them since
	lost       map[*variable]unseen // stand for tensors that it did not see made
	segments   []*segment
	casts      map[Kin]cast // by their sources
	modes
}

type (
	variable = autodiff.Variable
	part     = autodiff.Part
)

// unseen describes a tensor that is lost or hidden.
type unseen struct {
	array.Spec
	role role
}

// listed is a parameter as Grad was given it. It has no count on the buffer.
type listed struct {
	contents
	leaf part
}

// A handleID changes if a handle is given other contents.
type handleID struct{ serial, buffer uint64 }

func (o *Operand) handleID() handleID { return handleID{o.serial, o.buffer.ID()} }

func (c *contents) kin() Kin { return Kin{c.buffer.ID(), c.family} }

func (c *contents) window() op.Window { return op.WindowOf(&c.View) }

// A node is a step, with what was kept for it.
type node struct {
	autodiff.Step
	device            *pool.Device
	savedIn, savedOut []*saved
	amends            bool   // it writes to a variable that an earlier node made
	unsetLayer        string // see mode.go
	place             string // where it ran, under DetectNaN
	at                whereabouts
}

// A saved value is kept for a node's gradient, or else will be recomputed.
type saved struct {
	tensor  *Tensor
	version uint64
	later   *dropped // under a Checkpoint

	// A shortage may drop one that has a tape. These and the tensor are then under the journal's lock, unless it is lent.
	tape     *tape
	at       int    // how many ops had run before it was saved
	value    *value // that stands in for the tensor
	lent     bool
	unlisted bool // it is no longer in the journal's jottings
}

func newTape(name string, parameters int) *tape {
	t := &tape{
		name: name, nodes: make([]*node, 0, 8),
		variables: map[Kin]*variable{}, lost: map[*variable]unseen{}, modes: modes{unset: map[uint64]string{}},
		parameters: make(map[uint64][]listed, parameters), leaves: make(map[handleID]part, parameters),
	}
	t.marks = &marks{list: []mark{{tape: t, role: followed, Extent: everything}}}
	return t
}

func (t *tape) RecorderName() string { return t.name }

func (t *tape) holdsParameter(buffer uint64) bool { return t.parameters[buffer] != nil }

// read returns what o stands for now.
func (t *tape) read(o *Operand) part {
	if o.Len() == 0 {
		return part{}
	}
	window := o.window()
	if role, ok := o.unseenBy(t); ok {
		p := autodiff.NewPart(window)
		t.lost[p.Variable] = unseen{o.Spec, role}
		return p
	}
	if p, ok := t.leaves[o.handleID()]; ok {
		return p
	}
	v := t.variables[o.kin()]
	if v == nil {
		v = t.join(o)
	}
	if v == nil || !v.Overlaps(autodiff.ExtentOf(window)) {
		return part{}
	}
	v.Extend(autodiff.ExtentOf(window))
	return part{Variable: v, Window: window}
}

// join is for a view of parameters that the tape did not see made. It returns the
// variable that they make up, as if each had been written in its place, or nil.
func (t *tape) join(view *Operand) *variable {
	all := t.parameters[view.buffer.ID()]
	if all == nil {
		return nil
	}
	for i := range all {
		if p := &all[i]; p.family == view.family {
			t.write(&p.contents, p.leaf, "")
		}
	}
	return t.variables[view.kin()]
}

// write makes target's elements stand for source from now on.
func (t *tape) write(target *contents, source part, unsetLayer string) {
	if target.Len() == 0 {
		return
	}
	window := target.window()
	v, written := t.variables[target.kin()], autodiff.ExtentOf(window)
	if v != nil && written.End-written.Start == target.Len() && written.Contains(v.Extent) {
		v = nil
		delete(t.variables, target.kin())
	}
	if source.Variable == nil && (v == nil || !v.Overlaps(written)) {
		return
	}
	amends := v != nil
	if !amends {
		v = &variable{Extent: written}
		t.variables[target.kin()] = v
	}
	v.Extend(written)
	specs := []array.Spec{target.Spec}
	t.add(&node{
		Step:   autodiff.Step{Name: "Assign", Rule: op.Alias{}, In: specs, Out: specs, Sources: []part{source}, Results: []part{{Variable: v, Window: window}}},
		device: target.buffer.Device(), amends: amends, unsetLayer: unsetLayer,
	})
}

func (t *tape) Record(o op.Op, in, out []Operand) {
	if t.lock() {
		defer t.mu.Unlock()
		t.record(o, in, out, t.keep)
	}
}

// needsFirst reports whether the buffer of an op's first input holds a parameter,
// or would be saved for the op's gradient.
func (t *tape) needsFirst(o op.Op, in []Operand) bool {
	if !t.lock() {
		return false
	}
	defer t.mu.Unlock()
	saves := savedFor(t.ruleOf(o), len(in), func(i int) bool { return t.read(&in[i]).Variable != nil })
	for i := range in {
		if saves.HasInput(i) && in[i].buffer == in[0].buffer {
			return true
		}
	}
	return t.holdsParameter(in[0].buffer.ID())
}

func (t *tape) ruleOf(o op.Op) op.Differentiable { return autodiff.RuleOf(o, t.outer != nil) }

// savedFor returns what a rule, which may be nil, reads for the gradients of the needed inputs.
func savedFor(rule op.Differentiable, inputs int, needed func(int) bool) (saves op.Saved) {
	for i := range inputs {
		if rule != nil && needed(i) {
			saves |= rule.Saves(i)
		}
	}
	return saves
}

func (t *tape) record(o op.Op, in, out []Operand, save func(*Operand) *saved) {
	for i := 0; i < len(in) && !t.used; i++ {
		t.used = t.holdsParameter(in[i].buffer.ID())
	}
	if viewer, ok := o.(op.Viewer); ok {
		t.recordView(viewer, &in[0], &out[0])
		return
	}
	if t.note(o, in, out); t.tally != nil {
		t.tally.step(out)
	}
	var sources []part
	if slices.ContainsFunc(out, func(o Operand) bool { return o.DType.IsFloat() }) {
		for i := range in {
			if p := t.read(&in[i]); p.Variable != nil {
				if sources == nil {
					sources = make([]part, len(in), len(in)+len(out)) // and then the results
				}
				sources[i] = p
			}
		}
	}
	unsetLayer := t.passUnset(in, out, sources == nil && len(in) == 1)
	if sources == nil {
		return
	}

	n := &node{Step: autodiff.Step{Name: o.Name(), Sources: sources, Results: sources[len(in):cap(sources)]}, device: in[0].buffer.Device(), unsetLayer: unsetLayer}
	n.Rule, n.at = t.ruleOf(o), whereabouts(out[0].buffer.Made)
	saves := savedFor(n.Rule, len(in), func(i int) bool { return sources[i].Variable != nil })
	specs := make([]array.Spec, len(in)+len(out))
	n.In, n.Out = specs[:len(in):len(in)], specs[len(in):]
	n.savedIn, n.savedOut = describe(n.In, in, saves.HasInput, save), describe(n.Out, out, saves.HasOutput, save)
	for i := range out {
		if out[i].DType.IsFloat() {
			n.Results[i] = autodiff.NewPart(out[i].window())
			t.variables[out[i].kin()] = n.Results[i].Variable
		}
	}
	t.add(n)
}

func (t *tape) add(n *node) {
	if t.locates {
		n.place = place()
	}
	t.nodes = append(t.nodes, n)
}

// recordView remembers which parameter a view was made of, since several may share
// its elements. Detach needs nothing: its result is of a new family.
func (t *tape) recordView(viewer op.Viewer, in, out *Operand) {
	if in.family != out.family {
		return
	}
	if layer := t.unset[in.serial]; layer != "" {
		t.unset[out.serial] = layer
	}
	p, ok := t.leaves[in.handleID()]
	if !ok || out.Len() == 0 {
		return
	}
	if strides, offset, ok := viewer.View(array.View{Spec: in.Spec, Strides: p.Window.Strides, Offset: p.Window.Offset}, out.Shape); ok {
		t.leaves[out.handleID()] = part{Variable: p.Variable, Window: op.Window{Shape: out.Shape, Strides: strides, Offset: offset}}
	}
}

func specsOf(operands []Operand) []array.Spec {
	return lists.Map(operands, func(o Operand) array.Spec { return o.Spec })
}

// describe sets the operands' specs, and saves those that are wanted.
func describe(specs []array.Spec, operands []Operand, wanted func(int) bool, save func(*Operand) *saved) (kept []*saved) {
	for i := range operands {
		if specs[i] = operands[i].Spec; wanted(i) {
			if kept == nil {
				kept = make([]*saved, len(operands))
			}
			kept[i] = save(&operands[i])
		}
	}
	return kept
}

func (t *tape) Watches(name string, target *Operand, in []Operand) bool {
	if !target.DType.IsFloat() || !t.lock() {
		return false
	}
	defer t.mu.Unlock()
	if t.tally == nil && slices.ContainsFunc(t.parameters[target.buffer.ID()], func(p listed) bool { return p.family == target.family }) {
		panic(errs.Errorf(name, errs.ErrGrad, "cannot change a parameter (shape %v) in place inside Grad; change it before or after, or work on a Clone", target.Shape))
	}
	return t.variables[target.kin()] != nil || slices.ContainsFunc(in, func(o Operand) bool { return t.read(&o).Variable != nil })
}

func (t *tape) RecordWrite(target, source *Operand) {
	if t.lock() {
		defer t.mu.Unlock()
		t.noteWrite(target, source)
		t.write(&target.contents, t.read(source), t.unset[source.serial])
	}
}

// release frees what the node saved and the gradients of the variables that it made.
func (n *node) release() {
	for _, list := range [][]*saved{n.savedIn, n.savedOut} {
		for _, s := range list {
			s.release()
		}
	}
	n.forget()
	*n = node{}
}

// forget frees the gradients of the variables that the node made.
func (n *node) forget() {
	for _, p := range n.Results {
		if p.Variable != nil && !n.amends {
			p.Free((*machine)(nil))
		}
	}
}

func (s *saved) release() {
	if s == nil {
		return
	}
	if s.tape != nil {
		s.tape.journal.withdraw(s)
	}
	s.tensor.Free()
	if d := s.later; d != nil { // the last one takes the segment with it
		if s.later, d.segment.waiting = nil, d.segment.waiting-1; d.segment.waiting == 0 {
			d.segment.release()
		}
	}
}

// discard frees everything. A goroutine's context or a buffer's marks may still have
// the tape, so it also lets go of its Go memory.
func (t *tape) discard() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range t.nodes {
		n.release()
	}
	for _, s := range t.segments {
		s.release()
	}
	t.closed.Store(true)
	t.journal.leave()
	t.casts = nil
	t.nodes, t.variables, t.parameters, t.leaves, t.segments, t.lost, t.unset = nil, nil, nil, nil, nil, nil, nil
}
