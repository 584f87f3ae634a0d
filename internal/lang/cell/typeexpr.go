package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A typeWriter writes a type from an earlier check as syntax for the next one.
// Types that the next unit declares again are written by name. Any other part is
// put in scope under a made-up name, so nothing needs importing or exporting.
type typeWriter struct {
	*check
	redeclared func(*types.TypeName) bool
}

func (s *typeWriter) madeUpName() string {
	return engine.Hidden + "type" + strconv.Itoa(s.statics.Len())
}

func (s *typeWriter) byReference(t types.Type) ast.Expr {
	name := s.madeUpName()
	s.statics.Insert(types.NewTypeName(token.NoPos, s.outer, name, t))
	return ast.NewIdent(name)
}

func (s *typeWriter) expr(t types.Type) ast.Expr {
	if !engine.MentionsType(t, s.redeclared) {
		return s.byReference(t)
	}
	switch t := types.Unalias(t).(type) {
	case *types.Pointer:
		return &ast.StarExpr{X: s.expr(t.Elem())}
	case *types.Slice:
		return &ast.ArrayType{Elt: s.expr(t.Elem())}
	case *types.Array:
		return &ast.ArrayType{Len: integer(int(t.Len())), Elt: s.expr(t.Elem())}
	case *types.Map:
		return &ast.MapType{Key: s.expr(t.Key()), Value: s.expr(t.Elem())}
	case *types.Chan:
		directions := map[types.ChanDir]ast.ChanDir{types.SendRecv: ast.SEND | ast.RECV, types.SendOnly: ast.SEND, types.RecvOnly: ast.RECV}
		return &ast.ChanType{Dir: directions[t.Dir()], Value: s.expr(t.Elem())}
	case *types.Signature:
		return &ast.FuncType{Params: s.tuple(t.Params(), t.Variadic()), Results: s.tuple(t.Results(), false)}
	case *types.Struct:
		return s.structure(t)
	case *types.Interface:
		methods := &ast.FieldList{}
		for method := range t.Methods() {
			signature := &ast.FuncType{Params: s.tuple(method.Signature().Params(), method.Signature().Variadic()), Results: s.tuple(method.Signature().Results(), false)}
			methods.List = append(methods.List, &ast.Field{Names: []*ast.Ident{ast.NewIdent(method.Name())}, Type: signature})
		}
		return &ast.InterfaceType{Methods: methods}
	default:
		return s.named(t.(*types.Named))
	}
}

func (s *typeWriter) named(t *types.Named) ast.Expr {
	var name ast.Expr = ast.NewIdent(t.Obj().Name())
	if !s.redeclared(t.Obj()) {
		name = s.byReference(t.Origin())
	}
	if t.TypeArgs().Len() == 0 {
		return name
	}
	return &ast.IndexListExpr{X: name, Indices: lists.Map(slices.Collect(t.TypeArgs().Types()), s.expr)}
}

func (s *typeWriter) tuple(t *types.Tuple, variadic bool) *ast.FieldList {
	list := &ast.FieldList{}
	for i := range t.Len() {
		if v := t.At(i).Type(); variadic && i == t.Len()-1 {
			list.List = append(list.List, &ast.Field{Type: &ast.Ellipsis{Elt: s.expr(v.(*types.Slice).Elem())}})
		} else {
			list.List = append(list.List, &ast.Field{Type: s.expr(v)})
		}
	}
	return list
}

func (s *typeWriter) structure(t *types.Struct) ast.Expr {
	fields := &ast.FieldList{}
	for i := range t.NumFields() {
		v := t.Field(i)
		field := &ast.Field{Type: s.expr(v.Type())}
		if !v.Embedded() {
			field.Names = []*ast.Ident{ast.NewIdent(v.Name())}
		} else if !engine.MentionsType(v.Type(), s.redeclared) {
			field.Type = s.embedded(v)
		}
		if tag := t.Tag(i); tag != "" {
			field.Tag = &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(tag)}
		}
		fields.List = append(fields.List, field)
	}
	return &ast.StructType{Fields: fields}
}

// embedded writes an embedded field, whose type's name must be the field's.
func (s *typeWriter) embedded(field *types.Var) ast.Expr {
	pointer, isPointer := field.Type().(*types.Pointer)
	if isPointer {
		return &ast.StarExpr{X: s.embedded(types.NewField(token.NoPos, s.outer, field.Name(), pointer.Elem(), true))}
	}
	if !field.Exported() {
		s.statics.Insert(types.NewTypeName(token.NoPos, s.outer, field.Name(), field.Type()))
		return ast.NewIdent(field.Name())
	}
	holder := types.NewPackage("main", s.madeUpName())
	holder.Scope().Insert(types.NewTypeName(token.NoPos, holder, field.Name(), field.Type()))
	s.statics.Insert(types.NewPkgName(token.NoPos, s.pkg, holder.Name(), holder))
	return &ast.SelectorExpr{X: ast.NewIdent(holder.Name()), Sel: ast.NewIdent(field.Name())}
}
