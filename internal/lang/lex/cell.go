package lex

import (
	"go/token"
	"slices"
	"strings"
)

// A Cell is what is known of a cell's text without parsing it.
type Cell struct {
	Tokens   []Token // up to a magic that takes the rest as its body
	Magics   []Magic
	Unclosed []int // offsets of the brackets still open at the end
	Stray    int   // offset of the first bracket that closes nothing, or -1
}

// Scan reads a cell.
func Scan(text string) *Cell {
	c := &Cell{Stray: -1}
	for t := range Tokens(text) {
		switch c.Tokens = append(c.Tokens, t); {
		case t.Magic != nil:
			if c.Magics = append(c.Magics, *t.Magic); t.Magic.takesBody() {
				return c
			}
		case t.opens():
			c.Unclosed = append(c.Unclosed, t.Start)
		case t.closes() && len(c.Unclosed) > 0:
			c.Unclosed = c.Unclosed[:len(c.Unclosed)-1]
		case t.closes() && c.Stray < 0:
			c.Stray = t.Start
		}
	}
	return c
}

// Code returns the tokens without comments.
func (c *Cell) Code() []Token {
	return slices.DeleteFunc(slices.Clone(c.Tokens), func(t Token) bool { return t.Kind == token.COMMENT })
}

// Statements cuts the code into top-level statements, declarations and magics.
func (c *Cell) Statements() (all [][]Token) {
	code, from := c.Code(), 0
	for i, t := range code {
		if t.Ends || i == len(code)-1 {
			all, from = append(all, code[from:i+1]), i+1
		}
	}
	return all
}

// IsDeclaration reports whether a top-level statement is a declaration that a
// function's body could not hold, or that belongs to the whole cell.
func IsDeclaration(code []Token) bool {
	switch code[0].Kind {
	case token.PACKAGE, token.IMPORT, token.TYPE, token.CONST:
		return true
	case token.FUNC:
	default:
		return false
	}
	if len(code) < 2 || code[1].Kind != token.LPAREN {
		return true
	}
	// A method has its name and parameters where a literal has results or a body.
	for i := 2; i+2 < len(code); i++ {
		if code[i].Depth == 0 {
			return code[i+1].Kind == token.IDENT && code[i+2].Kind == token.LPAREN
		}
	}
	return false
}

// HasGo reports whether text has anything but magics and comments.
func HasGo(text string) bool {
	return slices.ContainsFunc(Scan(text).Code(), func(t Token) bool { return t.Magic == nil })
}

// ImportsAfter reports whether an import declaration or a go:embed follows an offset.
func (c *Cell) ImportsAfter(offset int) bool {
	return slices.ContainsFunc(c.Tokens, func(t Token) bool { return t.Start >= offset && (t.Kind == token.IMPORT || t.isEmbed()) })
}

func (t Token) isEmbed() bool { return strings.HasPrefix(t.Text, "//go:embed") }
