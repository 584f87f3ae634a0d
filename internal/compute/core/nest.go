package core

import (
	"iter"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// A nest is the recorder of a Grad inside another. Every level records every op, on a
// tape of its own, so none can mistake another's variables for its own. The backward
// pass of a level runs under the levels around it, to which it is just more ops.
//
// A level's lock may be held while that of an outer one is taken, never the reverse.
type nest struct {
	levels []Recorder // the innermost first
}

func (n *nest) RecorderName() string { return "Grad" }

func (n *nest) Record(o op.Op, in, out []Operand) {
	for _, r := range slices.Backward(n.levels) { // so that a snapshot finds the outputs
		r.Record(o, in, out)
	}
}

func (n *nest) Watches(name string, target *Operand, in []Operand) (watched bool) {
	for _, r := range n.levels { // each, since any may forbid the write
		watched = r.Watches(name, target, in) || watched
	}
	return watched
}

func (n *nest) RecordWrite(target, source *Operand) {
	for _, r := range n.levels {
		r.RecordWrite(target, source)
	}
}

func (n *nest) isClosed() bool { return !slices.ContainsFunc(n.levels, isOpen) }

func isOpen(r Recorder) bool {
	l, ends := r.(interface{ isClosed() bool })
	return !ends || !l.isClosed()
}

// nested returns the recorder of one or more levels.
func nested(levels []Recorder) Recorder {
	if len(levels) == 1 {
		return levels[0]
	}
	return &nest{levels}
}

// levels yields the recorders that a Grad or a Checkpoint goes inside, the innermost first.
func (e env) levels() iter.Seq[Recorder] {
	return func(yield func(Recorder) bool) {
		switch r := e.recorder.(type) {
		case *tape, *segment:
			yield(r)
		case *nest:
			for _, level := range r.levels {
				if isOpen(level) && !yield(level) {
					return
				}
			}
		}
	}
}

// tapes yields those that record e's ops, the innermost first.
func (e env) tapes() iter.Seq[*tape] {
	return func(yield func(*tape) bool) {
		for level := range e.levels() {
			if t := tapeOf(level); t != nil && !yield(t) {
				return
			}
		}
	}
}

// tapeOf returns nil unless r is one level of Grad.
func tapeOf(r Recorder) *tape {
	if s, ok := r.(*segment); ok {
		return s.tape
	}
	t, _ := r.(*tape)
	return t
}

// follows reports whether t records e's ops.
func (e env) follows(t *tape) bool {
	if n, ok := e.recorder.(*nest); ok {
		return slices.ContainsFunc(n.levels, func(r Recorder) bool { return tapeOf(r) == t })
	}
	return tapeOf(e.recorder) == t
}

// needsFirst reports whether r, which is told of an op once it has run, has a use for
// the values of its first input.
func needsFirst(r Recorder, o op.Op, in []Operand) bool {
	switch r := r.(type) {
	case *tape:
		return r.needsFirst(o, in)
	case *nest:
		return slices.ContainsFunc(r.levels, func(level Recorder) bool { return needsFirst(level, o, in) })
	case *segment, *tracer:
		return true
	}
	return false
}

// keep saves o for the backward pass. To the outer levels, which see that pass read
// it, the new handle stands for what o's does.
func (t *tape) keep(o *Operand) *saved {
	if t.tally != nil {
		t.tally.count(o)
		return nil
	}
	s := &saved{tensor: o.share(), version: o.version, tape: t}
	for _, outer := range t.outer {
		if outer.lock() {
			outer.recordView(op.Alias{}, o, &Operand{contents: o.contents, serial: s.tensor.Serial()})
			outer.mu.Unlock()
		}
	}
	t.journal.offer(s)
	return s
}

// An outer level has recorded the ops of an inner one's Checkpoint as they first ran. It must
// not record them again when they are replayed, since a replay knows nothing of Detach. So it
// is told what each recomputed value stands for.

// snapshot returns a part that stands for what o does now, whatever is written to that later.
func (t *tape) snapshot(o *Operand) part {
	if !t.lock() {
		return part{}
	}
	defer t.mu.Unlock()
	source := t.read(o)
	if source.Variable == nil {
		return source
	}
	specs, copied := []array.Spec{o.Spec}, autodiff.NewPart(op.Window{Shape: o.Shape, Strides: array.DenseStrides(o.Shape)})
	t.add(&node{Step: autodiff.Step{Name: "Checkpoint", Rule: op.Alias{}, In: specs, Out: specs, Sources: []part{source}, Results: []part{copied}}, device: o.buffer.Device()})
	return copied
}

// restate makes a recomputed value stand for the snapshots of the one that was dropped.
func (e env) restate(s *saved, outer []*tape) {
	c := *s.tensor.contents()
	if c.Repeats() {
		s.version -= c.buffer.Version()
		s.tensor = e.applyLast(op.Clone{}, []*Tensor{s.tensor}, 0)
		c = *s.tensor.contents()
		s.version += c.buffer.Version()
	}
	old := s.tensor
	defer old.Free()
	c.family = lastFamily.Add(1)
	s.tensor = c.share()
	for i, t := range outer {
		if source := s.later.outer[i]; source.Variable != nil && t.lock() {
			t.write(&c, source, "")
			t.mu.Unlock()
			c.changeMarks(func(all *marks) { all.list = with(all.list, mark{t, followed, c.family, everything}) })
		}
	}
}
