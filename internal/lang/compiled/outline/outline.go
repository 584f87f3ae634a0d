// Package outline writes the file that is compiled into a package for a session's sake, and
// guards the package's goroutines and exits.
//
// The file has one variable, the package's table. Its first element is the outline: the
// package's exported declarations and all that they mention, as Go. Only generic code has
// bodies there, since only that is left to interpret. Names and values follow in pairs: a
// function itself, a pointer to a variable, and a nil pointer to a type.
//
// Invariant: a table is static data, and depends on no folder's name.
package outline

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// FileSeparator lies between an outline's files. Go source cannot contain it.
const FileSeparator = "\x00"

// TableName returns the name of a package's table. It is exported, so a dot import must not bring two.
func TableName(path string) string { return fmt.Sprintf("GoxTable_%.6x", sha256.Sum256([]byte(path))) }

// A Package is one that is about to be compiled.
type Package struct {
	Path, GoVersion string
	Files           []string
	Importer        types.Importer
	// Assembled reports whether a function has a body in assembly.
	Assembled func(name string) bool
	// HasTensors is set if it could. Then its unexported variables are in the table too.
	HasTensors bool
}

type outliner struct {
	Package
	fset  *token.FileSet
	files []*file
	pkg   *types.Package
	info  *types.Info

	declarations map[string][]declaration // by name; a method is with its type
	kept         map[string]bool
	values       printed // the outline's variables and constants
	table        printed
	hasGenerics  bool
}

type file struct {
	*ast.File
	source   []byte
	kept     []declaration
	mentions map[string]bool
}

// A declaration is a function, a method or a type.
type declaration struct {
	file    *file
	node    ast.Node
	generic bool // it is a function with type parameters
}

func (f *file) text(from, to token.Pos) string {
	return string(f.source[from-f.FileStart : to-f.FileStart])
}

// Write returns the file, and by name the guarded versions of the package's own, which need it.
// The compiler is the better one to report a fault in the package, so there is no error.
func Write(p Package) (table []byte, guarded map[string][]byte) {
	o := &outliner{Package: p, fset: token.NewFileSet(), declarations: map[string][]declaration{}, kept: map[string]bool{}}
	for _, name := range p.Files {
		source, _ := os.ReadFile(name)
		syntax, err := parser.ParseFile(o.fset, name, source, parser.SkipObjectResolution)
		if err != nil {
			return nil, nil
		}
		o.add(&file{File: syntax, source: source, mentions: map[string]bool{}})
	}
	o.info = engine.NewInfo()
	config := types.Config{Importer: p.Importer, Sizes: engine.Sizes, GoVersion: p.GoVersion, Error: func(error) {}}
	o.pkg, _ = config.Check(p.Path, o.fset, lists.Map(o.files, func(f *file) *ast.File { return f.File }), o.info)
	o.values.pkg, o.table.pkg = o.pkg, o.pkg
	for _, name := range o.pkg.Scope().Names() {
		if token.IsExported(name) {
			o.keep(name)
		}
	}
	texts := lists.Map(lists.Filter(o.files, func(f *file) bool { return len(f.kept) > 0 }), o.print)
	fmt.Fprintf(&o.table, "var %s = []interface{}{\n%q,\n", TableName(p.Path), strings.Join(append(texts, o.values.file()), FileSeparator))
	for _, name := range o.pkg.Scope().Names() {
		o.bind(name)
	}
	o.keepMethods()
	o.table.WriteString("}\n")
	guarded = map[string][]byte{}
	for i, f := range o.files {
		if text := o.guarded(f); text != nil {
			guarded[p.Files[i]] = text
		}
	}
	if len(guarded) > 0 {
		o.table.WriteString(guards)
	}
	return []byte(strings.Replace(o.table.file(), "\n", "\nimport _ \"unsafe\"\n", 1)), guarded
}

