package operators

import (
	"go/ast"
	"go/token"
	"strconv"
)

// A block gathers the temporary variables of one statement.
type block struct {
	list  []ast.Stmt
	at    token.Pos
	taken map[string]bool
}

// A variable makes a new use of itself, since the checker tells uses apart by their nodes.
type variable func() ast.Expr

func newBlock(s ast.Stmt, at token.Pos) *block {
	b := &block{at: at, taken: map[string]bool{}}
	for node := range ast.Preorder(s) {
		if id, ok := node.(*ast.Ident); ok {
			b.taken[id.Name] = true
		}
	}
	return b
}

func (b *block) fresh(stem string) variable {
	name := stem
	for n := 2; b.taken[name]; n++ {
		name = stem + strconv.Itoa(n)
	}
	b.taken[name] = true
	return func() ast.Expr { return ident(b.at, name) }
}

func (b *block) define(stem string, value ast.Expr) variable {
	v := b.fresh(stem)
	b.list = append(b.list, &ast.AssignStmt{Lhs: []ast.Expr{v()}, TokPos: b.at, Tok: token.DEFINE, Rhs: []ast.Expr{value}})
	return v
}

func (b *block) declare(stem string, t ast.Expr) variable {
	v := b.fresh(stem)
	spec := &ast.ValueSpec{Names: []*ast.Ident{v().(*ast.Ident)}, Type: t}
	b.list = append(b.list, &ast.DeclStmt{Decl: &ast.GenDecl{TokPos: b.at, Tok: token.VAR, Specs: []ast.Spec{spec}}})
	return v
}

// anyType spells the type out, since its name can be shadowed.
func anyType(at token.Pos) ast.Expr {
	return &ast.InterfaceType{Interface: at, Methods: &ast.FieldList{Opening: at, Closing: at}}
}
