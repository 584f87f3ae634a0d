package engine

import (
	"go/types"
	"iter"
	"reflect"
	"runtime"
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// Sizes are those of the compiler that built gox.
var Sizes = types.SizesFor("gc", runtime.GOARCH)

// A MethodLister lists the methods of a type that is no interface, unexported
// ones too. Type takes the receiver first, and is nil if the linker dropped it.
type MethodLister func(reflect.Type) iter.Seq[reflect.Method]

// Pointee returns what t points to, or t itself, without aliases.
func Pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return types.Unalias(t)
}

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
		parts = slices.Collect(t.TypeArgs().Types())
	case *types.Map:
		parts = []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }:
		parts = []types.Type{t.Elem()}
	case *types.Signature:
		parts = []types.Type{t.Params(), t.Results()}
	case *types.Tuple:
		parts = lists.Map(slices.Collect(t.Variables()), (*types.Var).Type)
	case *types.Struct:
		parts = lists.Map(slices.Collect(t.Fields()), (*types.Var).Type)
	case *types.Interface:
		parts = lists.Map(slices.Collect(t.Methods()), (*types.Func).Type)
	}
	return slices.ContainsFunc(parts, func(part types.Type) bool { return ContainsNamed(part, match) })
}

// Qualifier names packages as a cell does.
func Qualifier(pkg *types.Package) string {
	if pkg.Path() == "main" {
		return ""
	}
	return pkg.Name()
}
