package memory

import (
	"go/scanner"
	"go/token"
	"slices"

	"github.com/gox-notebook/gox/internal/lang/cell"
)

// An assignment gives what may be a session variable a new value.
type assignment struct {
	name    string
	usesOld bool // the new value's expression mentions it
}

type lexeme struct {
	kind        token.Token
	text        string
	line, depth int
}

// assignmentsAt returns the assignments to plain names whose statements cover a
// line. It goes by tokens, since a cell with magics is not Go to a parser.
func assignmentsAt(source cell.Source, line int) (found []assignment) {
	tokens := lex(source)
	local := map[string]bool{}
	for i, t := range tokens {
		if t.line > line {
			break
		}
		if t.depth == 0 && t.kind == token.SEMICOLON {
			clear(local)
		}
		if t.kind != token.ASSIGN && t.kind != token.DEFINE {
			continue
		}
		start, end := i, i
		for start > 0 && !tokens[start-1].ends(t.depth) {
			start--
		}
		for end < len(tokens)-1 && !tokens[end].ends(t.depth) {
			end++
		}
		left := tokens[start:i]
		isVar := len(left) > 0 && left[0].kind == token.VAR
		if isVar {
			left = left[1:]
		}
		// After "if" or "for" a name is not at the start of an operand, so it is passed over.
		for j, name := range left {
			first := j == 0 || left[j-1].kind == token.COMMA && name.depth == t.depth
			switch {
			case name.kind != token.IDENT:
			case (isVar || t.kind == token.DEFINE) && (t.depth > 0 || left[0].kind != token.IDENT):
				local[name.text] = true
			case first && (isVar || j == len(left)-1 || left[j+1].kind == token.COMMA) && !local[name.text] && tokens[end].line >= line:
				usesOld := slices.ContainsFunc(tokens[i:end], func(t lexeme) bool { return t.kind == token.IDENT && t.text == name.text })
				found = append(found, assignment{name.text, usesOld})
			}
		}
	}
	return found
}

// functionsIn returns the tokens of each declared function or method, by name.
func functionsIn(tokens []lexeme) map[string][]lexeme {
	functions := map[string][]lexeme{}
	for len(tokens) > 0 {
		end := slices.IndexFunc(tokens, func(t lexeme) bool { return t.ends(0) })
		if end < 0 {
			break
		}
		name := slices.IndexFunc(tokens[:end], func(t lexeme) bool { return t.kind == token.IDENT && t.depth == 0 })
		if tokens[0].kind == token.FUNC && name >= 0 {
			functions[tokens[name].text] = tokens[name+1 : end]
		}
		tokens = tokens[end+1:]
	}
	return functions
}

// ends reports whether the token is just outside a statement at that depth.
func (t lexeme) ends(depth int) bool {
	return t.depth < depth || t.depth == depth && t.kind == token.SEMICOLON
}

// lex gives a bracket the depth of what surrounds it.
func lex(source cell.Source) (tokens []lexeme) {
	text := []byte(source.Text)
	for _, m := range cell.Magics(source.Text) {
		for i := m.Start; i < m.ArgsStart; i++ {
			text[i] = ' ' // what follows %time is code
		}
	}
	file := token.NewFileSet().AddFile("", -1, len(text))
	var s scanner.Scanner
	s.Init(file, text, nil, 0)
	for depth := 0; ; {
		pos, kind, literal := s.Scan()
		switch kind {
		case token.EOF:
			return tokens
		case token.RPAREN, token.RBRACK, token.RBRACE:
			depth--
		}
		tokens = append(tokens, lexeme{kind, literal, source.Line + file.PositionFor(pos, false).Line - 1, depth})
		if kind == token.LPAREN || kind == token.LBRACK || kind == token.LBRACE {
			depth++
		}
	}
}
