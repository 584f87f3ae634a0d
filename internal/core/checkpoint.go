package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/pool"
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
	cells   map[uint64]*cell // the current one for each buffer, by ID
	all     []*cell
	steps   []step
	wanted  []*deferred
	waiting int // of those wanted, how many have not been cancelled
}

// A cell is a buffer that the segment reads: either one that it made, and can
// make again, or one from outside, which it holds.
type cell struct {
	tensor  *Tensor // on the buffer, while there is one
	outside bool
	version uint64 // that the buffer has when the segment has seen all writes to it
	writes  int

	lastUse int // the last step that needs it, from 1; 0 if none does
}

// A place is a view of a cell.
type place struct {
	cell *cell
	view array.View
}

// A step is an op, or else a write of its one input into target.
type step struct {
	op     op.Op
	device *pool.Device
	in     []place
	out    []*cell
	target place
}

// A deferred is a saved value that the segment has yet to recompute.
type deferred struct {
	segment *segment
	saved   *saved // nil once cancelled
	place   place
	writes  int // to the cell when the value was saved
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
	s := &segment{tape: t, cells: map[uint64]*cell{}}
	t.segments = append(t.segments, s)
	return s
}

// known returns o's cell, unless the buffer is new or was written unseen.
func (s *segment) known(o *Operand) *cell {
	if c := s.cells[o.buffer.ID()]; c != nil && c.version == o.version {
		return c
	}
	return nil
}

func (s *segment) addCell(o *Operand, c *cell) *cell {
	c.version = o.version
	s.cells[o.buffer.ID()], s.all = c, append(s.all, c)
	return c
}

func (s *segment) placeOf(o *Operand) place {
	c := s.known(o)
	if c == nil {
		c = s.addCell(o, &cell{outside: true, tensor: o.share()})
	}
	p := place{c, o.View}
	p.view.Base = nil
	return p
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
	if _, isView := o.(op.Viewer); !isView { // a place has its own layout
		next := step{op: o, device: out[0].buffer.Device()}
		for i := range in {
			next.in = append(next.in, s.placeOf(&in[i]))
		}
		for i := range out {
			next.out = append(next.out, s.addCell(&out[i], &cell{}))
		}
		s.steps = append(s.steps, next)
	}
	s.record(o, in, out, s.save)
}

func (s *segment) save(o *Operand) *saved {
	c := s.known(o)
	if c == nil || c.outside {
		return keep(o)
	}
	d := &deferred{segment: s, place: s.placeOf(o), writes: c.writes}
	d.saved = &saved{later: d}
	s.wanted = append(s.wanted, d)
	s.waiting++
	return d.saved
}

// made returns o's cell if the segment is recording and can make it again.
func (s *segment) made(o *Operand) *cell {
	if c := s.known(o); c != nil && !c.outside && !s.closed.Load() {
		return c
	}
	return nil
}

func (s *segment) Watches(name string, target *Operand, in []Operand) bool {
	if s.follows(name, target, in) {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.made(target) != nil
}

func (s *segment) RecordWrite(target, source *Operand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.made(target); c != nil {
		s.steps = append(s.steps, step{in: []place{s.placeOf(source)}, target: s.placeOf(target)})
		c.version += versionsPerWrite
		c.writes++
	}
	if !s.closed.Load() {
		s.recordWrite(target, source)
	}
}

// end lets go of whatever recomputing will not need.
func (s *segment) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended, s.cells = true, nil; !s.closed.Load() {
		s.plan()
	}
}

// plan drops the steps that no wanted value depends on, and finds each cell's
// last use.
func (s *segment) plan() {
	for _, c := range s.all {
		c.lastUse = 0
	}
	for _, d := range s.wanted {
		if d.saved != nil {
			d.place.cell.lastUse = len(s.steps) + 1
		}
	}
	for i, st := range slices.Backward(s.steps) {
		needed := func(c *cell) bool { return c != nil && c.lastUse > 0 }
		if !needed(st.target.cell) && !slices.ContainsFunc(st.out, needed) {
			s.steps[i] = step{}
			continue
		}
		for _, p := range st.in {
			p.cell.lastUse = max(p.cell.lastUse, i+1)
		}
	}
	for _, c := range s.all {
		if c.lastUse == 0 {
			c.tensor.Free()
		}
	}
}

// replay recomputes every wanted value.
func (s *segment) replay(e env) {
	defer s.release()
	s.plan()
	for i, st := range s.steps {
		if st.op == nil && st.target.cell == nil {
			continue
		}
		st.run(e)
		for _, c := range st.out {
			if c.lastUse == 0 {
				c.tensor.Free()
			}
		}
		for _, p := range st.in {
			if p.cell.lastUse == i+1 {
				p.cell.tensor.Free()
			}
		}
	}
	for _, d := range s.wanted {
		if d.saved != nil {
			// The version of a fresh buffer counts only the writes replayed on it.
			d.saved.tensor, d.saved.version = d.place.open(), uint64(d.writes)*versionsPerWrite
		}
	}
}

func (p place) open() *Tensor {
	c := *p.cell.tensor.contents()
	p.view.Base = c.Base
	c.View = p.view
	return c.share()
}

func (st step) run(e env) {
	in := make([]*Tensor, len(st.in))
	defer FreeAll(in)
	for i, p := range st.in {
		in[i] = p.open()
	}
	if st.op == nil {
		target := st.target.open()
		defer target.Free()
		e.assign("Checkpoint", target, in[0])
	} else {
		for i, t := range e.applyAll(st.device, st.op, in) {
			st.out[i].tensor = t
		}
	}
	for _, p := range st.in {
		if c := p.cell; c.outside && c.tensor.contents().buffer.Version() != c.version {
			panic(changedInPlace("Checkpoint", p.view.Spec))
		}
	}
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
	for _, c := range s.all {
		c.tensor.Free()
	}
	s.all, s.steps, s.wanted = nil, nil, nil
}
