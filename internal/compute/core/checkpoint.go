package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// Checkpoint calls f, once. Under Grad, what f computes is not kept for the
// backward pass, which runs f's recorded ops again instead. Since f itself is
// not called again, its random draws are the same, and its effects on anything
// else, such as running statistics, happen once.
func Checkpoint(f func()) {
	e := current()
	r, ok := e.recorder.(gradRecorder)
	if !ok {
		f()
		return
	}
	s := newSegment(r)
	if s == nil {
		f()
		return
	}
	defer s.end()
	defer callctx.Bind(e.ctx.WithRecorder(s)).Restore()
	f()
}

// A segment is the recorder of one Checkpoint. Its tape's lock guards it.
type segment struct {
	*tape
	ended   bool
	graph   ir.Graph
	inputs  []*saved         // for each of the graph's arguments
	made    map[uint64]*cell // by buffer
	wanted  []*deferred
	waiting int // of those wanted, how many have not been cancelled
}

// A cell is a buffer that the segment made, and can make again.
type cell struct {
	value   *ir.Value // all of it, after the last write
	version uint64    // that the buffer has when the segment has seen all writes to it
}

// A deferred is a saved value that the segment has yet to recompute.
type deferred struct {
	segment *segment
	saved   *saved // nil once cancelled
	cell    *cell
	view    array.View
	version uint64 // of the cell when the value was saved
}

// newSegment returns nil if there is nothing to do: Grad is over, or an
// enclosing Checkpoint already recomputes everything.
func newSegment(r gradRecorder) *segment {
	t := r.open()
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if outer, ok := r.(*segment); t.closed.Load() || ok && !outer.ended {
		return nil
	}
	s := &segment{tape: t, made: map[uint64]*cell{}}
	t.segments = append(t.segments, s)
	return s
}

// cellOf returns nil if o's buffer is from outside, or was written unseen.
func (s *segment) cellOf(o *Operand) *cell {
	if c := s.made[o.buffer.ID()]; c != nil && c.version == o.version && !s.closed.Load() {
		return c
	}
	return nil
}

func (s *segment) valueOf(o *Operand) *ir.Value {
	if c := s.cellOf(o); c != nil {
		return s.graph.Window(c.value, &o.View)
	}
	s.inputs = append(s.inputs, keep(o))
	return s.graph.Argument(o.Spec)
}

func (s *segment) Record(o op.Op, in, out []Operand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return
	}
	if s.ended {
		s.record(o, in, out, keep)
		return
	}
	if _, isView := o.(op.Viewer); !isView { // valueOf goes by the layout
		values, again := make([]*ir.Value, len(in)), o
		for i := range in {
			values[i] = s.valueOf(&in[i])
		}
		if len(in) == 0 {
			again = placed{o, out[0].buffer.Device()}
		}
		for i, v := range s.graph.Append(again, values, specsOf(out)...) {
			s.made[out[i].buffer.ID()] = &cell{v, out[i].version}
		}
	}
	s.record(o, in, out, s.save)
}

func (s *segment) save(o *Operand) *saved {
	c := s.cellOf(o)
	if c == nil {
		return keep(o)
	}
	d := &deferred{segment: s, cell: c, view: o.View, version: c.version}
	d.saved = &saved{later: d}
	s.wanted = append(s.wanted, d)
	s.waiting++
	return d.saved
}

func (s *segment) Watches(name string, target *Operand, in []Operand) bool {
	if s.follows(name, target, in) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cellOf(target) != nil
}

func (s *segment) RecordWrite(target, source *Operand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.cellOf(target); c != nil {
		c.value, c.version = s.graph.Insert(c.value, &target.View, s.valueOf(source)), c.version+versionsPerWrite
	}
	if !s.closed.Load() {
		s.recordWrite(target, source)
	}
}

// end lets go of whatever recomputing will not need.
func (s *segment) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended, s.made = true, nil; !s.closed.Load() {
		s.needs()
	}
}

// needs returns the values that are still wanted, and frees the inputs that they do not depend on.
func (s *segment) needs() (wanted []*ir.Value) {
	s.wanted = slices.DeleteFunc(s.wanted, func(d *deferred) bool { return d.saved == nil })
	for _, d := range s.wanted {
		wanted = append(wanted, s.graph.Window(d.cell.value, &d.view))
	}
	read := map[*ir.Value]bool{}
	for _, n := range ir.Needed(s.graph.Nodes, wanted) {
		for _, v := range n.In {
			read[v] = true
		}
	}
	for i, v := range s.graph.Arguments {
		if !read[v] && s.inputs[i] != nil {
			s.inputs[i].tensor.Free()
			s.inputs[i] = nil
		}
	}
	return wanted
}

// recompute makes every wanted value.
func (s *segment) recompute() {
	defer s.release()
	wanted, known := s.needs(), map[*ir.Value]op.Value{}
	for i, input := range s.inputs {
		if input != nil {
			known[s.graph.Arguments[i]] = input.tensor
		}
	}
	checkUnchanged("Checkpoint", s.inputs)
	for i, t := range tensorsOf(ir.Evaluate(&machine{env: env{ctx: callctx.Current()}}, known, nil, wanted)) {
		// A value that was written to after it was saved is as stale as without a Checkpoint.
		d := s.wanted[i]
		d.saved.tensor, d.saved.version = t, t.contents().buffer.Version()-(d.cell.version-d.version)
	}
	checkUnchanged("Checkpoint", s.inputs)
}

// cancel withdraws the wish for a value. The last one takes the segment with it.
func (d *deferred) cancel() {
	if d.saved == nil {
		return
	}
	d.saved = nil
	if d.segment.waiting--; d.segment.waiting == 0 {
		d.segment.release()
	}
}

func (s *segment) release() {
	for _, input := range s.inputs {
		if input != nil {
			input.tensor.Free()
		}
	}
	s.graph, s.inputs, s.wanted = ir.Graph{}, nil, nil
}
