package operators

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ast/astutil"
)

var inPlaceMethods = map[token.Token]string{
	token.ADD_ASSIGN: "AddInPlace", token.SUB_ASSIGN: "SubInPlace", token.MUL_ASSIGN: "MulInPlace",
	token.QUO_ASSIGN: "DivInPlace", token.REM_ASSIGN: "ModInPlace",
	token.INC: "AddInPlace", token.DEC: "SubInPlace",
}

// statement returns what to run in place of a write to a tensor's elements, or nil.
// Its operands have been rewritten, so x[i] is already x.At(i).
func (r *Rewriter) statement(statement ast.Stmt) []ast.Stmt {
	switch s := statement.(type) {
	case *ast.IncDecStmt:
		if isTensor(r.typeOf(s.X)) {
			return r.update(s, s.X, s.Tok, s.TokPos, &ast.BasicLit{ValuePos: s.TokPos, Kind: token.INT, Value: "1"})
		}
	case *ast.AssignStmt:
		values := r.valuesOf(s)
		for i, target := range s.Lhs {
			if !r.isPart(target) {
				continue
			}
			if values == nil || slices.Contains(values, nil) {
				r.stalled[target.Pos()] = true
			} else if !isOperand(values[i]) {
				r.refuse(target, "cannot assign a value of type "+types.TypeString(types.Default(values[i]), (*types.Package).Name)+" to a tensor's elements; want a number or a tensor")
			}
		}
		switch {
		case values == nil || slices.Contains(values, nil):
		case s.Tok == token.ASSIGN && len(s.Lhs) == 1 && r.isPart(s.Lhs[0]):
			r.checkTarget(s.Lhs[0])
			return []ast.Stmt{store(ast.Unparen(s.Lhs[0]).(*ast.CallExpr), s.Rhs[0], s, s.TokPos)}
		case s.Tok == token.ASSIGN && slices.ContainsFunc(s.Lhs, r.isPart):
			return r.storeSeveral(s, values)
		case inPlaceMethods[s.Tok] != "" && len(s.Lhs) == 1 && isTensor(r.typeOf(s.Lhs[0])) && (isTensor(values[0]) || isNumber(values[0])):
			return r.update(s, s.Lhs[0], s.Tok, s.TokPos, s.Rhs[0])
		}
	}
	return nil
}

func isOperand(t types.Type) bool { return isTensor(t) || isNumber(t) || is(t, types.IsBoolean) }

// valuesOf returns the type of the value for each target, or nil if their numbers differ.
func (r *Rewriter) valuesOf(s *ast.AssignStmt) (values []types.Type) {
	for _, value := range s.Rhs {
		if tuple, ok := r.typeOf(value).(*types.Tuple); ok {
			for v := range tuple.Variables() {
				values = append(values, v.Type())
			}
		} else {
			values = append(values, r.typeOf(value))
		}
	}
	if len(values) != len(s.Lhs) {
		return nil
	}
	return values
}

// isPart reports whether e was typed as an index or a slice of a tensor.
func (r *Rewriter) isPart(e ast.Expr) bool {
	e = ast.Unparen(e)
	switch r.original(e).(type) {
	case *ast.IndexExpr, *ast.SliceExpr:
		return r.typed[e] != nil
	}
	return false
}

// checkTarget refuses a write that nothing could see.
func (r *Rewriter) checkTarget(target ast.Expr) {
	for e, outermost := ast.Unparen(target), true; r.typed[e] != nil; outermost = false {
		made := e.(*ast.CallExpr)
		if !r.isPart(made) || !outermost && methodOf(made) == "Index" {
			r.refuse(target, "cannot write to "+types.ExprString(target)+", since "+types.ExprString(made)+" is a copy")
			return
		}
		e = ast.Unparen(receiverOf(made))
	}
}

