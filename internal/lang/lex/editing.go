package lex

import (
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// What an editor asks about text that is still being typed.

// NeedsMore reports whether text is the start of a cell rather than a whole
// one, and how the next line should be indented.
func NeedsMore(text string) (more bool, indent string) {
	c := Scan(text)
	if n := len(c.Magics); n > 0 && c.Magics[n-1].takesBody() {
		lastLine := text[strings.LastIndexByte(text, '\n')+1:]
		return strings.TrimSpace(lastLine) != "", ""
	}
	switch code := c.Code(); {
	case c.Stray >= 0:
		return false, ""
	case slices.ContainsFunc(c.Tokens, Token.RunsOn), len(c.Unclosed) == 0 && len(c.Tokens) > 0 && c.Tokens[len(c.Tokens)-1].isEmbed():
		return true, ""
	case len(code) == 0:
		return false, ""
	case len(c.Unclosed) > 0:
		// Several brackets opened on one line take one level, as gofmt has it.
		levels := 1
		for i := 1; i < len(c.Unclosed); i++ {
			if strings.Contains(text[c.Unclosed[i-1]:c.Unclosed[i]], "\n") {
				levels++
			}
		}
		return true, strings.Repeat("\t", levels)
	default:
		last := code[len(code)-1].Kind
		if last == token.COLON {
			return true, ""
		} else if last.IsOperator() && last != token.SEMICOLON || last.IsKeyword() {
			return true, "\t"
		}
		return false, ""
	}
}

// A SpanKind is a class of text that has a colour.
type SpanKind int

// The kinds of Span.
const (
	Keyword SpanKind = iota + 1
	Builtin
	String
	Number
	Comment
	MagicLine
)

// A Span is a run of bytes of one kind.
type Span struct {
	Start, End int
	Kind       SpanKind
}

// Highlight returns the spans of text that have a colour, in order.
func Highlight(text string) []Span {
	var spans []Span
	previous := token.ILLEGAL
	for _, t := range Scan(text).Tokens {
		span := Span{Start: t.Start, End: t.End()}
		switch {
		case t.Magic != nil:
			line, _, _ := strings.Cut(t.Text, "\n")
			span.Kind, span.End = MagicLine, t.Start+len(line)
		case t.Kind == token.COMMENT:
			span.Kind = Comment
		case t.Kind == token.STRING || t.Kind == token.CHAR:
			span.Kind = String
		case t.Kind == token.INT || t.Kind == token.FLOAT || t.Kind == token.IMAG:
			span.Kind = Number
		case t.Kind == token.IDENT && previous != token.PERIOD && types.Universe.Lookup(t.Text) != nil:
			span.Kind = Builtin
		case t.Kind.IsKeyword():
			span.Kind = Keyword
		}
		if previous = t.Kind; span.Kind != 0 {
			spans = append(spans, span)
		}
	}
	return spans
}
