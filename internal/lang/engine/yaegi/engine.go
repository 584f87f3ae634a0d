// Package yaegi runs units on github.com/traefik/yaegi.
//
// yaegi gets much of Go wrong without a word, so it never sees a cell's syntax.
// Each function is built to SSA, where generics are instantiated and the order
// of evaluation is explicit, and printed again in a small subset of Go:
// variables, arithmetic on numbers and strings, goto, and calls of ops. An op is
// a compiled func that does one other instruction, by reflection.
//
// Invariants:
//   - yaegi knows the basic types and Value, and no others.
//   - A Value for an interface is its content. Any other has a type with the
//     right layout, which an op replaces by the static type before it is seen.
//   - A variable of yaegi's is cleared after its last use.
//   - A panic crosses yaegi's frames as a *raised, and compiled code as itself.
//   - What cannot be run rightly is refused by Link.
package yaegi

import (
	"go/token"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/lang/engine/link"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/library"
)

// An Engine is an engine.Engine on yaegi.
type Engine struct {
	*link.Shared
	host      engine.Host
	overrides map[string]any
	methods   sync.Map // methodKey to callable
}

// New returns an engine that serves host with the compiled packages of a catalog.
func New(host engine.Host, compiled library.Catalog) *Engine {
	e := &Engine{host: host, overrides: library.Overrides(host, nil)}
	e.Shared = link.NewShared(compiled, e.Link)
	return e
}

const useDefault = "the yaegi engine cannot run this: %s; use the default engine"

// Upgrade implements engine.Engine.
func (e *Engine) Upgrade(variable reflect.Value) { e.Lineages.Upgrade(variable, e.Captured) }

// Captured implements engine.Engine.
//
//go:norace
func (e *Engine) Captured(f func()) (names []string, values []any) {
	if c := closureOf(f); c != nil && c.captured != nil {
		return c.captures, c.captured
	}
	return nil, nil
}

// Reopen implements engine.Engine.
func (e *Engine) Reopen(f func()) (captured []any, remake func([]any) unsafe.Pointer) {
	c := closureOf(f)
	if c == nil {
		return nil, nil
	}
	return slices.Clone(c.captured), func(captured []any) unsafe.Pointer { return rtype.Data(c.bind(captured)) }
}

// Overrides implements engine.Engine.
func (e *Engine) Overrides() map[string]any { return e.overrides }

func init() {
	walk.AddInterpreter(func(f func()) (names []string, values []any, ok bool) {
		c := closureOf(f)
		if c != nil {
			names, values = c.uses.With(new(Engine).Captured(f))
		}
		return names, values, c != nil
	})
}

// Position implements engine.Engine.
//
//go:norace
func (e *Engine) Position(f func()) token.Position {
	if c := closureOf(f); c != nil {
		return e.FileSet().Position(c.pos)
	}
	return token.Position{}
}

// Protect implements engine.Engine.
func (e *Engine) Protect(f func()) *engine.Panic {
	if _, p := try(func(*frame, []any) any { f(); return nil }, nil, nil); p != nil {
		return e.caught(p)
	}
	return nil
}

func (e *Engine) caught(p *raised) *engine.Panic {
	return &engine.Panic{Value: p.value, Frames: p.trace.frames(e.FileSet())}
}