func store(part *ast.CallExpr, value ast.Expr, s ast.Stmt, at token.Pos) ast.Stmt {
	if methodOf(part) == "Index" {
		return &ast.ExprStmt{X: call(receiverOf(part), "IndexAssign", at, s, part.Args[0], value)}
	}
	return &ast.ExprStmt{X: call(part, "Assign", at, s, value)}
}

// update is for += and its kin.
func (r *Rewriter) update(s ast.Stmt, target ast.Expr, operator token.Token, at token.Pos, value ast.Expr) []ast.Stmt {
	r.checkTarget(target)
	part, _ := ast.Unparen(target).(*ast.CallExpr)
	if !r.isPart(target) || methodOf(part) != "Index" {
		return []ast.Stmt{&ast.ExprStmt{X: call(target, inPlaceMethods[operator], at, s, value)}}
	}
	b := newBlock(s, at)
	whole, index := b.define("whole", receiverOf(part)), b.define("index", part.Args[0])
	picked := b.define("picked", call(whole(), "Index", at, s, index()))
	return append(b.list,
		&ast.ExprStmt{X: call(picked(), inPlaceMethods[operator], at, s, value)},
		&ast.ExprStmt{X: call(whole(), "IndexAssign", at, s, index(), picked())})
}

// storeSeveral is for x[0], x[1] = x[1], x[0]. As in Go, the targets' operands come first,
// and every value is read before any is stored.
func (r *Rewriter) storeSeveral(s *ast.AssignStmt, values []types.Type) []ast.Stmt {
	b, at := newBlock(s, s.TokPos), s.TokPos
	assignment := &ast.AssignStmt{Lhs: slices.Clone(s.Lhs), TokPos: at, Tok: token.ASSIGN, Rhs: slices.Clone(s.Rhs)}
	var copies, stores []ast.Stmt
	for i, target := range s.Lhs {
		if !r.isPart(target) {
			if len(s.Rhs) == len(s.Lhs) && r.isPart(s.Rhs[i]) { // or a view would show what replaces it
				assignment.Rhs[i] = call(s.Rhs[i], "Clone", at, s)
			}
			continue
		}
		r.checkTarget(target)
		part := ast.Unparen(target).(*ast.CallExpr)
		var value variable
		if isTensor(values[i]) {
			value = b.declare("value", &ast.StarExpr{Star: at, X: r.qualified(at, "tensor", "Tensor")})
			copies = append(copies, &ast.AssignStmt{Lhs: []ast.Expr{value()}, TokPos: at, Tok: token.ASSIGN, Rhs: []ast.Expr{call(value(), "Clone", at, s)}})
		} else {
			value = b.declare("value", anyType(at))
		}
		if assignment.Lhs[i] = value(); methodOf(part) == "Index" {
			whole, index := b.define("whole", receiverOf(part)), b.define("index", call(part.Args[0], "Clone", at, s))
			stores = append(stores, store(call(whole(), "Index", at, s, index()), value(), s, at))
		} else {
			stores = append(stores, &ast.ExprStmt{X: call(b.define("part", part)(), "Assign", at, s, value())})
		}
	}
	if len(stores) == 1 {
		copies = nil // one write may overlap its source
	}
	return slices.Concat(b.list, []ast.Stmt{assignment}, copies, stores)
}

// fitted makes one statement of several, of a kind that can stand at the cursor.
func fitted(list []ast.Stmt, c *astutil.Cursor) ast.Stmt {
	if len(list) == 1 {
		return list[0]
	}
	from, to := c.Node().Pos(), c.Node().End()-1
	block := &ast.BlockStmt{Lbrace: from, List: list, Rbrace: to}
	if c.Name() != "Init" && c.Name() != "Post" {
		return block
	}
	f := &ast.FuncLit{Type: &ast.FuncType{Func: from, Params: &ast.FieldList{}}, Body: block}
	return &ast.ExprStmt{X: &ast.CallExpr{Fun: f, Lparen: to, Rparen: to}}
}
