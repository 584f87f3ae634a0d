package typed

import (
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/link"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// A linker compiles one unit's functions, and the instances of generics that they reach.
type linker struct {
	*link.Linker
	engine *Engine

	functions map[*ssa.Function]*function
	queue     []*ssa.Function
	// variables are the session's that each function uses. A declared function takes them
	// from their slots on entry, so that it never pins a replaced one. Literals capture
	// them from there, so that a closure keeps exactly what Go's would.
	variables map[*ssa.Function][]*ssa.Global
	lenders   lenders
	methods   map[reflect.Type]map[string]*method
}

// Link implements engine.Engine.
func (e *Engine) Link(unit *engine.Unit) (_ *engine.Program, err error) {
	l := &linker{
		Linker: e.NewLinker(unit, "the interpreter cannot compile this: %s"), engine: e,
		functions: map[*ssa.Function]*function{}, variables: map[*ssa.Function][]*ssa.Global{},
		lenders: lenders{}, methods: map[reflect.Type]map[string]*method{},
	}
	defer l.Recover(&err)
	p := l.Program(func(fn *ssa.Function) any {
		return rtype.Pointer(l.function(fn).plainValue(), rtype.Like(l.RunType(ssaunit.Flatten(fn.Signature))))
	})
	// Compiling a function can reach new types, and their methods new functions.
	for done := 0; done < len(l.queue) || l.FinishType(l.addMethod); {
		if done < len(l.queue) {
			l.compile(l.queue[done])
			done++
		}
	}
	for t, methods := range l.methods {
		e.methods.Store(t, methods)
	}
	l.Export(p)
	return p, nil
}

// function returns what fn will be once the unit is linked.
func (l *linker) function(fn *ssa.Function) *function {
	if f := l.functions[fn]; f != nil {
		return f
	}
	if fn.Parent() == nil {
		maps.Copy(l.variables, l.Prog.Variables(fn))
		lendersIn(fn, l.lenders)
	}
	l.MeetLocals(fn.TypeArgs()...)
	f := &function{
		engine: l.engine, source: l.Unit.KeepAlive, pos: fn.Pos(), site: l.Unit.Site, uses: l.Prog.Uses(fn), name: ssaunit.DisplayName(fn), symbol: symbolOf(fn),
		isWrapper:  ssaunit.IsWrapper(fn),
		isDeclared: fn.Parent() == nil,
		isHidden:   fn.Parent() == nil && strings.HasPrefix(fn.Name(), engine.Hidden),
		signature:  l.signature(ssaunit.Flatten(fn.Signature)),
	}
	l.functions[fn], l.queue = f, append(l.queue, fn)
	for _, v := range fn.FreeVars {
		t := l.RunType(v.Type())
		if f.isWrapper {
			t = reflect.PointerTo(t)
		}
		f.captures = append(f.captures, capture{v.Name(), rtype.Like(t), f.isWrapper})
	}
	if fn.Parent() != nil {
		for _, g := range l.variables[fn] {
			name, _, _ := strings.Cut(g.Name(), engine.Hidden)
			f.captures = append(f.captures, capture{name: name, like: rtype.Like(l.RunType(g.Type()))})
		}
	}
	return f
}

// plainValue returns a func value of a function that captures nothing.
func (fn *function) plainValue() pointer {
	fn.giveCode()
	return fn.newClosure().value()
}

func (l *linker) runTypes(tuple *types.Tuple) []reflect.Type {
	return lists.Map(slices.Collect(tuple.Variables()), func(v *types.Var) reflect.Type { return l.RunType(v.Type()) })
}

func (l *linker) signature(s *types.Signature) *signature {
	return newSignature(l.runTypes(s.Params()), l.runTypes(s.Results()))
}

// slotOf returns the slot that a function is reached through, if any. A
// method's holds its body, and so saves the call of the method that forwards to it.
func (l *linker) slotOf(fn *ssa.Function) *engine.Slot {
	if ssaunit.IsInstance(fn) && fn.Blocks != nil || ssaunit.IsWrapper(fn) {
		return nil
	}
	if slot := l.Prog.Slot(fn.Object()); slot != nil {
		return slot
	}
	if method, ok := fn.Object().(*types.Func); ok && fn.Blocks == nil && fn.Signature.Recv() != nil && !l.isCompiled(method) {
		return l.body(fn.Signature.Recv().Type(), method)
	}
	return nil
}

// isCompiled is false for the method of a generic type, which is interpreted wherever it is declared.
func (l *linker) isCompiled(object types.Object) bool {
	method, ok := object.(*types.Func)
	return l.engine.Types.IsCompiled(object.Pkg()) && (!ok || method.Origin() == method)
}

// compiled returns the func behind a function that has neither a body nor a slot.
func (l *linker) compiled(fn *ssa.Function) (f any, err error) {
	object := fn.Object().(*types.Func)
	if override := l.engine.overrides[object.FullName()]; override != nil {
		return override, nil
	} else if receiver := fn.Signature.Recv(); receiver != nil {
		return link.CompiledMethod(l.RunType(receiver.Type()), object.Name())
	}
	return l.CompiledFunc(object), nil
}
