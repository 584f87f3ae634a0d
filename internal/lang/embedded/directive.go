// Package embedded does the compiler's work for go:embed: it finds the variables
// that the directives name, and reads their files. It also refuses the directives
// that an interpreter could only ignore, to a wrong result.
//
// Invariant: whatever can fail does so before any code runs.
package embedded

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/scanner"
	"go/token"
	"go/types"
)

// A Variable is one that go:embed initialises.
type Variable struct {
	Name     *ast.Ident
	fset     *token.FileSet
	patterns []pattern
}

type pattern struct {
	text string
	pos  token.Pos
}

// Find returns the variables of top, the var declarations outside any function,
// that have directives. source starts at base. An error is a types.Error.
func Find(fset *token.FileSet, base token.Pos, source []byte, top []*ast.GenDecl) ([]*Variable, error) {
	if !bytes.Contains(source, []byte("//go:")) {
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
	file := token.NewFileSet().AddFile("", -1, len(source))
	var s scanner.Scanner
	s.Init(file, source, nil, scanner.ScanComments)
	for kind := token.ILLEGAL; kind != token.EOF; {
		var at token.Pos
		var text string
		at, kind, text = s.Scan()
		offset := file.Offset(at)
		pos := base + token.Pos(offset)
		if kind == token.COMMENT {
			before := source[bytes.LastIndexByte(source[:offset], '\n')+1 : offset]
			patterns, problem := readDirective(pos, text, len(bytes.TrimSpace(before)) == 0, specs)
			if problem != "" {
				return nil, errorAt(fset, pos, "%s", problem)
			}
			waiting = append(waiting, patterns...)
		} else if waiting != nil {
			if problem := checkPlace(specs[pos], kind, bytes.HasPrefix(bytes.TrimSpace(source[min(offset+len(text), len(source)):]), []byte("("))); problem != "" {
				return nil, errorAt(fset, waiting[0].pos, "%s", problem)
			}
			found, waiting = append(found, &Variable{specs[pos].Names[0], fset, waiting}), nil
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
	for _, arg := range args {
		patterns = append(patterns, pattern{arg.Arg, arg.Pos})
	}
	return patterns, ""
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
