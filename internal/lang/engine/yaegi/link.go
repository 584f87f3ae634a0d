package yaegi

import (
	"fmt"
	"go/token"
	"go/types"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/traefik/yaegi/interp"
	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/lineage"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
	"github.com/gox-notebook/gox/internal/lang/engine/yaegi/rtype"
)

// A linker turns one unit into an interpreter.
type linker struct {
	engine  *Engine
	unit    *engine.Unit
	prog    *ssaunit.Program
	current *ssa.Function // the one being printed
	pos     token.Pos     // of what is being linked, for an error

	functions map[*ssa.Function]*function
	queue     []*ssa.Function // every one that can run
	variables map[*ssa.Function][]*ssa.Global
	// exports are the ops and constants that printed code finds in package h.
	exports map[string]reflect.Value

	runTypes typeutil.Map
	drafts   []draft
	methods  map[methodKey]callable
}

// Link implements engine.Engine.
func (e *Engine) Link(unit *engine.Unit) (_ *engine.Program, err error) {
	l := &linker{
		engine: e, unit: unit, prog: ssaunit.New(e.FileSet(), e.Unit),
		functions: map[*ssa.Function]*function{},
		variables: map[*ssa.Function][]*ssa.Global{},
		methods:   map[methodKey]callable{},
		exports:   map[string]reflect.Value{"Value": reflect.ValueOf((*Value)(nil)), "Frame": reflect.ValueOf((*frame)(nil))},
	}
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *engine.UnsupportedError:
			err = value
		default: // from go/ssa, reflect or yaegi
			err = l.unsupported("%v", value)
		}
	}()
	pkg := l.prog.Create(unit)
	pkg.Build()
	p := l.program(pkg)

	// Printing a function can reach new types, and their methods new functions.
	var sources []string
	for finished := 0; finished < len(l.drafts) || len(sources) < len(l.queue); {
		if n := len(sources); n < len(l.queue) {
			sources = append(sources, l.print(l.queue[n], functionName(n)))
		} else {
			l.addMethods(l.drafts[finished])
			finished++
		}
	}
	if err := l.compile(sources); err != nil {
		return nil, l.unsupported("%v", err)
	}
	l.export(p)
	return p, nil
}

func (l *linker) unsupported(format string, args ...any) *engine.UnsupportedError {
	return &engine.UnsupportedError{Position: l.engine.FileSet().Position(l.pos), Reason: fmt.Sprintf(useDefault, fmt.Sprintf(format, args...))}
}

// refuse ends the linking.
func (l *linker) refuse(format string, args ...any) { panic(l.unsupported(format, args...)) }

func functionName(index int) string { return "F" + strconv.Itoa(index) }

// compile gives the functions their code. Each is a file of its own, because
// yaegi searches the whole file when a panic leaves one of its frames.
func (l *linker) compile(sources []string) error {
	interpreter := interp.New(interp.Options{Stderr: io.Discard})
	if err := interpreter.Use(interp.Exports{"h/h": l.exports}); err != nil {
		return err
	}
	if _, err := interpreter.Eval(`import "h"`); err != nil {
		return err
	}
	for i, source := range sources {
		l.pos = l.queue[i].Pos()
		if _, err := interpreter.Eval(source); err != nil {
			return err
		}
	}
	compiled := interpreter.Symbols("main")["main"]
	for i, fn := range l.queue {
		l.functions[fn].code = compiled[functionName(i)]
	}
	return nil
}

// function returns what fn will be once the unit is linked.
func (l *linker) function(fn *ssa.Function) *function {
	if f := l.functions[fn]; f != nil {
		return f
	}
	if fn.Parent() == nil {
		maps.Copy(l.variables, l.prog.Variables(fn))
	}
	l.meetLocals(fn.TypeArgs()...)
	f := &function{
		engine: l.engine, pos: fn.Pos(), uses: l.prog.Uses(fn),
		name:       ssaunit.DisplayName(fn),
		isWrapper:  ssaunit.IsWrapper(fn),
		isDeclared: fn.Parent() == nil,
		isHidden:   fn.Parent() == nil && strings.HasPrefix(fn.Name(), engine.Hidden),
	}
	l.functions[fn], l.queue = f, append(l.queue, fn)
	f.signature = l.signature(ssaunit.Flatten(fn.Signature))
	f.params = lists.Map(fn.Params, func(param *ssa.Parameter) goType { return l.variableType(param.Type()) })
	f.captures = lists.Map(fn.FreeVars, (*ssa.FreeVar).Name)
	for _, g := range l.variables[fn] {
		name, _, _ := strings.Cut(g.Name(), engine.Hidden)
		if f.captures = append(f.captures, name); fn.Parent() == nil {
			f.variables = append(f.variables, variable{l.prog.Slot(g.Object()), l.typeOf(g.Type()).like})
		}
	}
	return f
}

