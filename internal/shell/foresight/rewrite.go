package foresight

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"

	"golang.org/x/tools/go/ast/astutil"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A dry run's loops are compiled as
//
//	{
//		pass := enter(number, from, to)
//		for ... {
//			if leave(pass) { break }
//			if ... { reach(number); ... }
//		}
//	}
//
// No tensor is passed to these, so each is released when it would be without them.
const (
	enterFunc = engine.Hidden + "enter"
	leaveFunc = engine.Hidden + "leave"
	reachFunc = engine.Hidden + "reach"
	passName  = engine.Hidden + "pass"
)

func (l *loops) rewrite(body cell.Body) {
	site := func(n ast.Node) callctx.Site {
		return callctx.Site{Cell: body.Cell, Line: l.scope.Engine.FileSet().Position(n.Pos()).Line}
	}
	jumps, counts := has(body, func(b *ast.BranchStmt) bool { return b.Tok == token.GOTO }), l.counts(body)
	astutil.Apply(body.BlockStmt, nil, func(c *astutil.Cursor) bool {
		if isStandardFile(c) {
			at := c.Node().Pos()
			c.Replace(&ast.CallExpr{Fun: &ast.SelectorExpr{X: ident(at, "os"), Sel: ident(at, "NewFile")}, Lparen: at, Rparen: at,
				Args: []ast.Expr{number(at, 0), &ast.BasicLit{ValuePos: at, Kind: token.STRING, Value: `""`}}})
		}
		statement, _ := c.Node().(ast.Stmt)
		if _, labelled := c.Parent().(*ast.LabeledStmt); statement == nil || labelled || jumps {
			return true
		}
		inner, label := statement, ""
		if labelled, ok := statement.(*ast.LabeledStmt); ok {
			inner, label = labelled.Stmt, labelled.Label.Name
		}
		block, from, to := boundsOf(inner)
		if block == nil || !mayUseTensors(block) {
			return true
		}
		at, each := statement.Pos(), &loop{site: site(inner)}
		if !isCount(from, counts) || !isCount(to, counts) {
			from, to = ident(at, "nil"), ident(at, "nil")
		}
		if f, ok := inner.(*ast.ForStmt); ok && f.Cond == nil && !breaksOut(block, label, false) {
			each.final, each.endless = true, !returns(block)
		}
		l.markBranches(each, block, site)
		var leave ast.Stmt = &ast.ExprStmt{X: call(at, leaveFunc, ident(at, passName))}
		if !each.final { // a break would have the function lack a return
			leave = &ast.IfStmt{If: at, Cond: leave.(*ast.ExprStmt).X, Body: &ast.BlockStmt{Lbrace: at, List: []ast.Stmt{&ast.BranchStmt{TokPos: at, Tok: token.BREAK}}, Rbrace: at}}
		}
		block.List = slices.Insert(block.List, 0, leave)
		enter := &ast.AssignStmt{Lhs: []ast.Expr{ident(at, passName)}, TokPos: at, Tok: token.DEFINE, Rhs: []ast.Expr{call(at, enterFunc, number(at, len(l.all)), from, to)}}
		c.Replace(&ast.BlockStmt{Lbrace: at, List: []ast.Stmt{enter, statement}, Rbrace: statement.End() - 1})
		l.all = append(l.all, each)
		return true
	})
}

// isStandardFile finds a use of os.Stdout or its kin, for which a dry run's os.NewFile stands in.
func isStandardFile(c *astutil.Cursor) bool {
	s, ok := c.Node().(*ast.SelectorExpr)
	_, addressed := c.Parent().(*ast.UnaryExpr)
	return ok && !addressed && c.Name() != "Lhs" && slices.Contains([]string{"os.Stdin", "os.Stdout", "os.Stderr"}, types.ExprString(s))
}

func ident(at token.Pos, name string) *ast.Ident { return &ast.Ident{NamePos: at, Name: name} }

func number(at token.Pos, n int) ast.Expr {
	return &ast.BasicLit{ValuePos: at, Kind: token.INT, Value: strconv.Itoa(n)}
}

func call(at token.Pos, name string, args ...ast.Expr) ast.Expr {
	return &ast.CallExpr{Fun: ident(at, name), Lparen: at, Args: args, Rparen: at}
}

// has reports whether any node of a type passes.
func has[N ast.Node](root ast.Node, pass func(N) bool) bool {
	if body, ok := root.(cell.Body); ok {
		root = body.BlockStmt
	}
	for node := range ast.Preorder(root) {
		if n, ok := node.(N); ok && pass(n) {
			return true
		}
	}
	return false
}

