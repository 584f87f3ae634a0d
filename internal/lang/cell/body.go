package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// Functions that the rewritten cell calls, or is made of.
const (
	defineFunc = engine.Hidden + "define" // (index, pointer): a variable's definition has run
	showFunc   = engine.Hidden + "show"   // (values...): the last expression
	reportFunc = engine.Hidden + "report" // (values...): the same, of a call made for its effect
	magicFunc  = engine.Hidden + "magic"  // (index)
	countFunc  = engine.Hidden + "count"  // () int: how often to repeat
	afterFunc  = engine.Hidden + "after"  // (line): the top-level statement there has run
	cellFunc   = engine.Hidden + "cell"
)

// A body is a cell's variable declarations and statements.
type body struct {
	// variables are the declarations before the first statement. They are the
	// package's, so they can refer forward and are initialised in Go's order.
	variables   []*ast.GenDecl
	steps       []step
	definitions []*definition
	last        *ast.ExprStmt // whose value is shown, until it has been wrapped
	repeated    bool
}

// A step is a top-level statement and the calls that publish what it defines.
type step struct {
	statements []ast.Stmt
	newScope   bool // it defines a name again
}

// A definition is a variable that a top-level statement defines. One that is
// initialised with the package has only the last two fields.
type definition struct {
	ident     *ast.Ident
	published *ast.Ident // the use in its call of defineFunc
	end       token.Pos  // of its statement
	binding   *binding
	embedded  any // a pointer to its value, if go:embed gives it
}

func (s *Scope) newBody(code *Code, options Options) *body {
	b := &body{repeated: options.Repeat}
	statements := code.withMagics()
	if !b.repeated {
		statements = b.takeVariables(s, code, statements)
	}
	for _, statement := range statements {
		if !isMagic(statement) {
			b.last, _ = statement.(*ast.ExprStmt)
		}
	}
	declared := map[string]bool{}
	for _, statement := range statements {
		for _, statement := range splitVariables(statement) {
			b.addStep(statement, declared)
			if options.Stepwise {
				line, last := s.engine.FileSet().Position(statement.Pos()).Line, &b.steps[len(b.steps)-1]
				last.statements = append(last.statements, callStatement(token.NoPos, afterFunc, integer(line)))
			}
		}
	}
	if code.leavesMainUncalled() {
		b.last = nil
		for _, name := range append(s.waitingInits(code), "main") {
			b.steps = append(b.steps, step{statements: []ast.Stmt{callStatement(token.NoPos, name)}})
		}
	}
	if b.last != nil {
		if _, isCall := ast.Unparen(b.last.X).(*ast.CallExpr); !isCall {
			b.show(showFunc)
		}
	}
	return b
}

// leavesMainUncalled reports whether the cell declares func main and no statement calls it.
func (c *Code) leavesMainUncalled() bool {
	if !slices.ContainsFunc(c.declarations, func(d *declaration) bool { return d.kind == function && d.names[0] == "main" }) {
		return false
	}
	for node := range ast.Preorder(&ast.BlockStmt{List: c.statements}) {
		if calleeName(node) == "main" {
			return false
		}
	}
	return true
}

// calleeName returns the f of a node that is a call f(...), or else "".
func calleeName(node ast.Node) string {
	if call, ok := node.(*ast.CallExpr); ok {
		if id, ok := call.Fun.(*ast.Ident); ok {
			return id.Name
		}
	}
	return ""
}

// definesAny reports whether a top-level statement defines one of the names.
func (c *Code) definesAny(names mentions) bool {
	return len(names) > 0 && slices.ContainsFunc(c.statements, func(statement ast.Stmt) bool {
		return slices.ContainsFunc(definedNames(statement), func(name string) bool { return names[name] != nil })
	})
}

// withMagics returns the statements with a call for each magic among them.
func (c *Code) withMagics() []ast.Stmt {
	var all []ast.Stmt
	rest := c.statements
	for i, magic := range c.Magics {
		line := c.source.Position(magic.Start).Line
		for len(rest) > 0 && c.file.Line(rest[0].Pos()) < line {
			all, rest = append(all, rest[0]), rest[1:]
		}
		all = append(all, callStatement(token.NoPos, magicFunc, integer(i)))
	}
	return append(all, rest...)
}

