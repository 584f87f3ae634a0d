// Package link has what the engines share in linking a unit: its run-time types,
// its constants, and the program that the session gets.
//
// Invariants:
//   - It knows no interpreter, so a value is the same to compiled code on every engine.
//   - A unit that fails to link leaves no type behind for later ones.
package link

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/library"
	"github.com/gox-notebook/gox/internal/lang/engine/lineage"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// Shared is what one engine's units share: the library, and what they can reach
// through a value's type without naming it.
type Shared struct {
	*library.Importer
	Lineages lineage.Table

	genericUnits   map[*types.Package]*engine.Unit
	localNames     map[*types.TypeName]localName
	packageNumbers map[*types.Package]int
	copiedTypes    map[string]reflect.Type // by identity
	instances      []*types.Named          // of generic types, each the newest of its lineage
}

// NewShared returns that of an engine with the given Link.
func NewShared(catalog library.Catalog, link func(*engine.Unit) (*engine.Program, error)) *Shared {
	return &Shared{
		Importer:       library.NewImporter(library.Options{FileSet: token.NewFileSet(), Catalog: catalog, Methods: rtype.Methods, Link: link}),
		Lineages:       lineage.Table{Methods: rtype.Methods},
		genericUnits:   map[*types.Package]*engine.Unit{},
		localNames:     map[*types.TypeName]localName{},
		packageNumbers: map[*types.Package]int{},
		copiedTypes:    map[string]reflect.Type{},
	}
}

// A Linker links one unit.
type Linker struct {
	Unit    *engine.Unit
	Prog    *ssaunit.Program
	Current *ssa.Function // the one being translated
	Pos     token.Pos     // of what is being linked, for an error

	shared   *Shared
	refusal  string
	runTypes typeutil.Map
	drafts   []Draft
	finished int // how many drafts have their methods
}

// NewLinker starts on a unit. refusal is the format of the reason for an error.
func (s *Shared) NewLinker(unit *engine.Unit, refusal string) *Linker {
	return &Linker{Unit: unit, Prog: ssaunit.New(s.FileSet(), s.Unit), shared: s, refusal: refusal}
}

// Unsupported returns the error for what is being linked.
func (l *Linker) Unsupported(format string, args ...any) *engine.UnsupportedError {
	return &engine.UnsupportedError{Position: l.shared.FileSet().Position(l.Pos), Reason: fmt.Sprintf(l.refusal, fmt.Sprintf(format, args...))}
}

// Refuse ends the linking.
func (l *Linker) Refuse(format string, args ...any) { panic(l.Unsupported(format, args...)) }

// Recover turns a refusal, or a panic in go/ssa or reflect, into an error. Use it deferred.
func (l *Linker) Recover(err *error) {
	switch value := recover().(type) {
	case nil:
	case *engine.UnsupportedError:
		*err = value
	default:
		*err = l.Unsupported("%v", value)
	}
}

// Program builds the unit and reaches all that it declares. funcValue returns
// the func that a function will be.
func (l *Linker) Program(funcValue func(*ssa.Function) any) *engine.Program {
	pkg := l.Prog.Create(l.Unit)
	pkg.Build()
	s, p := l.shared, &engine.Program{InitLibraries: l.shared.Initialiser(l.Unit.Package), Hidden: map[string]func(){}}
	for name, member := range pkg.Members {
		slot := l.Unit.Slots[member.Object()]
		l.Pos = member.Pos()
		switch member := member.(type) {
		case *ssa.Function:
			switch {
			case member == pkg.Func("init"):
				p.InitUnit = funcValue(member).(func())
			case slot != nil && member.Blocks == nil:
				l.Refuse("%s has no body", name)
			case slot != nil:
				f := funcValue(member)
				p.Installs = append(p.Installs, func() { slot.Set(f) })
			case strings.HasPrefix(name, engine.Hidden):
				p.Hidden[name] = funcValue(member).(func())
			}
		case *ssa.Global:
			like := rtype.Like(l.RunType(member.Type()))
			p.Installs = append(p.Installs, func() { slot.Retype(like) })
		case *ssa.Type:
			named, ok := member.Type().(*types.Named)
			iface, isInterface := member.Type().Underlying().(*types.Interface)
			switch {
			case !ok || isInterface && !iface.IsMethodSet():
			case named.TypeParams().Len() == 0:
				l.RunType(named)
			case named.NumMethods() > 0:
				s.genericUnits[l.Unit.Package] = l.Unit
			}
		}
	}
	for old, successor := range lineage.Successors(l.Unit, s.instances) {
		if before, known := s.Types.RunType(old); known {
			after := l.RunType(successor)
			p.Installs = append(p.Installs, func() {
				s.Lineages.Add(before, after)
				s.instances = slices.DeleteFunc(s.instances, func(t *types.Named) bool { return t == old })
			})
		}
	}
	return p
}

