package ixgo

import (
	"fmt"
	"go/types"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goplus/ixgo"
	"github.com/goplus/reflectx"

	"github.com/gox-notebook/gox/internal/engine"
)

// What depends on a value's dynamic type: method calls and assertions. ixgo
// knows only the types of the unit at hand, and it lets an assertion to a
// concrete type succeed for any type that is assignable to it.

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
		if site.engine.lineages.count.Load() > 0 {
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

// An assertSite is one type assertion, or one case of a type switch.
type assertSite struct {
	lineages *lineages
	commaOk  bool
	from     types.Type
	// verdicts maps a dynamic type to the type that it passes as, or to nil.
	verdicts sync.Map
}

// assert gives the result of ssa.TypeAssert. like is a nil pointer to the asserted type.
func (site *assertSite) assert(value, like any) any {
	t, want := reflect.TypeOf(value), reflect.TypeOf(like).Elem()
	ok := t == want
	if !ok && t != nil {
		verdict, known := site.verdicts.Load(t)
		if !known {
			verdict = site.judge(t, want)
			site.verdicts.Store(t, verdict)
		}
		if ok = verdict != nil; ok {
			value = engine.Retag(value, verdict)
		}
	}
	switch {
	case site.commaOk && ok:
		return ixgo.Tuple{value, true}
	case site.commaOk:
		return ixgo.Tuple{reflect.Zero(want).Interface(), false}
	case !ok:
		panic(ixgo.PlainError("interface conversion: " + site.explain(t, want)))
	}
	return value
}

// judge returns a value of the type that t passes the assertion as, or nil.
func (site *assertSite) judge(t, want reflect.Type) any {
	newest := site.lineages.newest(t)
	switch {
	case want.Kind() == reflect.Interface && t.Implements(want):
		return reflect.Zero(t).Interface()
	case want.Kind() == reflect.Interface && newest.Implements(want):
		return reflect.Zero(newest).Interface()
	case want.Kind() == reflect.Interface:
		return nil
	case newest == site.lineages.newest(want) || sameUnnamed(t, want):
		return reflect.Zero(want).Interface()
	}
	return nil
}

// sameUnnamed reports whether two types are one to Go. Each interpreter makes
// its own copy of an unnamed struct or interface type that has methods.
func sameUnnamed(a, b reflect.Type) bool {
	if a == b {
		return true
	}
	if a.Name() != "" || b.Name() != "" || a.Kind() != b.Kind() || a.String() != b.String() {
		return false
	}
	switch a.Kind() {
	case reflect.Interface:
		return a.Implements(b) && b.Implements(a)
	case reflect.Map:
		return sameUnnamed(a.Key(), b.Key()) && sameUnnamed(a.Elem(), b.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Chan:
		return sameUnnamed(a.Elem(), b.Elem())
	}
	return a.AssignableTo(b)
}

func (site *assertSite) explain(t, want reflect.Type) string {
	from := types.TypeString(site.from, (*types.Package).Name)
	if i, ok := types.Unalias(site.from).(*types.Interface); ok && i.Empty() {
		from = "interface {}"
	}
	switch {
	case t == nil && want.Kind() == reflect.Interface:
		return fmt.Sprintf("interface is nil, not %v", want)
	case t == nil:
		return fmt.Sprintf("%s is nil, not %v", from, want)
	case want.Kind() == reflect.Interface:
		return fmt.Sprintf("%v is not %v: missing method %s", t, want, missingMethod(t, want))
	case t.String() == want.String():
		return fmt.Sprintf("%s is %v, not %v (types from different scopes)", from, t, want)
	}
	return fmt.Sprintf("%s is %v, not %v", from, t, want)
}

func missingMethod(t, iface reflect.Type) string {
	for want := range iface.Methods() {
		if _, ok := reflectx.MethodByName(t, want.Name); !ok {
			return want.Name
		}
	}
	return iface.Method(0).Name
}