// boundsOf returns the body of a loop, and if its form tells, the bounds of its counter.
func boundsOf(statement ast.Stmt) (body *ast.BlockStmt, from, to ast.Expr) {
	switch s := statement.(type) {
	case *ast.RangeStmt:
		return s.Body, number(s.For, 0), s.X
	case *ast.ForStmt:
		init, _ := s.Init.(*ast.AssignStmt)
		cond, _ := s.Cond.(*ast.BinaryExpr)
		post, _ := s.Post.(*ast.IncDecStmt)
		if init == nil || cond == nil || post == nil || len(init.Lhs) != 1 || post.Tok != token.INC || cond.Op != token.LSS && cond.Op != token.LEQ {
			return s.Body, nil, nil
		}
		counter := types.ExprString(init.Lhs[0])
		if types.ExprString(cond.X) != counter || types.ExprString(post.X) != counter || has(cond.Y, func(id *ast.Ident) bool { return id.Name == counter }) {
			return s.Body, nil, nil
		}
		if from = init.Rhs[0]; cond.Op == token.LEQ {
			from = &ast.BinaryExpr{X: from, OpPos: s.For, Op: token.SUB, Y: number(s.For, 1)}
		}
		return s.Body, from, cond.Y
	}
	return nil, nil, nil
}

// counts returns a test for the names that are sure to hold no tensor of the function's own.
func (l *loops) counts(body cell.Body) func(name string) bool {
	others := map[string]bool{}
	var root ast.Node = body.BlockStmt
	if body.Func != nil {
		root = body.Func
	}
	for node := range ast.Preorder(root) {
		switch n := node.(type) {
		case *ast.AssignStmt:
			for i, target := range n.Lhs {
				_, literal := n.Rhs[min(i, len(n.Rhs)-1)].(*ast.BasicLit)
				topLevel := body.Func == nil && slices.Contains(body.List, ast.Stmt(n))
				if n.Tok == token.DEFINE && !literal && !topLevel {
					others[types.ExprString(target)] = true
				}
			}
		case *ast.Field:
			for _, name := range n.Names {
				others[name.Name] = others[name.Name] || types.ExprString(n.Type) != "int"
			}
		}
	}
	return func(name string) bool { return !others[name] }
}

// isCount reports whether e can be evaluated once more, and passed as any, with no effect.
func isCount(e ast.Expr, counts func(string) bool) bool {
	switch e := e.(type) {
	case *ast.BasicLit:
		return true
	case *ast.Ident:
		return counts(e.Name)
	case *ast.ParenExpr:
		return isCount(e.X, counts)
	case *ast.BinaryExpr:
		return isCount(e.X, counts) && isCount(e.Y, counts)
	case *ast.CallExpr:
		return types.ExprString(e.Fun) == "len" && len(e.Args) == 1 && isCount(e.Args[0], func(string) bool { return true })
	}
	return false
}

// isPlain reports whether a call is sure to use no tensor's memory.
func isPlain(c *ast.CallExpr) bool {
	switch f := c.Fun.(type) {
	case *ast.Ident:
		return types.Universe.Lookup(f.Name) != nil || isOwn(c)
	case *ast.SelectorExpr:
		x, _ := f.X.(*ast.Ident)
		return x != nil && slices.Contains([]string{"math", "rand", "strings", "strconv", "slices", "fmt", "log", "time", "errors", "os"}, x.Name) ||
			slices.Contains([]string{"Item", "Shape", "Dim"}, f.Sel.Name)
	}
	return false
}

func callsOut(n ast.Node) bool { return has(n, func(c *ast.CallExpr) bool { return !isPlain(c) }) }

// mayUseTensors is false for a loop that works on Go's own slices, which may be far too hot to watch.
func mayUseTensors(body *ast.BlockStmt) bool {
	return callsOut(body) || !has(body, func(*ast.IndexExpr) bool { return true })
}

func (l *loops) markBranches(of *loop, body *ast.BlockStmt, site func(ast.Node) callctx.Site) {
	mark := func(at ast.Node, list *[]ast.Stmt) {
		if callsOut(&ast.BlockStmt{List: *list}) {
			b := &branch{site: site(at)}
			*list = slices.Insert(*list, 0, ast.Stmt(&ast.ExprStmt{X: call(at.Pos(), reachFunc, number(at.Pos(), len(l.branches)))}))
			l.branches, of.branches = append(l.branches, b), append(of.branches, b)
		}
	}
	for node := range ast.Preorder(body) {
		switch n := node.(type) {
		case *ast.IfStmt:
			mark(n, &n.Body.List)
			if otherwise, ok := n.Else.(*ast.BlockStmt); ok {
				mark(otherwise, &otherwise.List)
			}
		case *ast.CaseClause:
			mark(n, &n.Body)
		}
	}
}

// breaksOut reports whether a loop's body has a break that leaves it, or a jump to an outer one.
func breaksOut(n ast.Node, label string, nested bool) (found bool) {
	ast.Inspect(n, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncLit:
			return false
		case *ast.BranchStmt:
			found = found || node.Tok == token.BREAK && (node.Label == nil && !nested || node.Label != nil && node.Label.Name == label)
		case *ast.ForStmt, *ast.RangeStmt, *ast.SwitchStmt, *ast.TypeSwitchStmt, *ast.SelectStmt:
			if node != n {
				found = found || breaksOut(node, label, true)
				return false
			}
		}
		return !found
	})
	return found
}

// returns reports whether a return or a label may lead out of a loop's body.
func returns(body *ast.BlockStmt) (found bool) {
	ast.Inspect(body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncLit:
			return false
		case *ast.ReturnStmt:
			found = true
		case *ast.BranchStmt:
			found = found || node.Label != nil
		}
		return !found
	})
	return found
}