// Export records the unit's types for later units.
func (l *Linker) Export(p *engine.Program) {
	s := l.shared
	for _, d := range l.drafts {
		if s.Types.Pin(d.Of, d.Type()); d.identity != "" {
			s.copiedTypes[d.identity] = d.Type()
		}
		if named, ok := d.Of.(*types.Named); ok && named.TypeArgs().Len() > 0 {
			p.Installs = append(p.Installs, func() { s.instances = append(s.instances, named) })
		}
	}
}

// MethodValue returns a method's function. A value's type can bring in generic
// methods that the unit never names.
func (l *Linker) MethodValue(selection *types.Selection) *ssa.Function {
	pkg := selection.Obj().Pkg()
	if unit := cmp.Or(l.shared.genericUnits[pkg], l.shared.Unit(pkg)); unit != nil && selection.Obj().(*types.Func).Origin() != selection.Obj() {
		l.Prog.Create(unit)
	}
	return l.Prog.MethodValue(selection)
}

// IsCalledCompiled reports whether compiled code can call a method.
func (l *Linker) IsCalledCompiled(method types.Object) bool {
	return method.Exported() || l.shared.Types.IsCompiled(method.Pkg())
}

// FinishType gives one new type its methods, and reports whether any was waiting.
// funcValue returns a func that takes the receiver first, or a nil one if not IsCalledCompiled.
func (l *Linker) FinishType(funcValue func(*types.Selection) reflect.Value) bool {
	if l.finished == len(l.drafts) {
		return false
	}
	d := l.drafts[l.finished]
	if l.finished++; types.IsInterface(d.Of) {
		return true
	}
	l.Pos = d.pos
	var methods []rtype.Method
	onValue := l.Prog.MethodSets.MethodSet(d.Of)
	for selection := range l.Prog.MethodSets.MethodSet(types.NewPointer(d.Of)).Methods() {
		m := l.describe(selection.Obj().(*types.Func))
		m.OnPointer = funcValue(selection)
		if selection := onValue.Lookup(selection.Obj().Pkg(), m.Name); selection != nil {
			m.OnValue = funcValue(selection)
		}
		methods = append(methods, m)
	}
	if err := d.SetMethods(methods); err != nil {
		panic(&engine.UnsupportedError{Position: l.shared.FileSet().Position(d.pos), Reason: err.Error()})
	}
	return true
}

// CompiledFunc returns a function of a compiled package.
func (l *Linker) CompiledFunc(object types.Object) any {
	bound := l.shared.Bound(object.Pkg().Path())
	if bound == nil || !bound.Funcs[object.Name()].IsValid() {
		l.Refuse("%s has no body", object.Name())
	}
	return bound.Funcs[object.Name()].Interface()
}

// CompiledVariable returns a pointer to a variable of a compiled package.
func (l *Linker) CompiledVariable(g *ssa.Global) any {
	bound := l.shared.Bound(g.Pkg.Pkg.Path())
	if bound == nil || !bound.Vars[g.Name()].IsValid() {
		l.Refuse("the variable %s has no storage", g.Name())
	}
	return bound.Vars[g.Name()].Interface()
}

// CompiledMethod returns a func that takes the receiver first.
func CompiledMethod(receiver reflect.Type, name string) (any, error) {
	if m, ok := receiver.MethodByName(name); ok {
		return m.Func.Interface(), nil
	}
	if f := rtype.Unexported(receiver, name); f.IsValid() {
		return f.Interface(), nil
	}
	return nil, engine.PlainError(fmt.Sprintf("method %v.%s was left out of this build of gox", receiver, name))
}
