package yaegi

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// Where go/ssa says less than Go means.

// unevaluated finds the instructions for the x in "for i := range x" where x is an
// array whose length is all that is needed. Go does not evaluate it, so it cannot panic.
func unevaluated(fn *ssa.Function) map[ssa.Value]bool {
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
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	_, ok := t.Underlying().(*types.Array)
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

// resultVariables returns the variables that hold a function's results while its
// deferred calls run, with nil for one that has none, or nil if it defers nothing.
func (p *printer) resultVariables() (variables []*ssa.Alloc) {
	if block := p.fn.Recover; block != nil {
		for _, result := range block.Instrs[len(block.Instrs)-1].(*ssa.Return).Results {
			var variable *ssa.Alloc
			if load, ok := result.(*ssa.UnOp); ok {
				variable = load.X.(*ssa.Alloc)
			}
			variables = append(variables, variable)
		}
		return variables
	}
	// go/ssa overlooks a defer in the body of a range over a function.
	entry := p.fn.Blocks[0].Instrs
	if !slices.ContainsFunc(entry, func(instr ssa.Instruction) bool {
		call, ok := instr.(*ssa.Call)
		return ok && call.Call.Value.Name() == "ssa:deferstack"
	}) {
		return nil
	}
	for result := range p.fn.Signature.Results().Variables() {
		var variable *ssa.Alloc
		for _, instr := range entry {
			if alloc, ok := instr.(*ssa.Alloc); ok && alloc.Pos() == result.Pos() && alloc.Comment == result.Name() {
				variable = alloc
			}
		}
		if variable == nil && result.Name() != "" && result.Name() != "_" {
			p.pos = result.Pos()
			p.refuse("a recover would lose the result %s, since the function's only defer is in a range over a function", result.Name())
		}
		variables = append(variables, variable)
	}
	return variables
}

// isMake reports whether a slice is a make, which go/ssa turns into an array if its capacity is constant.
func isMake(slice *ssa.Slice) bool {
	array, ok := slice.X.(*ssa.Alloc)
	return ok && array.Comment == "makeslice"
}
