// Package bind registers with ixgo the compiled packages that cells can import:
// its own bindings of the standard library, and the tables of those that it lacks.
package bind

import (
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/goplus/ixgo"

	tables "github.com/gox-notebook/gox/internal/lang/engine/bind"
	"github.com/gox-notebook/gox/internal/lang/engine/library"
)

func init() {
	for _, path := range tables.Extra.Paths() {
		ixgo.RegisterPackageLazy(path, func() *ixgo.Package {
			if adapters := directCalls[path]; adapters != nil {
				ixgo.RegisterDirectCalls(path, adapters())
			}
			// The interpreter needs no constants: the type checker has folded them.
			pkg := tables.Extra.Lookup(path)
			return &ixgo.Package{Name: pkg.Name, Path: path, NamedTypes: pkg.Types, Funcs: pkg.Funcs, Vars: pkg.Vars}
		})
	}
}

// Catalog is the library.Catalog of the packages registered with ixgo.
type Catalog struct{}

// Paths implements library.Catalog.
func (Catalog) Paths() []string {
	return slices.DeleteFunc(ixgo.PackageList(), func(path string) bool {
		return strings.HasPrefix(path, "gox/") || strings.HasPrefix(path, "github.com/goplus/") || strings.Contains(path, "internal")
	})
}

// Lookup implements library.Catalog.
func (Catalog) Lookup(path string) *library.Package {
	bound, ok := ixgo.LookupPackage(path)
	if !ok {
		return nil
	} else if pkg := tables.Extra.Lookup(path); pkg != nil {
		return pkg
	}
	pkg := &library.Package{
		Name: bound.Name, Path: bound.Path, Funcs: bound.Funcs, Vars: bound.Vars, Source: bound.Source,
		Types: map[string]reflect.Type{}, Consts: map[string]library.Const{},
	}
	for _, named := range []map[string]reflect.Type{bound.NamedTypes, bound.Interfaces, bound.AliasTypes} {
		maps.Copy(pkg.Types, named)
	}
	for name, c := range bound.TypedConsts {
		pkg.Consts[name] = library.Const{Type: c.Typ, Value: c.Value}
	}
	for name, c := range bound.UntypedConsts {
		for _, basic := range types.Typ {
			if basic.Name() == c.Typ {
				pkg.Consts[name] = library.Const{Untyped: basic.Kind(), Value: c.Value}
			}
		}
	}
	return pkg
}
