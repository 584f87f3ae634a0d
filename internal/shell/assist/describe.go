package assist

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/shell/docindex"
)

// documentation is what is written down about a symbol. Any part may be empty.
type documentation struct {
	docindex.Entry
	source string // whole, for the session's own declarations
}

// describe returns the help for a symbol: its declaration, then its doc comment.
func (a *analysis) describe(sym symbol, full bool) string {
	docs := a.document(sym)
	v, ok := sym.Object.(*types.Var)
	if full && docs.source != "" && kindOf(sym.Object) != kindVariable {
		return paragraphs(docs.source, a.memberList(sym, full))
	} else if !ok {
		return paragraphs(cmp.Or(docs.Decl, a.declaration(sym)), docs.Doc, a.memberList(sym, full))
	}
	// A variable's source says how it began, perhaps not its type.
	text := paragraphs(a.declaration(sym), docs.Doc)
	if named, ok := engine.Pointee(v.Type()).(*types.Named); ok && full {
		return paragraphs(text, a.describe(symbol{Object: named.Obj()}, full))
	} else if ok && docs.Doc == "" {
		return paragraphs(text, a.document(symbol{Object: named.Obj()}).Doc)
	}
	return text
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}

// declaration spells out a symbol from its type alone.
func (a *analysis) declaration(sym symbol) string {
	switch obj := sym.Object.(type) {
	case *types.PkgName:
		return fmt.Sprintf("package %s // import %q", obj.Imported().Name(), modules.PathOf(obj.Imported().Path()))
	case *types.Const:
		return types.ObjectString(obj, engine.Qualifier) + " = " + obj.Val().String()
	}
	return types.ObjectString(sym.Object, engine.Qualifier)
}

// memberList lists a type's methods or, in full, a package's members.
func (a *analysis) memberList(sym symbol, full bool) string {
	var members []symbol
	switch obj := sym.Object.(type) {
	case *types.TypeName:
		if !types.IsInterface(obj.Type()) {
			members = slices.DeleteFunc(a.typeMembers(obj.Type(), true), func(m symbol) bool { return kindOf(m.Object) != kindMethod })
		}
	case *types.PkgName:
		if full {
			members = packageMembers(obj.Imported())
		}
	}
	var lines []string
	for _, member := range members {
		line := cmp.Or(a.document(member).Decl, a.declaration(member))
		if kindOf(member.Object) == kindType {
			line = "type " + member.Name()
		}
		lines = append(lines, oneLine(line))
	}
	return strings.Join(lines, "\n")
}

func oneLine(decl string) string {
	return strings.NewReplacer("( ", "(", ", )", ")").Replace(strings.Join(strings.Fields(decl), " "))
}

// signature returns the short form shown beside a completion.
func (a *analysis) signature(sym symbol) string {
	switch obj := sym.Object.(type) {
	case *types.PkgName:
		return modules.PathOf(obj.Imported().Path())
	case *types.TypeName:
		return ""
	case *types.Func, *types.Builtin:
		// The declaration has the parameter names, which reflection lacks.
		decl := oneLine(a.document(sym).Decl)
		for _, opening := range []string{"(", "["} {
			if _, rest, ok := strings.Cut(decl, " "+obj.Name()+opening); ok {
				return "func" + opening + rest
			}
		}
	}
	if sym.Type() == types.Typ[types.Invalid] {
		return ""
	}
	return types.TypeString(sym.Type(), engine.Qualifier)
}

