// Package entries reads what docindex holds from a package's source. It is apart from
// docindex, which cannot be built until its archives have been generated.
package entries

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/doc"
	"go/format"
	"go/token"
	"go/types"
	"strings"

	"github.com/gox-notebook/gox/internal/base/errs"
)

// An Entry documents one name.
type Entry struct {
	Decl string // as written, less bodies and unexported fields
	Doc  string // plain text, wrapped; may be empty
}

// A Package is keyed as docindex.Lookup's names are.
type Package map[string]Entry

// maxValueDecl is the longest variable declaration kept whole. Longer ones are
// tables, whose content is of no help.
const maxValueDecl = 200

type indexer struct {
	fset    *token.FileSet
	pkg     *doc.Package
	entries Package
}

// Read documents a package, and strips its files.
func Read(fset *token.FileSet, files []*ast.File, path string) Package {
	hidden := hiddenMethods(files) // before go/doc strips them
	var mode doc.Mode
	if path == "builtin" {
		mode = doc.AllDecls
	}
	pkg := errs.Must(doc.NewFromFiles(fset, files, path, mode))
	x := &indexer{fset: fset, pkg: pkg, entries: Package{}}
	x.add("", fmt.Sprintf("package %s // import %q", pkg.Name, path), pkg.Doc)
	x.addValues(pkg.Consts)
	x.addValues(pkg.Vars)
	x.addFuncs("", pkg.Funcs)
	for _, t := range pkg.Types {
		x.addType(t)
	}
	for name, method := range hidden {
		x.add(name, x.print(method.Decl), method.Doc)
	}
	return x.entries
}

// hiddenMethods returns the documented, exported methods of unexported types.
// Users reach them through values, as in binary.LittleEndian.Uint32.
func hiddenMethods(files []*ast.File) map[string]doc.Func {
	methods := map[string]doc.Func{}
	for _, file := range files {
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if !ok || f.Recv == nil || f.Doc == nil || !f.Name.IsExported() {
				continue
			}
			owner, _, _ := strings.Cut(strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*"), "[")
			if !token.IsExported(owner) {
				methods[owner+"."+f.Name.Name] = doc.Func{Doc: f.Doc.Text(), Decl: &ast.FuncDecl{Recv: f.Recv, Name: f.Name, Type: f.Type}}
			}
		}
	}
	return methods
}

func (x *indexer) add(name, decl, comment string) {
	x.entries[name] = Entry{Decl: decl, Doc: strings.TrimRight(string(x.pkg.Text(comment)), "\n")}
}

func (x *indexer) print(node ast.Node) string {
	var text strings.Builder
	if err := format.Node(&text, x.fset, node); err != nil {
		panic(err)
	}
	return strings.TrimSpace(text.String())
}

func (x *indexer) addFuncs(prefix string, funcs []*doc.Func) {
	for _, f := range funcs {
		x.add(prefix+f.Name, x.print(f.Decl), f.Doc)
	}
}

func (x *indexer) addValues(groups []*doc.Value) {
	for _, group := range groups {
		for _, spec := range group.Decl.Specs {
			spec := spec.(*ast.ValueSpec)
			decl := x.print(&ast.ValueSpec{Names: spec.Names, Type: spec.Type, Values: spec.Values})
			if len(decl) > maxValueDecl {
				decl = x.print(&ast.ValueSpec{Names: spec.Names, Type: spec.Type})
			}
			for _, name := range spec.Names {
				if name.Name != "_" {
					x.add(name.Name, group.Decl.Tok.String()+" "+decl, cmp.Or(spec.Doc.Text(), spec.Comment.Text(), group.Doc))
				}
			}
		}
	}
}

func (x *indexer) addType(t *doc.Type) {
	x.add(t.Name, x.print(t.Decl), t.Doc)
	x.addValues(t.Consts)
	x.addValues(t.Vars)
	x.addFuncs("", t.Funcs)
	x.addFuncs(t.Name+".", t.Methods)

	switch underlying := t.Decl.Specs[0].(*ast.TypeSpec).Type.(type) {
	case *ast.StructType:
		x.addFields(t.Name, underlying.Fields, func(name, typ string) string {
			return fmt.Sprintf("field %s.%s %s", t.Name, name, typ)
		})
	case *ast.InterfaceType:
		x.addFields(t.Name, underlying.Methods, func(name, typ string) string {
			return fmt.Sprintf("func (%s) %s%s", t.Name, name, strings.TrimPrefix(typ, "func"))
		})
	}
}

func (x *indexer) addFields(owner string, fields *ast.FieldList, declare func(name, typ string) string) {
	for _, field := range fields.List {
		for _, name := range field.Names {
			x.add(owner+"."+name.Name, declare(name.Name, x.print(field.Type)), cmp.Or(field.Doc.Text(), field.Comment.Text()))
		}
	}
}
