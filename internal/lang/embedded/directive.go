// Package embedded does the compiler's work for go:embed: it finds the variables
// that the directives name, and reads their files. It also refuses the directives
// that an interpreter could only ignore, to a wrong result.
//
// Invariant: whatever can fail does so before any code runs.
package embedded

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// A Variable is one that go:embed initialises.
type Variable struct {
	Name     *ast.Ident
	Files    Files // once Read has read them
	fset     *token.FileSet
	patterns []pattern
}

type pattern struct {
	text string
	pos  token.Pos
}

// Directive returns one line that names all of v's patterns.
func (v *Variable) Directive() string {
	return "//go:embed " + strings.Join(lists.Map(v.patterns, func(p pattern) string {
		if strings.ContainsAny(p.text, " \t\"`") {
			return strconv.Quote(p.text)
		}
		return p.text
	}), " ")
}

// Find returns the variables of top, the var declarations outside any function,
// that have directives. source starts at base. An error is a types.Error.
func Find(fset *token.FileSet, base token.Pos, source string, top []*ast.GenDecl) ([]*Variable, error) {
	if !strings.Contains(source, "//go:") {
		return nil, nil
	}
	// A directive stands before the keyword, or before a line of a group.
	specs := map[token.Pos]*ast.ValueSpec{}
	for _, decl := range top {
		for _, spec := range decl.Specs {
			if decl.Lparen.IsValid() {
				specs[spec.Pos()] = spec.(*ast.ValueSpec)
			} else {
				specs[decl.Pos()] = spec.(*ast.ValueSpec)
			}
		}
	}

	var found []*Variable
	var waiting []pattern // for the next token
	for _, t := range append(lex.Scan(source).Tokens, lex.Token{Kind: token.EOF, Start: len(source)}) {
		pos := base + token.Pos(t.Start)
		if t.Kind == token.COMMENT {
			before := source[strings.LastIndexByte(source[:t.Start], '\n')+1 : t.Start]
			patterns, problem := readDirective(pos, t.Text, strings.TrimSpace(before) == "", specs)
			if problem != "" {
				return nil, errorAt(fset, pos, "%s", problem)
			}
			waiting = append(waiting, patterns...)
		} else if waiting != nil && t.Magic == nil {
			if problem := checkPlace(specs[pos], t.Kind, strings.HasPrefix(strings.TrimSpace(source[t.End():]), "(")); problem != "" {
				return nil, errorAt(fset, waiting[0].pos, "%s", problem)
			}
			found, waiting = append(found, &Variable{specs[pos].Names[0], Files{}, fset, waiting}), nil
		}
	}
	return found, nil
}

// readDirective returns a comment's patterns, if it is a go:embed.
func readDirective(pos token.Pos, comment string, startsLine bool, variables map[token.Pos]*ast.ValueSpec) (patterns []pattern, problem string) {
	d, ok := ast.ParseDirective(pos, comment)
	if !ok || d.Tool != "go" || d.Name != "embed" && d.Name != "linkname" {
		return nil, ""
	}
	args, err := d.ParseArgs()
	switch {
	case !startsLine:
		return nil, "misplaced compiler directive"
	case err != nil:
		return nil, err.Error()
	case d.Name == "linkname":
		// A function without a body is refused anyway, but a variable would be zero.
		for _, spec := range variables {
			for _, name := range spec.Names {
				if len(args) == 2 && name.Name == args[0].Arg {
					return nil, fmt.Sprintf("go:linkname cannot make %s stand for %s: interpreted code is not linked", name.Name, args[1].Arg)
				}
			}
		}
		return nil, ""
	case len(args) == 0:
		return nil, "usage: //go:embed pattern..."
	}
	return lists.Map(args, func(arg ast.DirectiveArg) pattern { return pattern{arg.Arg, arg.Pos} }), ""
}

// checkPlace checks what follows a directive: spec, or else a token that may open a group.
func checkPlace(spec *ast.ValueSpec, next token.Token, group bool) (problem string) {
	switch {
	case spec == nil && next == token.VAR && !group:
		return "go:embed cannot apply to var inside func"
	case spec == nil:
		return "misplaced go:embed directive"
	case len(spec.Names) > 1:
		return "go:embed cannot apply to multiple vars"
	case spec.Values != nil:
		return "go:embed cannot apply to var with initializer"
	}
	return ""
}

func errorAt(fset *token.FileSet, pos token.Pos, format string, args ...any) error {
	return types.Error{Fset: fset, Pos: pos, Msg: fmt.Sprintf(format, args...)}
}
