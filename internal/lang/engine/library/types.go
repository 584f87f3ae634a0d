package library

import (
	"go/token"
	"go/types"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// A TypeTable pairs the checker's named types with run-time types. It describes
// compiled types from reflection, and remembers the run-time type that an
// interpreted one was first given.
type TypeTable struct {
	importer  *Importer
	packages  map[string]*types.Package // compiled ones, imported or only referred to
	described map[reflect.Type]types.Type

	mu  sync.Mutex // running code looks types up too
	run typeutil.Map
}

var predeclared = map[reflect.Type]types.Type{
	reflect.TypeFor[error](): types.Universe.Lookup("error").Type(),
	reflect.TypeFor[any]():   types.Universe.Lookup("any").Type(),
}

// RunType returns the run-time type of a type that has been given one, or of a pointer to such a type.
func (t *TypeTable) RunType(typ types.Type) (reflect.Type, bool) {
	if pointer, ok := typ.(*types.Pointer); ok {
		if elem, ok := t.RunType(pointer.Elem()); ok {
			return reflect.PointerTo(elem), true
		}
		return nil, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	rt, ok := t.run.At(typ).(reflect.Type)
	return rt, ok
}

// IsCompiled reports whether a package is built into gox, or is a module's that was compiled.
func (t *TypeTable) IsCompiled(pkg *types.Package) bool {
	return pkg != nil && t.packages[pkg.Path()] == pkg
}

// Pin gives a type its run-time type.
func (t *TypeTable) Pin(typ types.Type, rt reflect.Type) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.run.Set(typ, rt)
}

func (t *TypeTable) pkg(path, name string) *types.Package {
	pkg := t.packages[path]
	if pkg == nil {
		pkg = types.NewPackage(path, name)
		t.packages[path] = pkg
	}
	return pkg
}

// declare fills in a compiled package from its bindings.
func (t *TypeTable) declare(bound *Package) *types.Package {
	pkg := t.pkg(bound.Path, bound.Name)
	pkg.SetName(bound.Name)
	scope := pkg.Scope()
	for name, rt := range bound.Types {
		typ := t.describe(rt)
		if scope.Lookup(name) == nil {
			alias := types.NewTypeName(token.NoPos, pkg, name, nil)
			types.NewAlias(alias, typ)
			scope.Insert(alias)
		}
	}
	for name, f := range bound.Funcs {
		scope.Insert(types.NewFunc(token.NoPos, pkg, name, t.signature(f.Type(), nil, 0)))
	}
	for name, pointer := range bound.Vars {
		scope.Insert(types.NewVar(token.NoPos, pkg, name, t.describe(pointer.Type().Elem())))
	}
	for name, c := range bound.Consts {
		var typ types.Type = types.Typ[c.Untyped]
		if c.Type != nil {
			typ = t.describe(c.Type)
		}
		scope.Insert(types.NewConst(token.NoPos, pkg, name, typ, c.Value))
	}
	pkg.MarkComplete()
	return pkg
}

func (t *TypeTable) describe(rt reflect.Type) types.Type {
	if typ, ok := t.described[rt]; ok {
		return typ
	}
	if rt.PkgPath() == "" || rt.PkgPath() == "unsafe" {
		return t.underlying(rt, nil)
	}
	if instance := t.iterator(rt); instance != nil {
		t.described[rt] = instance
		t.Pin(instance, rt)
		return instance
	}
	qualifier, _, _ := strings.Cut(rt.String(), ".")
	pkg := t.pkg(rt.PkgPath(), qualifier)
	name := types.NewTypeName(token.NoPos, pkg, rt.Name(), nil)
	named := types.NewNamed(name, nil, nil)
	t.described[rt] = named
	t.Pin(named, rt)
	if token.IsExported(rt.Name()) && token.IsIdentifier(rt.Name()) {
		pkg.Scope().Insert(name)
	}
	named.SetUnderlying(t.underlying(rt, named))
	if rt.Kind() != reflect.Interface {
		t.addMethods(named, rt)
	}
	return named
}

// iterator describes a compiled iter.Seq or iter.Seq2 as the instance that it
// is, so that generic code accepts it. Other compiled instances stay opaque.
func (t *TypeTable) iterator(rt reflect.Type) types.Type {
	name, _, generic := strings.Cut(rt.Name(), "[")
	if !generic || rt.PkgPath() != "iter" || rt.Kind() != reflect.Func {
		return nil
	}
	pkg, err := t.importer.Import("iter")
	if err != nil {
		return nil
	}
	args := lists.Map(slices.Collect(rt.In(0).Ins()), t.describe)
	instance, err := types.Instantiate(nil, pkg.Scope().Lookup(name).Type(), args, false)
	if err != nil {
		return nil
	}
	return instance
}

// commonIterators are instances that compiled packages use and that a cell can
// spell without importing those packages. They must get the compiled type.
var commonIterators = []reflect.Type{reflect.TypeFor[iter.Seq[string]](), reflect.TypeFor[iter.Seq[[]byte]]()}

func (t *TypeTable) addMethods(named *types.Named, rt reflect.Type) {
	pkg, seen := named.Obj().Pkg(), map[string]bool{}
	add := func(receiver types.Type, rt reflect.Type) {
		for m := range t.importer.options.Methods(rt) {
			// The linker drops the type of a method that nothing can call.
			if m.Type != nil && !seen[m.Name] {
				seen[m.Name] = true
				signature := t.signature(m.Type, types.NewParam(token.NoPos, pkg, "", receiver), 1)
				named.AddMethod(types.NewFunc(token.NoPos, pkg, m.Name, signature))
			}
		}
	}
	add(named, rt)
	add(types.NewPointer(named), reflect.PointerTo(rt))
}

func (t *TypeTable) signature(rt reflect.Type, receiver *types.Var, skip int) *types.Signature {
	param := func(rt reflect.Type) *types.Var { return types.NewParam(token.NoPos, nil, "", t.describe(rt)) }
	params, results := lists.Map(slices.Collect(rt.Ins())[skip:], param), lists.Map(slices.Collect(rt.Outs()), param)
	return types.NewSignatureType(receiver, nil, nil, types.NewTuple(params...), types.NewTuple(results...), rt.IsVariadic())
}

// underlying describes rt's structure. named is its name, if it has one.
func (t *TypeTable) underlying(rt reflect.Type, named *types.Named) types.Type {
	owner := func(path string) *types.Package {
		if path != "" {
			return t.pkg(path, path[strings.LastIndex(path, "/")+1:])
		} else if named != nil {
			return named.Obj().Pkg()
		}
		return nil
	}
	switch rt.Kind() {
	case reflect.Array:
		return types.NewArray(t.describe(rt.Elem()), int64(rt.Len()))
	case reflect.Slice:
		return types.NewSlice(t.describe(rt.Elem()))
	case reflect.Pointer:
		return types.NewPointer(t.describe(rt.Elem()))
	case reflect.Map:
		return types.NewMap(t.describe(rt.Key()), t.describe(rt.Elem()))
	case reflect.Chan:
		return types.NewChan(channelDirections[rt.ChanDir()], t.describe(rt.Elem()))
	case reflect.Func:
		return t.signature(rt, nil, 0)
	case reflect.Struct:
		var fields []*types.Var
		var tags []string
		for f := range rt.Fields() {
			fields = append(fields, types.NewField(token.NoPos, owner(f.PkgPath), f.Name, t.describe(f.Type), f.Anonymous))
			tags = append(tags, string(f.Tag))
		}
		return types.NewStruct(fields, tags)
	case reflect.Interface:
		var receiver *types.Var
		if named != nil {
			receiver = types.NewParam(token.NoPos, named.Obj().Pkg(), "", named)
		}
		methods := lists.Map(slices.Collect(rt.Methods()), func(m reflect.Method) *types.Func {
			return types.NewFunc(token.NoPos, owner(m.PkgPath), m.Name, t.signature(m.Type, receiver, 0))
		})
		return types.NewInterfaceType(methods, nil).Complete()
	case reflect.UnsafePointer:
		return types.Typ[types.UnsafePointer]
	case reflect.Uint8:
		return types.Universe.Lookup("byte").Type()
	}
	return types.Universe.Lookup(rt.Kind().String()).Type()
}

var channelDirections = map[reflect.ChanDir]types.ChanDir{
	reflect.BothDir: types.SendRecv, reflect.SendDir: types.SendOnly, reflect.RecvDir: types.RecvOnly,
}
