package cell

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A linker decides what each name in a checked unit is bound to.
type linker struct {
	*check
	unit    *engine.Unit
	program *Program
	// bound has the binding of each package-level object, in or around the unit.
	bound map[types.Object]*binding
}

func (k *check) link() (*Program, error) {
	embedded, err := k.embedFiles()
	if err != nil {
		return nil, err
	}
	l := &linker{check: k, bound: k.outside}
	l.unit = &engine.Unit{
		Package: k.pkg, Files: k.files, Info: k.info, Outer: k.outer, KeepAlive: k.code.lease,
		Slots: map[types.Object]*engine.Slot{}, Successors: map[*types.Named]*types.Named{},
	}
	l.program = &Program{
		scope: k.scope, imports: k.imports, excluded: k.excluded, dropped: k.plan.dropped,
		mentions: k.mentions, definitions: k.body.definitions, host: map[string]*engine.Slot{},
	}
	for name := range hostSignatures {
		l.program.host[name] = new(engine.Slot)
		l.unit.Slots[k.outer.Scope().Lookup(name)] = l.program.host[name]
	}
	l.bindDeclarations()
	l.bindVariables(embedded)
	for object, b := range l.bound {
		if b.slot != nil {
			l.unit.Slots[object] = b.slot
		} else if b.unit != nil && b.unit != l.unit && !slices.Contains(l.unit.Needs, b.unit) {
			l.unit.Needs = append(l.unit.Needs, b.unit)
		}
	}
	l.noteUses()
	if k.scope.witness != nil {
		l.program.checked = l.checked()
	}
	main := k.files[len(k.files)-1]
	main.Decls = append(main.Decls, k.body.separate(k.whole, k.pkg, k.info)...)
	l.unit.Site = l.sites()
	l.program.addsMethods = len(l.unit.Successors) > 0

	if l.program.linked, err = k.scope.engine.Link(l.unit); err != nil {
		if unsupported, ok := errors.AsType[*engine.UnsupportedError](err); ok && unsupported.Position.IsValid() {
			return nil, errorAt(unsupported.Position, "%s", unsupported.Reason)
		}
		return nil, errorAt(k.code.source.Position(0), "%v", err)
	}
	// Types from this unit must not keep every definition that it mentioned alive.
	*k.statics = types.Scope{}
	if !slices.ContainsFunc(k.plan.included, func(d *declaration) bool { return d.generic }) {
		*k.outer.Scope() = types.Scope{}
	}
	return l.program, nil
}

func (l *linker) bindDeclarations() {
	for _, d := range l.code.declarations {
		if !l.plan.includes[d] {
			l.program.repeated = append(l.program.repeated, d)
		}
	}
	forwarders := map[string]types.Object{}
	for _, d := range l.plan.included {
		if named, ok := l.declaredType(d); ok {
			for method := range named.Methods() {
				forwarders[d.names[0]+"."+method.Name()] = method
			}
		}
	}
	for _, d := range l.plan.included {
		for _, name := range d.names {
			object, old := l.pkg.Scope().Lookup(name), l.scope.bindings[name]
			b := &binding{object: object}
			switch {
			case d.callable() && old != nil && !old.isVariable() && old.slot != nil && types.Identical(old.object.Type(), object.Type()):
				b = old
			case d.callable() && l.plan.changes[name] != different && old != nil:
				b.slot = old.slot
			case d.callable():
				b.slot = new(engine.Slot)
			case d.generic:
				b.unit = l.unit
			}
			if object == nil {
				b.object = forwarders[name] // a generic type's method
			} else if l.bound[object] = b; forwarders[name] != nil {
				l.unit.Slots[forwarders[name]] = b.slot
			}
			l.program.declared = append(l.program.declared, declared{name, b, d, b.object})
		}
		if named, ok := l.declaredType(d); ok && l.plan.changes[d.names[0]] == methodsOnly {
			l.unit.Successors[l.scope.bindings[d.names[0]].object.Type().(*types.Named)] = named
		}
	}
}

// declaredType returns the type that d declares, unless it is no type or an alias.
func (l *linker) declaredType(d *declaration) (*types.Named, bool) {
	if d.kind != typeName || len(d.names) == 0 {
		return nil, false
	}
	named, ok := l.pkg.Scope().Lookup(d.names[0]).Type().(*types.Named)
	return named, ok
}

