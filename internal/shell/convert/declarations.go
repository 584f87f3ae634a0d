package convert

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A declaration is text at the top level of the program.
type declaration struct {
	text     string
	comments string  // above it
	layout   *layout // and its offset there, if a cell wrote it
	offset   int
	wanted   bool // whether or not anything uses it
	symbol   *symbol
	*piece
}

// A function is a function or method with one signature, whose body a cell may replace.
type function struct {
	slot    *engine.Slot // nil if it is generic
	all     []*symbol    // its versions
	current *symbol
	reached []*symbol
	// switches is set if one call can reach several versions, or for a method, if any can.
	switches bool
	lostAt   *token.Position // where its type was declared again without it
	selector *symbol         // for such a method, the variable with the number of the current one

	receiver string
	params   []string
	results  []string
}

// only returns the version that stands for a method, if one does.
func (s *symbol) only() *symbol {
	switch {
	case s.switches:
		return nil
	case len(s.reached) > 0:
		return s.reached[0]
	}
	for _, v := range slices.Backward(s.all) {
		if v.declaration.wanted {
			return v
		}
	}
	return s.all[0]
}

// declare records a unit's declarations, as they become the session's.
func (c *converter) declare(unit *cell.Unit) {
	c.noteSpans(unit)
	var fresh []cell.Declaration
	created := map[*symbol]bool{}
	for _, d := range unit.Declarations {
		if _, isFunc := d.Syntax.(*ast.FuncDecl); !isFunc && c.declareNames(d, created) {
			fresh = append(fresh, d)
		}
	}
	functions := map[ast.Decl]*symbol{}
	for _, d := range unit.Declarations {
		if f, ok := d.Syntax.(*ast.FuncDecl); ok {
			functions[f], fresh = c.declareFunction(unit, d, f, created), append(fresh, d)
		}
	}
	slices.SortFunc(fresh, func(a, b cell.Declaration) int { return int(a.Syntax.Pos() - b.Syntax.Pos()) })
	var references []*reference
	for _, d := range fresh {
		r := c.read(unit, d.Syntax)
		text := &declaration{wanted: !d.Again, piece: r.piece}
		if f, ok := d.Syntax.(*ast.FuncDecl); ok {
			c.addVersion(r, functions[f], f, text)
		} else {
			text.text = r.printDeclaration(d.Syntax, text)
			c.addDeclaration(text)
			for _, m := range d.Defines {
				c.byObject[m.Object].declaration = text
			}
		}
		r.done()
		references = append(references, r.references...)
	}
	for _, r := range references {
		if r.kind == functionKind {
			r.writtenFor = r.current
		}
	}
	c.changed = true
}

// noteSpans tells the layout where the cell's own code is.
func (c *converter) noteSpans(unit *cell.Unit) {
	var nodes []ast.Node
	for _, decl := range unit.Variables {
		for _, spec := range decl.Specs {
			nodes = append(nodes, spec)
		}
	}
	for _, d := range unit.Declarations {
		if !d.Again {
			nodes = append(nodes, d.Syntax)
		}
	}
	for _, step := range unit.Steps {
		if step.Statement != nil && step.Statement.Pos().IsValid() {
			nodes = append(nodes, written(step))
		}
	}
	for _, node := range nodes {
		c.layout.add(c.spanOf(node))
	}
}

func (r *reading) printDeclaration(decl ast.Decl, d *declaration) string {
	l, _ := r.layoutOf(decl)
	s := r.spanOf(decl)
	d.layout, d.offset = l, s.start
	d.comments = when(d.wanted, l.before(s.start))
	return r.from(r.fset.Position(decl.Pos()), r.print(decl)) + l.after(s)
}

// declareNames gives symbols to a type or to constants, and reports whether they are new.
func (c *converter) declareNames(d cell.Declaration, created map[*symbol]bool) bool {
	kind := constantKind
	if d.Syntax.(*ast.GenDecl).Tok == token.TYPE {
		kind = typeKind
	}
	for _, m := range d.Defines {
		name := m.Object.Name()
		if !d.Same {
			s := c.define(kind, name, c.fset.Position(m.Object.Pos()))
			s.methods, created[s], c.byName[name] = map[string]*symbol{}, true, s
		}
		if c.byObject[m.Object] = c.byName[name]; d.Same && kind == typeKind {
			c.noteLostMethods(c.byName[name], m.Object.Type())
		}
	}
	return !d.Same
}

// define returns the symbol of a name that a cell defines.
func (c *converter) define(kind kind, name string, at token.Position) *symbol {
	s := c.newSymbol(kind, name, at)
	if s.again = c.defined[name]; s.again {
		s.doubt = c.cell.doubt
	}
	c.defined[name] = true
	return s
}

