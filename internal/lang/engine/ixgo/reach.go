package ixgo

import (
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/lineage"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// build builds the unit to SSA, and finds every function and type that it can reach.
func (l *linker) build(extra []*engine.Unit) {
	l.pkg = l.prog.Create(l.unit)
	for _, unit := range extra {
		l.prog.Create(unit)
	}
	l.pkg.Build()
	for _, member := range l.pkg.Members {
		switch member := member.(type) {
		case *ssa.Function:
			if member.TypeParams().Len() == 0 {
				l.reach(member)
			}
		case *ssa.Type:
			if named, ok := member.Type().(*types.Named); ok && named.TypeParams().Len() == 0 {
				l.reachType(named)
			}
		case *ssa.Global:
			l.reachType(member.Type())
		}
	}
	l.succeeded = lineage.Successors(l.unit, l.engine.instances)
	for _, successor := range l.succeeded {
		l.reachType(successor)
	}
	for i := 0; i < len(l.functions); i++ {
		l.scan(l.functions[i])
	}
}

func (l *linker) reach(fn *ssa.Function) {
	if fn == nil || l.reached[fn] {
		return
	}
	l.reached[fn] = true
	switch {
	case fn.Blocks != nil:
		l.functions = append(l.functions, fn)
	case ssaunit.IsInstance(fn):
		pkg := fn.Object().Pkg()
		if unit := l.engine.genericUnits[pkg]; unit != nil && l.prog.Units[pkg] == nil {
			l.missing = append(l.missing, unit)
		}
	case fn.Pkg == nil && fn.Object() != nil:
		// ixgo finds a compiled method only if it belongs to a package.
		fn.Pkg = &ssa.Package{Prog: l.prog.Program, Pkg: fn.Object().Pkg()}
	}
	l.reachType(ssaunit.Flatten(fn.Signature))
}

func (l *linker) scan(fn *ssa.Function) {
	var operands []*ssa.Value
	for _, block := range fn.Blocks {
		for _, instr := range block.Instrs {
			if value, ok := instr.(ssa.Value); ok {
				l.reachType(value.Type())
			}
			operands = instr.Operands(operands[:0])
			for _, operand := range operands {
				switch value := (*operand).(type) {
				case *ssa.Function:
					l.reach(value)
				case *ssa.Const, *ssa.Global:
					l.reachType(value.Type())
				}
			}
		}
	}
}

// reachType finds the types that the interpreter will have to make, and builds
// their methods now: ixgo would build them later, too late to be rewritten.
func (l *linker) reachType(t types.Type) {
	switch t := types.Unalias(t).(type) {
	case *types.Map:
		l.reachType(t.Key())
		l.reachType(t.Elem())
	case *types.Array:
		if l.seenTypes.Set(t, true) == nil {
			l.arrays = append(l.arrays, t)
			l.reachType(t.Elem())
		}
	case interface{ Elem() types.Type }:
		l.reachType(t.Elem())
	case *types.Tuple:
		for v := range t.Variables() {
			l.reachType(v.Type())
		}
	case *types.Signature:
		l.reachType(t.Params())
		l.reachType(t.Results())
	case *types.Interface:
		if t.NumMethods() > 0 && l.seenTypes.Set(t, true) == nil && l.reachLiteral(t) {
			for method := range t.Methods() {
				l.reachType(method.Type())
			}
		}
	case *types.Struct:
		if l.seenTypes.Set(t, true) == nil && (isPlain(t) || l.reachLiteral(t)) {
			l.reachFields(t)
			l.reachMethods(t)
		}
	case *types.Named:
		if t.Obj().Pkg() == nil || l.seenTypes.Set(t, true) != nil {
			return
		}
		if _, known := l.engine.Types.RunType(t); known {
			return
		}
		if i, ok := t.Underlying().(*types.Interface); ok && !i.IsMethodSet() {
			return // a constraint has no values
		}
		l.newTypes = append(l.newTypes, t)
		if _, ok := t.Underlying().(*types.Array); ok {
			l.arrays = append(l.arrays, t)
		}
		if fields, ok := t.Underlying().(*types.Struct); ok {
			l.reachFields(fields)
		} else {
			l.reachType(t.Underlying())
		}
		for arg := range t.TypeArgs().Types() {
			l.reachType(arg)
		}
		l.reachMethods(t)
	}
}

// reachLiteral notes a type that all units must share, and reports whether this one has to make it.
func (l *linker) reachLiteral(t types.Type) bool {
	if engine.ContainsNamed(t, func(named *types.Named) bool { return !isPackageLevel(named) }) {
		return true
	}
	l.literals = append(l.literals, t)
	_, known := l.engine.Types.RunType(t)
	return !known
}

// isPlain reports whether a struct is left to reflect, which makes each type once.
func isPlain(t *types.Struct) bool {
	for field := range t.Fields() {
		if field.Embedded() || field.Name() == "_" {
			return false
		}
	}
	return true
}

func (l *linker) reachFields(t *types.Struct) {
	for field := range t.Fields() {
		l.reachType(field.Type())
	}
}

// reachMethods builds the methods of t and *t.
func (l *linker) reachMethods(t types.Type) {
	selections := l.methodsOf(t)
	if len(selections) > 0 {
		l.receivers = append(l.receivers, t)
	}
	for _, selection := range selections {
		l.reach(l.prog.MethodValue(selection))
	}
}

// methodsOf lists the methods of t and *t, unless t is an interface.
func (l *linker) methodsOf(t types.Type) []*types.Selection {
	if types.IsInterface(t) {
		return nil
	}
	sets := &l.prog.MethodSets
	return slices.AppendSeq(slices.Collect(sets.MethodSet(t).Methods()), sets.MethodSet(types.NewPointer(t)).Methods())
}
