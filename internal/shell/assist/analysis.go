package assist

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/operators"
)

// An analysis is an unfinished cell, type-checked as far as it goes.
//
// The cell becomes one file: its declarations, then a function that holds its
// statements up to the target, the piece with the cursor. The target comes
// last in the file, where the parser closes whatever it leaves open.
type analysis struct {
	scope    Scope
	fset     *token.FileSet
	file     *ast.File
	declared map[string]documentation  // by the file
	shift    int                       // added to an offset in the target, gives one in source
	imports  map[string]*types.Package // the cell's own, by name; nil if it cannot be loaded
	pkg      *types.Package
	info     *types.Info
}

// analyze checks code, with the text of the target piece replaced by targetText.
func analyze(s Scope, code string, pieces []*piece, target *piece, targetText string) *analysis {
	a := &analysis{scope: s, fset: token.NewFileSet(), imports: map[string]*types.Package{}}
	var decls, stmts strings.Builder
	blocks := 1
	for _, p := range pieces {
		text := code[p.codeStart:p.end]
		switch {
		case p.startsWith(token.IMPORT):
			a.readImports(text)
		case p == target || len(p.tokens) == 0 || p.isCommand():
		case p.isDeclaration():
			if parses(text) {
				decls.WriteString(text + "\n")
			}
		case (p.start < target.start || target.isDeclaration()) && parses("func _() {"+text+"\n}"):
			stmts.WriteString(text + "\n")
			// A cell may declare a name again, which Go allows only in a new block.
			if p.startsWith(token.VAR) || slices.ContainsFunc(p.tokens, func(t lex.Token) bool { return t.Kind == token.DEFINE }) {
				stmts.WriteString("{\n")
				blocks++
			}
		}
	}
	source := "package main; import _ \"session\"\n" + decls.String() + "func _() {\n" + stmts.String() + "\n"
	lastStmt := len(source) - 1 // in the innermost block of the statements before the target
	if target.isDeclaration() {
		source += strings.Repeat("}", blocks) + "\n"
	}
	a.shift = len(source) - target.codeStart
	source += blankGoAndDefer(targetText, target)

	// Syntax errors are expected; the parser returns what it could make out.
	a.file, _ = parser.ParseFile(a.fset, "", source, parser.AllErrors|parser.ParseComments|parser.SkipObjectResolution)
	a.declared = documentFile(a.file, source)
	a.checkWithOperators(nil)
	if target.isDeclaration() {
		// A cell's top-level variables are visible in its functions.
		a.checkWithOperators(a.locals(a.file.FileStart + token.Pos(lastStmt)))
	}
	return a
}

func parses(decl string) bool {
	_, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+decl, parser.SkipObjectResolution)
	return err == nil
}

// blankGoAndDefer removes those keywords from the target's text, because the
// parser drops their operand for as long as it is not a call.
func blankGoAndDefer(text string, target *piece) string {
	blanked := []byte(text)
	for _, t := range target.tokens {
		if start, end := t.Start-target.codeStart, t.End()-target.codeStart; (t.Kind == token.GO || t.Kind == token.DEFER) && end <= len(text) && text[start:end] == t.Text {
			copy(blanked[start:end], "     ")
		}
	}
	return string(blanked)
}

func (a *analysis) readImports(decl string) {
	file, _ := parser.ParseFile(token.NewFileSet(), "", "package p\n"+decl, parser.ImportsOnly)
	for _, spec := range file.Imports {
		importPath, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			continue
		}
		name, pkg := packageByPath(a.scope, importPath)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if token.IsIdentifier(name) && name != "_" {
			a.imports[name] = pkg
		}
	}
}

// packageByPath returns the name that an import would declare, and its package
// if the scope has it.
func packageByPath(s Scope, importPath string) (string, *types.Package) {
	name := path.Base(importPath)
	if major, ok := strings.CutPrefix(name, "v"); ok && major != "" && strings.Trim(major, "0123456789") == "" {
		name = path.Base(path.Dir(importPath))
	}
	for _, key := range []string{importPath, name} {
		if pkg := s.Import(key); pkg != nil && modules.PathOf(pkg.Path()) == importPath {
			return pkg.Name(), pkg
		}
	}
	return name, nil
}

// checkWithOperators also learns the types of what operators on tensors give.
func (a *analysis) checkWithOperators(extra []types.Object) {
	var rewriter operators.Rewriter
	for a.check(extra); rewriter.Rewrite(a.info, a.file); {
		a.check(extra)
	}
}

