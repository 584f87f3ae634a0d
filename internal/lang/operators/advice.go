package operators

import (
	"go/ast"
	"go/token"
	"go/types"
)

// Advice says what to write instead of the operator on a tensor that an error is at, or is empty.
func (r *Rewriter) Advice(at token.Pos, roots ...ast.Node) string {
	if r.info == nil {
		return ""
	}
	for _, root := range roots {
		for node := range ast.Preorder(root) {
			if advice := r.adviceOn(node, at); advice != "" {
				return advice
			}
		}
	}
	return ""
}

func (r *Rewriter) adviceOn(node ast.Node, at token.Pos) string {
	faulty := func(e ast.Node) bool { return e != nil && r.original(e).Pos() <= at && at < e.End() }
	tensors := func(e ...ast.Expr) (n int) {
		for _, e := range e {
			if isTensor(r.typeOf(e)) {
				n++
			}
		}
		return n
	}
	const condition = "a comparison of tensors is a tensor; for a bool, use Any or All, and then Bool"
	switch node := node.(type) {
	case *ast.IfStmt:
		if faulty(node.Cond) && tensors(node.Cond) > 0 {
			return condition
		}
	case *ast.ForStmt:
		if node.Cond != nil && faulty(node.Cond) && tensors(node.Cond) > 0 {
			return condition
		}
	case *ast.AssignStmt:
		if inPlaceMethods[node.Tok] != "" && faulty(node) && isNumber(r.typeOf(node.Lhs[0])) && tensors(node.Rhs[0]) > 0 {
			return "to read a tensor's only element, use Item"
		}
	case *ast.BinaryExpr:
		if !faulty(node) || tensors(node.X, node.Y) == 0 {
			return ""
		}
		switch node.Op {
		case token.EQL, token.NEQ:
			if isNumber(r.typeOf(node.X)) || isNumber(r.typeOf(node.Y)) {
				return "== and != compare pointers; to compare elements, use Eq or Ne"
			}
		case token.AND, token.OR:
			return "to combine masks, use && or ||"
		case token.XOR:
			return "for a power, use Pow; for masks, Xor"
		case token.LAND, token.LOR:
			if is(r.typeOf(node.X), types.IsBoolean) || is(r.typeOf(node.Y), types.IsBoolean) {
				return condition
			}
		}
	}
	return ""
}
