package convert

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/embedded"
)

// written returns the part of a step that the user wrote.
func written(step cell.Step) ast.Node {
	if step.Shown != nil {
		return step.Shown
	}
	return step.Statement
}

func expressions(names []*ast.Ident) []ast.Expr {
	return lists.Map(names, func(id *ast.Ident) ast.Expr { return id })
}

// initialise does what comes before a part's statements: its leading variables, and its init functions.
// If nothing has run before, the program's package can do that itself.
func (c *converter) initialise(unit *cell.Unit) {
	asPackage := c.packageInitialises && !c.hasRun && c.block.isMain()
	if asPackage && len(unit.Variables)+len(c.inits) > 0 {
		c.initialiseAsPackage(unit)
	} else {
		c.initialiseInMain(unit)
	}
	for _, s := range c.inits {
		call := &reference{symbol: s, at: s.at}
		if c.run(&piece{references: []*reference{call}}); asPackage {
			s.current.name = "init"
		} else {
			c.add(c.markOf(call) + "()")
		}
	}
	if c.inits = nil; asPackage {
		c.initial = lists.Filter(c.functions, func(s *symbol) bool { return len(s.reached) > 0 })
	}
}

func (c *converter) initialiseAsPackage(unit *cell.Unit) {
	for _, decl := range unit.Variables {
		c.at = c.fset.Position(decl.Pos())
		r := c.read(unit, decl)
		d := &declaration{wanted: true}
		d.text = r.printDeclaration(decl, d)
		r.done()
		i := slices.IndexFunc(append(c.declarations, d), func(other *declaration) bool { return other.layout == d.layout && other.offset >= d.offset })
		c.declarations = slices.Insert(c.declarations, i, d)
		c.run(r.piece)
		for _, spec := range decl.Specs {
			for _, id := range spec.(*ast.ValueSpec).Names {
				if s := c.symbolOf(unit, unit.Info.Defs[id]); s != nil {
					s.global, s.written, s.declared, s.assigned = true, true, true, true
				}
			}
		}
	}
}

func (c *converter) initialiseInMain(unit *cell.Unit) {
	specs := map[types.Object]*ast.ValueSpec{}
	for _, decl := range unit.Variables {
		for _, spec := range decl.Specs {
			spec := spec.(*ast.ValueSpec)
			for _, id := range spec.Names {
				specs[unit.Info.Defs[id]] = spec
			}
			if len(spec.Values) == 0 {
				c.addSpec(unit, spec, spec.Names, nil)
			}
		}
	}
	for _, initializer := range unit.Info.InitOrder {
		spec := specs[initializer.Lhs[0]]
		names := lists.Filter(spec.Names, func(id *ast.Ident) bool { return slices.Contains(initializer.Lhs, unit.Info.Defs[id].(*types.Var)) })
		c.addSpec(unit, spec, names, []ast.Expr{initializer.Rhs})
	}
}

// addSpec adds some of the names on a line of a var declaration.
func (c *converter) addSpec(unit *cell.Unit, spec *ast.ValueSpec, names []*ast.Ident, values []ast.Expr) {
	c.at = c.fset.Position(spec.Pos())
	nodes := lists.Map(slices.Concat(expressions(names), values), func(e ast.Expr) ast.Node { return e })
	if spec.Type != nil {
		nodes = append(nodes, spec.Type)
	}
	r := c.read(unit, nodes...)
	d := r.definition(spec.Pos(), false, expressions(names), spec.Type, values)
	r.done()
	for _, value := range values {
		if spec.Type != nil && isA[*types.Interface](unit.Info.TypeOf(spec.Type)) {
			r.boxes = append(r.boxes, typeUse{unit.Info.TypeOf(value), c.at})
		}
	}
	var before, after string
	if names[0] == spec.Names[0] {
		before, after = c.commentsAround(spec)
	}
	if v, ok := lists.Find(unit.Embeds, func(v *embedded.Variable) bool { return v.Name == spec.Names[0] }); ok {
		before = c.addEmbedded(v, d, before)
	}
	in := c.block
	c.add(before)
	c.addDefinition(func() string { return c.writeDefinition(d, in) + after })
	c.run(r.piece)
}

// addEmbedded gives a go:embed variable its place in the package, and returns the comments that stay in main.
func (c *converter) addEmbedded(v *embedded.Variable, d *definition, comments string) string {
	s := d.targets[0]
	if s.first != nil {
		s = c.newLocal(s.wanted)
		d.values = s.use()
	} else {
		s.global, s.written = true, true
	}
	kept := lists.Filter(slices.Collect(strings.Lines(comments)), func(line string) bool { return !strings.HasPrefix(line, "//go:embed") })
	c.addDeclaration(&declaration{wanted: true, comments: strings.Join(kept, ""), text: v.Directive() + "\nvar " + s.use() + " " + d.typ})
	return ""
}

func (c *converter) commentsAround(node ast.Node) (before, after string) {
	if !node.Pos().IsValid() {
		return "", ""
	}
	s := c.spanOf(node)
	return c.layout.before(s.start), c.layout.after(s)
}

