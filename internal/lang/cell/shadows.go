package cell

import (
	"go/ast"
	"go/types"
	"reflect"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A top-level variable lasts for the session, so it would hide a package or a
// built-in of its name for good: "list := list.New()" could run only once. Where
// a use makes no sense for the variable, it is renamed to mean the hidden one.

const unshadowed = engine.Hidden + "unshadowed"

// unshadow renames such uses, and reports whether there were any.
func (k *check) unshadow() bool {
	before := len(k.renamed)
	locals := lists.Set(lists.Map(k.body.definitions, func(d *definition) types.Object { return k.info.Defs[d.ident] }))
	variable := func(expr ast.Expr) (*ast.Ident, *types.Var) {
		id, _ := expr.(*ast.Ident)
		v, _ := k.info.Uses[id].(*types.Var)
		if v == nil || v.Type() == types.Typ[types.Invalid] || !locals[v] && k.outside[v] == nil && v.Parent() != k.pkg.Scope() {
			return nil, nil
		}
		return id, v
	}
	// defining is the variable that the statement defines, whose name on the
	// right most likely means what it did the first time.
	inspect := func(root ast.Node, defining string) {
		for node := range ast.Preorder(root) {
			switch node := node.(type) {
			case *ast.SelectorExpr:
				id, v := variable(node.X)
				if v == nil {
					continue
				}
				if member, _, _ := types.LookupFieldOrMethod(v.Type(), true, k.pkg, node.Sel.Name); member != nil && id.Name != defining {
					continue
				}
				name := strings.TrimSuffix(id.Name, earlier)
				if pkg := k.imports.named(name); pkg != nil && node.Sel.IsExported() && pkg.Scope().Lookup(node.Sel.Name) != nil {
					k.rename(id, name)
				}
			case *ast.CallExpr:
				if id, v := variable(node.Fun); v != nil {
					_, isFunc := v.Type().Underlying().(*types.Signature)
					name := strings.TrimSuffix(id.Name, earlier)
					if _, isBuiltin := types.Universe.Lookup(name).(*types.Builtin); isBuiltin && !isFunc {
						k.rename(id, name)
					}
				}
			}
		}
	}
	for _, step := range k.body.steps {
		for _, name := range definedNames(step.statements[0]) {
			inspect(step.statements[0], name)
		}
	}
	if len(k.errors) > 0 {
		for _, file := range k.files {
			inspect(file, "")
		}
	}
	return len(k.renamed) > before
}

func (c *compilation) rename(id *ast.Ident, name string) {
	if _, done := c.renamed[id]; !done {
		c.renamed[id], id.Name = id.Name, name+unshadowed
	}
}

// provideUnshadowed puts in scope what the renamed uses mean.
func (k *check) provideUnshadowed(addImport func(name string, pkg *types.Package)) {
	provided := map[string]bool{}
	for id := range k.renamed {
		name := strings.TrimSuffix(id.Name, unshadowed)
		if provided[name] {
			continue
		}
		provided[name] = true
		if builtin, ok := types.Universe.Lookup(name).(*types.Builtin); ok {
			// go/types has no way to make one.
			alias := *builtin
			field := reflect.ValueOf(&alias).Elem().FieldByName("name")
			*(*string)(field.Addr().UnsafePointer()) = id.Name
			k.statics.Insert(&alias)
		} else {
			addImport(id.Name, k.imports.named(name))
		}
	}
}

// restoreNames undoes unshadow, in the syntax and in what the last check recorded.
func (c *compilation) restoreNames(info *types.Info) {
	for id, name := range c.renamed {
		if _, isBuiltin := info.Uses[id].(*types.Builtin); isBuiltin {
			info.Uses[id] = types.Universe.Lookup(strings.TrimSuffix(id.Name, unshadowed))
		}
		id.Name = strings.TrimSuffix(name, earlier)
	}
	clear(c.renamed)
}
