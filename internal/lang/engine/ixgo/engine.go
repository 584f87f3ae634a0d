// Package ixgo runs units on github.com/goplus/ixgo.
//
// Each unit is built to SSA, rewritten, and given an interpreter of its own,
// which is collected once no function from the unit is reachable. The rewrite
// sends variables and functions through their slots, and swaps the operations
// that must be interruptible, traceable or right across units for hooks.
//
// Invariants:
//   - Every function that an interpreter can run has been rewritten.
//   - Only generic code is compiled again by later units. Anything else runs in
//     the interpreter of the unit that declared it.
//   - Private fields of ixgo and of go/ssa are touched only in private.go, which
//     checks their layout when the program starts.
package ixgo

import (
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"sync"

	"github.com/goplus/ixgo"
	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/ixgo/bind"
	"github.com/gox-notebook/gox/internal/lang/engine/library"
	"github.com/gox-notebook/gox/internal/lang/engine/lineage"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// An Engine is an engine.Engine on ixgo.
type Engine struct {
	*library.Importer
	host      engine.Host
	fset      *token.FileSet
	overrides map[string]any
	// keepAll turns release at last use off, so that tests can compare.
	keepAll bool

	// What later units can reach through a value's type, without naming it.
	slots        map[types.Object]*engine.Slot // of methods, and of library functions and variables
	genericUnits map[*types.Package]*engine.Unit
	methods      sync.Map // methodKey to *foundMethod
	lineages     lineage.Table
	instances    []*types.Named // of generic types, each the newest of its lineage
}

// New returns an engine that serves host.
func New(host engine.Host) *Engine {
	e := &Engine{
		host:         host,
		fset:         token.NewFileSet(),
		lineages:     lineage.Table{Methods: allMethods},
		slots:        map[types.Object]*engine.Slot{},
		genericUnits: map[*types.Package]*engine.Unit{},
	}
	e.Importer = library.NewImporter(library.Options{FileSet: e.fset, Catalog: bind.Catalog{}, Methods: allMethods, Link: e.Link})
	e.overrides = library.Overrides(host)
	maps.Copy(e.overrides, reflectOverrides)
	e.overrides["reflect.MakeFunc"] = makeFunc
	// For a func, ixgo's gives a small number, which is fatal as a pointer on a stack that grows.
	e.overrides["(reflect.Value).UnsafePointer"] = reflect.Value.UnsafePointer
	return e
}

func init() {
	ixgo.RegisterPackage(&ixgo.Package{Name: "support", Path: library.SupportPath, Funcs: library.Support().Funcs})
	// The source of package maps leaves this one to the runtime.
	ixgo.RegisterExternal("maps._clone", library.CloneMap)
}

// A loader is the ixgo.Loader of every interpreter.
type loader struct {
	ixgo.Loader // nil: interpreters call only the three methods defined here
	types       *library.TypeTable
	uses        map[*ssa.Function]ssaunit.Uses
}

func (l loader) LookupReflect(t types.Type) (reflect.Type, bool) { return l.types.RunType(t) }
func (loader) Installed(path string) (*ixgo.Package, bool)       { return ixgo.LookupPackage(path) }

// LookupTypes is needed only by ixgo's own assertions.
func (loader) LookupTypes(reflect.Type) (types.Type, bool) { return nil, false }

// Upgrade implements engine.Engine.
func (e *Engine) Upgrade(variable reflect.Value) { e.lineages.Upgrade(variable, e.Captured) }

// Protect implements engine.Engine.
func (e *Engine) Protect(f func()) (caught *engine.Panic) {
	s, release := holdStack()
	defer release()
	base, returned, wasProtected := len(s.entries), false, s.protected
	s.protected = true
	defer func() {
		if s.protected = wasProtected; !returned {
			value, frames := s.caught(recover())
			caught = &engine.Panic{Value: value, Frames: frames}
			s.truncate(base)
		}
	}()
	f()
	returned = true
	return nil
}

// call calls a func value with arguments as they lie in registers, where a nil
// interface has no type.
func call(function any, args []any) {
	if f, ok := function.(func()); ok {
		f()
		return
	}
	f := reflect.ValueOf(function)
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		in[i] = valueOf(arg, f.Type().In(i))
	}
	if f.Type().IsVariadic() {
		f.CallSlice(in)
	} else {
		f.Call(in)
	}
}

func valueOf(register any, t reflect.Type) reflect.Value {
	if register == nil {
		return reflect.Zero(t)
	}
	return reflect.ValueOf(register)
}
