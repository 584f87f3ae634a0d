package ixgo

import (
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goplus/ixgo"
	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"

	// A fixed supply of stubs lets compiled code call interpreted methods.
	_ "github.com/goplus/reflectx/icall/icall8192"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

var errOutOfStubs = errors.New("this session has declared more methods than the interpreter can hold; restart it")

// A linker turns one unit into an interpreter.
type linker struct {
	engine *Engine
	unit   *engine.Unit
	ctx    *ixgo.Context
	prog   *ssaunit.Program
	pkg    *ssa.Package

	functions []*ssa.Function // every one that can run
	reached   map[*ssa.Function]bool
	seenTypes typeutil.Map
	newTypes  []*types.Named // those that get their run-time type here
	receivers []types.Type   // those, and the unnamed structs, that have methods
	arrays    []types.Type   // named or not
	literals  []types.Type   // unnamed types of which each interpreter would make its own
	succeeded map[*types.Named]*types.Named
	missing   []*engine.Unit // declare generic methods that turned out to be needed

	hooks     map[hook]*ssa.Function
	constants map[any]*ssa.Function
	members   int
}

// Link implements engine.Engine.
func (e *Engine) Link(unit *engine.Unit) (p *engine.Program, err error) {
	defer engine.AsError(&err)
	// A value's type can bring in generic methods that the unit never names.
	// Those show only once it is built, so it is built again with them.
	var extra []*engine.Unit
	for {
		l := &linker{
			engine: e, unit: unit,
			prog:      ssaunit.New(e.fset, e.Unit),
			reached:   map[*ssa.Function]bool{},
			hooks:     map[hook]*ssa.Function{},
			constants: map[any]*ssa.Function{},
		}
		l.build(extra)
		if len(l.missing) == 0 {
			return l.link()
		}
		extra = append(extra, l.missing...)
	}
}

// slotOf returns the slot that a variable or function is reached through, if any.
func (l *linker) slotOf(object types.Object) *engine.Slot {
	if slot := l.prog.Slot(object); slot != nil {
		return slot
	}
	return l.engine.slots[object]
}

func (l *linker) link() (*engine.Program, error) {
	if err := l.checkStubs(); err != nil {
		return nil, err
	}
	l.ctx = ixgo.NewContext(ixgo.SupportMultipleInterp | ixgo.DisableAutoLoadPatchs | ixgo.DisableMemo)
	uses := map[*ssa.Function]ssaunit.Uses{}
	for _, fn := range l.functions {
		uses[fn] = l.prog.Uses(fn) // before the rewrite hides them
	}
	l.ctx.FileSet, l.ctx.Loader = l.engine.fset, loader{types: l.engine.Types, uses: uses}
	*printOutput.of(l.ctx) = standardError{}
	for name, override := range l.engine.overrides {
		l.ctx.RegisterExternal(name, override)
	}
	for _, fn := range l.functions {
		if fn.Parent() == nil {
			l.rewrite(fn)
		}
	}

	declared := l.pkg.Members
	interp, err := l.compile(declared["init"])
	if err != nil {
		return nil, fmt.Errorf("the interpreter cannot compile this: %w", err)
	}
	l.setTypeNames(interp)
	return l.export(interp, declared), nil
}

// compile makes the interpreter and its types.
func (l *linker) compile(initialiser ssa.Member) (*ixgo.Interp, error) {
	// ixgo compiles the package's members and whatever is boxed. It starts with
	// neither, so that it can be told of earlier units' types.
	clear(*boxedTypes.of(l.prog.Program))
	l.pkg.Members = map[string]ssa.Member{"init": l.prog.NewFunction("init", new(types.Signature), "stand-in")}
	interp, err := l.ctx.NewInterp(l.pkg)
	if err != nil {
		return nil, err
	}
	record := *typeRecord.of(interp)
	for _, t := range l.literals {
		if rt, known := l.engine.Types.RunType(t); known {
			(*madeTypes.of(record)).Set(t, rt)
		}
	}

	// Then it gets exactly what was rewritten.
	l.pkg.Members["init"] = initialiser
	for _, fn := range l.functions {
		if fn.Signature.Recv() != nil {
			fn.Signature = ssaunit.Flatten(fn.Signature)
		}
		if fn.Parent() == nil && len(fn.FreeVars) == 0 {
			l.member(fn)
		}
	}
	for _, t := range l.newTypes {
		// A type first met inside an instance is named after that instance.
		if isPackageLevel(t) {
			l.typeMember(types.NewPointer(t))
		}
	}
	defer l.shortenPromotions()()
	record.Load(l.pkg)
	if err := compilePackages(interp, []*ssa.Package{l.pkg}); err != nil {
		return nil, err
	}
	for _, t := range l.newTypes {
		record.ToType(t) // makes any that no instruction mentions
	}
	return interp, nil
}

// checkStubs refuses a unit that could exhaust the stubs, which ixgo answers by
// ending the process.
func (l *linker) checkStubs() error {
	needed := 0
	for _, t := range l.receivers {
		needed += 2 * len(l.methodsOf(t)) // ixgo's, and those of setMethods
	}
	if _, _, available := ixgo.IcallStat(); needed > available {
		return errOutOfStubs
	}
	return nil
}

// member makes m reachable through the interpreter's lookups by name.
func (l *linker) member(m ssa.Member) string {
	l.members++
	name := strconv.Itoa(l.members)
	l.pkg.Members[name] = m
	return name
}

func (l *linker) typeMember(t types.Type) string {
	m := new(ssa.Type)
	*typeObject.of(m) = types.NewTypeName(token.NoPos, nil, "", t)
	return l.member(m)
}

// export records what later units need from this one, and returns its program.
func (l *linker) export(interp *ixgo.Interp, declared map[string]ssa.Member) *engine.Program {
	e := l.engine
	runType := func(t types.Type) reflect.Type {
		rt, _ := interp.GetType(l.typeMember(t))
		return rt
	}
	funcValue := func(fn *ssa.Function) any {
		f, _ := interp.GetFunc(l.member(fn))
		return f
	}
	p := &engine.Program{
		InitUnit:      funcValue(declared["init"].(*ssa.Function)).(func()),
		InitLibraries: e.Initialiser(l.unit.Package),
		Hidden:        map[string]func(){},
	}
	for name, member := range declared {
		slot := l.unit.Slots[member.Object()]
		switch member := member.(type) {
		case *ssa.Function:
			if slot != nil {
				f := funcValue(member)
				p.Installs = append(p.Installs, func() { slot.Set(f) })
			} else if strings.HasPrefix(name, engine.Hidden) {
				p.Hidden[name] = funcValue(member).(func())
			}
		case *ssa.Global:
			like := reflect.Zero(runType(member.Type())).Interface()
			p.Installs = append(p.Installs, func() { slot.Retype(like) })
		case *ssa.Type:
			if named, ok := member.Type().(*types.Named); ok && named.TypeParams().Len() > 0 && named.NumMethods() > 0 {
				e.genericUnits[l.unit.Package] = l.unit
			}
		}
	}
	for _, t := range l.newTypes {
		if fields, ok := t.Underlying().(*types.Struct); ok {
			setFieldNames(fields, runType(t))
		}
		if isPackageLevel(t) {
			e.Types.Pin(t, runType(t))
			if t.TypeArgs().Len() > 0 {
				p.Installs = append(p.Installs, func() { e.instances = append(e.instances, t) })
			}
		}
	}
	for _, t := range l.literals {
		e.Types.Pin(t, runType(t))
	}
	for _, t := range l.receivers {
		for _, selection := range l.methodsOf(t) {
			method, fn := selection.Obj(), l.prog.MethodValue(selection)
			found := &foundMethod{receiver: runType(selection.Recv()), function: funcValue(fn)}
			if fn.Synthetic == forwarder {
				found.slot = l.slotOf(method)
				e.slots[method] = found.slot
			} else if !ssaunit.IsWrapper(fn) && !ssaunit.IsInstance(fn) {
				e.slots[method] = new(engine.Slot)
				e.slots[method].Set(found.function)
			}
			e.methods.Store(methodKey{found.receiver, method.Id()}, found)
		}
		l.setMethods(t, runType(t), func(selection *types.Selection) any { return funcValue(l.prog.MethodValue(selection)) })
	}
	for _, t := range l.arrays {
		// Any other may be a compiled type, or in use.
		if engine.ContainsNamed(t, func(named *types.Named) bool { return slices.Contains(l.newTypes, named) }) {
			setEquality(runType(t))
		}
	}
	for old, successor := range l.succeeded {
		if before, known := e.Types.RunType(old); known {
			after := runType(successor)
			p.Installs = append(p.Installs, func() {
				e.lineages.Add(before, after)
				e.instances = slices.DeleteFunc(e.instances, func(t *types.Named) bool { return t == old })
			})
		}
	}
	return p
}

// standardError follows os.Stderr, which a front end may replace.
type standardError struct{}

func (standardError) Write(p []byte) (int, error) { return os.Stderr.Write(p) }

// isPackageLevel reports whether t, and any instance's origin, is declared outside a function.
func isPackageLevel(t *types.Named) bool {
	object := t.Obj()
	return object.Parent() == object.Pkg().Scope()
}