// takeVariables makes the leading var declarations the package's, and returns the
// other statements. The package's variables start as zero, so if any of them has a
// meaning that its initialisers may need, they all stay statements, in the same order.
func (b *body) takeVariables(s *Scope, code *Code, statements []ast.Stmt) []ast.Stmt {
	definitions := map[string]int{}
	for _, statement := range statements {
		for _, name := range definedNames(statement) {
			definitions[name]++
		}
	}
	asProgram := code.program || slices.ContainsFunc(code.declarations, func(d *declaration) bool { return d.kind == initialiser })
	var leading []*ast.GenDecl
	for _, statement := range statements {
		declaration, ok := statement.(*ast.DeclStmt)
		if !ok {
			break
		}
		decl := declaration.Decl.(*ast.GenDecl)
		selected := mentionsIn(decl)
		if slices.ContainsFunc(valueNames(decl), func(name string) bool {
			return definitions[name] > 1 || !asProgram && (s.bindings[name] != nil || len(s.users[name]) > 0 || len(selected[name]) > 1)
		}) {
			return s.inInitOrder(statements, code)
		}
		leading = append(leading, decl)
	}
	if b.variables = leading; leading == nil {
		return s.inInitOrder(statements, code)
	}
	return statements[len(leading):]
}

// splitVariables makes each line of "var (...)" a statement, so that each is
// published before the next can refer to it.
func splitVariables(statement ast.Stmt) []ast.Stmt {
	declaration, ok := statement.(*ast.DeclStmt)
	if !ok {
		return []ast.Stmt{statement}
	}
	decl := declaration.Decl.(*ast.GenDecl)
	return lists.Map(decl.Specs, func(spec ast.Spec) ast.Stmt {
		return &ast.DeclStmt{Decl: &ast.GenDecl{TokPos: spec.Pos(), Tok: decl.Tok, Specs: []ast.Spec{spec}}}
	})
}

func (b *body) addStep(statement ast.Stmt, declared map[string]bool) {
	isOld := func(id *ast.Ident) bool { return declared[id.Name] }
	names, short := definedBy(statement)
	next := step{statements: []ast.Stmt{statement}}
	if slices.ContainsFunc(names, isOld) {
		if fresh := slices.DeleteFunc(slices.Clone(names), isOld); short && len(fresh) > 0 {
			names = fresh // as in Go, := assigns to the rest
		} else {
			next.newScope = true
			clear(declared)
		}
	}
	for _, id := range names {
		declared[id.Name] = true
		if b.repeated {
			continue
		}
		d := &definition{ident: id, end: statement.End(), published: identAt(id.Pos(), id.Name)}
		address := &ast.UnaryExpr{OpPos: id.Pos(), Op: token.AND, X: d.published}
		next.statements = append(next.statements, callStatement(id.Pos(), defineFunc, integer(len(b.definitions)), address))
		b.definitions = append(b.definitions, d)
	}
	b.steps = append(b.steps, next)
}

// definedBy lists the variables that a statement may define, and whether it uses :=.
func definedBy(statement ast.Stmt) (names []*ast.Ident, short bool) {
	switch statement := statement.(type) {
	case *ast.LabeledStmt:
		return definedBy(statement.Stmt)
	case *ast.DeclStmt:
		if decl := statement.Decl.(*ast.GenDecl); decl.Tok == token.VAR {
			return valueIdents(decl), false
		}
	case *ast.AssignStmt:
		for _, target := range statement.Lhs {
			if id, ok := target.(*ast.Ident); ok && id.Name != "_" && statement.Tok == token.DEFINE {
				names = append(names, id)
			}
		}
	}
	return names, true
}

