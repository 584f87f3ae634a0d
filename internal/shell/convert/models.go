package convert

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// The layers that a model's funcs use are part of the model. Compiled code finds only
// those that a closure has captured, and knows them by number rather than by name.

// A funcValue is a func literal, or a function that is not just called.
type funcValue struct {
	signature     *types.Signature
	at            token.Position
	references    []*reference
	capturesLayer bool
}

// funcsAround returns the func literals that a node is in.
func (r *reading) funcsAround(stack []ast.Node, outside token.Pos) (all []*funcValue) {
	for _, node := range stack {
		literal, ok := node.(*ast.FuncLit)
		if !ok || literal.Pos() <= outside && outside < literal.End() {
			continue
		}
		if r.literals[literal] == nil {
			r.literals[literal] = &funcValue{signature: r.unit.Info.TypeOf(literal).(*types.Signature), at: r.fset.Position(literal.Pos())}
			r.funcs = append(r.funcs, r.literals[literal])
		}
		all = append(all, r.literals[literal])
	}
	return all
}

func holdsLayer(t types.Type) bool {
	return slices.ContainsFunc(within(t), func(t types.Type) bool {
		forward, _, _ := types.LookupFieldOrMethod(t, true, nil, "Forward")
		return forward != nil || returnsTensor(t)
	})
}

func returnsTensor(t types.Type) bool {
	signature, ok := t.Underlying().(*types.Signature)
	return ok && slices.ContainsFunc(within(signature.Results()), func(t types.Type) bool { return pathOf(t) == tensorPath && isA[*types.Struct](t) })
}

// modelFuncs returns the func values that have the type of one which has gone into an interface, as a model's do.
func (c *converter) modelFuncs() []*funcValue {
	return slices.DeleteFunc(slices.Clone(c.funcValues), func(f *funcValue) bool {
		return !slices.ContainsFunc(c.boxedFuncs, func(t types.Type) bool { return types.Identical(t.Underlying(), f.signature) })
	})
}

// checkModels refuses a model that would have other parameters in a program, or show other names for them.
func (c *converter) checkModels() {
	for _, f := range c.modelFuncs() {
		seen := map[*symbol]bool{}
		for waiting := f.references; len(waiting) > 0; waiting = waiting[1:] {
			r := waiting[0]
			if r.kind == variableKind && r.global && holdsLayer(r.typ) {
				c.refuse(f.at, "in a program %s is the package's variable, which a func does not capture, so its layers would be left out of a model that has this func; "+
					"put them in a struct's fields, or pass them to a function that returns the func", r.wanted)
			}
			for _, v := range r.versions {
				if !seen[v] && v.declaration.piece != nil {
					seen[v], waiting = true, slices.Concat(waiting, v.declaration.references)
				}
			}
		}
		if f.capturesLayer && c.namesLayers != nil {
			c.refuse(*c.namesLayers, "in a program the layers that the func at %s captures are named by number, so this line would give other names; put them in a struct's fields", place(f.at))
		}
	}
}
