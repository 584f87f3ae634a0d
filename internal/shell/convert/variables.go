package convert

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A variable is a top-level one, for as long as its name keeps its type.
//
// It is one of main's, unless a function uses it, or it must stay alive: Go lets go of a
// local after its last use, and so sooner than the session, which shows if memory is looked at.
type variable struct {
	slot    *engine.Slot
	typ     types.Type
	spelled string // the type, or "" if it has no name that a program can use

	first, home *block // of its first definition, and of all its uses
	global      bool
	written     bool // its declaration is the user's
	// declared and assigned say what the program's text has done with it so far.
	declared, assigned bool
	// captured is set if a closure or a pointer has it, and so keeps it beyond its name.
	captured bool
	// watched is set if memory has been looked at since it was last read.
	watched  bool
	released bool
}

func (c *converter) newVariable(m cell.Meaning) *symbol {
	s := c.define(variableKind, m.Object.Name(), c.at)
	s.variable = &variable{slot: m.Slot, typ: m.Object.Type(), spelled: c.spell(m.Object.Type())}
	c.bySlot[m.Slot], c.variables = s, append(c.variables, s)
	return s
}

// useInMain notes a statement's use of a variable.
func (c *converter) useInMain(r *reference, statement *piece) {
	if r.first == nil {
		r.first, r.home, r.symbol.at = c.block, c.block, c.at
		if c.block.jumps { // every pass must define the same variable
			r.home = c.block.parent
		}
		if r.again {
			r.doubt = c.cell.doubt
		}
	} else if r.defines && c.cell.doubt == nil {
		r.doubt = nil
	}
	for !r.home.contains(c.block) {
		r.home = r.home.parent
	}
	if r.watched && !slices.ContainsFunc(statement.references, func(other *reference) bool { return other.symbol == r.symbol && !other.assigns }) {
		r.keepAlive()
	}
	r.watched = false
}

// watch notes that the program looks at memory: the tensors', or all of it.
func (c *converter) watch(heap bool) {
	for _, v := range c.variables {
		v.watched = v.watched || v.first != nil && (mayHoldTensors(v.typ) || heap && holdsMemory(v.typ))
	}
}

func (v *variable) keepAlive() {
	v.global = v.global || v.watched && v.spelled != "" && !(v.captured && holdsLayer(v.typ)) // a model's func must capture it
}

// release lets go of a variable's value, once its name has been deleted or given another type.
func (c *converter) release(v *symbol) {
	v.keepAlive()
	if v.released = true; v.first == nil || v.captured || !holdsMemory(v.typ) {
		return
	}
	c.addLater(func() string {
		zero := c.zero(v.typ, v.spelled)
		return when(v.global && zero != "", v.use()+" = "+zero)
	})
}

// A definition is a var declaration's line, or a statement with :=.
type definition struct {
	at      token.Position
	short   bool
	targets []*symbol // nil for _
	typ     string    // as written
	values  string
}

func (r *reading) definition(at token.Pos, short bool, names []ast.Expr, typ ast.Expr, values []ast.Expr) *definition {
	d := &definition{at: r.fset.Position(at), short: short}
	for _, name := range names {
		d.targets = append(d.targets, r.symbolOf(r.unit, r.unit.Info.ObjectOf(name.(*ast.Ident))))
	}
	if typ != nil {
		d.typ = r.print(typ)
	}
	if len(values) > 0 {
		last := names[len(names)-1].Pos()
		assignment := &ast.AssignStmt{Lhs: []ast.Expr{&ast.Ident{NamePos: last, Name: "_"}}, TokPos: last, Tok: token.ASSIGN, Rhs: values}
		_, d.values, _ = strings.Cut(r.print(assignment), "=")
	}
	return d
}

// writeDefinition declares the targets that are new, and assigns to the rest.
func (c *converter) writeDefinition(d *definition, in *block) string {
	list := func(symbols []*symbol) string {
		return strings.Join(lists.Map(symbols, func(s *symbol) string {
			if s == nil {
				return "_"
			}
			return s.use()
		}), ", ")
	}
	named := lists.Filter(d.targets, func(s *symbol) bool { return s != nil })
	fresh := lists.Filter(named, func(s *symbol) bool { return !s.global && !s.declared })
	old := lists.Filter(named, func(s *symbol) bool { return s.global || s.declared })
	var lines []string
	switch {
	case len(old) == 0 && !d.short:
		lines = append(lines, "var "+list(d.targets)+" "+d.typ+when(d.values != "", " ="+d.values))
	case d.short && len(fresh) > 0 && !slices.ContainsFunc(old, func(s *symbol) bool { return s.global || s.home.scope() != in.scope() }):
		lines = append(lines, list(d.targets)+" :="+d.values)
	default:
		for _, s := range fresh {
			lines = append(lines, "var "+c.specOf(s))
		}
		for _, s := range old {
			if d.values == "" && (s.assigned || in.jumps) {
				lines = append(lines, s.use()+" = "+c.zero(s.typ, d.typ))
			}
		}
		if d.values != "" {
			lines = append(lines, list(d.targets)+" ="+d.values)
		}
	}
	for _, s := range named {
		s.declared, s.assigned = true, true
	}
	return when(lines != nil, c.from(d.at, strings.Join(lines, "\n")))
}

// specOf returns what follows "var" to declare a variable apart from its definition.
func (c *converter) specOf(s *symbol) string {
	if s.declared = true; s.spelled != "" {
		return s.use() + " " + s.spelled
	}
	// As for binary.LittleEndian.
	like := c.exported(func(object types.Object) bool {
		_, isVariable := object.(*types.Var)
		return isVariable && types.Identical(object.Type(), s.typ)
	})
	if like == "" {
		c.refuse(s.at, "a program must declare %s apart from this line, but cannot name its type, %s; give it one that it can, with var",
			s.wanted, types.TypeString(s.typ, engine.Qualifier))
	}
	return s.use() + " = " + like
}
