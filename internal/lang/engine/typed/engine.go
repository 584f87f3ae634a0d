// Package typed is gox's own engine.
//
// Each function is built to SSA and translated to instructions that know their operands'
// types. An operand is an offset in a frame, where a value lies as it does in compiled
// code. So nothing is boxed, a field is an offset, and the runtime's own functions make,
// grow and search a cell's slices and maps. Calls to and from compiled code put their
// arguments straight into the machine's registers.
//
// Invariants:
//   - The collector knows which words of a frame are pointers. Those are written only as
//     pointers, so that write barriers run, and no other word is.
//   - A value narrower than a word has a whole one, whose upper bytes mean nothing unless
//     the compiler has noted that they extend it.
//   - A frame's pointers are cleared after their last use, before any call that may sweep.
//   - Linked code refers to no SSA, syntax or checker's type, which die with the linker.
//   - Nothing runs unless Check has passed.
package typed

import (
	"fmt"
	"go/token"
	"maps"
	"reflect"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/library"
	"github.com/gox-notebook/gox/internal/lang/engine/link"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
)

// An Engine is an engine.Engine.
type Engine struct {
	*link.Shared
	host      engine.Host
	overrides map[string]any
	// keepAll turns release at last use off, so that tests can compare.
	keepAll bool

	bodies     map[methodKey]*engine.Slot // of methods, by the receiver that they declare
	forwarders map[forwarderKey]*method
	keyTypes   keyTypes
	methods    sync.Map // an interpreted reflect.Type to its map[string]*method, by types.Id
}

// New returns an engine that serves host with the compiled packages of a catalog.
func New(host engine.Host, compiled library.Catalog) (*Engine, error) {
	if err := Check(); err != nil {
		return nil, fmt.Errorf("gox's own engine cannot run here: %w; use --engine yaegi", err)
	}
	e := &Engine{host: host, overrides: library.Overrides(host, ownCalls{}), bodies: map[methodKey]*engine.Slot{}, forwarders: map[forwarderKey]*method{}}
	e.Shared = link.NewShared(compiled, e.Link)
	e.overrides["reflect.MakeFunc"] = makeFunc
	maps.Copy(e.overrides, callerOverrides)
	maps.Copy(e.overrides, slogOverrides())
	maps.Copy(e.overrides, sortOverrides)
	return e, nil
}

// Upgrade implements engine.Engine.
func (e *Engine) Upgrade(variable reflect.Value) { e.Lineages.Upgrade(variable, e.Captured) }

// Captured implements engine.Engine.
//
//go:norace
func (e *Engine) Captured(f func()) (names []string, values []any) {
	c := closureBehind(f)
	if c == nil {
		return nil, nil
	}
	for i, captured := range c.fn.captures {
		value := rtype.Pointer(*c.captured(i), captured.like)
		if captured.isBoxed {
			value = reflect.ValueOf(value).Elem().Interface()
		}
		names, values = append(names, captured.name), append(values, value)
	}
	return names, values
}

// Reopen implements engine.Engine.
func (e *Engine) Reopen(f func()) (captured []any, remake func([]any) unsafe.Pointer) {
	c := closureOf(*(*pointer)(unsafe.Pointer(&f)))
	if c == nil {
		return nil, nil
	}
	for i, capture := range c.fn.captures {
		captured = append(captured, rtype.Pointer(*c.captured(i), capture.like))
	}
	return captured, func(captured []any) unsafe.Pointer {
		made := c.fn.newClosure()
		for i, value := range captured {
			*made.captured(i) = rtype.Data(value)
		}
		return made.value()
	}
}

// Overrides implements engine.Engine.
func (e *Engine) Overrides() map[string]any { return e.overrides }

// closureBehind is closureOf, but sees through any funcs that reflect made of it.
func closureBehind(f func()) *closure {
	for value := *(*pointer)(unsafe.Pointer(&f)); value != nil; value = engine.MadeFrom(value) {
		if c := closureOf(value); c != nil {
			return c
		}
	}
	return nil
}

func init() {
	walk.AddCode(isEntry)
	walk.AddInterpreter(func(f func()) (names []string, values []any, ok bool) {
		c := closureBehind(f)
		if c != nil {
			names, values = c.fn.uses.With(new(Engine).Captured(f))
		}
		return names, values, c != nil
	})
}

// Position implements engine.Engine.
//
//go:norace
func (e *Engine) Position(f func()) token.Position {
	if c := closureBehind(f); c != nil {
		return e.FileSet().Position(c.fn.pos)
	}
	return token.Position{}
}

// Protect implements engine.Engine.
func (e *Engine) Protect(f func()) (caught *engine.Panic) {
	t := currentThread()
	if t == nil {
		t = startThread()
		defer t.end()
	}
	top, failed, returned := t.top, t.failed, false
	defer func() {
		if !returned {
			caught = t.catch(recover(), top).describe()
		}
		t.failed = failed
	}()
	t.failed, t.seen = nil, callctx.Raises()-1
	f()
	returned = true
	return nil
}
