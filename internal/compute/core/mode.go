package core

import (
	"cmp"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
)

// A layer such as dropout, if nobody chose whether it is training, tells the tape its
// result. If the loss depends on that, Grad marks the gradients. The mark passes to
// whatever is computed from them, and an optimiser refuses it.

// modes is a tape's part in that.
type modes struct {
	unset           map[uint64]string // the layer, by the serial of a handle on its result
	awaited, chosen bool              // of any parameter
}

// A modelMode is what is known of the model that a parameter belongs to.
type modelMode uint8

const (
	modeAwaited modelMode = 1 + iota
	modeChosen
)

func (c *contents) modelMode() modelMode {
	if m := c.marks(); m != nil {
		return m.mode
	}
	return 0
}

// raiseModelMode does nothing to nil contents, which are a freed tensor's.
func (c *contents) raiseModelMode(mode modelMode) {
	if c != nil && c.modelMode() < mode {
		c.changeMarks(func(m *marks) { m.mode = max(m.mode, mode) })
	}
}

// An unsetMode is the mark of one Grad's gradients.
type unsetMode struct {
	layer  string
	before string // the call that the mode should have been set before
	number uint64 // rises with each
}

// The numbers of the newest unsetMode, of the newest that was refused, and of the
// newest that was refused before a mode was set.
var lastUnset, lastRefused, lastHeeded atomic.Uint64

// orNewer returns the newer of two marks, either of which may be nil. One whose
// error has been heeded passes no further, or it would stay in a running sum for good.
func (u *unsetMode) orNewer(other *unsetMode) *unsetMode {
	if u == nil || u.number <= lastHeeded.Load() || other != nil && other.number > u.number {
		return other
	}
	return u
}

// AwaitMode notes that t's model has a mode of its own, which may never have been set.
func (t *Tensor) AwaitMode() { t.now.Load().raiseModelMode(modeAwaited) }

// ChooseMode notes that the mode of a model with these tensors has been set.
func ChooseMode(tensors []*Tensor) {
	for _, t := range tensors {
		t.now.Load().raiseModelMode(modeChosen)
	}
	if callctx.Dry() == nil {
		lastHeeded.Store(lastRefused.Load())
	}
}

func (m *modes) noteParameter(p *Operand) {
	mode := p.modelMode()
	m.awaited, m.chosen = m.awaited || mode == modeAwaited, m.chosen || mode == modeChosen
}

// UnderGrad reports whether a Grad records the caller's ops, so that it pays to keep what
// their gradients need.
func UnderGrad() bool {
	for range current().tapes() {
		return true
	}
	return false
}

// ModeAwaited reports whether the caller runs under a Grad for a model that has a
// mode of its own, and no part of which was ever given one.
func ModeAwaited() bool {
	awaited, chosen := false, false
	for t := range current().tapes() {
		awaited, chosen = awaited || t.awaited, chosen || t.chosen
	}
	return awaited && !chosen
}

// NoteUnsetMode tells a Grad or a Trace, if there is one, that y is the result of a layer whose
// mode was never set. A layer with weights is passed over if no gradient can pass
// through it, since then it is frozen on purpose.
func NoteUnsetMode(y *Tensor, layer string, hasWeights bool) {
	if t := current().tracer(); t != nil && t.lock() {
		if hasWeights {
			t.UnsetWeights = layer
		} else {
			t.UnsetLayer = layer
		}
		t.mu.Unlock()
	}
	for t := range current().tapes() {
		t.noteUnsetMode(y, layer, hasWeights)
	}
}

func (t *tape) noteUnsetMode(y *Tensor, layer string, hasWeights bool) {
	o := y.pin(layer)
	defer o.buffer.Release()
	if t.lock() {
		defer t.mu.Unlock()
		if !hasWeights || t.read(&o).Variable != nil {
			t.unset[o.serial] = layer
		}
	}
}

// passUnset returns the layer that an op's inputs came from, or "". If carry is set, the
// op has no node to note that, and its results stand in for the layer's.
func (m *modes) passUnset(in, out []Operand, carry bool) (layer string) {
	if len(m.unset) == 0 {
		return ""
	}
	for i := range in {
		layer = cmp.Or(layer, m.unset[in[i].serial])
	}
	for i := range out {
		if carry && layer != "" {
			m.unset[out[i].serial] = layer
		} else {
			delete(m.unset, out[i].serial) // the handle may be an input's
		}
	}
	return layer
}

// MarkUnset marks a Grad's gradients with the layer that they came through, or with
// none, whatever the values that they were computed from.
func MarkUnset(grads []*Tensor, layer, before string) {
	var unset *unsetMode
	if layer != "" {
		unset = &unsetMode{layer, before, lastUnset.Add(1)}
	}
	for _, g := range grads {
		if c := g.contents(); unset != nil || c.marks() != nil {
			c.changeMarks(func(m *marks) { m.unset = unset })
		}
	}
}

// RefuseUnsetMode panics if grad came through a layer whose mode was never set.
func RefuseUnsetMode(name string, grad *Tensor) {
	var m *marks
	if c := grad.now.Load(); c != nil {
		m = c.marks()
	}
	if m == nil || m.unset == nil {
		return
	}
	if callctx.Dry() == nil {
		lastRefused.Store(lastUnset.Load())
	}
	panic(errs.Errorf(name, errs.ErrGrad,
		"the gradients came through %s whose mode was never set; before %s, call nn.SetTraining(model, true) to train with it, "+
			"or nn.SetTraining(model, false) to use it as for inference", m.unset.layer, m.unset.before))
}
