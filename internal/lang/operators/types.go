package operators

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/types/typeutil"
)

const tensorPath = "github.com/gox-notebook/gox/tensor"

func isTensor(t types.Type) bool {
	pointer, ok := types.Unalias(t).(*types.Pointer)
	if !ok {
		return false
	}
	named, ok := types.Unalias(pointer.Elem()).(*types.Named)
	return ok && named.Obj().Name() == "Tensor" && named.Obj().Pkg().Path() == tensorPath
}

func isNumber(t types.Type) bool { return is(t, types.IsInteger|types.IsFloat) }

// is reports whether t is of those kinds or, for a type parameter, must be.
func is(t types.Type, kinds types.BasicInfo) bool {
	if _, isParameter := t.(*types.TypeParam); t == nil || !isParameter && types.IsInterface(t) {
		return false
	}
	return within(t, kinds)
}

func within(t types.Type, kinds types.BasicInfo) bool {
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Info()&kinds != 0
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			if within(embedded, kinds) {
				return true
			}
		}
	case *types.Union:
		for term := range t.Terms() {
			if !within(term.Type(), kinds) {
				return false
			}
		}
		return true
	}
	return false
}

// typeOf returns an expression's type, or nil if it is not known yet or is no value.
func (r *Rewriter) typeOf(e ast.Expr) types.Type {
	e = ast.Unparen(e)
	if known, ok := r.info.Types[e]; ok && known.Type != types.Typ[types.Invalid] {
		if known.IsValue() {
			return known.Type
		}
		return nil
	}
	if id, ok := e.(*ast.Ident); ok {
		v, _ := r.info.Uses[id].(*types.Var)
		if v != nil && v.Type() != types.Typ[types.Invalid] {
			return v.Type() // on the left of an assignment
		}
		return r.inferred[v]
	}
	return r.results[e]
}

// noteResult notes the type of a method's call on a tensor that the checker did not see.
func (r *Rewriter) noteResult(call *ast.CallExpr) {
	selector, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || r.typeOf(call) != nil || !isTensor(r.typeOf(selector.X)) {
		return
	}
	found, _, _ := types.LookupFieldOrMethod(r.typeOf(selector.X), false, nil, selector.Sel.Name)
	if method, ok := found.(*types.Func); ok && method.Signature().Results().Len() == 1 {
		r.results[call] = method.Signature().Results().At(0).Type()
	}
}

func (r *Rewriter) infer(statement ast.Stmt) {
	if s, ok := statement.(*ast.AssignStmt); ok && s.Tok == token.DEFINE && len(s.Lhs) == len(s.Rhs) {
		for i, target := range s.Lhs {
			if id, ok := target.(*ast.Ident); ok && r.info.Defs[id] != nil && isTensor(r.typeOf(s.Rhs[i])) {
				r.inferred[r.info.Defs[id]] = r.typeOf(s.Rhs[i])
			}
		}
	}
}

// commute reports whether a number and the tensor after it may be evaluated in either order.
func (r *Rewriter) commute(number, tensor ast.Expr) bool {
	return r.isQuiet(number) || r.isQuiet(tensor)
}

// isQuiet reports whether e neither causes nor notices the effects of a call. Go
// itself leaves open whether a variable is read before a call or after it.
func (r *Rewriter) isQuiet(e ast.Expr) bool {
	for node := range ast.Preorder(e) {
		switch node := node.(type) {
		case *ast.UnaryExpr:
			if node.Op == token.ARROW {
				return false
			}
		case *ast.CallExpr:
			if !r.info.Types[node.Fun].IsType() && !isPure(typeutil.Callee(r.info, node)) {
				return false
			}
		}
	}
	return true
}

func isPure(callee types.Object) bool {
	switch callee := callee.(type) {
	case *types.Builtin:
		return callee.Name() == "len" || callee.Name() == "min" || callee.Name() == "max"
	case *types.Func:
		if receiver := callee.Signature().Recv(); receiver != nil {
			return isTensor(receiver.Type()) && (callee.Name() == "Dim" || callee.Name() == "Size")
		}
		return callee.Pkg().Path() == "math"
	}
	return false
}