func (c *converter) addStatement(unit *cell.Unit, step cell.Step, shows bool) {
	node := written(step)
	if node.Pos().IsValid() {
		c.at = c.fset.Position(node.Pos())
	}
	statement, labels := step.Statement, ""
	for labeled, ok := statement.(*ast.LabeledStmt); ok; labeled, ok = statement.(*ast.LabeledStmt) {
		statement, labels = labeled.Stmt, labels+labeled.Label.Name+":\n"
	}
	isTopLevel := func(e ast.Expr) bool {
		id, ok := e.(*ast.Ident)
		return ok && unit.Info.Defs[id] != nil && c.symbolOf(unit, unit.Info.Defs[id]) != nil
	}
	if declaration, ok := statement.(*ast.DeclStmt); ok {
		if spec, ok := declaration.Decl.(*ast.GenDecl).Specs[0].(*ast.ValueSpec); ok && slices.ContainsFunc(expressions(spec.Names), isTopLevel) {
			c.add(labels)
			for _, spec := range declaration.Decl.(*ast.GenDecl).Specs {
				spec := spec.(*ast.ValueSpec)
				c.addSpec(unit, spec, spec.Names, spec.Values)
			}
			return
		}
	}
	before, after := c.commentsAround(node)
	c.add(before)
	r := c.read(unit, node)
	if assignment, ok := statement.(*ast.AssignStmt); ok && slices.ContainsFunc(assignment.Lhs, isTopLevel) {
		d, in := r.definition(statement.Pos(), true, assignment.Lhs, nil, assignment.Rhs), c.block
		c.addDefinition(func() string { return labels + c.writeDefinition(d, in) + after })
	} else if step.Shown != nil {
		text, state := r.from(c.at, r.print(node)), c.cell
		plain, settled := r.show(step, text, shows)
		c.addLater(func() string { return when(state.holds(), settled) + when(!state.holds(), plain) + after })
	} else {
		c.add(r.from(c.at, r.print(node)) + after)
	}
	r.done()
	c.run(r.piece)
	if c.cell.doubt == nil && returns(step.Statement) {
		c.cell.doubt = &doubt{c.at, c.cell}
	}
	if !node.Pos().IsValid() {
		c.mainCalls = append(c.mainCalls, r.references...)
	}
}

func returns(statement ast.Stmt) (found bool) {
	ast.Inspect(statement, func(node ast.Node) bool {
		found = found || isNode[*ast.ReturnStmt](node)
		return !isNode[ast.Expr](node)
	})
	return found
}

// show returns the statement that shows a last expression: the plainest, and one that first settles the displays.
func (r *reading) show(step cell.Step, text string, shows bool) (plain, settled string) {
	info := r.unit.Info
	t := info.TypeOf(step.Shown)
	values := []types.Type{t}
	if tuple, ok := t.(*types.Tuple); ok {
		values = partsOf(tuple)
	}
	last := values[len(values)-1]
	call, _ := ast.Unparen(step.Shown).(*ast.CallExpr)
	ifError := func() string {
		if startsWithLiteral(step.Shown) { // whose brace would be taken for the block's
			text = "(" + text + ")"
		}
		return r.code("if %serr := %s; err != nil {\nfmt.Println(err)\n}", strings.Repeat("_, ", len(values)-1), text)
	}
	switch {
	case !shows && len(values) == 1 && !step.OnlyError:
		plain = "_ = " + text
	case !shows, step.OnlyError && (!isError(last) || r.cannotFail(call)):
		plain = text
	case step.OnlyError, isError(t):
		plain = ifError()
	}
	if plain != "" {
		return plain, plain
	}
	r.boxes = append(r.boxes, typeUse{t, r.at})
	settled = r.code("display.Results(%s)", text)
	switch basic, _ := types.Unalias(t).(*types.Basic); {
	case basic != nil && basic.Info()&(types.IsNumeric|types.IsBoolean) != 0:
		return r.code("fmt.Println(%s)", text), settled
	case len(values) == 1 && !isA[*types.Interface](t) && (basic == nil || basic.Kind() != types.UntypedNil):
		return r.code("display.Show(%s)", text), settled
	}
	return settled, settled
}

func startsWithLiteral(e ast.Expr) (found bool) {
	for node := range ast.Preorder(e) {
		found = found || isNode[*ast.CompositeLit](node) && node.Pos() == e.Pos()
	}
	return found
}

// cannotFail reports whether nobody checks a call's error: it prints, or writes to memory.
func (r *reading) cannotFail(call *ast.CallExpr) bool {
	callee, _ := typeutil.Callee(r.unit.Info, call).(*types.Func)
	return callee != nil && slices.ContainsFunc([]string{"fmt.Print", "(*strings.Builder).", "(*bytes.Buffer).Write"}, func(prefix string) bool {
		return strings.HasPrefix(callee.FullName(), prefix) && callee.Name() != "WriteTo"
	})
}
