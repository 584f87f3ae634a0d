package ssaunit

import (
	"go/ast"
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// Where go/ssa says less than Go means.

// Unevaluated finds the instructions for the x in "for i := range x" where x is an
// array whose length is all that is needed. Go does not evaluate it, so it cannot panic.
func Unevaluated(fn *ssa.Function) map[ssa.Value]bool {
	skipped := map[ssa.Value]bool{}
	var skip func(value ssa.Value, within ast.Expr)
	skip = func(value ssa.Value, within ast.Expr) {
		instr, ok := value.(ssa.Instruction)
		if _, isPhi := value.(*ssa.Phi); !ok || isPhi || value.Pos() < within.Pos() || value.Pos() >= within.End() {
			return
		}
		for _, user := range *value.Referrers() {
			if user, _ := user.(ssa.Value); !skipped[user] {
				return
			}
		}
		skipped[value] = true
		for _, operand := range instr.Operands(nil) {
			skip(*operand, within)
		}
	}
	for _, block := range fn.Blocks {
		for _, instr := range block.Instrs {
			if value, ok := instr.(ssa.Value); ok && len(*value.Referrers()) == 0 && isArray(value.Type()) {
				if x := lengthOnlyRange(fn.Syntax(), value.Pos()); x != nil {
					skip(value, x)
				}
			}
		}
	}
	return skipped
}

func isArray(t types.Type) bool {
	_, ok := engine.Pointee(t).Underlying().(*types.Array)
	return ok
}

// lengthOnlyRange returns the operand around pos of a range that takes no
// elements, unless it calls or receives.
func lengthOnlyRange(function ast.Node, pos token.Pos) ast.Expr {
	if function == nil {
		return nil
	}
	for node := range ast.Preorder(function) {
		loop, ok := node.(*ast.RangeStmt)
		if !ok || loop.Value != nil || pos < loop.X.Pos() || pos >= loop.X.End() {
			continue
		}
		for node := range ast.Preorder(loop.X) {
			unary, _ := node.(*ast.UnaryExpr)
			if _, calls := node.(*ast.CallExpr); calls || unary != nil && unary.Op == token.ARROW {
				return nil
			}
		}
		return loop.X
	}
	return nil
}

// IsMake reports whether a slice is a make, which go/ssa turns into an array if its capacity is constant.
func IsMake(slice *ssa.Slice) bool {
	array, ok := slice.X.(*ssa.Alloc)
	return ok && array.Comment == "makeslice"
}