// bindVariables gives each variable a binding. One that keeps its name and type
// keeps its storage too, so code from earlier cells sees the new value.
func (l *linker) bindVariables(embedded map[*ast.Ident]any) {
	latest := map[string]*binding{}
	for name, id := range l.retyped {
		object := l.info.Defs[id]
		b := &binding{object: types.NewVar(token.NoPos, nil, name, object.Type()), slot: l.scope.bindings[name].slot}
		latest[name], l.bound[object] = b, b
		l.program.declared = append(l.program.declared, declared{name, b, nil, b.object})
	}
	define := func(object types.Object) *binding {
		b := latest[object.Name()]
		if b == nil {
			b = l.scope.bindings[object.Name()]
		}
		if !b.isVariable() || !types.Identical(b.object.Type(), object.Type()) {
			// A fresh object, which does not keep the unit's package alive.
			b = &binding{object: types.NewVar(token.NoPos, nil, object.Name(), object.Type()), slot: new(engine.Slot), pending: true}
		}
		latest[object.Name()] = b
		return b
	}
	for _, decl := range l.body.variables {
		for _, id := range valueIdents(decl) {
			b := define(l.info.Defs[id])
			l.bound[l.info.Defs[id]] = b
			l.program.variables = append(l.program.variables, &definition{binding: b, embedded: embedded[id]})
		}
	}

	// A statement defines a local and publishes it. Every later use is the slot's.
	published := map[types.Object]types.Object{}
	for i, d := range l.body.definitions {
		local := l.info.Defs[d.ident]
		d.binding, d.embedded = define(local), embedded[d.ident]
		global := types.NewVar(token.NoPos, l.outer, local.Name()+engine.Hidden+strconv.Itoa(i), local.Type())
		l.outer.Scope().Insert(global)
		published[local], l.bound[global] = global, d.binding
		if l.shared[local.Name()] == d {
			l.bound[l.pkg.Scope().Lookup(local.Name())] = d.binding
		}
	}
	for id, object := range l.info.Uses {
		if global := published[object]; global != nil {
			l.info.Uses[id] = global
		}
	}
	for _, d := range l.body.definitions {
		l.info.Uses[d.published] = l.info.Defs[d.ident]
	}
}

func (l *linker) noteUses() {
	l.program.uses = map[*declaration]use{}
	for _, d := range l.plan.included {
		if len(d.names) == 0 {
			continue
		}
		u := use{imports: map[string]*types.Package{}, dependencies: map[string]*binding{}}
		note := func(name string, b *binding, inHeader bool) {
			u.dependencies[name] = b
			if inHeader && !slices.Contains(u.headerUses, name) {
				u.headerUses = append(u.headerUses, name)
			}
		}
		for node := range ast.Preorder(d.node) {
			id, ok := node.(*ast.Ident)
			if !ok {
				continue
			}
			if name, ok := l.info.Uses[id].(*types.PkgName); ok {
				u.imports[id.Name] = name.Imported()
			} else if b := l.bound[l.info.Uses[id]]; b != nil && !slices.Contains(d.names, id.Name) {
				note(id.Name, b, d.inHeader(id.Pos()))
			} else if object := l.info.Uses[id]; object != nil && object.Parent() == types.Universe && u.dependencies[id.Name] == nil {
				note(id.Name, nil, d.inHeader(id.Pos())) // a later cell may declare that name
			}
		}
		for name := range u.dependencies {
			delete(u.imports, name) // it means both, and unshadow tells them apart
		}
		if d.kind == method && u.dependencies[d.receiver] == nil { // declared through an alias
			b := l.bound[l.pkg.Scope().Lookup(d.receiver)]
			if b == nil {
				b = l.scope.bindings[d.receiver]
			}
			note(d.receiver, b, true)
		}
		l.program.uses[d] = u
	}
}

func (l *linker) sites() func(token.Pos) callctx.Site {
	fset := l.scope.engine.FileSet()
	cells := map[*token.File]int{l.code.file: l.code.source.Cell}
	for _, d := range l.plan.included {
		cells[fset.File(d.node.Pos())] = d.cell
	}
	return func(pos token.Pos) callctx.Site {
		// Generic code from elsewhere leaves the site at its caller's line.
		if file := fset.File(pos); cells[file] != 0 {
			return callctx.Site{Cell: cells[file], Line: file.Line(pos)}
		}
		return callctx.Site{}
	}
}