// declareFunction returns the function or method that a declaration is a version of.
func (c *converter) declareFunction(unit *cell.Unit, d cell.Declaration, f *ast.FuncDecl, created map[*symbol]bool) *symbol {
	at, name := c.fset.Position(f.Pos()), f.Name.Name
	var m cell.Meaning
	if len(d.Defines) > 0 {
		m = d.Defines[0]
	}
	owner := c.byName[d.Receiver]
	s := c.bySlot[m.Slot]
	switch {
	case len(d.Defines) == 0: // func init or func _
		s = c.newSymbol(functionKind, name, at)
	case m.Slot != nil && s != nil && s.of == owner:
	case m.Slot == nil && owner == nil && d.Same:
		s = c.byName[name]
	case m.Slot == nil && owner != nil && owner.methods[name] != nil && c.signatureOf(unit, f).equals(c, owner.methods[name].function):
		s = owner.methods[name]
	case owner == nil:
		s = c.define(functionKind, name, at)
		c.byName[name] = s
	default:
		s = c.newSymbol(methodKind, name, at)
		if s.of = owner; !created[owner] {
			c.checkLateMethod(s, at)
		}
	}
	if s.function == nil {
		s.function = &function{slot: m.Slot}
		c.functions = append(c.functions, s)
	}
	if owner != nil {
		owner.methods[name], s.lostAt = s, nil
	}
	if m.Slot != nil {
		c.bySlot[m.Slot] = s
		m.Slot.Set(func() {}) // it is no longer stale
	} else if m.Object != nil {
		c.byObject[m.Object] = s
	}
	if name == "init" && f.Recv == nil {
		c.inits = append(c.inits, s)
	}
	return s
}

func (c *converter) signatureOf(unit *cell.Unit, f *ast.FuncDecl) *function {
	nodes := []ast.Node{f.Type}
	if f.Recv != nil {
		nodes = append(nodes, f.Recv)
	}
	r := c.read(unit, nodes...)
	defer r.done()
	return r.signature(f)
}

func (r *reading) signature(f *ast.FuncDecl) *function {
	print := func(list *ast.FieldList) []string {
		return lists.Map(fieldTypes(list), func(t ast.Expr) string { return r.print(t) })
	}
	return &function{receiver: strings.Join(print(f.Recv), ""), params: print(f.Type.Params), results: print(f.Type.Results)}
}

func (f *function) equals(c *converter, other *function) bool {
	text := func(f *function) string { return c.identity(fmt.Sprint(f.receiver, f.params, f.results)) }
	return text(f) == text(other)
}

// addVersion makes a declaration the function's current version, unless that is the same code.
func (c *converter) addVersion(r *reading, s *symbol, f *ast.FuncDecl, d *declaration) {
	const self = "\x00self\x00"
	r.references = slices.DeleteFunc(r.references, func(ref *reference) bool { return ref.at == c.fset.Position(f.Name.Pos()) })
	r.rename(f.Name, self)
	text := r.printDeclaration(f, d)
	if s.current != nil && c.identity(text) == c.identity(strings.Replace(s.current.declaration.text, s.current.use(), self, 1)) {
		return
	}
	if len(s.all) == 0 {
		signature := r.signature(f)
		s.receiver, s.params, s.results = signature.receiver, signature.params, signature.results
	}
	v := c.newVersion(s, d, c.fset.Position(f.Pos()))
	if d.text = strings.Replace(text, self, v.use(), 1); s.wanted == "_" {
		v.name = "_"
	}
}

func (c *converter) newVersion(s *symbol, d *declaration, at token.Position) *symbol {
	v := c.newSymbol(versionKind, s.wanted, at)
	v.of, v.declaration, d.symbol = s, d, v
	if s.current != nil {
		v.doubt = c.cell.doubt
	}
	s.all, s.current = append(s.all, v), v
	c.addDeclaration(d)
	c.addLater(func() string {
		switch {
		case !s.switches || !slices.Contains(s.reached, v):
			return ""
		case s.kind == functionKind:
			return s.use() + " = " + v.use()
		case v == s.reached[0]:
			return ""
		}
		return fmt.Sprintf("%s = %d", s.selector.use(), slices.Index(s.reached, v)+1)
	})
	return v
}

