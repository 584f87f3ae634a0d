package ixgo

import (
	"go/token"
	"math"
	"runtime"
	"unsafe"

	"github.com/goplus/ixgo"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/lang/engine"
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
	interpContext   = privateField[ixgo.Interp, *ixgo.Context]("ctx")
)

// closureOf returns the interpreted function behind f and at most that many of
// reflect's bridges, or nil. A func value never changes, but f may have come from
// its maker by way of a race.
//
//go:norace
//go:nocheckptr
func closureOf(f func(), bridges int) *ixgo.DirectFuncVal {
	value := *(*unsafe.Pointer)(unsafe.Pointer(&f))
	for ; bridges > 0 && engine.MadeFrom(value) != nil; bridges-- {
		value = engine.MadeFrom(value)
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

func init() {
	walk.AddInterpreter(func(f func()) (names []string, values []any, ok bool) {
		closure := closureOf(f, math.MaxInt)
		if closure == nil {
			return nil, nil, false
		}
		fn := *closureFunction.of(closure)
		names, values = (*interpContext.of(fn.Interp)).Loader.(loader).uses[fn.Fn].With(new(Engine).Captured(f))
		return names, values, true
	})
}

// Position implements engine.Engine.
//
//go:norace
func (e *Engine) Position(f func()) token.Position {
	if closure := closureOf(f, math.MaxInt); closure != nil {
		return e.fset.Position((*closureFunction.of(closure)).Fn.Pos())
	}
	return token.Position{}
}
