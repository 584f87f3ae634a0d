package ixgo

import (
	"math"
	"reflect"
	"runtime"
	"unsafe"

	"github.com/goplus/ixgo"
)

// To Go, an interpreted func is a method value of an ixgo.DirectFuncVal, which
// for most signatures is behind one made by reflect.MakeFunc.

type methodValue struct {
	code     uintptr
	receiver ixgo.DirectFuncVal
}

// interpreted names the code of those method values.
var interpreted = map[string]bool{
	"github.com/goplus/ixgo.DirectFuncVal.callReflect-fm": true,
	"github.com/goplus/ixgo.voidFunc.call-fm":             true,
}

var (
	closureFunction = privateField[ixgo.DirectFuncVal, *function]("pfn")
	closureEnv      = privateField[ixgo.DirectFuncVal, []any]("env")

	madeFuncCode, madeFuncBody = findMadeFuncBody()
)

// findMadeFuncBody returns the code of every func that reflect makes, and where
// such a func keeps the one that it was given.
func findMadeFuncBody() (code, offset uintptr) {
	body := func([]reflect.Value) []reflect.Value { return nil }
	made := reflect.MakeFunc(reflect.TypeFor[func()](), body).Interface().(func())
	words := *(*unsafe.Pointer)(unsafe.Pointer(&made))
	const step = unsafe.Sizeof(words)
	for offset = step; offset <= 5*step; offset += step {
		if *(*uintptr)(unsafe.Add(words, offset)) == *(*uintptr)(unsafe.Pointer(&body)) {
			return *(*uintptr)(words), offset
		}
	}
	panic("gox: a func made by reflect does not hold its body where expected")
}

// closureOf returns the interpreted function behind f and at most that many of
// reflect's bridges, or nil. A func value never changes, but f may have come from
// its maker by way of a race.
//
//go:norace
//go:nocheckptr
func closureOf(f func(), bridges int) *ixgo.DirectFuncVal {
	value := *(*unsafe.Pointer)(unsafe.Pointer(&f))
	for ; bridges > 0 && value != nil && *(*uintptr)(value) == madeFuncCode; bridges-- {
		value = *(*unsafe.Pointer)(unsafe.Add(value, madeFuncBody))
	}
	if value == nil || !interpreted[runtime.FuncForPC(*(*uintptr)(value)).Name()] {
		return nil
	}
	return &(*methodValue)(value).receiver
}

// Captured implements engine.Engine.
//
//go:norace
func (e *Engine) Captured(f func()) (names []string, values []any) {
	closure := closureOf(f, math.MaxInt)
	if closure == nil {
		return nil, nil
	}
	values = *closureEnv.of(closure)
	for _, variable := range (*closureFunction.of(closure)).Fn.FreeVars[:len(values)] {
		names = append(names, variable.Name())
	}
	return names, values
}