// noteReleases follows up the variables and functions that the session has let go of.
func (c *converter) noteReleases() {
	c.variables = slices.DeleteFunc(c.variables, func(v *symbol) bool {
		if v.variable.slot.Gone() != nil {
			c.release(v)
		}
		return v.released
	})
	for _, s := range c.functions {
		if s.function.slot == nil || s.function.slot.Gone() == nil || s.current.declaration.piece == nil {
			continue
		}
		d := &declaration{}
		v := c.newVersion(s, d, c.at)
		d.text = c.code("func %s%s%s { panic(errors.New(%q)) }", when(s.receiver != "", "("+s.receiver+") "), v.use(),
			s.typeText(nil), s.function.slot.Gone().Error())
		c.changed = true
	}
}

// typeText returns the parameters, under these names if any, and the results.
func (f *function) typeText(names []string) string {
	params := slices.Clone(f.params)
	for i, name := range names {
		params[i] = name + " " + params[i]
	}
	return "(" + strings.Join(params, ", ") + ") (" + strings.Join(f.results, ", ") + ")"
}

// dispatcher returns the declaration through which a function's calls reach the current version.
func (c *converter) dispatcher(s *symbol) string {
	if s.kind == functionKind {
		return fmt.Sprintf("// %s is defined again as the program goes on.\nvar %[1]s func%s", s.use(), s.typeText(nil))
	}
	var names []string
	for i := range s.params {
		names = append(names, c.unusedWord(fmt.Sprint("arg", i+1)))
	}
	self, args := c.unusedWord("self"), strings.Join(names, ", ")
	if len(names) > 0 && strings.HasPrefix(s.params[len(names)-1], "...") {
		args += "..."
	}
	var cases strings.Builder
	for i, v := range s.reached {
		label := fmt.Sprint("case ", i+1)
		if i == len(s.reached)-1 {
			label = "default"
		}
		fmt.Fprintf(&cases, "%s:\n%s%s.%s(%s)\n", label, when(len(s.results) > 0, "return "), self, v.use(), args)
		if v.declaration.piece != nil && v.declaration.recovers {
			c.refuse(v.at, "%s is defined again, so in a program it is called through another method, where its recover would stop nothing; give it a name of its own", s.wanted)
		}
	}
	return fmt.Sprintf("var %s = 1\n\n// %s is defined again as the program goes on, and %[1]s says which version runs.\nfunc (%[3]s %s) %[2]s%[5]s {\nswitch %[1]s {\n%[6]s}\n}",
		s.selector.use(), s.use(), self, s.receiver, s.typeText(names), cases.String())
}

func (c *converter) unusedWord(word string) string {
	for c.words[word] {
		word += "_"
	}
	return word
}

// sought are the methods that Go's packages and gox's look for in a value, besides those of the interfaces that they export.
var sought = strings.Fields(`Error String GoString Format Unwrap Is As Timeout Temporary Close Flush WriteTo ReadFrom WriteString
	MarshalJSON UnmarshalJSON MarshalText UnmarshalText AppendText MarshalBinary UnmarshalBinary IsZero LogValue Forward Bounds
	Render SimpleRender HTML JavaScript JPEG JSON Latex Markdown PDF PNG SVG`)

// checkLateMethod refuses a method that a type gains or loses, if the code before could have told that.
func (c *converter) checkLateMethod(m *symbol, at token.Position) {
	const cause = "in a program, %s has the same methods throughout, so the change to %s here could alter what %s; declare its methods with the type"
	if c.promotedNames[m.wanted] {
		c.refuse(at, cause, m.of.wanted, m.wanted, "earlier code selects through an embedded field")
	} else if m.of.boxed != nil && c.isSought(m.wanted) {
		c.refuse(at, cause, m.of.wanted, m.wanted, place(*m.of.boxed)+" does")
	}
}

func (c *converter) isSought(method string) bool {
	if slices.Contains(sought, method) || c.assertedNames[method] || c.reflects && token.IsExported(method) {
		return true
	}
	return c.exported(func(object types.Object) bool {
		i, ok := object.Type().Underlying().(*types.Interface)
		return ok && slices.ContainsFunc(slices.Collect(i.Methods()), func(f *types.Func) bool { return f.Name() == method })
	}) != ""
}

// noteLostMethods is for a type that is declared again without some of its methods.
func (c *converter) noteLostMethods(s *symbol, t types.Type) {
	named, ok := t.(*types.Named)
	if !ok {
		return
	}
	for _, m := range c.functions {
		if m.of == s && m.lostAt == nil && !slices.ContainsFunc(slices.Collect(named.Methods()), func(f *types.Func) bool { return f.Name() == m.wanted }) {
			m.lostAt = new(c.at)
			c.checkLateMethod(m, c.at)
		}
	}
}
