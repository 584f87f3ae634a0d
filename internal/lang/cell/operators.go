package cell

import (
	"go/ast"
	"go/token"
	"reflect"

	"github.com/gox-notebook/gox/internal/lang/operators"
)

// What an operator means depends on types, which can change from one check to the
// next. So each starts from what was typed: the body's rewriting is undone, and a
// function is rewritten in a copy, which stays with the unit that it was checked for.

func (c *compilation) restoreOperators() {
	for _, root := range c.body.roots() {
		c.operators.Undo(root)
	}
	c.functions = map[*declaration]*ast.FuncDecl{}
	c.operators = operators.Rewriter{Qualifier: func(pos token.Pos, name string) *ast.Ident {
		id := identAt(pos, name)
		c.rename(id, name)
		return id
	}}
}

// rewritable returns the copy of a function or method that is checked.
func (c *compilation) rewritable(d *declaration) *ast.FuncDecl {
	if c.functions[d] == nil {
		f := *d.node.(*ast.FuncDecl)
		f.Body = copySyntax(reflect.ValueOf(f.Body)).Interface().(*ast.BlockStmt)
		c.functions[d] = &f
	}
	return c.functions[d]
}

// copySyntax copies a tree but for its identifiers, by which the checker's findings are looked up.
func copySyntax(v reflect.Value) reflect.Value {
	switch kind := v.Kind(); {
	case v.IsZero() || v.Type() == reflect.TypeFor[*ast.Ident]():
	case kind == reflect.Interface:
		return copySyntax(v.Elem())
	case kind == reflect.Pointer:
		node := reflect.New(v.Type().Elem())
		for i := range v.Elem().NumField() {
			node.Elem().Field(i).Set(copySyntax(v.Elem().Field(i)))
		}
		return node
	case kind == reflect.Slice:
		list := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			list.Index(i).Set(copySyntax(v.Index(i)))
		}
		return list
	}
	return v
}

// roots returns nodes through which the body's own can be replaced.
func (b *body) roots() (roots []ast.Node) {
	for _, decl := range b.variables {
		roots = append(roots, decl)
	}
	for _, step := range b.steps {
		roots = append(roots, &ast.BlockStmt{List: step.statements})
	}
	return roots
}

func (k *check) roots() []ast.Node {
	roots := k.body.roots()
	for _, d := range k.plan.included {
		if f := k.functions[d]; f != nil {
			roots = append(roots, f)
		}
	}
	return roots
}

// rewriteOperators reports whether there were any left on tensors.
func (k *check) rewriteOperators() bool {
	if len(k.errors) > 0 && k.operators.Rewrite(k.info, k.roots()...) {
		return true
	}
	k.errors = k.operators.Faults(k.scope.engine.FileSet(), k.errors)
	return false
}
