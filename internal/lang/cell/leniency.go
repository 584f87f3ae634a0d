package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// Where the checker would refuse what a cell may do.

var unusedVariable = regexp.MustCompile(`^declared and not used|^\S+ declared and not used`)

func (k *check) report(err types.Error) {
	switch {
	case err.Soft && unusedVariable.MatchString(err.Msg):
	case strings.HasPrefix(err.Msg, "\t"): // continues the one before, as in "other declaration of f"
	default:
		k.errors = append(k.errors, err)
	}
}

// forgetError makes a checker go on as if it had reported nothing. After any
// error it stops looking for generics that instantiate without end, and building
// one of those would end the process.
func forgetError(checker *types.Checker) {
	field := reflect.ValueOf(checker).Elem().FieldByName("firstErr")
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetZero()
}

// addKeys names the fields in literals such as T{1, 2} where T is from an earlier
// cell and has unexported fields, and reports whether there were any. Everywhere
// else the checker takes packages with one path for one package.
func (k *check) addKeys() (added bool) {
	refused := map[token.Pos]bool{}
	for _, err := range k.errors {
		if strings.HasPrefix(err.Msg, "implicit assignment to unexported field") {
			refused[err.Pos] = true
		}
	}
	if len(refused) == 0 {
		return false
	}
	for expr, value := range k.info.Types {
		literal, ok := expr.(*ast.CompositeLit)
		if !ok || k.unkeyed[literal] != nil {
			continue
		}
		if keyed := withKeys(literal, value.Type, refused); keyed != nil {
			k.unkeyed[literal], literal.Elts, added = literal.Elts, keyed, true
		}
	}
	return added
}

func withKeys(literal *ast.CompositeLit, t types.Type, refused map[token.Pos]bool) []ast.Expr {
	fields, ok := engine.Pointee(t).Underlying().(*types.Struct) // t is a pointer in []*T{{1, 2}}
	if !ok || fields.NumFields() != len(literal.Elts) {
		return nil
	}
	var keyed []ast.Expr
	needed := false
	for i, element := range literal.Elts {
		field := fields.Field(i)
		if _, hasKey := element.(*ast.KeyValueExpr); hasKey || field.Name() == "_" || !field.Exported() && field.Pkg().Path() != "main" {
			return nil
		}
		needed = needed || refused[element.Pos()]
		keyed = append(keyed, &ast.KeyValueExpr{Key: identAt(element.Pos(), field.Name()), Colon: element.Pos(), Value: element})
	}
	if !needed {
		return nil
	}
	return keyed
}

// removeKeys undoes addKeys: the next definition of the type may order its fields otherwise.
func (c *compilation) removeKeys() {
	for literal, elements := range c.unkeyed {
		literal.Elts = elements
	}
	clear(c.unkeyed)
}
