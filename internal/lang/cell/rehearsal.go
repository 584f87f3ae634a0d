package cell

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/gox-notebook/gox/internal/lang/embedded"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A rehearsal takes cells through all that a session does with names, and runs none of their code.

// NewRehearsal returns a scope for Program.Rehearse, which uses e only to import. It calls
// declare with each unit that becomes the scope's, a cell's or one of declarations compiled
// again. That is the only time to read their syntax, and declare must not use the scope.
func NewRehearsal(e engine.Engine, declare func(*Unit)) *Scope {
	s := NewScope(idle{e})
	s.witness = declare
	return s
}

type idle struct{ engine.Engine }

func (i idle) Resolve(paths []string) types.Importer { return i.Declare(paths) }

func (idle) Link(*engine.Unit) (*engine.Program, error) { return new(engine.Program), nil }

// A Unit is a cell, or some declarations, as the type checker left it.
type Unit struct {
	Info         *types.Info
	Declarations []Declaration
	// Variables are initialised as a package's are, before any init function and the steps.
	Variables []*ast.GenDecl
	Steps     []Step
	Imports   map[string]*types.Package // by the cell's names for them; a blank one's starts with _
	Embeds    []*embedded.Variable
	GoVersion string

	bound map[types.Object]*binding
}

// A Declaration is a function, a method, a type or a group of constants.
type Declaration struct {
	Syntax   ast.Decl
	Receiver string // the type that a method belongs to
	Defines  []Meaning
	// Again is set if it is an earlier cell's, compiled again.
	Again bool
	// Same is set if it stands for what it did before, and only a type's methods have changed.
	Same bool
}

// A Meaning is what a top-level name stands for. A variable, and a function that is
// not generic, are the same one for as long as they have the same slot.
type Meaning struct {
	Object types.Object
	Slot   *engine.Slot
}

// A Step is a top-level statement, or a magic among them.
type Step struct {
	Statement ast.Stmt // nil for a magic
	Magic     int      // its index in Code.Magics
	// Shown is the last expression, if its values are shown. With OnlyError, just an error at their end is.
	Shown     ast.Expr
	OnlyError bool
	// NewScope is set if it defines a name again.
	NewScope bool

	definitions []*definition
}

// Meaning returns what an object of Info stands for, if it is a top-level name.
func (c *Unit) Meaning(object types.Object) (Meaning, bool) {
	if b := c.bound[object]; b != nil {
		return Meaning{b.object, b.slot}, true
	}
	return Meaning{}, false
}

func (l *linker) checked() *Unit {
	c := &Unit{
		Info: l.info, Variables: l.body.variables, Imports: l.ownImports, Embeds: l.code.embeds, GoVersion: l.code.goVersion,
		bound: l.bound,
	}
	for _, d := range l.plan.included {
		declaration := Declaration{Syntax: d.syntax(), Receiver: d.receiver, Again: !slices.Contains(l.code.declarations, d)}
		if f := l.functions[d]; f != nil {
			declaration.Syntax = f // with methods for operators
		}
		for _, each := range l.program.declared {
			if each.declaration == d {
				declaration.Defines = append(declaration.Defines, Meaning{each.object, each.binding.slot})
				declaration.Same = l.plan.changes[each.name] == methodsOnly
			}
		}
		c.Declarations = append(c.Declarations, declaration)
	}
	definitions := l.body.definitions
	for _, s := range l.body.steps {
		step := Step{Statement: s.statements[0], NewScope: s.newScope}
		if statement, ok := step.Statement.(*ast.ExprStmt); ok {
			switch name := calleeName(statement.X); name {
			case magicFunc:
				step.Statement, step.Magic = nil, c.magics()
			case showFunc, reportFunc:
				step.Shown, step.OnlyError = statement.X.(*ast.CallExpr).Args[0], name == reportFunc
			}
		}
		step.definitions, definitions = definitions[:len(s.statements)-1], definitions[len(s.statements)-1:]
		for _, d := range step.definitions {
			c.bound[l.info.Defs[d.ident]] = d.binding
		}
		c.Steps = append(c.Steps, step)
	}
	return c
}

func (c *Unit) magics() (count int) {
	for _, step := range c.Steps {
		if step.Statement == nil {
			count++
		}
	}
	return count
}

// Rehearse is Run for a rehearsal's program, compiled without Options.Stepwise. It calls
// initialise in place of the package's initialisers, and then do in place of each step.
func (p *Program) Rehearse(initialise func(*Unit), do func(Step) error) error {
	defer p.finish()
	p.locked(p.commit)
	publish := func(definitions []*definition) {
		for _, d := range definitions {
			p.locked(func() { p.publish(d.binding) })
		}
	}
	initialise(p.checked)
	publish(p.variables)
	for _, step := range p.checked.Steps {
		if err := do(step); err != nil {
			return err
		}
		publish(step.definitions)
	}
	return nil
}
