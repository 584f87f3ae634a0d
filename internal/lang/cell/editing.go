package cell

import (
	"go/token"
	"go/types"
	"strings"
)

// What an editor asks about text that is still being typed.

// NeedsMore reports whether text is the start of a cell rather than a whole
// one, and how the next line should be indented.
func NeedsMore(text string) (more bool, indent string) {
	l := lex(text)
	if n := len(l.magics); n > 0 && l.magics[n-1].takesBody() {
		lastLine := text[strings.LastIndexByte(text, '\n')+1:]
		return strings.TrimSpace(lastLine) != "", ""
	}
	switch code := l.code(); {
	case l.stray >= 0:
		return false, ""
	case l.unfinished, len(l.unclosed) == 0 && len(l.lexemes) > 0 && l.lexemes[len(l.lexemes)-1].isEmbed(text):
		return true, ""
	case len(code) == 0:
		return false, ""
	case len(l.unclosed) > 0:
		// Several brackets opened on one line take one level, as gofmt has it.
		levels := 1
		for i := 1; i < len(l.unclosed); i++ {
			if strings.Contains(text[l.unclosed[i-1]:l.unclosed[i]], "\n") {
				levels++
			}
		}
		return true, strings.Repeat("\t", levels)
	default:
		last := code[len(code)-1].kind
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
	for _, x := range lex(text).lexemes {
		span := Span{Start: x.start, End: x.end}
		switch x.kind {
		case magicToken:
			line, _, _ := strings.Cut(text[x.start:x.end], "\n")
			span.Kind, span.End = MagicLine, x.start+len(line)
		case token.COMMENT:
			span.Kind = Comment
		case token.STRING, token.CHAR:
			span.Kind = String
		case token.INT, token.FLOAT, token.IMAG:
			span.Kind = Number
		case token.IDENT:
			if previous != token.PERIOD && types.Universe.Lookup(text[x.start:x.end]) != nil {
				span.Kind = Builtin
			}
		default:
			if x.kind.IsKeyword() {
				span.Kind = Keyword
			}
		}
		if previous = x.kind; span.Kind != 0 {
			spans = append(spans, span)
		}
	}
	return spans
}
