package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// earlier follows a name to mean what it meant before the cell, where the unit
// itself has a variable of that name.
const earlier = engine.Hidden + "earlier"

// A check is one run of the type checker over a plan and a body.
type check struct {
	*compilation
	plan *plan

	pkg     *types.Package
	outer   *types.Package // declares the earlier variables and functions
	statics *types.Scope   // holds the earlier types, constants and generics
	files   []*ast.File
	info    *types.Info
	errors  []types.Error

	whole    *ast.FuncDecl
	mentions mentions                  // by the body
	outside  map[types.Object]*binding // what each object in outer and statics stands for
	// retyped holds the variables whose type has gained or lost methods. The unit
	// declares them again.
	retyped   map[string]*ast.Ident
	variables map[string]bool        // the names of the unit's package-level variables
	shared    map[string]*definition // the statements' variables that functions use
}

// check runs the type checker. shared gives the types, from the previous check,
// of the statements' variables that the declarations mention.
func (c *compilation) check(p *plan, shared map[string]types.Object) *check {
	c.restoreOperators()
	for {
		k := c.checkOnce(p, shared)
		if !k.addKeys() && !k.unshadow() && !k.keepInvalidTypes() && !k.rewriteOperators() {
			return k
		}
	}
}

func (c *compilation) checkOnce(p *plan, shared map[string]types.Object) *check {
	k := &check{
		compilation: c, plan: p, outer: types.NewPackage("main", "main"), info: engine.NewInfo(),
		outside: map[types.Object]*binding{}, retyped: map[string]*ast.Ident{}, variables: map[string]bool{},
	}
	k.statics = types.NewScope(k.outer.Scope(), token.NoPos, token.NoPos, "earlier cells")
	k.pkg = newPackage(k.statics)
	for name, signature := range hostSignatures {
		k.outer.Scope().Insert(types.NewFunc(token.NoPos, k.outer, name, signature))
	}

	main := &ast.File{Name: ast.NewIdent("main"), GoVersion: c.code.goVersion}
	for _, decl := range c.body.variables {
		main.Decls = append(main.Decls, decl)
		for _, name := range valueNames(decl) {
			k.variables[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shared)) {
		v := shared[name]
		k.variables[name] = true
		main.Decls = append(main.Decls, k.declareVariable(ast.NewIdent(name), v.Type(), func(t *types.TypeName) bool { return t.Pkg() == v.Pkg() }))
	}
	main.Decls = append(main.Decls, k.retypeVariables()...)

	// The cell's own declarations share a file, and so its imports, with its body.
	// Each earlier one keeps the imports that it had.
	k.whole = c.body.function()
	k.mentions = mentionsIn(k.bodySyntax())
	used := maps.Clone(k.mentions)
	for _, d := range p.included {
		if c.owns(d) {
			main.Decls = append(main.Decls, k.syntaxOf(d)...)
			for name, selected := range d.mentions {
				used[name] = slices.Concat(used[name], selected)
			}
			continue
		}
		file := &ast.File{Name: main.Name, Decls: k.syntaxOf(d), GoVersion: d.goVersion}
		k.provide(file, d.mentions, d.imports)
		k.files = append(k.files, file)
	}
	main.Decls = append(main.Decls, k.whole)
	k.provide(main, used, c.ownImports)
	k.files = append(k.files, main)

	var checker *types.Checker
	config := &types.Config{Importer: c.scope.engine, Sizes: engine.Sizes, DisableUnusedImportCheck: true}
	config.Error = func(err error) {
		if k.report(err.(types.Error)); len(k.errors) == 0 { //nolint:errorlint // the checker's contract
			forgetError(checker)
		}
	}
	checker = types.NewChecker(config, c.scope.engine.FileSet(), k.pkg, k.info)
	_ = checker.Files(k.files) // reported above
	return k
}

var hostSignatures = func() map[string]*types.Signature {
	param := func(t types.Type) *types.Var { return types.NewParam(token.NoPos, nil, "", t) }
	anyType, index := types.Universe.Lookup("any").Type(), param(types.Typ[types.Int])
	values := types.NewSignatureType(nil, nil, nil, types.NewTuple(param(types.NewSlice(anyType))), nil, true)
	return map[string]*types.Signature{
		showFunc:   values,
		reportFunc: values,
		defineFunc: types.NewSignatureType(nil, nil, nil, types.NewTuple(index, param(anyType)), nil, false),
		magicFunc:  types.NewSignatureType(nil, nil, nil, types.NewTuple(index), nil, false),
		afterFunc:  types.NewSignatureType(nil, nil, nil, types.NewTuple(index), nil, false),
		countFunc:  types.NewSignatureType(nil, nil, nil, nil, types.NewTuple(index), false),
	}
}()

func (k *check) syntaxOf(d *declaration) []ast.Decl {
	owner := k.plan.current(d.receiver)
	switch {
	case d.kind == typeName || d.kind == constants:
		return []ast.Decl{d.syntax()}
	case d.kind != method || d.generic || owner == nil || owner.kind != typeName || owner.generic:
		return []ast.Decl{k.rewritable(d)} // a faulty receiver is best explained as written
	case k.plan.includes[owner]:
		return []ast.Decl{forwardingMethod(d), methodBody(d, k.rewritable(d))}
	}
	return []ast.Decl{methodBody(d, k.rewritable(d))}
}

func (k *check) declareVariable(name *ast.Ident, t types.Type, redeclared func(*types.TypeName) bool) ast.Decl {
	s := &typeWriter{k, redeclared}
	return &ast.GenDecl{Tok: token.VAR, Specs: []ast.Spec{&ast.ValueSpec{Names: []*ast.Ident{name}, Type: s.expr(t)}}}
}

// retypeVariables declares again the variables whose types change only in methods.
func (k *check) retypeVariables() []ast.Decl {
	hasSuccessor := func(t *types.TypeName) bool {
		b := k.scope.bindings[t.Name()]
		return b != nil && b.object == t && k.plan.changes[t.Name()] == methodsOnly
	}
	if !slices.ContainsFunc(k.plan.included, func(d *declaration) bool {
		return d.kind == typeName && len(d.names) > 0 && k.plan.changes[d.names[0]] == methodsOnly
	}) {
		return nil
	}
	var decls []ast.Decl
	for _, name := range slices.Sorted(maps.Keys(k.scope.bindings)) {
		b := k.scope.bindings[name]
		if b.isVariable() && !k.plan.declares(name) && !k.keepsType[name] && engine.MentionsType(b.object.Type(), hasSuccessor) {
			id := ast.NewIdent(name)
			if k.variables[name] || k.ownImports[name] != nil || name == "main" || name == "init" {
				id.Name += earlier
			}
			k.retyped[name] = id
			decls = append(decls, k.declareVariable(id, b.object.Type(), hasSuccessor))
		}
	}
	return decls
}

// keepInvalidTypes finds the variables that cannot be retyped, because a type
// argument has lost a method that its constraint needs. It reports whether there were any.
func (k *check) keepInvalidTypes() (found bool) {
	for name, id := range k.retyped {
		if len(k.errors) > 0 && !satisfiesConstraints(k.info.Defs[id].Type()) {
			k.keepsType[name], found = true, true
		}
	}
	return found
}

func satisfiesConstraints(t types.Type) bool {
	return !engine.ContainsNamed(t, func(named *types.Named) bool {
		args := slices.Collect(named.TypeArgs().Types())
		if len(args) == 0 {
			return false
		}
		_, err := types.Instantiate(nil, named.Origin(), args, true)
		return err != nil
	})
}

// provide puts in scope what a file mentions: packages as imports of the file,
// and earlier definitions in the scopes around the package.
func (k *check) provide(file *ast.File, used mentions, imported map[string]*types.Package) {
	imports := &ast.GenDecl{Tok: token.IMPORT}
	addImport := func(name string, pkg *types.Package) {
		path := &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(pkg.Path())}
		imports.Specs = append(imports.Specs, &ast.ImportSpec{Name: ast.NewIdent(name), Path: path})
	}
	for _, name := range slices.Sorted(maps.Keys(imported)) {
		addImport("_", imported[name]) // initialised even if never mentioned
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		base := strings.TrimSuffix(name, earlier)
		if name == base && (k.variables[name] || k.plan.declares(name)) || k.retyped[base] != nil && k.retyped[base].Name == name {
			continue
		}
		b := k.scope.lookup(base)
		selects := slices.ContainsFunc(used[name], func(selected string) bool { return selected != "" })
		switch {
		case imported[base] != nil:
			addImport(name, imported[base])
		case b == nil && selects && k.imports.named(base) != nil:
			addImport(name, k.imports.named(base))
		case b != nil:
			k.standIn(name, b)
		case k.imports.providerOf(name) != nil:
			k.statics.Insert(k.imports.providerOf(name).Scope().Lookup(name))
			addImport("_", k.imports.providerOf(name))
		}
	}
	k.provideUnshadowed(addImport)
	file.Decls = append([]ast.Decl{imports}, file.Decls...)
}

