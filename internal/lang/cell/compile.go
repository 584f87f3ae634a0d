package cell

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/operators"
)

// Options say how a cell is compiled.
type Options struct {
	// Repeat makes the statements the body of a loop, for timing. Their
	// variables are the loop's, and no value is shown.
	Repeat bool
	// Stepwise calls Hooks.After between the statements.
	Stepwise bool

	checked **check // is given the check that is linked
}

// A compilation is the work of compiling one cell.
type compilation struct {
	scope      *Scope
	code       *Code
	body       *body
	imports    *imports // the session's and the cell's
	ownImports map[string]*types.Package
	// excluded holds the earlier declarations that stop compiling with this cell.
	excluded  map[*declaration]error
	keepsType map[string]bool // what keepInvalidTypes has found
	// unkeyed has the elements, as written, of the literals that addKeys changed.
	unkeyed map[*ast.CompositeLit][]ast.Expr
	// renamed has the names, as they were, of the identifiers that unshadow changed.
	renamed   map[*ast.Ident]string
	operators operators.Rewriter
	functions map[*declaration]*ast.FuncDecl // as they are checked
}

// Compile checks and links a cell. It returns an *Error if the code is at fault.
func (s *Scope) Compile(code *Code, options Options) (*Program, error) {
	if err := s.loadPackages(code); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.compile(code, nil, options)
}

// compile compiles code, and with it the earlier declarations that are outdated.
func (s *Scope) compile(code *Code, outdated []*declaration, options Options) (*Program, error) {
	if ctx := callctx.Current(); ctx.Dry() != nil { // what the engine loads and links outlasts the run
		defer callctx.Bind(ctx.WithDry(nil)).Restore()
	}
	c := &compilation{scope: s, code: code, excluded: map[*declaration]error{}, keepsType: map[string]bool{}}
	c.unkeyed, c.renamed = map[*ast.CompositeLit][]ast.Expr{}, map[*ast.Ident]string{}
	c.imports, c.ownImports = s.imports.with(code)
	maps.Copy(c.ownImports, s.packages.uninitialised)
	s.resolveReceivers(code)
	c.body = s.newBody(code, options)
	for {
		k, err := c.checkFully(s.plan(code, outdated, c.excluded, c.imports))
		if err != nil {
			return nil, err
		} else if k == nil {
			continue
		} else if err := k.refuseBroken(); err != nil {
			return nil, err
		}
		if generics := k.genericsOfRetyped(outdated); len(generics) > 0 {
			k.undoRenaming()
			outdated = append(outdated, generics...)
			continue
		}
		if options.checked != nil {
			*options.checked = k
		}
		return k.link()
	}
}

// genericsOfRetyped lists the earlier generics that use a variable to which the
// cell gives a new type before it first mentions a generic. They are compiled
// into the cell, so they cannot wait for the definition as other functions do.
func (k *check) genericsOfRetyped(tried []*declaration) (generics []*declaration) {
	first := token.NoPos
	for id, object := range k.info.Uses {
		if b := k.outside[object]; b != nil && b.unit != nil && (first == token.NoPos || id.Pos() < first) {
			first = id.Pos()
		}
	}
	for _, definition := range k.body.definitions {
		name := definition.ident.Name
		old := k.scope.bindings[name]
		if definition.end > first || !old.isVariable() || types.Identical(old.object.Type(), k.info.Defs[definition.ident].Type()) {
			continue
		}
		for d := range k.scope.users[name] {
			if d.generic && !k.plan.includes[d] && k.plan.carries(d) && k.excluded[d] == nil && !slices.Contains(tried, d) {
				generics = append(generics, d)
			}
		}
	}
	return generics
}

// resolveReceivers gives a method declared through an earlier alias to the type itself.
func (s *Scope) resolveReceivers(code *Code) {
	for _, d := range code.declarations {
		b := s.bindings[d.receiver]
		if d.kind != method || b == nil || slices.ContainsFunc(code.declarations, func(own *declaration) bool {
			return slices.Contains(own.names, d.receiver)
		}) {
			continue
		}
		if named, ok := types.Unalias(b.object.Type()).(*types.Named); ok && !b.isVariable() {
			if target := s.bindings[named.Obj().Name()]; target != nil && target.object == named.Obj() {
				d.setReceiver(named.Obj().Name())
			}
		}
	}
}

func (c *compilation) owns(d *declaration) bool { return d.dependencies == nil && d.stale == nil }