// program reaches all that the unit declares.
func (l *linker) program(pkg *ssa.Package) *engine.Program {
	e, p := l.engine, &engine.Program{InitLibraries: l.engine.Initialiser(l.unit.Package), Hidden: map[string]func(){}}
	funcValue := func(fn *ssa.Function) any { return l.function(fn).bind(nil) }
	for name, member := range pkg.Members {
		slot := l.unit.Slots[member.Object()]
		l.pos = member.Pos()
		switch member := member.(type) {
		case *ssa.Function:
			switch {
			case member == pkg.Func("init"):
				p.InitUnit = funcValue(member).(func())
			case slot != nil && member.Blocks == nil:
				l.refuse("%s has no body", name)
			case slot != nil:
				f := funcValue(member)
				p.Installs = append(p.Installs, func() { slot.Set(f) })
			case strings.HasPrefix(name, engine.Hidden):
				p.Hidden[name] = funcValue(member).(func())
			}
		case *ssa.Global:
			like := l.typeOf(member.Type()).like
			p.Installs = append(p.Installs, func() { slot.Retype(like) })
		case *ssa.Type:
			named, ok := member.Type().(*types.Named)
			iface, isInterface := member.Type().Underlying().(*types.Interface)
			switch {
			case !ok || isInterface && !iface.IsMethodSet():
			case named.TypeParams().Len() == 0:
				l.runType(named)
			case named.NumMethods() > 0:
				e.genericUnits[l.unit.Package] = l.unit
			}
		}
	}
	for old, successor := range lineage.Successors(l.unit, e.instances) {
		if before, known := e.Types.RunType(old); known {
			after := l.runType(successor)
			p.Installs = append(p.Installs, func() {
				e.lineages.Add(before, after)
				e.instances = slices.DeleteFunc(e.instances, func(t *types.Named) bool { return t == old })
			})
		}
	}
	return p
}

// export records what later units need from this one.
func (l *linker) export(p *engine.Program) {
	e := l.engine
	for key, method := range l.methods {
		e.methods.Store(key, method)
	}
	for _, d := range l.drafts {
		if e.Types.Pin(d.of, d.Type()); d.identity != "" {
			e.copiedTypes[d.identity] = d.Type()
		}
		if named, ok := d.of.(*types.Named); ok && named.TypeArgs().Len() > 0 {
			p.Installs = append(p.Installs, func() { e.instances = append(e.instances, named) })
		}
	}
}

// addMethods links the methods of a new type, for ops and for compiled code.
func (l *linker) addMethods(d draft) {
	if types.IsInterface(d.of) {
		return
	}
	l.pos = d.pos
	// A value's type can bring in generic methods that the unit never names.
	if named, ok := d.of.(*types.Named); ok && l.engine.genericUnits[named.Obj().Pkg()] != nil && named.TypeArgs().Len() > 0 {
		l.prog.Create(l.engine.genericUnits[named.Obj().Pkg()])
	}
	link := func(selection *types.Selection) reflect.Value {
		fn, object := l.prog.MethodValue(selection), selection.Obj()
		target, s := l.static(fn), l.signature(ssaunit.Flatten(fn.Signature))
		l.methods[methodKey{l.runType(selection.Recv()), object.Id()}] = target
		if !object.Exported() && !l.engine.Types.IsCompiled(object.Pkg()) {
			return reflect.Zero(s.Type)
		}
		return s.makeFunc(l.engine, target)
	}
	var methods []rtype.Method
	onValue := l.prog.MethodSets.MethodSet(d.of)
	for selection := range l.prog.MethodSets.MethodSet(types.NewPointer(d.of)).Methods() {
		m := l.describeMethod(selection.Obj().(*types.Func))
		m.OnPointer = link(selection)
		if selection := onValue.Lookup(selection.Obj().Pkg(), m.Name); selection != nil {
			m.OnValue = link(selection)
		}
		methods = append(methods, m)
	}
	if err := d.SetMethods(methods); err != nil {
		panic(&engine.UnsupportedError{Position: l.engine.FileSet().Position(d.pos), Reason: err.Error()})
	}
}
