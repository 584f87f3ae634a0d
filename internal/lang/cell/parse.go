package cell

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"runtime"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/embedded"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// Code is a parsed cell, or a part of one. It can be compiled once.
type Code struct {
	source Source
	// Magics run among the statements, each at its place.
	Magics []lex.Magic

	program      bool // it has a package clause
	imports      []*ast.ImportSpec
	imported     []*types.Package // what those stand for, once the cell is being compiled
	declarations []*declaration
	statements   []ast.Stmt
	file         *token.File // of the statements
	lease        *lease      // on that file
	embeds       []*embedded.Variable
	goVersion    string // the language's, if a program's go:build line gives it
}

// A lease keeps the positions of a cell's statements for as long as it is reachable:
// from the Code, and from the functions that it is compiled to.
type lease struct{ _ *lease } // a pointer, so that it shares its memory with no other object

// CheckSyntax returns the syntax errors that Scope.Parse would.
func CheckSyntax(source Source) error {
	_, err := parse(token.NewFileSet(), source)
	return err
}

// parse reads the text twice: as a file with the statements blanked out, and as
// a function's body with the declarations blanked out. So positions are exact.
func parse(fset *token.FileSet, source Source) (*Code, error) {
	text := source.Text
	if len(text) > MaxSize {
		return nil, errorAt(source.Position(0), "the cell is %d bytes long; the limit is %d MiB", len(text), MaxSize>>20)
	}
	l := lex.Scan(text)
	code := &Code{source: source, Magics: l.Magics}
	if l.Stray >= 0 {
		return nil, errorAt(source.Position(l.Stray), "unexpected %c: there is nothing to close", text[l.Stray])
	}
	declarations, statements := blank([]byte(text)), []byte(text)
	blank(statements[:lex.OptionsEnd(text)])
	hasDeclarations := false
	for i, piece := range l.Statements() {
		from, to := piece[0].Start, piece[len(piece)-1].End()
		switch {
		case piece[0].Kind == token.PACKAGE:
			if i != 0 || len(piece) != 3 || piece[1].Text != "main" {
				return nil, errorAt(source.Position(from), `a cell can only begin with "package main"; import other packages`)
			}
			code.program = true
			blank(statements[from:to])
		case piece[0].Magic != nil:
			blank(statements[from:piece[0].Magic.End])
		case lex.IsDeclaration(piece):
			hasDeclarations = true
			copy(declarations[from:to], text[from:to])
			blank(statements[from:to])
		}
	}

	var problems []Problem
	parseAs := func(before string, body []byte, after string) (*ast.File, int) {
		before += fmt.Sprintf("\n//line :%d:1\n", source.Line)
		file, err := parser.ParseFile(fset, source.Name, slices.Concat([]byte(before), body, []byte(after)), parser.SkipObjectResolution)
		if list, ok := errors.AsType[scanner.ErrorList](err); ok {
			problems = append(problems, syntaxProblem(source, l, list[0]))
		}
		return file, len(before)
	}
	var declarationFile *ast.File
	var prefix int
	if hasDeclarations {
		declarationFile, prefix = parseAs("package main", declarations, "")
	}
	statementFile, statementsAt := parseAs("package main; func _() {", statements, "\n}")
	if len(problems) > 0 {
		return nil, &Error{Problems: sorted(problems)[:1]}
	}
	if hasDeclarations {
		code.addDeclarations(declarationFile, &excerpts{text: text, base: declarationFile.FileStart + token.Pos(prefix)})
	}
	if code.file = fset.File(statementFile.FileStart); !hasDeclarations {
		code.lease = new(lease)
		runtime.AddCleanup(code.lease, fset.RemoveFile, code.file)
	}
	for _, statement := range statementFile.Decls[0].(*ast.FuncDecl).Body.List {
		if _, empty := statement.(*ast.EmptyStmt); !empty {
			code.statements = append(code.statements, statement)
		}
	}
	return code, code.readDirectives(fset, l, statementFile.FileStart+token.Pos(statementsAt))
}

// syntaxProblem words an error in the text that parse added as one in the user's.
func syntaxProblem(source Source, l *lex.Cell, err *scanner.Error) Problem {
	end := source.Position(len(strings.TrimRight(source.Text, " \t\r\n")))
	switch {
	case comparePositions(err.Pos, end) < 0:
		return Problem{err.Pos, err.Msg}
	case len(l.Unclosed) > 0:
		open := l.Unclosed[len(l.Unclosed)-1]
		return Problem{source.Position(open), fmt.Sprintf("this %c is never closed", source.Text[open])}
	}
	return Problem{end, strings.NewReplacer("found '}'", "found the end of the code", "found 'EOF'", "found the end of the code").Replace(err.Msg)}
}

// blank turns all but the line breaks into spaces.
func blank(text []byte) []byte {
	for line := range bytes.SplitSeq(text, []byte("\n")) {
		for i := range line {
			line[i] = ' '
		}
	}
	return text
}

func comparePositions(a, b token.Position) int {
	return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
}

func sorted(problems []Problem) []Problem {
	slices.SortStableFunc(problems, func(a, b Problem) int { return comparePositions(a.Position, b.Position) })
	return slices.Compact(problems)
}

// excerpts gives the text of nodes.
type excerpts struct {
	text string
	base token.Pos // of the first byte of text
}

// tokens returns a node's text without its layout and comments.
func (e *excerpts) tokens(node ast.Node) string {
	var text strings.Builder
	code := lex.Scan(e.text[node.Pos()-e.base : min(int(node.End()-e.base), len(e.text))]).Code()
	for i, t := range code {
		if t.Kind != token.SEMICOLON {
			text.WriteString(t.Text + " ")
		} else if i+1 < len(code) && code[i+1].Depth >= t.Depth {
			text.WriteString("; ") // one before a closing bracket is layout
		}
	}
	return text.String()
}

// withDoc returns a node's text as written, with the comment lines above it.
func (e *excerpts) withDoc(node ast.Node) string {
	from, to := int(node.Pos()-e.base), int(node.End()-e.base)
	for from > 0 && e.text[from-1] == '\n' {
		above := strings.LastIndexByte(e.text[:from-1], '\n') + 1
		if !strings.HasPrefix(e.text[above:], "//") || strings.HasPrefix(e.text[above:], "//|") {
			break
		}
		from = above
	}
	return e.text[from:min(to, len(e.text))]
}