// show passes the last expression's values to a hidden function.
func (b *body) show(function string) {
	b.last.X = callStatement(b.last.Pos(), function, b.last.X).X
	if b.repeated {
		// A constant has no cost to measure; anything else is computed and dropped.
		value := b.last.X.(*ast.CallExpr).Args[0]
		b.steps[len(b.steps)-1].statements[0] = &ast.AssignStmt{
			Lhs: []ast.Expr{identAt(value.Pos(), "_")}, TokPos: value.Pos(), Tok: token.ASSIGN, Rhs: []ast.Expr{value},
		}
	}
	b.last = nil
}

// showCall decides about a last expression that is a call, now that its type is
// known. It reports whether it changed the body.
func (b *body) showCall(info *types.Info) bool {
	if b.last == nil {
		return false
	}
	call := ast.Unparen(b.last.X).(*ast.CallExpr)
	result, known := info.Types[call]
	_, several := result.Type.(*types.Tuple)
	switch {
	case !known || result.IsVoid() || several && b.repeated:
		b.last = nil
		return false
	case isForEffect(call, info):
		b.show(reportFunc)
	default:
		b.show(showFunc)
	}
	return true
}

// function returns the body as the checker should see it.
func (b *body) function() *ast.FuncDecl {
	outermost := &ast.BlockStmt{}
	block := outermost
	for _, step := range b.steps {
		if step.newScope {
			inner := &ast.BlockStmt{}
			block.List = append(block.List, inner)
			block = inner
		}
		block.List = append(block.List, step.statements...)
	}
	if b.repeated {
		loop := &ast.RangeStmt{X: callStatement(token.NoPos, countFunc).X, Body: outermost}
		outermost = &ast.BlockStmt{List: []ast.Stmt{loop}}
	}
	return plainFunction(cellFunc, outermost.List)
}

// separate gives each step of a checked body a function of its own, so that its
// temporaries die with it. Steps that steer the whole cell stay where they are.
func (b *body) separate(whole *ast.FuncDecl, pkg *types.Package, info *types.Info) []ast.Decl {
	if b.repeated || steers(whole.Body, token.GOTO) {
		return nil
	}
	var functions []ast.Decl
	whole.Body.List = nil
	for i, step := range b.steps {
		if steers(step.statements[0], token.DEFER, token.RETURN) {
			whole.Body.List = append(whole.Body.List, step.statements...)
			continue
		}
		name := engine.Hidden + strconv.Itoa(i)
		f, call := plainFunction(name, step.statements), callStatement(token.NoPos, name)
		object := types.NewFunc(token.NoPos, pkg, name, new(types.Signature))
		info.Defs[f.Name], info.Uses[call.X.(*ast.CallExpr).Fun.(*ast.Ident)] = object, object
		info.Types[call.X] = types.TypeAndValue{Type: types.NewTuple()}
		functions, whole.Body.List = append(functions, f), append(whole.Body.List, call)
	}
	return functions
}

// steers reports whether a statement holds one of these keywords outside any function literal.
func steers(statement ast.Stmt, keywords ...token.Token) (found bool) {
	ast.Inspect(statement, func(node ast.Node) bool {
		switch node := node.(type) {
		case ast.Expr:
			return false
		case *ast.DeferStmt:
			found = found || slices.Contains(keywords, token.DEFER)
		case *ast.ReturnStmt:
			found = found || slices.Contains(keywords, token.RETURN)
		case *ast.BranchStmt:
			found = found || slices.Contains(keywords, node.Tok)
		}
		return !found
	})
	return found
}

func plainFunction(name string, statements []ast.Stmt) *ast.FuncDecl {
	return &ast.FuncDecl{Name: ast.NewIdent(name), Type: &ast.FuncType{Params: &ast.FieldList{}}, Body: &ast.BlockStmt{List: statements}}
}

func callStatement(pos token.Pos, function string, args ...ast.Expr) *ast.ExprStmt {
	return &ast.ExprStmt{X: &ast.CallExpr{Fun: identAt(pos, function), Lparen: pos, Args: args, Rparen: pos}}
}

func integer(n int) ast.Expr { return &ast.BasicLit{Kind: token.INT, Value: strconv.Itoa(n)} }
