// Package library gives an engine the packages that cells import: built-in ones from
// their bindings, and their generic parts from source; a module's from its outline if it is
// compiled, or else from source; and stand-ins for the functions that a session could not survive.
//
// Invariants:
//   - It knows no interpreter, so every engine sees the same library.
//   - A package of one name is loaded once for each Importer, and only when it is imported.
package library

import (
	"go/constant"
	"go/types"
	"reflect"
)

// A Catalog holds the packages that are built in.
type Catalog interface {
	// Paths lists those that users may import.
	Paths() []string
	// Lookup returns a package, or nil.
	Lookup(path string) *Package
}

// A Package is a compiled package's exported names, other than its generics.
type Package struct {
	Name, Path string
	Types      map[string]reflect.Type
	Funcs      map[string]reflect.Value
	Vars       map[string]reflect.Value // pointers to them
	Consts     map[string]Const
}

// A Const has a Type, or else is of an Untyped kind.
type Const struct {
	Type    reflect.Type
	Untyped types.BasicKind
	Value   constant.Value
}
