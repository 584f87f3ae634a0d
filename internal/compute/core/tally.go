package core

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A Tally counts what a Grad would keep for its backward pass, and keeps none of it.
type Tally struct {
	tape    *tape
	before  uint64         // the last buffer that is no activation
	counted map[Stamp]bool // since a result may take the place of what a Grad would have kept
	steps   []Step
}

// A Step is an op, other than a view, that ran under a Tally.
type Step struct {
	Result uint64 // the ID of its buffer
	Weight uint64 // that of a weight which it read, or 0
	Saved  int64  // bytes that no earlier step keeps
}

// Run calls f as Grad would, and returns its steps. The parameters are floats.
func (y *Tally) Run(name string, params []*Tensor, f func()) []Step {
	t := newTape(name, len(params))
	t.journal, t.tally = joinJournal(nil), y
	defer t.discard()
	*y = Tally{tape: t, before: pool.LastBufferID(), counted: map[Stamp]bool{}}
	for i, p := range params {
		t.addParameter(i, p)
	}
	defer callctx.Bind(callctx.Current().WithRecorder(t)).Restore()
	f()
	t.mu.Lock()
	defer t.mu.Unlock()
	return y.steps[:len(y.steps):len(y.steps)]
}

// Steps returns how many there have been.
func (y *Tally) Steps() int {
	y.tape.mu.Lock()
	defer y.tape.mu.Unlock()
	return len(y.steps)
}

func (y *Tally) step(out []Operand) {
	s := Step{Result: out[0].buffer.ID()}
	if at := out[0].buffer.Made; at.Reads {
		s.Weight = at.Weight
	}
	y.steps = append(y.steps, s)
}

func (y *Tally) count(o *Operand) {
	if o.buffer.ID() > y.before && !y.counted[o.Stamp()] && len(y.steps) > 0 {
		y.counted[o.Stamp()] = true
		y.steps[len(y.steps)-1].Saved += o.buffer.Size()
	}
}
