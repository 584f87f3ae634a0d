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
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"sync"

	"github.com/gox-notebook/gox/internal/engine"
)

// An Engine is an engine.Engine on ixgo.
type Engine struct {
	host      engine.Host
	fset      *token.FileSet
	types     *typeTable
	overrides map[string]any
	// keepAll turns release at last use off, so that tests can compare.
	keepAll bool

	imported  map[string]*types.Package
	importing map[string]bool
	libraries map[*types.Package]*library // by the package that users import

	// What later units can reach through a value's type, without naming it.
	slots        map[types.Object]*engine.Slot // of methods, and of library functions and variables
	genericUnits map[*types.Package]*engine.Unit
	methods      sync.Map // methodKey to *foundMethod
	lineages     lineages
	instances    []*types.Named // of generic types, each the newest of its lineage
}

// New returns an engine that serves host.
func New(host engine.Host) *Engine {
	e := &Engine{
		host:         host,
		fset:         token.NewFileSet(),
		imported:     map[string]*types.Package{},
		importing:    map[string]bool{},
		libraries:    map[*types.Package]*library{},
		slots:        map[types.Object]*engine.Slot{},
		genericUnits: map[*types.Package]*engine.Unit{},
	}
	e.types = newTypeTable(e.Import)
	e.overrides = overrides(host)
	maps.Copy(e.overrides, printOverrides)
	return e
}

// FileSet implements engine.Engine.
func (e *Engine) FileSet() *token.FileSet { return e.fset }

// Protect implements engine.Engine.
func (e *Engine) Protect(f func()) (caught *engine.Panic) {
	s, release := holdStack()
	defer release()
	base, returned := len(s.entries), false
	defer func() {
		if !returned {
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

// asError turns a panic inside go/ssa or ixgo into an error. Use it deferred.
func asError(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("the interpreter cannot compile this: %v", value)
	}
}
