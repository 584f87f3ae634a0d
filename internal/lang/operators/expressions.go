package operators

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// methods has, for each operator, the method of the tensor on its left, and that of
// the tensor on its right if the left is a number.
var methods = map[token.Token]struct{ left, right string }{
	token.ADD: {"Add", "Add"}, token.SUB: {"Sub", "RSub"}, token.MUL: {"Mul", "Mul"},
	token.QUO: {"Div", "RDiv"}, token.REM: {"Mod", "RMod"},
	token.LSS: {"Lt", "Gt"}, token.LEQ: {"Le", "Ge"}, token.GTR: {"Gt", "Lt"}, token.GEQ: {"Ge", "Le"},
	token.LAND: {left: "And"}, token.LOR: {left: "Or"},
}

var unaryMethods = map[token.Token]string{token.SUB: "Neg", token.NOT: "Not"}

func (r *Rewriter) expression(e ast.Expr, parent ast.Node) *ast.CallExpr {
	var made *ast.CallExpr
	var result types.Type
	switch e := e.(type) {
	case *ast.CallExpr:
		r.noteResult(e)
		if _, isMade := r.typed[e]; isMade {
			made, result = r.withIntIndexes(e), r.typeOf(e)
		}
	case *ast.UnaryExpr:
		if result = r.typeOf(e.X); unaryMethods[e.Op] != "" && isTensor(result) {
			made = call(e.X, unaryMethods[e.Op], e.OpPos, e)
		}
	case *ast.BinaryExpr:
		made, result = r.binary(e)
	case *ast.IndexExpr:
		switch result = r.typeOf(e.X); {
		case !isTensor(result):
		case r.typeOf(e.Index) == nil:
			r.stalled[e.Pos()] = true
		case isTensor(r.typeOf(e.Index)):
			made = call(e.X, "Index", e.Lbrack, e, e.Index)
		default:
			made = call(e.X, "At", e.Lbrack, e, e.Index)
		}
	case *ast.SliceExpr:
		if result = r.typeOf(e.X); isTensor(result) {
			made = r.slice(e)
		}
	}
	if made == nil {
		return nil
	}
	if _, alone := parent.(*ast.ExprStmt); alone && r.typed[e] == nil {
		r.refuse(e, types.ExprString(e)+" is not used")
	}
	r.results[made] = result
	return made
}

func (r *Rewriter) binary(e *ast.BinaryExpr) (*ast.CallExpr, types.Type) {
	names, ok := methods[e.Op]
	if !ok {
		return nil, nil
	}
	switch left, right := r.typeOf(e.X), r.typeOf(e.Y); {
	case isTensor(left) && (isTensor(right) || isNumber(right) && names.right != ""):
		return call(e.X, names.left, e.OpPos, e, e.Y), left
	case !isNumber(left) || !isTensor(right) || names.right == "":
		return nil, nil
	case r.Qualifier == nil || r.commute(e.X, e.Y):
		return call(e.Y, names.right, e.OpPos, e, e.X), right
	default:
		return r.inOrder(e, names.right), right
	}
}

// inOrder returns func(n any, t *tensor.Tensor) *tensor.Tensor { return t.Method(n) }(x, y).
func (r *Rewriter) inOrder(e *ast.BinaryExpr, method string) *ast.CallExpr {
	at := e.OpPos
	tensor := func() ast.Expr { return &ast.StarExpr{Star: at, X: r.qualified(at, "tensor", "Tensor")} }
	params := []*ast.Field{
		{Names: []*ast.Ident{ident(at, "n")}, Type: anyType(at)},
		{Names: []*ast.Ident{ident(at, "t")}, Type: tensor()},
	}
	result := &ast.ReturnStmt{Return: at, Results: []ast.Expr{call(ident(at, "t"), method, at, e, ident(at, "n"))}}
	f := &ast.FuncLit{
		Type: &ast.FuncType{Func: e.Pos(), Params: &ast.FieldList{List: params}, Results: &ast.FieldList{List: []*ast.Field{{Type: tensor()}}}},
		Body: &ast.BlockStmt{Lbrace: at, List: []ast.Stmt{result}, Rbrace: at},
	}
	return &ast.CallExpr{Fun: f, Lparen: at, Args: []ast.Expr{e.X, e.Y}, Rparen: e.End() - 1}
}

func (r *Rewriter) slice(e *ast.SliceExpr) *ast.CallExpr {
	if e.Slice3 {
		r.refuse(e, "a tensor's slice takes two indexes; for a step, use SliceStep")
	}
	zero := func() ast.Expr { return &ast.BasicLit{ValuePos: e.Lbrack, Kind: token.INT, Value: "0"} }
	low, high := e.Low, e.High
	if low == nil {
		low = zero()
	}
	if high == nil && r.Qualifier == nil {
		high = zero()
	} else if high == nil {
		high = r.qualified(e.Rbrack, "math", "MaxInt")
	}
	return call(e.X, "Slice", e.Lbrack, e, zero(), low, high)
}

// withIntIndexes converts the indexes of other integer types, which Go allows too.
// Those of a slice have types only once it has been rewritten.
func (r *Rewriter) withIntIndexes(e *ast.CallExpr) *ast.CallExpr {
	if name := methodOf(e); name != "At" && name != "Slice" {
		return nil
	}
	converted := *e
	converted.Args = slices.Clone(e.Args)
	for i, index := range e.Args {
		if t := r.typeOf(index); is(t, types.IsInteger) && !types.AssignableTo(t, types.Typ[types.Int]) {
			converted.Args[i] = &ast.CallExpr{Fun: ident(index.Pos(), "int"), Lparen: index.Pos(), Args: []ast.Expr{index}, Rparen: index.End() - 1}
		}
	}
	if slices.Equal(converted.Args, e.Args) {
		return nil
	}
	return &converted
}

// call returns a method's call at an operator's position, which ends where what it replaces does.
func call(receiver ast.Expr, method string, at token.Pos, replaced ast.Node, args ...ast.Expr) *ast.CallExpr {
	for i, arg := range args {
		args[i] = ast.Unparen(arg)
	}
	if inner, ok := ast.Unparen(receiver).(*ast.CallExpr); ok {
		receiver = inner
	}
	return &ast.CallExpr{Fun: &ast.SelectorExpr{X: receiver, Sel: ident(at, method)}, Lparen: at, Args: args, Rparen: replaced.End() - 1}
}

func methodOf(e *ast.CallExpr) string {
	if selector, ok := e.Fun.(*ast.SelectorExpr); ok {
		return selector.Sel.Name
	}
	return ""
}

func receiverOf(e *ast.CallExpr) ast.Expr { return e.Fun.(*ast.SelectorExpr).X }

func (r *Rewriter) qualified(at token.Pos, pkg, name string) ast.Expr {
	return &ast.SelectorExpr{X: r.Qualifier(at, pkg), Sel: ident(at, name)}
}

func ident(at token.Pos, name string) *ast.Ident { return &ast.Ident{NamePos: at, Name: name} }