func (o *outliner) add(f *file) {
	o.files = append(o.files, f)
	for _, decl := range f.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			owner, generic := decl.Name.Name, decl.Type.TypeParams != nil
			if decl.Recv.NumFields() == 1 {
				owner, _, generic = strings.Cut(strings.Trim(types.ExprString(decl.Recv.List[0].Type), "(*)"), "[")
			}
			if decl.Body == nil && decl.Recv == nil && !o.Assembled(owner) && !bytes.Contains(f.source, []byte("//go:linkname "+owner)) {
				o.kept[owner] = false // it is settled: to name it would stop the linker
			}
			d := declaration{f, decl, generic}
			if !generic {
				d.node = &ast.FuncDecl{Recv: decl.Recv, Name: decl.Name, Type: decl.Type}
			}
			o.declarations[owner] = append(o.declarations[owner], d)
			if !generic && decl.Body != nil && !o.HasTensors && !mayNeedGuard(decl.Body) {
				decl.Body = nil // which spares the checker most of its work
			}
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				if spec, ok := spec.(*ast.TypeSpec); ok {
					o.declarations[spec.Name.Name] = append(o.declarations[spec.Name.Name], declaration{f, spec, false})
				}
			}
		}
	}
}

// keep puts a name in the outline, if the package declares it, with all that it mentions.
func (o *outliner) keep(name string) {
	object := o.pkg.Scope().Lookup(name)
	if _, settled := o.kept[name]; settled || object == nil {
		return
	}
	o.kept[name] = true
	switch object := object.(type) {
	case *types.Var:
		o.declareValue("var "+name, object.Type(), "")
	case *types.Const:
		o.declareValue("const "+name, object.Type(), " = "+literal(object))
	case *types.TypeName:
		if named, ok := object.Type().(*types.Named); ok {
			for method := range named.Methods() { // one may be declared on an alias
				if alias, ok := deref(method.Signature().Recv().Type()).(*types.Alias); ok {
					o.keep(alias.Obj().Name())
				}
			}
		}
	}
	for _, d := range o.declarations[name] {
		o.hasGenerics = o.hasGenerics || d.generic
		d.file.kept = append(d.file.kept, d)
		o.follow(d.node, d.file.mentions)
	}
}

func deref(t types.Type) types.Type {
	if pointer, ok := t.(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

// follow goes by names alone, so a local that shares one keeps too much, which does no harm.
func (o *outliner) follow(node ast.Node, mentions map[string]bool) {
	ast.Inspect(node, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			o.follow(node.X, mentions)
			return false
		case *ast.Field:
			o.follow(node.Type, mentions)
			return false
		case *ast.Ident:
			mentions[node.Name] = true
			o.keep(node.Name)
		}
		return true
	})
}

// declareValue spells out a type, since an initialiser would bring in code.
func (o *outliner) declareValue(head string, t types.Type, tail string) {
	text := ""
	if basic, ok := t.(*types.Basic); !ok || basic.Info()&types.IsUntyped == 0 {
		text = o.values.typeString(t)
	}
	fmt.Fprintf(&o.values, "%s %s%s\n", head, text, tail)
	if expr, err := parser.ParseExpr(text); err == nil {
		o.follow(expr, map[string]bool{})
	}
}

// literal returns a constant's exact value, in a form that has its kind.
func literal(c *types.Const) string {
	float := func(v constant.Value) string { return "1.0*" + v.ExactString() }
	basic, _ := c.Type().Underlying().(*types.Basic)
	switch v := c.Val(); {
	case basic == nil || v.Kind() == constant.Unknown:
		return "0"
	case basic.Info()&types.IsFloat != 0:
		return float(v)
	case basic.Info()&types.IsComplex != 0:
		return float(constant.Real(v)) + " + 1i*(" + float(constant.Imag(v)) + ")"
	case basic.Kind() == types.UntypedRune:
		return `'\x00' + ` + v.ExactString()
	default:
		return v.ExactString()
	}
}

