package cell

import (
	"errors"
	"go/types"
	"reflect"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A Program is a compiled cell that has not changed the scope yet.
type Program struct {
	scope   *Scope
	linked  *engine.Program
	imports *imports
	host    map[string]*engine.Slot

	declared []declared
	uses     map[*declaration]use
	repeated []*declaration // the cell's that the scope has already
	excluded map[*declaration]error
	dropped  []*declaration
	// addsMethods is set if a type is replaced by one that differs only in methods.
	addsMethods bool

	variables   []*definition // initialised with the package
	definitions []*definition // by the statements
	mentions    mentions      // by the statements
	started     bool
	checked     *Unit // in a rehearsal
}

type declared struct {
	name        string
	binding     *binding
	declaration *declaration
	object      types.Object // has the new parameter names, where the binding is kept
}

// Hooks are what a running cell calls.
type Hooks struct {
	// Show gets the values of the last expression, if there is anything to show.
	Show func(values []any)
	// Magic runs one of Code.Magics. An error ends the cell as an engine.Abort.
	Magic func(index int) error
	// Count is how often to run statements compiled with Options.Repeat.
	Count int
	// After gets the line of each top-level statement that has run, with Options.Stepwise.
	After func(line int)
}

// Run defines the cell's declarations and runs its statements, panicking as they
// do. Only a program compiled with Options.Repeat can be run again.
func (p *Program) Run(hooks Hooks) {
	p.setHooks(hooks)
	defer p.finish()
	if !p.started {
		p.started = true
		p.locked(p.commit)
		p.initialise()
	}
	p.linked.Hidden[cellFunc]()
}

func (p *Program) locked(f func()) {
	p.scope.mu.Lock()
	defer p.scope.mu.Unlock()
	f()
	p.scope.refresh()
}

func (p *Program) setHooks(hooks Hooks) {
	p.host[countFunc].Set(func() int { return hooks.Count })
	p.host[afterFunc].Set(func(line int) { hooks.After(line) })
	p.host[defineFunc].Set(func(index int, pointer any) {
		d := p.definitions[index]
		if d.embedded != nil {
			pointer = engine.Retag(d.embedded, pointer)
		}
		d.binding.slot.Define(pointer)
		p.locked(func() { p.publish(d.binding) })
	})
	p.host[magicFunc].Set(func(index int) {
		if err := hooks.Magic(index); err != nil {
			panic(engine.Abort{Err: err})
		}
	})
	p.host[showFunc].Set(func(values ...any) { hooks.Show(values) })
	p.host[reportFunc].Set(func(values ...any) {
		if err, failed := values[len(values)-1].(error); failed {
			hooks.Show([]any{err})
		}
	})
}

// commit makes the declarations the session's.
func (p *Program) commit() {
	if p.addsMethods {
		callctx.Refuse("it would change the methods of an earlier cell's type; declare them in a cell of their own first")
	}
	s := p.scope
	s.imports = p.imports
	p.linked.Install()
	for _, d := range p.dropped {
		s.bind(d.names[0], nil, nil)
	}
	for _, d := range p.repeated {
		s.declarations[d.names[0]].text = d.text
	}
	newTypes := map[string]bool{}
	for _, each := range p.declared {
		each.binding.object = each.object
		s.bind(each.name, each.binding, each.declaration)
		newTypes[each.name] = each.declaration != nil && each.declaration.kind == typeName
	}
	s.noteMentions(p.mentions, nil)
	for d, u := range p.uses {
		s.noteMentions(d.mentions, d)
		s.setDependencies(d, u.dependencies)
		d.use, d.stale = u, nil
	}
	for _, d := range slices.Concat(p.variables, p.definitions) {
		if b := d.binding; b.pending && s.pending[b.object.Name()] == nil {
			s.pending[b.object.Name()] = b
		}
	}
	if p.addsMethods {
		for _, b := range s.bindings {
			if b.isVariable() && b.slot.Get() != nil {
				s.engine.Upgrade(b.slot.Variable())
			}
		}
	}
	for d, why := range p.excluded {
		if s.declarations[d.names[0]] != d {
			continue
		}
		if d.kind == method && newTypes[d.receiver] {
			// The new type lacks it, and values of the old one keep what they have.
			s.bind(d.names[0], nil, d)
		}
		s.markStale(d, why)
	}
	if s.witness != nil {
		s.witness(p.checked)
	}
}

// initialise runs the package's initialisers. They assume zeroed variables, so
// those that exist already are set aside, and put back if anything fails.
func (p *Program) initialise() {
	saved := map[*binding]reflect.Value{}
	for _, d := range p.variables {
		b := d.binding
		if v := b.slot.Variable(); v.IsValid() && !b.pending {
			saved[b] = reflect.New(v.Type())
			saved[b].Elem().Set(v)
			v.SetZero()
		}
		if d.embedded != nil {
			b.slot.Define(d.embedded)
		}
	}
	defer func() {
		for b, old := range saved {
			b.slot.Define(old.Interface())
		}
	}()
	p.linked.Init()
	saved = nil
	p.locked(func() {
		clear(p.scope.packages.uninitialised)
		for _, d := range p.variables {
			p.publish(d.binding)
		}
	})
}

func (p *Program) publish(b *binding) {
	name := b.object.Name()
	if b.pending = false; p.scope.pending[name] == b {
		delete(p.scope.pending, name)
	}
	p.scope.bind(name, b, nil)
}

var errCellEnded = errors.New("the cell has ended")

// finish forgets the definitions that were not reached.
func (p *Program) finish() {
	for _, slot := range p.host {
		slot.Release(errCellEnded)
	}
	p.locked(func() {
		for _, d := range slices.Concat(p.variables, p.definitions) {
			if b, name := d.binding, d.binding.object.Name(); b.pending {
				b.pending, p.scope.changed[name] = false, true
				delete(p.scope.pending, name)
				b.slot.Release(errors.New(name + " was never defined: its cell stopped first"))
			}
		}
	})
}
