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
	if full && docs.source != "" && kindOf(sym.Object) != kindVariable {
		return paragraphs(docs.source, a.memberList(sym, full))
	}
	text := paragraphs(cmp.Or(docs.Decl, a.declaration(sym)), docs.Doc, a.memberList(sym, full))
	if v, ok := sym.Object.(*types.Var); ok {
		// A variable's source says how it began, perhaps not its type.
		text = paragraphs(a.declaration(sym), docs.Doc)
		if named, ok := pointee(v.Type()).(*types.Named); ok {
			typeName := symbol{Object: named.Obj()}
			if full {
				return paragraphs(text, a.describe(typeName, full))
			}
			if docs.Doc == "" {
				return paragraphs(text, a.document(typeName).Doc)
			}
		}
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
		return fmt.Sprintf("package %s // import %q", obj.Imported().Name(), obj.Imported().Path())
	case *types.Const:
		return types.ObjectString(obj, a.qualifier) + " = " + obj.Val().String()
	}
	return types.ObjectString(sym.Object, a.qualifier)
}

func (a *analysis) qualifier(pkg *types.Package) string {
	if pkg.Path() == a.pkg.Path() {
		return ""
	}
	return pkg.Name()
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
		return obj.Imported().Path()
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
	return types.TypeString(sym.Type(), a.qualifier)
}

// document finds a symbol in the cell, the session or the index.
func (a *analysis) document(sym symbol) documentation {
	if pkgName, ok := sym.Object.(*types.PkgName); ok {
		entry, _ := docindex.Lookup(pkgName.Imported().Path(), "")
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
		if named, ok := pointee(method.Signature().Recv().Type()).(*types.Named); ok {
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
		entry, _ := docindex.Lookup(path, name)
		return documentation{Entry: entry}
	}
	if docs := documentSource(a.file, a.source, name); docs != (documentation{}) {
		return docs
	}
	owner, _, _ := strings.Cut(name, ".")
	source := "package p\n" + cmp.Or(a.scope.Source(name), a.scope.Source(owner))
	// Text that is no declaration, such as "x := 1", gives an empty file.
	file, _ := parser.ParseFile(token.NewFileSet(), "", source, parser.ParseComments|parser.SkipObjectResolution)
	return documentSource(file, source, name)
}

// documentSource finds the declaration of name in file, which was parsed from source.
func documentSource(file *ast.File, source, name string) (docs documentation) {
	// An unfinished declaration has no sound end.
	text := func(start, end token.Pos) string {
		if end < start || end > file.FileEnd {
			end = file.FileEnd
		}
		return strings.TrimSpace(source[start-file.FileStart : end-file.FileStart])
	}
	decls := declarationsIn(file)
	var comment, docComment *ast.CommentGroup
	switch decl := decls[name].(type) {
	case *ast.FuncDecl:
		docs.Decl = text(decl.Pos(), decl.Type.End())
		comment, docComment = decl.Doc, decl.Doc
	case *ast.GenDecl:
		comment, docComment = decl.Doc, decl.Doc
		for _, spec := range decl.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				if spec.Name.Name == name {
					docs.Decl = "type " + text(spec.Pos(), spec.End())
					docComment = cmp.Or(spec.Doc, decl.Doc, spec.Comment)
				}
			case *ast.ValueSpec:
				if slices.ContainsFunc(spec.Names, func(id *ast.Ident) bool { return id.Name == name }) {
					docComment = cmp.Or(spec.Doc, spec.Comment, decl.Doc)
				}
			}
		}
	default:
		owner, member, _ := strings.Cut(name, ".")
		docs.Doc = fieldComment(decls[owner], member)
		return docs
	}
	start := decls[name].Pos()
	if comment != nil {
		start = comment.Pos()
	}
	docs.Doc, docs.source = strings.TrimSpace(docComment.Text()), text(start, decls[name].End())
	return docs
}

// fieldComment returns the comment on a field or interface method in decl, which may be nil.
func fieldComment(decl ast.Decl, name string) string {
	if decl == nil {
		return ""
	}
	for node := range ast.Preorder(decl) {
		if field, ok := node.(*ast.Field); ok && slices.ContainsFunc(field.Names, func(id *ast.Ident) bool { return id.Name == name }) {
			return strings.TrimSpace(cmp.Or(field.Doc, field.Comment).Text())
		}
	}
	return ""
}
