package cell

import (
	"cmp"
	"errors"
	"go/ast"
	"go/build/constraint"
	"go/token"
	"go/types"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/embedded"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// The comments that change what a program means.

// readDirectives is given the position of the text in the statements' file.
func (c *Code) readDirectives(fset *token.FileSet, l *lex.Cell, base token.Pos) (err error) {
	for _, t := range l.Tokens {
		if t.Kind != token.COMMENT {
			break // the rest count only above the package clause
		}
		if setting, ok := strings.CutPrefix(t.Text, "//go:debug "); ok {
			return errorAt(c.source.Position(t.Start), "go:debug cannot change a process that has started; start gox with GODEBUG=%s", strings.TrimSpace(setting))
		} else if expr, err := constraint.Parse(t.Text); err == nil && c.program && constraint.IsGoBuild(t.Text) {
			c.goVersion = constraint.GoVersion(expr)
		}
	}
	for _, d := range c.declarations {
		d.goVersion = c.goVersion
	}

	var top []*ast.GenDecl
	for _, statement := range c.statements {
		if declaration, ok := statement.(*ast.DeclStmt); ok {
			top = append(top, declaration.Decl.(*ast.GenDecl))
		}
	}
	c.embeds, err = embedded.Find(fset, base, c.source.Text, top)
	return asError(err)
}

// embedFiles reads the files of the cell's go:embed variables, and returns a pointer to the value of each.
func (k *check) embedFiles() (map[*ast.Ident]any, error) {
	values := map[*ast.Ident]any{}
	for _, v := range k.code.embeds {
		if k.body.repeated {
			return nil, errorAt(k.scope.engine.FileSet().Position(v.Name.Pos()), "go:embed cannot apply to a var of code that is repeated; declare it in an earlier cell")
		}
		err := v.Read(cmp.Or(k.code.source.Dir, "."))
		if err == nil {
			values[v.Name], err = v.Value(k.info.Defs[v.Name].Type())
		}
		if err != nil {
			return nil, asError(err)
		}
	}
	return values, nil
}

func asError(err error) error {
	if fault, ok := errors.AsType[types.Error](err); ok {
		return errorAt(fault.Fset.Position(fault.Pos), "%s", fault.Msg)
	}
	return err
}
