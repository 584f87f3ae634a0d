package script

import (
	"regexp"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/shell/notebook"
)

const marker = "// %%"

// escape, before a line that would start a cell, keeps it as part of the
// current one. That is how a "%%writefile" cell can write a script.
const escape = `\`

// split cuts text, whose lines end in "\n", at its markers.
func split(text string) *notebook.Notebook {
	lines := strings.Split(text, "\n")
	start, markerLine := 0, ""
	hasShebang := strings.HasPrefix(text, "#!")
	if hasShebang {
		start = 1
	}
	var cells []*notebook.Cell
	endCell := func(end int) {
		if source, skipped := trimBlankLines(lines[start:end]); source != "" {
			cells = append(cells, newCell(markerLine, source, start+skipped+1))
		}
	}
	var lex lexer
	for i := start; i < len(lines); i++ {
		if lex.startsCell(lines[i]) {
			endCell(i)
			start, markerLine, lex = i+1, lines[i], lexer{}
			continue
		}
		if lex.startsCell(strings.TrimLeft(lines[i], escape)) {
			lines[i] = lines[i][len(escape):]
		}
		lex.advance(lines[i])
	}
	endCell(len(lines))
	nb := notebook.New(cells)
	if hasShebang {
		nb.Metadata[shebangKey] = notebook.Encode(lines[0])
	}
	return nb
}

// trimmed returns source with "\n" line endings and no blank line at either end.
func trimmed(source string) string {
	source, _ = trimBlankLines(strings.Split(normalizeNewlines(source), "\n"))
	return source
}

// normalizeNewlines makes every line end in "\n". A lone "\r" ends lines only
// in text that has no "\n" at all.
func normalizeNewlines(text string) string {
	if !strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r", "\n")
	}
	return carriageReturns.ReplaceAllLiteralString(text, "\n")
}

// carriageReturns also matches in a file that was converted to CRLF twice.
var carriageReturns = regexp.MustCompile(`\r+\n`)

// trimBlankLines joins lines, less the blank ones at either end, and says how
// many it skipped at the start.
func trimBlankLines(lines []string) (code string, skipped int) {
	for len(lines) > 0 && strings.TrimSpace(lines[0]) == "" {
		lines = lines[1:]
		skipped++
	}
	for len(lines) > 0 && strings.TrimSpace(lines[len(lines)-1]) == "" {
		lines = lines[:len(lines)-1]
	}
	return strings.Join(lines, "\n"), skipped
}

// A lexer follows one cell line by line, just closely enough to tell Go from
// magics and to know when a raw string or block comment is open. go/scanner
// would not do: it cannot skip the lines that are not Go.
type lexer struct {
	closer    string // what ends the open raw string or block comment
	depth     int    // open brackets
	continued bool   // the last token was an operator, so the statement goes on
	fileBody  bool   // the rest of the cell is a file's content
	begun     bool   // there has been more than option lines
}

// startsCell reports whether line, coming next, is a marker: "// %%" or "//%%",
// perhaps with a title after a space. Indented inside brackets or a file's
// content, it is only a comment.
func (l *lexer) startsCell(line string) bool {
	if l.closer != "" {
		return false
	}
	if l.depth == 0 && !l.fileBody {
		line = strings.TrimLeft(line, " \t")
	}
	comment, ok := strings.CutPrefix(line, "//")
	return ok && firstWord(comment) == "%%"
}

func firstWord(text string) string {
	for word := range strings.FieldsSeq(text) {
		return word
	}
	return ""
}

func (l *lexer) advance(line string) {
	if l.fileBody || !l.begun && cell.OptionsEnd(line) == len(line) {
		return
	}
	l.begun = true
	if word := strings.TrimPrefix(firstWord(line), "//gonb:"); word != "" && l.closer == "" && l.depth == 0 && !l.continued && strings.IndexByte("%!$", word[0]) >= 0 {
		l.fileBody = word == "%%writefile"
		return
	}
	for line != "" {
		line = l.skipToken(line)
	}
}

// skipToken consumes the start of text, the rest of a line, and returns what is left.
func (l *lexer) skipToken(text string) string {
	if l.closer != "" {
		_, rest, closed := strings.Cut(text, l.closer)
		if closed {
			l.closer = ""
		}
		return rest
	}
	switch text[:min(2, len(text))] {
	case "//":
		return ""
	case "/*":
		l.closer = "*/"
		return text[2:]
	case "++", "--":
		l.continued = false
		return text[2:]
	}
	c := text[0]
	if c == ' ' || c == '\t' {
		return text[1:]
	}
	l.continued = strings.IndexByte("+-*/%&|^<>=!,", c) >= 0
	switch c {
	case '`':
		l.closer = "`"
	case '(', '[', '{':
		l.depth++
	case ')', ']', '}':
		l.depth = max(0, l.depth-1)
	case '"', '\'':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case c:
				return text[i+1:]
			}
		}
		return ""
	}
	return text[1:]
}
