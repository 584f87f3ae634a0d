package engine

import (
	"go/types"
	"iter"
	"reflect"
	"runtime"
)

// Sizes are those of the compiler that built gox.
var Sizes = types.SizesFor("gc", runtime.GOARCH)

// A MethodLister lists the methods of a type that is no interface, unexported
// ones too. Type takes the receiver first, and is nil if the linker dropped it.
type MethodLister func(reflect.Type) iter.Seq[reflect.Method]

// MentionsType reports whether t is built from a named type that matches.
func MentionsType(t types.Type, match func(*types.TypeName) bool) bool {
	return ContainsNamed(t, func(named *types.Named) bool { return match(named.Obj()) })
}

// ContainsNamed is MentionsType for a match that tells instances apart.
func ContainsNamed(t types.Type, match func(*types.Named) bool) bool {
	var parts []types.Type
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if match(t) {
			return true
		}
		for arg := range t.TypeArgs().Types() {
			parts = append(parts, arg)
		}
	case *types.Map:
		parts = []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }:
		parts = []types.Type{t.Elem()}
	case *types.Signature:
		parts = []types.Type{t.Params(), t.Results()}
	case *types.Tuple:
		for v := range t.Variables() {
			parts = append(parts, v.Type())
		}
	case *types.Struct:
		for field := range t.Fields() {
			parts = append(parts, field.Type())
		}
	case *types.Interface:
		for method := range t.Methods() {
			parts = append(parts, method.Type())
		}
	}
	for _, part := range parts {
		if ContainsNamed(part, match) {
			return true
		}
	}
	return false
}
