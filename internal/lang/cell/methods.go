package cell

import (
	"go/ast"
	"strconv"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A method is compiled in two parts, so that its body can change while its type
// stays: a function "T.M" that takes the receiver first, and a method that only
// calls that function.

func methodBody(d *declaration, decl *ast.FuncDecl) *ast.FuncDecl {
	params := &ast.FieldList{Opening: decl.Recv.Opening, Closing: decl.Type.Params.Closing}
	for _, list := range []*ast.FieldList{decl.Recv, decl.Type.Params} {
		for _, field := range list.List {
			if field.Names == nil {
				field = &ast.Field{Names: []*ast.Ident{identAt(field.Pos(), "_")}, Type: field.Type}
			}
			params.List = append(params.List, field)
		}
	}
	signature := &ast.FuncType{Func: decl.Pos(), Params: params, Results: decl.Type.Results}
	return &ast.FuncDecl{Name: identAt(decl.Name.Pos(), d.names[0]), Type: signature, Body: decl.Body}
}

func forwardingMethod(d *declaration) *ast.FuncDecl {
	decl := d.node.(*ast.FuncDecl)
	pos := decl.Name.Pos()
	statement := callStatement(pos, d.names[0])
	call := statement.X.(*ast.CallExpr)
	forward := func(from *ast.FieldList) *ast.FieldList {
		list := &ast.FieldList{Opening: from.Opening, Closing: from.Closing}
		for _, t := range fieldTypes(from) {
			name := engine.Hidden + "arg" + strconv.Itoa(len(call.Args))
			list.List = append(list.List, &ast.Field{Names: []*ast.Ident{identAt(pos, name)}, Type: t})
			call.Args = append(call.Args, identAt(pos, name))
			if _, variadic := t.(*ast.Ellipsis); variadic {
				call.Ellipsis = pos
			}
		}
		return list
	}
	receiver := forward(decl.Recv)
	signature := &ast.FuncType{Func: decl.Pos(), Params: forward(decl.Type.Params), Results: &ast.FieldList{}}
	body := &ast.BlockStmt{Lbrace: pos, List: []ast.Stmt{statement}, Rbrace: pos}
	for _, t := range fieldTypes(decl.Type.Results) {
		signature.Results.List = append(signature.Results.List, &ast.Field{Type: t})
		body.List[0] = &ast.ReturnStmt{Return: pos, Results: []ast.Expr{call}}
	}
	return &ast.FuncDecl{Recv: receiver, Name: identAt(pos, decl.Name.Name), Type: signature, Body: body}
}