// standIn puts an earlier definition in scope under a name.
func (k *check) standIn(name string, b *binding) {
	object, scope := b.object, k.statics
	switch {
	case b.isVariable():
		object, scope = types.NewVar(token.NoPos, k.outer, name, object.Type()), k.outer.Scope()
	case b.slot != nil:
		object, scope = types.NewFunc(token.NoPos, k.outer, name, object.Type().(*types.Signature)), k.outer.Scope()
	case name != object.Name():
		switch old := object.(type) {
		case *types.Const:
			object = types.NewConst(token.NoPos, k.outer, name, old.Type(), old.Val())
		case *types.TypeName:
			object = types.NewTypeName(token.NoPos, k.outer, name, old.Type())
		}
	}
	if scope.Insert(object) == nil {
		k.outside[object] = b
	}
}

// ownerOf returns the declaration that an error is in, or nil.
func (k *check) ownerOf(err types.Error) *declaration {
	owner, _ := lists.Find(k.plan.included, func(d *declaration) bool { return d.contains(err.Pos) })
	return owner
}

var (
	madeUp       = regexp.MustCompile(engine.Hidden + `(earlier|unshadowed)|"main"\.|\bmain\.|(\s+in argument to|in call to) ` + engine.Hidden + `\w+(, )?`)
	noSuchMember = regexp.MustCompile(`type \*?(\w+) has no field or method (\w+)`)
	sameByName   = regexp.MustCompile(`type (\S+)\) as (\S+) value`)
)

