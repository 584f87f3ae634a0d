package ixgo

import (
	"fmt"
	"go/types"
	"iter"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/goplus/ixgo"
	"github.com/goplus/reflectx"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// Calls that depend on a value's dynamic type. ixgo knows only the types of the
// unit at hand.

type methodKey struct {
	receiver reflect.Type
	id       string // as types.Id, which tells unexported names of different packages apart
}

// A methodSite is one call through an interface.
type methodSite struct {
	engine *Engine
	method *types.Func
	last   atomic.Pointer[foundMethod]
}

type foundMethod struct {
	receiver reflect.Type
	slot     *engine.Slot // for an interpreted method
	function any          // a nil of the slot's type, or the compiled method
}

// lookup returns a func that takes the receiver first. like is a nil of the type
// that the caller expects, but for the receiver's.
func (site *methodSite) lookup(receiver, like any) any {
	if receiver == nil {
		panic(errNil)
	}
	t := reflect.TypeOf(receiver)
	found := site.last.Load()
	if found == nil || found.receiver != t {
		found = site.engine.findMethod(t, site.method)
		if site.engine.lineages.Any() {
			found = found.as(reflect.TypeOf(like))
		}
		site.last.Store(found)
	}
	if found.slot != nil {
		return found.slot.Load(found.function)
	}
	return found.function
}

// as suits a method to a caller whose types may be older or newer in their lineages.
func (m foundMethod) as(caller reflect.Type) *foundMethod {
	in := slices.Collect(caller.Ins())
	in[0] = reflect.TypeOf(m.function).In(0)
	t := reflect.FuncOf(in, slices.Collect(caller.Outs()), caller.IsVariadic())
	m.function = engine.Retag(m.function, reflect.Zero(t).Interface())
	return &m
}

func (e *Engine) findMethod(t reflect.Type, method *types.Func) *foundMethod {
	key := methodKey{t, method.Id()}
	if found, ok := e.methods.Load(key); ok {
		return found.(*foundMethod)
	}
	found := &foundMethod{receiver: t}
	if override, ok := e.overrides[fmt.Sprintf("(%v).%s", t, method.Name())]; ok {
		found.function = override
	} else if m, ok := reflectx.MethodByName(t, method.Name()); ok && m.Func.IsValid() {
		found.function = m.Func.Interface()
	} else {
		panic(ixgo.PlainError(fmt.Sprintf("method %v.%s was left out of this build of gox", t, method.Name())))
	}
	e.methods.Store(key, found)
	return found
}

// allMethods is an engine.MethodLister.
func allMethods(t reflect.Type) iter.Seq[reflect.Method] {
	return func(yield func(reflect.Method) bool) {
		for i := 0; i < reflectx.NumMethodX(t) && yield(reflectx.MethodX(t, i)); i++ {
		}
	}
}

// reflectOverrides stand in for reflect's own, which give an interpreted method
// a Func that faults when called.
var reflectOverrides = map[string]any{
	"(*reflect.rtype).Method":       reflectx.MethodByIndex,
	"(*reflect.rtype).MethodByName": exportedMethod,
	"(*reflect.rtype).Methods":      exportedMethods,
}

func exportedMethod(t reflect.Type, name string) (reflect.Method, bool) {
	if m, ok := t.MethodByName(name); ok {
		return reflectx.MethodByIndex(t, m.Index), true
	}
	return reflect.Method{}, false
}

func exportedMethods(t reflect.Type) iter.Seq[reflect.Method] {
	return func(yield func(reflect.Method) bool) {
		for i := 0; i < t.NumMethod() && yield(reflectx.MethodByIndex(t, i)); i++ {
		}
	}
}
