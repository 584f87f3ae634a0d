package library

import (
	"errors"
	"go/parser"
	"go/types"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/compiled/outline"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// ownLayouts are the packages whose generic types lie otherwise in memory when they are interpreted.
var ownLayouts = []string{"unique", "weak"}

// loadOutline declares a module's compiled package. Its generics are interpreted, on the rest of it.
func (r *resolution) loadOutline(c *compiled.Package) *types.Package {
	if pkg := r.imported[c.Name]; pkg != nil {
		return pkg
	}
	unit := &engine.Unit{Info: engine.NewInfo()}
	for text := range strings.SplitSeq(c.Table[0].(string), outline.FileSeparator) {
		file, _ := parser.ParseFile(r.FileSet(), filepath.Join(c.Dir, "outline"), text, parser.SkipObjectResolution)
		unit.Files = append(unit.Files, file)
	}
	// The compiler has passed the package. To the checker, functions lack bodies, a variable's type
	// may be one that only its own package can name, and a package that cells cannot have is missing.
	config := types.Config{Sizes: engine.Sizes, Error: func(error) {}, DisableUnusedImportCheck: true}
	config.Importer = importerFunc(func(name string) (*types.Package, error) {
		if beneath, ok := lists.Find(slices.Collect(maps.Values(r.compiled.Loaded)), func(p *compiled.Package) bool { return p.Name == name }); ok {
			return r.loadOutline(beneath), nil
		} else if r.isBuiltIn(name) && !slices.Contains(ownLayouts, name) {
			return r.Importer.Import(name)
		}
		return nil, errors.ErrUnsupported
	})
	pkg, _ := config.Check(c.Name, r.FileSet(), unit.Files, unit.Info)
	unit.Package = pkg

	bound := &Package{Name: pkg.Name(), Path: c.Name, Funcs: map[string]reflect.Value{}, Vars: map[string]reflect.Value{}}
	for entry := range slices.Chunk(c.Table[1:], 2) {
		name, value := entry[0].(string), reflect.ValueOf(entry[1])
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Func:
			bound.Funcs[name] = value
			r.Types.Pair(object.Type(), value.Type())
		case *types.TypeName:
			r.Types.Pair(object.Type(), value.Type().Elem())
		case *types.Var:
			bound.Vars[name] = value
			r.Types.Pair(object.Type(), value.Type().Elem())
		case nil:
			if name != "" { // a variable that only Restart looks at
				bound.Vars[name] = value
			}
		}
	}
	r.imported[c.Name], r.bound[c.Name], r.Types.packages[c.Name] = pkg, bound, pkg
	r.libraries[pkg] = &library{unit: unit, dir: c.Dir, initialised: true, program: &engine.Program{InitLibraries: r.Initialiser(pkg)}}
	return pkg
}

// Pair pins each type within t that reflect could not make to the compiled one in its place within rt.
func (t *TypeTable) Pair(typ types.Type, rt reflect.Type) {
	typ = types.Unalias(typ)
	switch typ.(type) {
	case *types.Named, *types.Struct, *types.Interface:
		if _, known := t.RunType(typ); known || !isWhole(typ, rt) {
			return
		}
		t.Pin(typ, rt)
	}
	if named, ok := typ.(*types.Named); ok {
		for method := range named.Methods() {
			t.pairMethod(method, reflect.PointerTo(rt), 1)
		}
	}
	switch typ := typ.Underlying().(type) {
	case *types.Map:
		t.Pair(typ.Key(), rt.Key())
		t.Pair(typ.Elem(), rt.Elem())
	case interface{ Elem() types.Type }:
		t.Pair(typ.Elem(), rt.Elem())
	case *types.Signature:
		t.pairSignature(typ, rt, 0)
	case *types.Interface:
		for method := range typ.Methods() {
			t.pairMethod(method, rt, 0)
		}
	case *types.Struct:
		for i := range typ.NumFields() {
			if typ.NumFields() == rt.NumField() { // as not in atomic.Pointer
				t.Pair(typ.Field(i).Type(), rt.Field(i).Type)
			}
		}
	}
}

// isWhole reports whether typ has all that tells it from other types, as it does not if a package was missing.
func isWhole(typ types.Type, rt reflect.Type) bool {
	if named, ok := typ.(*types.Named); ok && named.TypeArgs().Len() == 0 {
		return true
	} else if iface, ok := typ.(*types.Interface); ok && iface.NumMethods() != rt.NumMethod() {
		return false
	}
	return !strings.Contains(typ.String(), "invalid type")
}

// pairMethod looks only for instances: any other named type is in its package's table.
func (t *TypeTable) pairMethod(method *types.Func, receiver reflect.Type, skip int) {
	if !engine.ContainsNamed(method.Type(), func(named *types.Named) bool { return named.TypeArgs().Len() > 0 }) {
		return
	}
	if m, ok := receiver.MethodByName(method.Name()); ok && m.Type != nil {
		t.pairSignature(method.Signature(), m.Type, skip)
	}
}

func (t *TypeTable) pairSignature(signature *types.Signature, rt reflect.Type, skip int) {
	for i := range signature.Params().Len() {
		t.Pair(signature.Params().At(i).Type(), rt.In(skip+i))
	}
	for i := range signature.Results().Len() {
		t.Pair(signature.Results().At(i).Type(), rt.Out(i))
	}
}
