package assist

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A symbol is an object and the way that it was reached.
type symbol struct {
	types.Object
	// owners are, for a field or method, the types from the operand's down
	// through the embedded ones to the one that declares it.
	owners []*types.Named
}

// members returns what may follow "x.", sorted by name.
func (a *analysis) members(x ast.Expr) []symbol {
	operand := a.info.Types[x]
	if id, ok := x.(*ast.Ident); ok {
		switch obj := a.lookup(id.Name, id.Pos()).(type) {
		case *types.PkgName:
			return packageMembers(obj.Imported())
		case *types.Var, *types.TypeName:
			return a.typeMembers(obj.Type(), true)
		}
	}
	if operand.Type == nil {
		return nil
	}
	return a.typeMembers(operand.Type, operand.Addressable() || operand.IsType())
}

func packageMembers(pkg *types.Package) []symbol {
	exported := lists.Filter(pkg.Scope().Names(), token.IsExported)
	return lists.Map(exported, func(name string) symbol { return symbol{Object: pkg.Scope().Lookup(name)} })
}

// typeMembers returns the accessible fields and methods of t. It gathers names
// generously and lets go/types decide which are hidden or ambiguous.
func (a *analysis) typeMembers(t types.Type, addressable bool) []symbol {
	names := map[string]bool{}
	gatherNames(t, names, map[*types.Named]bool{})
	var members []symbol
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if obj, index, _ := types.LookupFieldOrMethod(t, addressable, a.pkg, name); obj != nil {
			members = append(members, symbol{obj, ownersAlong(t, index)})
		}
	}
	return members
}

func gatherNames(t types.Type, names map[string]bool, seen map[*types.Named]bool) {
	t = engine.Pointee(t)
	if named, ok := t.(*types.Named); ok {
		if seen[named.Origin()] {
			return
		}
		seen[named.Origin()] = true
		for method := range named.Methods() {
			names[method.Name()] = true
		}
	}
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		for method := range underlying.Methods() {
			names[method.Name()] = true
		}
	case *types.Struct:
		for field := range underlying.Fields() {
			names[field.Name()] = true
			if field.Embedded() {
				gatherNames(field.Type(), names, seen)
			}
		}
	}
}

// ownersAlong returns the named types passed by a selection with that index.
func ownersAlong(t types.Type, index []int) []*types.Named {
	var owners []*types.Named
	for depth, field := range index {
		t = engine.Pointee(t)
		if named, ok := t.(*types.Named); ok {
			owners = append(owners, named)
		}
		if embedding, ok := t.Underlying().(*types.Struct); ok && depth < len(index)-1 {
			t = embedding.Field(field).Type()
		}
	}
	return owners
}

// literalFields returns the fields that may be keys where path's identifier
// stands, if that is directly inside a struct literal.
func (a *analysis) literalFields(path []ast.Node) []symbol {
	parent := path[1]
	if pair, ok := parent.(*ast.KeyValueExpr); ok && pair.Key == path[0] {
		parent = path[2]
	}
	literal, ok := parent.(*ast.CompositeLit)
	if !ok || literal.Type == path[0] || a.info.TypeOf(literal) == nil {
		return nil
	}
	t := a.info.TypeOf(literal)
	fields, ok := engine.Pointee(t).Underlying().(*types.Struct)
	if !ok {
		return nil
	}
	var keys []symbol
	for i := range fields.NumFields() {
		field := fields.Field(i)
		taken := slices.ContainsFunc(literal.Elts, func(element ast.Expr) bool {
			pair, ok := element.(*ast.KeyValueExpr)
			return ok && pair.Key != path[0] && types.ExprString(pair.Key) == field.Name()
		})
		if !taken && (field.Exported() || a.isOurs(field)) {
			keys = append(keys, symbol{field, ownersAlong(t, []int{i})})
		}
	}
	return keys
}

// isOurs reports whether the session or the cell declares obj.
func (a *analysis) isOurs(obj types.Object) bool {
	return obj.Pkg() != nil && obj.Pkg().Path() == a.pkg.Path()
}
