package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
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
	levels := slices.Collect(e.levels())
	for i, level := range levels {
		if s := newSegment(level); s != nil {
			defer s.end()
			levels[i] = s
		}
	}
	if levels != nil {
		defer callctx.Bind(e.ctx.WithRecorder(nested(levels))).Restore()
	}
	f()
}

// A segment is the recorder of one Checkpoint, for one level of Grad. Its tape's lock guards it.
type segment struct {
	*tape
	graph   ir.Graph
	inputs  []*saved         // for each of the graph's arguments
	made    map[uint64]*cell // by buffer; nil once f has returned
	wanted  []*saved
	waiting int // of those wanted, how many have not been released
}

// A cell is a buffer that the segment made, and can make again.
type cell struct {
	value   *ir.Value // all of it, after the last write
	version uint64    // that the buffer has when the segment has seen all writes to it
}

// A dropped is how to recompute a saved value.
type dropped struct {
	segment *segment
	cell    *cell
	view    array.View
	outer   []part // what it stood for to each of the tape's outer ones
}

// newSegment returns nil if there is nothing to do: there is no Grad, or an
// enclosing Checkpoint already recomputes everything.
func newSegment(level Recorder) *segment {
	t := tapeOf(level)
	if t == nil || !t.lock() {
		return nil
	}
	defer t.mu.Unlock()
	if outer, ok := level.(*segment); ok && outer.made != nil {
		return nil
	}
	s := &segment{tape: t, made: map[uint64]*cell{}}
	t.segments = append(t.segments, s)
	return s
}

// cellOf returns nil if o's buffer is from outside, or was written unseen.
func (s *segment) cellOf(o *Operand) *cell {
	if c := s.made[o.buffer.ID()]; c != nil && c.version == o.version {
		return c
	}
	return nil
}

func (s *segment) valueOf(o Operand) *ir.Value {
	if c := s.cellOf(&o); c != nil {
		return s.graph.Window(c.value, &o.View)
	}
	s.inputs = append(s.inputs, s.keep(&o))
	return s.graph.Argument(o.Spec)
}

func (s *segment) Record(o op.Op, in, out []Operand) {
	if !s.lock() {
		return
	}
	defer s.mu.Unlock()
	if _, isView := o.(op.Viewer); !isView && s.made != nil { // valueOf goes by the layout
		values, again := lists.Map(in, s.valueOf), o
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
		return s.keep(o)
	}
	later := &saved{version: c.version, later: &dropped{s, c, o.View, lists.Map(s.outer, func(t *tape) part { return t.snapshot(o) })}}
	s.wanted, s.waiting = append(s.wanted, later), s.waiting+1
	return later
}

func (s *segment) Watches(name string, target *Operand, in []Operand) bool {
	if s.tape.Watches(name, target, in) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cellOf(target) != nil
}

func (s *segment) RecordWrite(target, source *Operand) {
	if s.lock() {
		if c := s.cellOf(target); c != nil {
			c.value, c.version = s.graph.Insert(c.value, &target.View, s.valueOf(*source)), c.version+versionsPerWrite
		}
		s.mu.Unlock()
	}
	s.tape.RecordWrite(target, source)
}

// end lets go of whatever recomputing will not need.
func (s *segment) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.made = nil; !s.isClosed() {
		s.needs()
	}
}

// needs returns the values that are still wanted, and frees the inputs that they do not depend on.
func (s *segment) needs() []*ir.Value {
	s.wanted = slices.DeleteFunc(s.wanted, func(w *saved) bool { return w.later == nil })
	wanted := lists.Map(s.wanted, func(w *saved) *ir.Value { return s.graph.Window(w.later.cell.value, &w.later.view) })
	_, uses := ir.Schedule(nil, wanted)
	for i, v := range s.graph.Arguments {
		if uses[v] == 0 {
			s.inputs[i].release()
			s.inputs[i] = nil
		}
	}
	return wanted
}

// recompute makes every wanted value.
func (s *segment) recompute() {
	defer s.release()
	wanted, known := s.needs(), map[*ir.Value]op.Value{}
	borrow(s.inputs)
	for i, input := range s.inputs {
		if input != nil {
			known[s.graph.Arguments[i]] = input.tensor
		}
	}
	checkUnchanged("Checkpoint", s.inputs)
	unseen := env{ctx: callctx.Current()}
	for i, t := range tensorsOf(ir.Evaluate(&machine{env: unseen}, known, nil, wanted)) {
		// A value that was written to after it was saved is as stale as without a Checkpoint.
		w := s.wanted[i]
		w.tensor, w.version = t, t.contents().buffer.Version()-(w.later.cell.version-w.version)
	}
	checkUnchanged("Checkpoint", s.inputs)
	for i := 0; i < len(s.wanted) && s.outer != nil; i++ {
		unseen.restate(s.wanted[i], s.outer)
	}
}

func (s *segment) release() {
	for _, input := range s.inputs {
		input.release()
	}
	s.graph, s.inputs, s.wanted = ir.Graph{}, nil, nil
}
