package memory

import (
	"go/token"
	"slices"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// An assignment gives what may be a session variable a new value.
type assignment struct {
	name    string
	usesOld bool // the new value's expression mentions it
}

// assignmentsAt returns the assignments to plain names whose statements cover a
// line. It goes by tokens, since a cell with magics is not Go to a parser.
func assignmentsAt(source cell.Source, line int) (found []assignment) {
	tokens := tokensOf(source)
	local := map[string]bool{}
	for i, t := range tokens {
		if t.Line > line {
			break
		}
		if t.Depth == 0 && t.Kind == token.SEMICOLON {
			clear(local)
		}
		if t.Kind != token.ASSIGN && t.Kind != token.DEFINE {
			continue
		}
		start, end := i, i
		for start > 0 && !ends(tokens[start-1], t.Depth) {
			start--
		}
		for end < len(tokens)-1 && !ends(tokens[end], t.Depth) {
			end++
		}
		left := tokens[start:i]
		isVar := len(left) > 0 && left[0].Kind == token.VAR
		if isVar {
			left = left[1:]
		}
		// After "if" or "for" a name is not at the start of an operand, so it is passed over.
		for j, name := range left {
			first := j == 0 || left[j-1].Kind == token.COMMA && name.Depth == t.Depth
			switch {
			case name.Kind != token.IDENT:
			case (isVar || t.Kind == token.DEFINE) && (t.Depth > 0 || left[0].Kind != token.IDENT):
				local[name.Text] = true
			case first && (isVar || j == len(left)-1 || left[j+1].Kind == token.COMMA) && !local[name.Text] && tokens[end].Line >= line:
				usesOld := slices.ContainsFunc(tokens[i:end], func(t lex.Token) bool { return t.Kind == token.IDENT && t.Text == name.Text })
				found = append(found, assignment{name.Text, usesOld})
			}
		}
	}
	return found
}

// functionsIn returns the tokens of each declared function or method, by name.
func functionsIn(tokens []lex.Token) map[string][]lex.Token {
	functions := map[string][]lex.Token{}
	for len(tokens) > 0 {
		end := slices.IndexFunc(tokens, func(t lex.Token) bool { return ends(t, 0) })
		if end < 0 {
			break
		}
		name := slices.IndexFunc(tokens[:end], func(t lex.Token) bool { return t.Kind == token.IDENT && t.Depth == 0 })
		if tokens[0].Kind == token.FUNC && name >= 0 {
			functions[tokens[name].Text] = tokens[name+1 : end]
		}
		tokens = tokens[end+1:]
	}
	return functions
}

// ends reports whether a token is just outside a statement at that depth.
func ends(t lex.Token, depth int) bool {
	return t.Depth < depth || t.Depth == depth && t.Kind == token.SEMICOLON
}

// tokensOf returns a source's code, with what follows such as %time, and its own line numbers.
func tokensOf(source cell.Source) (tokens []lex.Token) {
	for t := range lex.Expanded(source.Text) {
		if t.Line += source.Line; t.Kind != token.COMMENT && t.Magic == nil {
			tokens = append(tokens, t)
		}
	}
	return tokens
}
