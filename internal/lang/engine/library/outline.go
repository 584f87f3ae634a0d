package library

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/compiled/outline"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// ownLayouts are the packages whose generic types lie otherwise in memory when they are interpreted.
var ownLayouts = []string{"unique", "weak"}

// An outlined is a module's compiled package. Its generics are interpreted, on the rest of it.
//
// A package beneath an import may have tens of thousands of constants and functions. So its
// values are declared only as other outlines mention them, until a cell imports it.
type outlined struct {
	*library
	checker *types.Checker
	pending map[string]bool // the values that are not declared yet
}

// loadOutline declares a package's types and generics, and those of its values that are wanted.
func (r *resolution) loadOutline(c *compiled.Package, wanted func(name string) bool) *types.Package {
	o, isKnown := r.outlines[c.Name]
	if isKnown && !slices.ContainsFunc(slices.Collect(maps.Keys(o.pending)), wanted) {
		return o.unit.Package
	}
	files := lists.Map(strings.Split(c.Table[0].(string), outline.FileSeparator), func(text string) *ast.File {
		file, _ := parser.ParseFile(r.FileSet(), filepath.Join(c.Dir, "outline"), text, parser.SkipObjectResolution)
		return file
	})
	if !isKnown {
		o = r.newOutlined(c, files)
	}
	mentioned := o.prune(files, !isKnown, wanted)
	for _, spec := range lists.FlatMap(files, func(f *ast.File) []*ast.ImportSpec { return f.Imports }) {
		for _, beneath := range r.compiled.Loaded {
			if strconv.Quote(beneath.Name) == spec.Path.Value {
				r.loadOutline(beneath, func(name string) bool { return mentioned[strings.TrimPrefix(spec.Name.Name+"."+name, "..")] })
			}
		}
	}
	// The compiler has passed the package. To the checker, functions lack bodies, a variable's type
	// may be one that only its own package can name, and a package that cells cannot have is missing.
	_ = o.checker.Files(files)
	if o.unit.Info != nil {
		o.unit.Files = append(o.unit.Files, files...)
	}
	pkg := o.unit.Package
	o.program = &engine.Program{InitLibraries: r.Initialiser(pkg)}
	for entry := range slices.Chunk(c.Table[1:], 2) {
		name, value := entry[0].(string), reflect.ValueOf(entry[1])
		switch object := pkg.Scope().Lookup(name); {
		case object != nil && value.Kind() == reflect.Func:
			r.bound[c.Name].Funcs[name] = value
			r.Types.Pair(object.Type(), value.Type())
		case object != nil:
			r.Types.Pair(object.Type(), value.Type().Elem())
		}
		if value.Kind() == reflect.Pointer && !value.IsNil() { // Restart looks at them all
			r.bound[c.Name].Vars[name] = value
		}
	}
	return pkg
}

func (r *resolution) newOutlined(c *compiled.Package, files []*ast.File) *outlined {
	i, pkg := r.Importer, types.NewPackage(c.Name, files[0].Name.Name)
	o := &outlined{library: &library{unit: &engine.Unit{Package: pkg}, dir: c.Dir, initialised: true}, pending: map[string]bool{}}
	for _, decl := range lists.FlatMap(files, func(f *ast.File) []ast.Decl { return f.Decls }) {
		if name := valueName(decl); name != "" {
			o.pending[name] = true
		} else if f, ok := decl.(*ast.FuncDecl); ok && f.Body != nil && o.unit.Info == nil {
			o.unit.Info = engine.NewInfo() // only generics need it
		}
	}
	config := &types.Config{Sizes: engine.Sizes, Error: func(error) {}, DisableUnusedImportCheck: true}
	config.Importer = importerFunc(func(name string) (*types.Package, error) {
		if i.outlines[name] != nil || i.isBuiltIn(name) && !slices.Contains(ownLayouts, name) {
			return i.Import(name)
		}
		return nil, errors.ErrUnsupported
	})
	o.checker = types.NewChecker(config, i.FileSet(), pkg, o.unit.Info)
	i.outlines[c.Name], i.imported[c.Name], i.Types.packages[c.Name], i.libraries[pkg] = o, pkg, pkg, o.library
	i.bound[c.Name] = &Package{Name: pkg.Name(), Path: c.Name, Funcs: map[string]reflect.Value{}, Vars: map[string]reflect.Value{}}
	return o
}

// valueName returns the name of an outline's constant, variable or compiled function, or "".
func valueName(decl ast.Decl) string {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		if decl.Recv == nil && decl.Body == nil {
			return decl.Name.Name
		}
	case *ast.GenDecl:
		if spec, ok := decl.Specs[0].(*ast.ValueSpec); ok {
			return spec.Names[0].Name
		}
	}
	return ""
}

// prune leaves in files what is to be declared now, and returns what that mentions, such as "x" and "p.X".
func (o *outlined) prune(files []*ast.File, isFirst bool, wanted func(string) bool) map[string]bool {
	mentioned, kept := map[string]bool{}, map[ast.Decl]bool{}
	for before := -1; len(kept) > before; {
		before = len(kept)
		for _, decl := range lists.FlatMap(files, func(f *ast.File) []ast.Decl { return f.Decls }) {
			group, isGroup := decl.(*ast.GenDecl)
			name, isImport := valueName(decl), isGroup && group.Tok == token.IMPORT
			isDue := isImport || name == "" && isFirst || o.pending[name] && (wanted(name) || mentioned[name])
			if kept[decl] || !isDue {
				continue
			}
			kept[decl] = true
			delete(o.pending, name)
			for node := range ast.Preorder(decl) {
				switch node := node.(type) {
				case *ast.Ident:
					mentioned[node.Name] = true
				case *ast.SelectorExpr:
					mentioned[types.ExprString(node)] = true
				}
			}
		}
	}
	for _, file := range files {
		file.Decls = lists.Filter(file.Decls, func(decl ast.Decl) bool { return kept[decl] })
	}
	return mentioned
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