// document finds a symbol in the cell, the session or the index.
func (a *analysis) document(sym symbol) documentation {
	if pkgName, ok := sym.Object.(*types.PkgName); ok {
		entry, _ := docindex.LookupIn(a.scope.Dir(pkgName.Imported()), pkgName.Imported().Path(), "")
		return documentation{Entry: entry}
	}
	if kind := kindOf(sym.Object); kind != kindField && kind != kindMethod {
		if a.isLocal(sym.Object) {
			return documentation{}
		}
		return a.documentName(sym.Object, sym.Name())
	}

	owners := slices.Clone(sym.owners)
	if method, ok := sym.Object.(*types.Func); ok { // it may come from an embedded interface
		if named, ok := engine.Pointee(method.Signature().Recv().Type()).(*types.Named); ok {
			owners = append(owners, named)
		}
	}
	for _, owner := range slices.Backward(owners) {
		if docs := a.documentName(owner.Obj(), owner.Obj().Name()+"."+sym.Name()); docs != (documentation{}) {
			return docs
		}
	}
	return documentation{}
}

// isLocal reports whether the cell declares obj in a statement or a function,
// so that a session's declaration of that name is another thing.
func (a *analysis) isLocal(obj types.Object) bool {
	return a.isOurs(obj) && obj.Parent() != a.pkg.Scope() && a.scope.Package().Scope().Lookup(obj.Name()) != obj
}

// documentName looks a name up in the package of obj.
func (a *analysis) documentName(obj types.Object, name string) documentation {
	if !a.isOurs(obj) {
		path := docindex.Builtin
		if obj.Pkg() != nil {
			path = obj.Pkg().Path()
		}
		entry, _ := docindex.LookupIn(a.scope.Dir(obj.Pkg()), path, name)
		return documentation{Entry: entry}
	}
	if docs := a.declared[name]; docs != (documentation{}) {
		return docs
	}
	owner, _, _ := strings.Cut(name, ".")
	source := "package p\n" + cmp.Or(a.scope.Source(name), a.scope.Source(owner))
	// Text that is no declaration, such as "x := 1", gives an empty file.
	file, _ := parser.ParseFile(token.NewFileSet(), "", source, parser.ParseComments|parser.SkipObjectResolution)
	return documentFile(file, source)[name]
}

// documentFile documents what a file, parsed from source, declares. A method or a field is "T.M".
func documentFile(file *ast.File, source string) map[string]documentation {
	// An unfinished declaration has no sound end.
	text := func(start, end token.Pos) string {
		if end < start || end > file.FileEnd {
			end = file.FileEnd
		}
		return strings.TrimSpace(source[start-file.FileStart : end-file.FileStart])
	}
	all := map[string]documentation{}
	add := func(name, header string, comment *ast.CommentGroup, whole string) {
		all[name] = documentation{docindex.Entry{Decl: header, Doc: strings.TrimSpace(comment.Text())}, whole}
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			add(funcName(decl), text(decl.Pos(), decl.Type.End()), decl.Doc, text(startOf(decl, decl.Doc), decl.End()))
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch whole := text(startOf(decl, decl.Doc), decl.End()); spec := spec.(type) {
				case *ast.ValueSpec:
					for _, id := range spec.Names {
						add(id.Name, "", cmp.Or(spec.Doc, spec.Comment, decl.Doc), whole)
					}
				case *ast.TypeSpec:
					add(spec.Name.Name, "type "+text(spec.Pos(), spec.End()), cmp.Or(spec.Doc, decl.Doc, spec.Comment), whole)
					ast.Inspect(spec.Type, func(node ast.Node) bool {
						field, ok := node.(*ast.Field)
						if ok {
							for _, id := range field.Names {
								add(spec.Name.Name+"."+id.Name, "", cmp.Or(field.Doc, field.Comment), "")
							}
						}
						return !ok
					})
				}
			}
		}
	}
	return all
}

// funcName returns a function's name, or "T.M" for a method.
func funcName(f *ast.FuncDecl) string {
	if f.Recv.NumFields() == 0 {
		return f.Name.Name
	}
	owner, _, _ := strings.Cut(strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*"), "[")
	return owner + "." + f.Name.Name
}

func startOf(decl ast.Decl, doc *ast.CommentGroup) token.Pos {
	if doc != nil {
		return doc.Pos()
	}
	return decl.Pos()
}
