package cell

import (
	"go/scanner"
	"go/token"
	"regexp"
	"slices"
	"strings"
)

// A Magic is a line that is not Go: "%name args", "!command", "$command" or
// "name?". A "%%name" or "%main" takes the rest of the cell as its body.
type Magic struct {
	Name string // "%name", "%%name", "!", "$" or "?"

	// Offsets in the text.
	Start, End         int
	ArgsStart, ArgsEnd int
	BodyStart          int // End, unless it has a body
}

func (m Magic) takesBody() bool { return strings.HasPrefix(m.Name, "%%") || m.Name == "%main" }

// A lexeme is a Go token, or a magic if its kind is magicToken.
type lexeme struct {
	kind       token.Token
	start, end int
	depth      int  // open brackets around it
	first      bool // it begins a top-level statement or declaration
}

const magicToken token.Token = -1

func (x lexeme) isEmbed(text string) bool {
	return strings.HasPrefix(text[x.start:x.end], "//go:embed")
}

// A lexed text is what is known of a cell without parsing it.
type lexed struct {
	lexemes  []lexeme // comments included
	magics   []Magic
	unclosed []int // offsets of the brackets still open at the end
	stray    int   // offset of the first bracket that closes nothing, or -1
	// unfinished is set if the text ends inside a raw string or a comment.
	unfinished bool
}

var helpLine = regexp.MustCompile(`^(?:\?{1,2}\s*[%\w.[:^ascii:]]*|[%\w.[:^ascii:]]+\?{1,2})\s*$`)

// Magics lists the magics in a cell. One starts a line where a top-level
// statement could; elsewhere % and ! are Go's.
func Magics(text string) []Magic { return lex(text).magics }

// optionLines are Quarto's. It wants "//|" in Go, but its manual shows "#|".
var optionLines = regexp.MustCompile(`\A(?:\s*(?:#|//)[ \t]*\|.*)*`)

// OptionsEnd returns the end of the option lines at the top of a cell, which are comments.
func OptionsEnd(text string) int { return len(optionLines.FindString(text)) }

func lex(text string) *lexed {
	l := &lexed{stray: -1}
	from := OptionsEnd(text)
	if from > 0 {
		l.lexemes = append(l.lexemes, lexeme{kind: token.COMMENT, end: from})
	}
	for from < len(text) {
		from = l.scan(text, from)
	}
	return l
}

// scan reads Go up to and including the next magic, and returns where it stopped.
func (l *lexed) scan(text string, from int) int {
	file := token.NewFileSet().AddFile("", -1, len(text)-from)
	var s scanner.Scanner
	s.Init(file, []byte(text[from:]), func(_ token.Position, message string) {
		l.unfinished = message == "raw string literal not terminated" || message == "comment not terminated"
	}, scanner.ScanComments)
	atStart, inHeader, previous := true, false, token.SEMICOLON
	for {
		pos, kind, literal := s.Scan()
		if kind == token.EOF {
			return len(text)
		}
		start := from + file.Offset(pos)
		if atStart && (kind != token.COMMENT || unmask(literal) != literal) {
			if magic, ok := magicAt(text, start); ok {
				l.unfinished = false
				l.magics = append(l.magics, magic)
				l.lexemes = append(l.lexemes, lexeme{kind: magicToken, start: start, end: magic.End, first: true})
				return magic.End
			}
		}
		if literal == "" || kind == token.SEMICOLON && literal != "\n" {
			literal = kind.String()
		}
		if kind == token.RPAREN || kind == token.RBRACK || kind == token.RBRACE {
			if len(l.unclosed) > 0 {
				l.unclosed = l.unclosed[:len(l.unclosed)-1]
			} else if l.stray < 0 {
				l.stray = start
			}
		}
		depth := len(l.unclosed)
		l.lexemes = append(l.lexemes, lexeme{kind, start, min(start+len(literal), len(text)), depth, atStart && kind != token.COMMENT})
		switch kind {
		case token.COMMENT:
			continue
		case token.LPAREN, token.LBRACK, token.LBRACE:
			l.unclosed = append(l.unclosed, start)
		case token.FOR, token.IF, token.SWITCH:
			inHeader = inHeader || depth == 0
		}
		// The semicolons in "for a; b; c {" end nothing.
		atStart = kind == token.SEMICOLON && depth == 0 && (!inHeader || literal == "\n" || previous == token.RBRACE)
		inHeader, previous = inHeader && !atStart, kind
	}
}

