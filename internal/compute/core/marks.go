package core

import (
	"math"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/autodiff"
)

// A tape sees only the ops of its own goroutines. To record any others would keep
// their inputs, also for a goroutine that merely serves the same weights. So instead
// each op, on whatever goroutine, marks its results by the marks of its inputs, and a
// tape can tell a value that left its sight from a constant.

// marks are what is known of where a buffer's values came from. They are immutable,
// hold no tensor, and go with the buffer.
type marks struct {
	list  []mark
	unset *unsetMode // see mode.go
	mode  modelMode

	spoiled string // see Spoil
}

// A mark says what some elements of a buffer are to a tape, until that closes.
type mark struct {
	tape   *tape
	role   role
	family uint64
	autodiff.Extent
}

var everything = autodiff.Extent{End: math.MaxInt}

type role uint8

const (
	parameter role = iota
	followed       // computed from the parameters, on the tape
	lost           // computed from the parameters, or changed, where the tape could not see it
	hidden         // computed from the inputs of a CustomGrad, by its own functions
)

func (c *contents) marks() *marks {
	if c.buffer == nil { // an argument that a plan does not read
		return nil
	}
	return (*marks)(atomic.LoadPointer(&c.buffer.Marks))
}

// changeMarks calls edit, perhaps more than once, with a copy of the marks that still matter.
func (c *contents) changeMarks(edit func(m *marks)) {
	for {
		old, next := c.marks(), new(marks)
		if old != nil {
			next.unset, next.mode, next.spoiled = old.unset, old.mode, old.spoiled
			for _, m := range old.list {
				if !m.tape.isClosed() {
					next.list = append(next.list, m)
				}
			}
		}
		if edit(next); len(next.list) == 0 && next.unset == nil && next.mode == 0 && next.spoiled == "" {
			next = nil
		}
		if atomic.CompareAndSwapPointer(&c.buffer.Marks, unsafe.Pointer(old), unsafe.Pointer(next)) {
			return
		}
	}
}

// hasMarks reports whether an op on c's buffer may have to mark its results.
func (c *contents) hasMarks() bool { m := c.marks(); return m != nil && m.matter() }

func (m *marks) matter() bool {
	return m.unset != nil || m.spoiled != "" || slices.ContainsFunc(m.list, func(m mark) bool { return !m.tape.isClosed() })
}

func (m mark) touches(c *contents) bool {
	return m.family == c.family && !m.tape.isClosed() && (m.Extent == everything || m.Overlaps(autodiff.ExtentOf(c.window())))
}

func (c *contents) isMarked(t *tape, r role) bool {
	all := c.marks()
	return all != nil && slices.ContainsFunc(all.list, func(m mark) bool { return m.tape == t && m.role == r && m.touches(c) })
}

// unseenBy reports whether c is lost or hidden to t, and which.
func (c *contents) unseenBy(t *tape) (role, bool) {
	if all := c.marks(); all != nil {
		for _, m := range all.list {
			if m.tape == t && m.role >= lost && m.touches(c) {
				return m.role, true
			}
		}
	}
	return 0, false
}

// with returns list with m, as part of a mark of the same kind if there is one.
func with(list []mark, m mark) []mark {
	for i := range list {
		if old := &list[i]; old.tape == m.tape && old.role == m.role && old.family == m.family {
			old.Extend(m.Extent)
			return list
		}
	}
	return append(list, m)
}

// markParameter also takes off what an update by hand passed on from a gradient.
func (t *tape) markParameter(o *Operand) {
	o.changeMarks(func(m *marks) {
		m.list, m.unset = with(m.list, mark{t, parameter, o.family, autodiff.ExtentOf(o.window())}), nil
	})
}

// succeed is called when c takes the place of a handle's old contents. If those were
// deferred, the marks that count are the ones that their ops gave when dispatched.
func (c *contents) succeed(old *contents) {
	if old.hollow() {
		atomic.StorePointer(&c.buffer.Marks, unsafe.Pointer(old.marks()))
	} else {
		c.raiseModelMode(old.modelMode())
		c.buffer.Name.CompareAndSwap(nil, old.buffer.Name.Load())
	}
}

// marking reports whether an op on these operands has anything to pass on.
func (e env) marking(in []Operand) bool {
	for i := range in {
		if in[i].hasMarks() {
			return e.ctx.Recorder() != unrecorded{}
		}
	}
	return false
}

// inherited returns the marks of a value that is computed from in, appended to list.
func (e env) inherited(list []mark, in []Operand, family uint64, where autodiff.Extent) (_ []mark, unset *unsetMode) {
	for i := range in {
		all := in[i].marks()
		if all == nil {
			continue
		}
		unset = all.unset.orNewer(unset)
		for _, m := range all.list {
			if !m.touches(&in[i].contents) {
				continue
			}
			if e.follows(m.tape) {
				m.role = followed
			} else if m.role != hidden {
				m.role = lost
			}
			list = with(list, mark{m.tape, m.role, family, where})
		}
	}
	return list, unset
}

// derive marks the results of an op, in buffers that nothing else can see yet.
func (e env) derive(out, in []Operand) { e.markResults(out, in, true) }

// Derive is for a planned pass, which has computed the whole of out from in without
// dispatching any op.
func Derive(out, in []Operand) { current().markResults(out, in, false) }

func (e env) markResults(out, in []Operand, withUnset bool) {
	if !e.marking(in) {
		return
	}
	for i := range out {
		if !out[i].DType.IsFloat() {
			continue
		}
		var room [4]mark
		list, unset := e.inherited(room[:0], in, out[i].family, everything)
		if !withUnset {
			unset = nil
		}
		var result *marks
		if own := tapeOf(e.recorder); own != nil && unset == nil && slices.Equal(list, own.marks.list) {
			result = own.marks
		} else if len(list) > 0 || unset != nil {
			result = &marks{list: append([]mark(nil), list...), unset: unset}
		}
		atomic.StorePointer(&out[i].buffer.Marks, unsafe.Pointer(result))
	}
}

// markWrite marks target, which has been written with something computed from in.
func (e env) markWrite(target *Operand, in []Operand) {
	if !target.DType.IsFloat() || target.Len() == 0 || !e.marking(in) && !e.marking([]Operand{*target}) {
		return
	}
	written, whole := autodiff.ExtentOf(target.window()), target.Bytes() == target.buffer.Size()
	added, unset := e.inherited(nil, in, target.family, written)
	target.changeMarks(func(all *marks) {
		if whole {
			all.unset = nil
			all.list = slices.DeleteFunc(all.list, func(m mark) bool { return e.follows(m.tape) && m.family == target.family })
		}
		all.unset = all.unset.orNewer(unset)
		for _, m := range all.list {
			if !e.follows(m.tape) && m.role == followed && m.touches(&target.contents) {
				all.list = with(all.list, mark{m.tape, lost, target.family, written})
			}
		}
		for _, m := range added {
			// Whatever another goroutine stores in a parameter, as a step does, is its new value.
			if !target.isMarked(m.tape, parameter) {
				all.list = with(all.list, m)
			}
		}
	})
}
