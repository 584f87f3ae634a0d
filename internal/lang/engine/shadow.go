package engine

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// A Shadow is the slots of a dry run. Under the run's call context each slot stands for one of
// these, so the same code can run for the session on one goroutine, and for the run on another.
type Shadow struct {
	// Vet returns the func value to call in place of a compiled one, or panics.
	Vet func(f unsafe.Pointer) unsafe.Pointer

	slots, seen sync.Map
}

// shadows counts those that are open, so that a slot need not look for one while there is none.
var shadows atomic.Int32

// NewShadow returns one whose variables are copies. copyAll replaces each pointer that it is given.
func NewShadow(slots []*Slot, copyAll func(variables []any)) *Shadow {
	var owners []*Slot
	var variables []any
	for _, slot := range slots {
		if value := slot.Get(); isVariable(value) {
			owners, variables = append(owners, slot), append(variables, value)
		}
	}
	copyAll(variables)
	s := new(Shadow)
	for i, slot := range owners {
		own := new(Slot)
		own.content.Store(&content{value: variables[i]})
		s.slots.Store(slot, own)
	}
	shadows.Add(1)
	return s
}

func isVariable(content any) bool { return reflect.ValueOf(content).Kind() == reflect.Pointer }

// Close is for when the last of the run's goroutines has ended.
func (s *Shadow) Close() {
	s.slots.Clear()
	shadows.Add(-1)
}

// ShadowOf returns that of a context's dry run, or nil.
func ShadowOf(ctx *callctx.Context) *Shadow {
	if run := ctx.Dry(); run != nil {
		return run.Variables.(*Shadow)
	}
	return nil
}

// First reports whether this is the first time that it is asked about a key.
func (s *Shadow) First(key any) bool {
	_, seen := s.seen.LoadOrStore(key, true)
	return !seen
}

// here returns the slot that s stands for to the calling goroutine.
func (s *Slot) here() *Slot {
	if shadows.Load() == 0 {
		return s
	}
	shadow := ShadowOf(callctx.Current())
	if shadow == nil {
		return s
	}
	own, ok := shadow.slots.Load(s)
	if !ok {
		made := new(Slot)
		if c := s.content.Load(); c != nil && !isVariable(c.value) { // a variable that was not copied had no storage then
			made.content.Store(c)
		}
		own, _ = shadow.slots.LoadOrStore(s, made)
	}
	return own.(*Slot)
}