// unmask removes the "//gonb:" with which GoNB's notebooks may hide a magic from editors.
func unmask(line string) string {
	if rest, ok := strings.CutPrefix(line, "//gonb:"); ok && rest != "" && (rest[0] == '%' || rest[0] == '!') {
		return rest
	}
	return line
}

func magicAt(text string, start int) (Magic, bool) {
	before := strings.TrimRight(text[:start], " \t")
	if start == len(text) || before != "" && before[len(before)-1] != '\n' {
		return Magic{}, false
	}
	line, _, _ := strings.Cut(text[start:], "\n")
	end := start + len(line)
	m := Magic{Start: start, End: end, ArgsStart: start, ArgsEnd: end, BodyStart: end}
	line = unmask(line)
	start = end - len(line)
	switch {
	case strings.Contains(line, "?") && helpLine.MatchString(line):
		m.Name = "?"
		return m, true
	case strings.HasPrefix(line, "!"):
		for strings.HasSuffix(line, " \\") && end+1 < len(text) {
			next, _, _ := strings.Cut(text[end+1:], "\n")
			end += 1 + len(next)
			line = text[start:end]
		}
		m.Name, m.End, m.BodyStart = "!", end, end
	case strings.HasPrefix(line, "$"):
		m.Name = "$"
	case strings.HasPrefix(line, "%"):
		m.Name = strings.Fields(line)[0]
	default:
		return Magic{}, false
	}
	args := strings.TrimLeft(line[len(m.Name):], " \t")
	m.ArgsStart = end - len(args)
	m.ArgsEnd = m.ArgsStart + len(strings.TrimRight(args, " \t\r"))
	if m.takesBody() {
		m.BodyStart, m.End = min(end+1, len(text)), len(text)
	}
	return m, true
}

// code returns the lexemes without comments.
func (l *lexed) code() []lexeme {
	code := make([]lexeme, 0, len(l.lexemes))
	for _, x := range l.lexemes {
		if x.kind != token.COMMENT {
			code = append(code, x)
		}
	}
	return code
}

// startsDeclaration reports whether a top-level piece is a declaration that a
// function's body could not hold, or that belongs to the whole cell.
func startsDeclaration(code []lexeme) bool {
	switch code[0].kind {
	case token.PACKAGE, token.IMPORT, token.TYPE, token.CONST:
		return true
	case token.FUNC:
	default:
		return false
	}
	if len(code) < 2 || code[1].kind != token.LPAREN {
		return true
	}
	// A method has its name and parameters where a literal has results or a body.
	for i := 2; i+2 < len(code); i++ {
		if code[i].depth == 0 {
			return code[i+1].kind == token.IDENT && code[i+2].kind == token.LPAREN
		}
	}
	return false
}

// HasGo reports whether text has anything but magics and comments.
func HasGo(text string) bool {
	return slices.ContainsFunc(lex(text).code(), func(x lexeme) bool { return x.kind != magicToken })
}

// ImportsAfter reports whether an import declaration or a go:embed follows an offset.
func ImportsAfter(text string, offset int) bool {
	if !strings.Contains(text[offset:], "import") && !strings.Contains(text[offset:], "//go:embed") {
		return false
	}
	for _, x := range lex(text).lexemes {
		if x.start >= offset && (x.kind == token.IMPORT || x.isEmbed(text)) {
			return true
		}
	}
	return false
}