// check type-checks the file in a new package, with extra in scope.
func (a *analysis) check(extra []types.Object) {
	// With the same path, the session's unexported fields stay accessible.
	a.pkg = types.NewPackage(a.scope.Package().Path(), "main")
	a.info = &types.Info{
		Types:  map[ast.Expr]types.TypeAndValue{},
		Defs:   map[*ast.Ident]types.Object{},
		Uses:   map[*ast.Ident]types.Object{},
		Scopes: map[ast.Node]*types.Scope{},
	}
	// The file's one import acts as a dot import that also brings unexported
	// names. They cannot go in the package's scope, where go/types expects only
	// what it has declared itself.
	config := types.Config{Error: func(error) {}, Importer: importerFunc(func(path string) (*types.Package, error) {
		a.borrow(a.info.Scopes[a.file], extra)
		return types.NewPackage(path, "_"), nil
	})}
	_ = types.NewChecker(&config, a.fset, a.pkg, a.info).Files([]*ast.File{a.file}) // unfinished code has errors
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// borrow fills into with what the file mentions but does not declare. The first
// object of a name wins: extra, the cell's imports, the session, any package.
func (a *analysis) borrow(into *types.Scope, extra []types.Object) {
	add := func(obj types.Object) {
		if _, own := a.declared[obj.Name()]; !own {
			into.Insert(obj)
		}
	}
	for _, obj := range extra {
		add(obj)
	}
	for name, pkg := range a.imports {
		if pkg != nil {
			add(types.NewPkgName(token.NoPos, a.pkg, name, pkg))
		}
	}
	session := a.scope.Package().Scope()
	for node := range ast.Preorder(a.file) {
		switch node := node.(type) {
		case *ast.Ident:
			if obj := session.Lookup(node.Name); obj != nil {
				add(obj)
			}
		case *ast.SelectorExpr:
			if id, ok := node.X.(*ast.Ident); ok && into.Lookup(id.Name) == nil && session.Lookup(id.Name) == nil {
				if pkg := a.packageNamed(id.Name); pkg != nil {
					add(types.NewPkgName(token.NoPos, a.pkg, id.Name, pkg))
				}
			}
		}
	}
}

func (a *analysis) packageNamed(name string) *types.Package {
	if pkg, imported := a.imports[name]; imported {
		return pkg
	}
	return a.scope.Import(name)
}

// pos converts an offset in the target piece.
func (a *analysis) pos(offset int) token.Pos { return a.file.FileStart + token.Pos(offset+a.shift) }

// pathTo returns the identifier that starts at pos, then the nodes around it,
// innermost first. It goes by the tree, since unclosed nodes have no sound end.
func (a *analysis) pathTo(pos token.Pos) []ast.Node {
	var found []ast.Node
	ast.PreorderStack(a.file, nil, func(node ast.Node, stack []ast.Node) bool {
		if _, ok := node.(*ast.Ident); ok && node.Pos() == pos && found == nil {
			found = append(slices.Clone(stack), node)
			slices.Reverse(found)
		}
		return found == nil
	})
	return found
}

// scopeAt returns the innermost scope around pos.
func (a *analysis) scopeAt(pos token.Pos) *types.Scope {
	for _, node := range a.pathTo(pos) {
		switch f := node.(type) {
		case *ast.FuncDecl:
			node = f.Type
		case *ast.FuncLit:
			node = f.Type
		}
		if scope := a.info.Scopes[node]; scope != nil {
			return scope
		}
	}
	if scope := a.info.Scopes[a.file].Innermost(pos); scope != nil {
		return scope
	}
	return a.info.Scopes[a.file]
}

// locals returns what is declared inside functions and visible at pos,
// innermost first.
func (a *analysis) locals(pos token.Pos) []types.Object {
	var objects []types.Object
	for scope := a.scopeAt(pos); scope != a.info.Scopes[a.file]; scope = scope.Parent() {
		for _, name := range scope.Names() {
			if where, obj := scope.LookupParent(name, pos); where == scope {
				objects = append(objects, obj)
			}
		}
	}
	return objects
}

// visible returns the locals at pos and then the names outside all functions. The first of a name hides the rest.
func (a *analysis) visible(pos token.Pos) []symbol {
	objects := a.locals(pos)
	for _, scope := range []*types.Scope{a.info.Scopes[a.file], a.pkg.Scope(), a.scope.Package().Scope(), types.Universe} {
		objects = append(objects, lists.Map(scope.Names(), scope.Lookup)...)
	}
	return lists.Map(objects, func(obj types.Object) symbol { return symbol{Object: obj} })
}

// lookup resolves an unqualified name as it would be at pos, or returns nil.
func (a *analysis) lookup(name string, pos token.Pos) types.Object {
	if sym, ok := lists.Find(a.visible(pos), func(sym symbol) bool { return sym.Name() == name }); ok {
		return sym.Object
	}
	if pkg := a.packageNamed(name); pkg != nil {
		return types.NewPkgName(token.NoPos, a.pkg, name, pkg)
	}
	return nil
}