// checkFully checks a plan. It returns nothing if it had to exclude earlier
// declarations, and a new plan is needed.
//
// Functions may use the variables that the statements define, whose types may
// depend on the functions' signatures. So a first check learns those types, and
// a second has them declared at package level.
func (c *compilation) checkFully(p *plan) (*check, error) {
	defer c.removeKeys()
	k := c.check(p, nil)
	defer func() { c.restoreNames(k.info) }()
	wanted, measured := k.wantedByDeclarations(), k.measuredByDeclarations()
	maps.Copy(wanted, measured)
	// A constant such as len(x) needs x's type, and may be in the next variable's.
	for range measured {
		k.renameEarlier(measured)
		k = c.check(p, k.objectsOf(measured))
	}
	lastCall := c.body.last
	faults := slices.DeleteFunc(slices.Clone(k.errors), func(err types.Error) bool {
		if d := k.ownerOf(err); d != nil {
			f, isFunc := d.node.(*ast.FuncDecl)
			return len(wanted) > 0 && isFunc && f.Body != nil && err.Pos >= f.Body.Pos()
		}
		return lastCall != nil && err.Pos == lastCall.Pos() && strings.HasSuffix(err.Msg, "is not used")
	})
	if len(faults) == 0 {
		if changed := c.body.showCall(k.info); changed || len(wanted) > 0 {
			k.renameEarlier(wanted)
			k = c.check(p, k.objectsOf(wanted))
		}
		faults = k.errors
	}
	k.shared = wanted
	if len(faults) == 0 {
		return k, nil
	}
	replan := false
	for _, err := range faults {
		if d := k.ownerOf(err); d != nil && !c.owns(d) && c.excluded[d] == nil {
			c.excluded[d], replan = errors.New(k.problem(err).String()), true
		}
	}
	if replan {
		k.undoRenaming()
		return nil, nil
	}
	return nil, k.failure(faults)
}

func (k *check) objectsOf(definitions map[string]*definition) map[string]types.Object {
	objects := map[string]types.Object{}
	for name, d := range definitions {
		objects[name] = k.info.Defs[d.ident]
	}
	return objects
}

// canShare reports whether a statement's variable can be declared at package level too.
func (k *check) canShare(name string) bool {
	return !k.variables[name] && !k.plan.declares(name) && k.ownImports[name] == nil && name != "main" && name != "init"
}

// measuredByDeclarations picks, for each variable that one of the cell's
// declarations measures, the last definition before the first that does.
func (k *check) measuredByDeclarations() map[string]*definition {
	measured, fset := map[string]*definition{}, k.scope.engine.FileSet()
	for _, d := range k.code.declarations {
		names := d.measures()
		for _, definition := range slices.Backward(k.body.definitions) {
			name := definition.ident.Name
			if names[name] != nil && measured[name] == nil && k.canShare(name) &&
				comparePositions(fset.Position(definition.ident.Pos()), fset.Position(d.node.Pos())) < 0 {
				measured[name] = definition
			}
		}
	}
	return measured
}

// wantedByDeclarations picks, for each name that a function mentions and a
// statement defines, the definition in force where the first such function
// stands, or else the first one.
func (k *check) wantedByDeclarations() map[string]*definition {
	firstUse := map[string]int{}
	fset := k.scope.engine.FileSet()
	for _, d := range k.plan.included {
		if d.kind != function && d.kind != method {
			continue
		}
		line := 0
		if k.owns(d) {
			line = fset.Position(d.node.Pos()).Line
		}
		for name := range d.mentions {
			if first, ok := firstUse[name]; d.imports[name] == nil && (!ok || line < first) {
				firstUse[name] = line
			}
		}
	}
	wanted := map[string]*definition{}
	for _, d := range k.body.definitions {
		name := d.ident.Name
		line, used := firstUse[name]
		if !used || !k.canShare(name) {
			continue
		}
		if wanted[name] == nil || fset.Position(d.ident.Pos()).Line <= line {
			wanted[name] = d
		}
	}
	return wanted
}

// renameEarlier keeps the body's uses of earlier definitions, as in "x := x + 1",
// from being caught by the variables that are about to be declared around it.
func (k *check) renameEarlier(wanted map[string]*definition) {
	if len(wanted) == 0 {
		return
	}
	for node := range ast.Preorder(k.bodySyntax()) {
		id, _ := node.(*ast.Ident)
		object := k.info.Uses[id]
		if object == nil || wanted[id.Name] == nil {
			continue
		}
		_, isPackage := object.(*types.PkgName)
		if isPackage || k.outside[object] != nil || object.Parent() == k.pkg.Scope() {
			id.Name += earlier
		}
	}
}

func (k *check) undoRenaming() {
	for node := range ast.Preorder(k.bodySyntax()) {
		if id, ok := node.(*ast.Ident); ok {
			id.Name = strings.TrimSuffix(id.Name, earlier)
		}
	}
}

// bodySyntax returns the body's variable declarations and statements as one node.
func (k *check) bodySyntax() ast.Node {
	variables := lists.Map(k.body.variables, func(decl *ast.GenDecl) ast.Stmt { return &ast.DeclStmt{Decl: decl} })
	return &ast.BlockStmt{List: append(variables, k.whole.Body)}
}