// print returns what the outline has of a file, with its positions.
func (o *outliner) print(f *file) string {
	var text strings.Builder
	if version := o.info.FileVersions[f.File]; version != "" {
		fmt.Fprintf(&text, "//go:build %s\n\n", strings.Join(strings.SplitN(version, ".", 3)[:2], "."))
	}
	fmt.Fprintf(&text, "package %s\n", o.pkg.Name())
	for _, spec := range f.Imports {
		if name := o.info.PkgNameOf(spec); name != nil && (f.mentions[name.Name()] && name.Name() != "_" || name.Name() == ".") {
			fmt.Fprintf(&text, "import %s %q\n", name.Name(), name.Imported().Path())
		}
	}
	slices.SortFunc(f.kept, func(a, b declaration) int { return int(a.node.Pos() - b.node.Pos()) })
	for _, d := range f.kept {
		at, source := o.fset.Position(d.node.Pos()), f.text(d.node.Pos(), d.node.End())
		if _, isType := d.node.(*ast.TypeSpec); isType {
			fmt.Fprintf(&text, "type %s\n", source)
		} else if d.generic {
			fmt.Fprintf(&text, "//line %s:%d:1\n%s\n", filepath.Base(at.Filename), at.Line, source)
		} else {
			fmt.Fprintf(&text, "%s\n", source)
		}
	}
	return text.String()
}

// bind puts a name in the table, if it has a value or a run-time type.
func (o *outliner) bind(name string) {
	value := ""
	switch object := o.pkg.Scope().Lookup(name).(type) {
	case *types.Var:
		if o.kept[name] || o.HasTensors && !strings.HasPrefix(name, "_") {
			value = "&" + name
		}
	case *types.Func:
		if o.kept[name] && object.Signature().TypeParams().Len() == 0 {
			value = name
		}
	case *types.TypeName:
		if o.kept[name] && hasValues(object.Type()) {
			value = "(*" + name + ")(nil)"
		}
	}
	if value != "" {
		fmt.Fprintf(&o.table, "%q, %s,\n", name, value)
	}
}

func hasValues(t types.Type) bool {
	if iface, ok := t.Underlying().(*types.Interface); ok && !iface.IsMethodSet() {
		return false
	}
	generic, ok := t.(interface{ TypeParams() *types.TypeParamList })
	return !ok || generic.TypeParams().Len() == 0
}

// keepMethods stops the linker from dropping the unexported methods that only generic code
// calls. It keeps those that are called through an interface, so the table has such a call of each.
func (o *outliner) keepMethods() {
	calls := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(o.kept)) {
		if !o.kept[name] || !o.hasGenerics {
			continue
		}
		named, ok := o.pkg.Scope().Lookup(name).Type().(*types.Named)
		if !ok || named.Obj().Name() != name || named.Obj().Pkg() != o.pkg || !hasValues(named) {
			continue
		}
		for method := range named.Methods() {
			if !method.Exported() && method.Name() != "_" {
				calls[fmt.Sprintf("interface{ %s%s }.%[1]s", method.Name(), strings.TrimPrefix(o.table.typeString(method.Type()), "func"))] = true
			}
		}
	}
	for _, call := range slices.Sorted(maps.Keys(calls)) {
		fmt.Fprintf(&o.table, "\"\", %s,\n", call)
	}
}

// printed is a file whose imports follow from the types that are written in it.
type printed struct {
	strings.Builder
	pkg     *types.Package
	imports []string
}

func (p *printed) typeString(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string {
		if pkg == p.pkg {
			return ""
		} else if !slices.Contains(p.imports, pkg.Path()) {
			p.imports = append(p.imports, pkg.Path())
		}
		return "gox_" + strconv.Itoa(slices.Index(p.imports, pkg.Path()))
	})
}

func (p *printed) file() string {
	text := "package " + p.pkg.Name() + "\n"
	for i, path := range p.imports {
		text += fmt.Sprintf("import gox_%d %q\n", i, path)
	}
	return text + p.String()
}
