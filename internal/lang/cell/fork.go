package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"slices"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A Fork is a scope for a dry run. What is compiled in it and run under the run's
// context leaves the scope that it came from as it was.
type Fork struct {
	*Scope
	Engine engine.Engine
}

// Fork returns a copy of the scope that has the same slots.
func (s *Scope) Fork() Fork {
	s.reloadEdited()
	s.mu.Lock()
	defer s.mu.Unlock()
	f := &Scope{mu: s.mu, engine: s.engine}
	f.clear()
	f.imports, f.packages.broken, f.packages.uninitialised = s.imports, maps.Clone(s.packages.broken), maps.Clone(s.packages.uninitialised)
	bindings, declarations := map[*binding]*binding{nil: nil}, map[*declaration]*declaration{}
	copyAll := func(from map[string]*binding) map[string]*binding {
		to := maps.Clone(from)
		for name, b := range from {
			if _, ok := bindings[b]; !ok {
				bindings[b] = new(*b)
			}
			to[name] = bindings[b]
		}
		return to
	}
	f.bindings, f.pending = copyAll(s.bindings), copyAll(s.pending)
	for name, d := range s.declarations {
		if declarations[d] == nil {
			declarations[d] = new(*d)
			f.setDependencies(declarations[d], copyAll(d.dependencies))
		}
		f.declarations[name] = declarations[d]
	}
	return Fork{f, s.engine}
}

// Slots lists those of the session and of the packages that it interprets.
func (f Fork) Slots() []*engine.Slot {
	f.mu.Lock()
	defer f.mu.Unlock()
	slots := f.engine.LibrarySlots()
	for _, b := range f.bindings {
		if b.isVariable() {
			slots = append(slots, b.slot)
		}
	}
	return slots
}

// Provide gives a name to a func whose parameters and results are of the types int, bool and any.
func (f Fork) Provide(name string, function any) {
	basic := map[reflect.Kind]types.Type{reflect.Int: types.Typ[types.Int], reflect.Bool: types.Typ[types.Bool], reflect.Interface: types.Universe.Lookup("any").Type()}
	tuple := func(list []reflect.Type) *types.Tuple {
		var all []*types.Var
		for _, t := range list {
			all = append(all, types.NewParam(token.NoPos, nil, "", basic[t.Kind()]))
		}
		return types.NewTuple(all...)
	}
	t := reflect.TypeOf(function)
	signature := types.NewSignatureType(nil, nil, nil, tuple(slices.Collect(t.Ins())), tuple(slices.Collect(t.Outs())), false)
	b := &binding{object: types.NewFunc(token.NoPos, nil, name, signature), slot: new(engine.Slot)}
	b.slot.Set(function)
	f.bindings[name] = b
}

// A Body is a function's, or a cell's statements.
type Body struct {
	Cell int
	Func *ast.FuncDecl // nil for the statements
	*ast.BlockStmt
}

// Checked is the code that Rewrite has compiled.
type Checked struct {
	Bodies []Body
	Info   *types.Info
	// TopLevel has the variables that the statements define.
	TopLevel map[types.Object]bool
	// IsCompiled reports whether a package's variables are in no slots.
	IsCompiled func(*types.Package) bool
}

// Rewrite is Compile for code that rewrite changes first. The earlier functions that the code
// may call are compiled with it, from a copy of their syntax that rewrite has changed too.
func (f Fork) Rewrite(code *Code, rewrite func(Body)) (*Program, *Checked, error) {
	if err := f.loadPackages(code); err != nil {
		return nil, nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	all := &Checked{TopLevel: map[types.Object]bool{}}
	all.IsCompiled = f.engine.IsCompiled
	change := func(d *declaration) {
		if decl, ok := d.node.(*ast.FuncDecl); ok && decl.Body != nil && !d.generic {
			decl = new(*decl)
			decl.Body = copySyntax(reflect.ValueOf(decl.Body)).Interface().(*ast.BlockStmt)
			rewrite(Body{d.cell, decl, decl.Body})
			d.node, d.mentions = decl, mentionsIn(decl)
		}
	}
	statements := &ast.BlockStmt{List: code.statements}
	earlier := f.callableBy(code)
	for _, d := range slices.Concat(earlier, code.declarations) {
		change(d)
	}
	rewrite(Body{code.source.Cell, nil, statements})
	code.statements = statements.List

	var k *check
	program, err := f.compile(code, earlier, Options{checked: &k})
	if err != nil {
		return nil, nil, err
	}
	for _, d := range k.plan.included {
		if decl := k.functions[d]; decl != nil && decl.Body != nil {
			all.Bodies = append(all.Bodies, Body{d.cell, decl, decl.Body})
		}
	}
	statements = new(ast.BlockStmt)
	for _, decl := range k.body.variables {
		statements.List = append(statements.List, &ast.DeclStmt{Decl: decl})
	}
	for _, step := range k.body.steps {
		statements.List = append(statements.List, step.statements...)
	}
	all.Bodies, all.Info = append(all.Bodies, Body{code.source.Cell, nil, statements}), k.info
	for _, d := range k.body.definitions {
		all.TopLevel[k.info.Defs[d.ident]] = true
	}
	return program, all, nil
}

// callableBy lists the earlier methods, and the earlier functions that they or the code lead to.
func (f Fork) callableBy(code *Code) (found []*declaration) {
	seen := map[string]bool{}
	for _, d := range code.declarations {
		for _, name := range d.names {
			seen[name] = true
		}
	}
	var visit func(name string)
	visitAll := func(m mentions) {
		for name := range m {
			visit(name)
		}
	}
	visit = func(name string) {
		if d := f.declarations[name]; d != nil && !seen[name] && d.stale == nil {
			if seen[name] = true; d.callable() {
				found = append(found, d)
			}
			visitAll(d.mentions)
		}
	}
	visitAll(mentionsIn(&ast.BlockStmt{List: code.statements}))
	for _, d := range code.declarations {
		visitAll(d.mentions)
	}
	for name, d := range f.declarations {
		if d.kind == method && !slices.ContainsFunc(code.declarations, func(own *declaration) bool { return slices.Contains(own.names, d.receiver) }) {
			visit(name)
		}
	}
	return found
}
