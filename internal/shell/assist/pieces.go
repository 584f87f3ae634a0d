package assist

import (
	"go/scanner"
	"go/token"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/cell"
)

// A lexeme is a token with its place in the code.
type lexeme struct {
	tok        token.Token
	start, end int
	open       bool // a string or comment that runs on to its end, unclosed
}

// A piece is one top-level statement, declaration or magic line, with the
// comments before it. Pieces are parsed one by one, so a mistake in one hides
// nothing in the others.
type piece struct {
	start, end int
	lexemes    []lexeme // without comments
	comments   []lexeme
	// magic is the "%name" or "!" that starts the piece, if one does. The
	// lexemes are then those of its arguments, read as Go.
	magic      string
	magicStart int
}

// codeStart is where the piece's Go begins.
func (p *piece) codeStart() int {
	if p.magic != "" {
		return p.magicStart + len(p.magic)
	}
	return p.start
}

// tok returns the piece's i'th token, counting from the end if i is negative,
// or token.EOF if there is none.
func (p *piece) tok(i int) token.Token {
	if i < 0 {
		i += len(p.lexemes)
	}
	if i < 0 || i >= len(p.lexemes) {
		return token.EOF
	}
	return p.lexemes[i].tok
}

// declaresFunc tells a function or method from a statement that starts with a
// function literal.
func (p *piece) declaresFunc() bool {
	if p.tok(0) != token.FUNC {
		return false
	}
	if p.tok(1) == token.IDENT {
		return true
	}
	for i, l := range p.lexemes {
		if l.tok == token.RPAREN {
			return p.tok(i+1) == token.IDENT && p.tok(i+2) == token.LPAREN
		}
	}
	return false
}

// isDeclaration reports whether the piece belongs at package level, where
// others may refer forward to it.
func (p *piece) isDeclaration() bool {
	return p.tok(0) == token.TYPE || p.tok(0) == token.CONST || p.declaresFunc()
}

// splitPieces cuts code into pieces that cover all but its option lines. There is at least one.
func splitPieces(code string) []*piece {
	current := &piece{start: cell.OptionsEnd(code)}
	pieces := []*piece{current}
	endPiece := func(end int) {
		current.end = end
		current = &piece{start: end}
		pieces = append(pieces, current)
	}
	depth := 0
	next := newLexer(code, current.start)
	for l := next(); l.tok != token.EOF; l = next() {
		switch {
		case l.tok == token.COMMENT:
			current.comments = append(current.comments, l)
			continue
		case len(current.lexemes) == 0 && startsMagic(code, l.start):
			end := lineEnd(code, l.start)
			current.readMagic(code[:end], l.start)
			if end < len(code) {
				endPiece(end + 1)
			}
			next = newLexer(code, end)
			continue
		case l.tok == token.LPAREN || l.tok == token.LBRACK || l.tok == token.LBRACE:
			depth++
		case l.tok == token.RPAREN || l.tok == token.RBRACK || l.tok == token.RBRACE:
			depth = max(0, depth-1)
		case l.tok == token.SEMICOLON && depth == 0:
			// A written semicolon may be part of a header, as in "for a; b; c".
			if first := current.tok(0); code[l.start] != ';' || first != token.FOR && first != token.IF && first != token.SWITCH {
				endPiece(l.end)
				continue
			}
		}
		current.lexemes = append(current.lexemes, l)
	}
	current.end = len(code)
	return pieces
}

func startsMagic(code string, offset int) bool {
	before := strings.TrimRight(code[:offset], " \t")
	return strings.IndexByte("%!$", code[offset]) >= 0 && (before == "" || strings.HasSuffix(before, "\n"))
}

func lineEnd(code string, offset int) int {
	if i := strings.IndexByte(code[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(code)
}

// readMagic fills p from the magic line that runs from start to the end of code.
func (p *piece) readMagic(code string, start int) {
	p.magic, p.magicStart = "!", start
	if code[start] == '%' {
		p.magic = strings.Fields(code[start:])[0]
	}
	next := newLexer(code, p.codeStart())
	for l := next(); l.tok != token.EOF; l = next() {
		if l.tok == token.COMMENT {
			p.comments = append(p.comments, l)
		} else {
			p.lexemes = append(p.lexemes, l)
		}
	}
}

// newLexer returns a function that yields the tokens of code from offset on.
// It puts no semicolon at the end of the code, which is only unfinished.
func newLexer(code string, offset int) func() lexeme {
	file := token.NewFileSet().AddFile("", -1, len(code)-offset)
	var s scanner.Scanner
	var open bool
	s.Init(file, []byte(code[offset:]), func(_ token.Position, problem string) {
		open = open || strings.Contains(problem, "not terminated")
	}, scanner.ScanComments)
	return func() lexeme {
		open = false
		pos, tok, literal := s.Scan()
		start := offset + file.Offset(pos)
		if start >= len(code) {
			return lexeme{tok: token.EOF}
		}
		if literal == "" {
			literal = tok.String()
		}
		l := lexeme{tok: tok, start: start, end: min(start+len(literal), len(code)), open: open}
		// The scanner drops carriage returns from these, so their length is no guide.
		switch {
		case tok == token.COMMENT && code[start+1] == '/':
			l.end, l.open = lineEnd(code, start), true
		case open && (tok == token.COMMENT || code[start] == '`'):
			l.end = len(code)
		}
		return l
	}
}

// pieceAt returns the piece that holds offset.
func pieceAt(pieces []*piece, offset int) *piece {
	for _, p := range pieces {
		if offset < p.end {
			return p
		}
	}
	return pieces[len(pieces)-1]
}