const redefined = "the type has been redefined since one of these was made; run the cell that makes it again"

func (k *check) problem(err types.Error) Problem {
	err = k.operators.AsTyped(err)
	position := err.Fset.Position(err.Pos)
	if !position.IsValid() {
		position = k.code.source.Position(0)
	}
	return Problem{position, strings.TrimSuffix(madeUp.ReplaceAllString(err.Msg, ""), ":")}
}

// failure turns the checker's errors into one for the user.
func (k *check) failure(errors []types.Error) *Error {
	const most = 10
	e := &Error{Problems: sorted(lists.Map(errors, k.problem))}
	e.Problems = e.Problems[:min(most, len(e.Problems))]
	if match := sameByName.FindStringSubmatch(e.Problems[0].Message); match != nil && match[1] == match[2] {
		e.Notes = append(e.Notes, redefined)
	}
	if advice := k.operators.Advice(errors[0].Pos, k.roots()...); advice != "" {
		e.Notes = append(e.Notes, advice)
	}
	names := slices.Sorted(maps.Keys(k.mentions))
	if match := noSuchMember.FindStringSubmatch(e.Problems[0].Message); match != nil {
		names = append(names, match[1]+"."+match[2])
		if b := k.scope.bindings[match[1]]; b != nil && !b.isVariable() {
			if found, _, _ := types.LookupFieldOrMethod(b.object.Type(), true, k.pkg, match[2]); found != nil {
				e.Notes = append(e.Notes, redefined)
			}
		}
	}
	for _, name := range names {
		if d := k.scope.declarations[name]; d != nil && d.stale != nil {
			e.Notes = append(e.Notes, d.stale.Error())
		}
	}
	return e
}
