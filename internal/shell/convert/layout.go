package convert

import (
	"go/ast"
	"go/build/constraint"
	"go/token"
	"slices"
	"strings"
	"unicode"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// A layout has the comments and blank lines of a part of a cell. Those outside its
// statements and declarations go with the one that they follow on its line, or else with the next.
type layout struct {
	source   cell.Source
	comments []lex.Token
	spans    []span            // in order
	remarks  map[string]string // the comments that follow imports, by path
	clauses  []span            // the package clause and the imports
}

// A span is the offsets of a statement, a declaration or a magic.
type span struct{ start, end int }

func newLayout(source cell.Source, magics []lex.Magic) *layout {
	l := &layout{source: source, remarks: map[string]string{}}
	scanned := lex.Scan(source.Text)
	for _, t := range scanned.Tokens {
		if t.Kind == token.COMMENT && !constraint.IsGoBuild(t.Text) && !constraint.IsPlusBuild(t.Text) && !strings.HasPrefix(t.Text, "//line ") {
			l.comments = append(l.comments, t)
		}
	}
	for i, t := range scanned.Tokens {
		if t.Kind == token.COMMENT && i > 0 && scanned.Tokens[i-1].Kind == token.STRING && scanned.Tokens[i-1].Line == t.Line {
			l.remarks[strings.Trim(scanned.Tokens[i-1].Text, "`\"")] = " " + t.Text
		}
	}
	for _, m := range magics {
		l.add(span{m.Start, m.End})
	}
	for _, code := range scanned.Statements() {
		if kind := code[0].Kind; kind == token.PACKAGE || kind == token.IMPORT {
			l.clauses = append(l.clauses, span{code[0].Start, code[len(code)-1].Start})
			l.add(l.clauses[len(l.clauses)-1])
		}
	}
	return l
}

func (l *layout) add(s span) { l.spans = slices.Insert(l.spans, l.index(s.start), s) }

// layoutOf returns the layout that a node is in, and the position of that text's first byte.
func (c *converter) layoutOf(node ast.Node) (*layout, token.Pos) {
	file := c.fset.File(node.Pos())
	if c.layouts[file] == nil {
		c.layouts[file] = c.layout
	}
	const first = 3 // package cell puts two lines before the text
	return c.layouts[file], file.LineStart(first)
}

func (c *converter) spanOf(node ast.Node) span {
	l, base := c.layoutOf(node)
	return span{int(node.Pos() - base), min(int(node.End()-base), len(l.source.Text))}
}

func (l *layout) between(from, to int) []lex.Token {
	index := func(offset int) int {
		i, _ := slices.BinarySearchFunc(l.comments, offset, func(t lex.Token, offset int) int { return t.Start - offset })
		return i
	}
	return l.comments[index(from):index(max(from, to))]
}

// inside returns the comments within a node, for the printer.
func (c *converter) inside(node ast.Node) (groups []*ast.CommentGroup) {
	if !node.Pos().IsValid() {
		return nil
	}
	l, base := c.layoutOf(node)
	s := c.spanOf(node)
	for _, t := range l.between(s.start, s.end) {
		groups = append(groups, &ast.CommentGroup{List: []*ast.Comment{{Slash: base + token.Pos(t.Start), Text: t.Text}}})
	}
	return groups
}

// index returns that of the first span that starts at an offset or later.
func (l *layout) index(offset int) int {
	i, _ := slices.BinarySearchFunc(l.spans, offset, func(s span, start int) int { return s.start - start })
	return i
}

// preamble returns the comments above the package clause and the imports.
func (l *layout) preamble() (text string) {
	for _, s := range l.clauses {
		text += strings.TrimLeft(l.before(s.start), "\n")
	}
	return text
}

// before returns the whole lines of comment that lead up to an offset, and keeps the blank ones among them.
func (l *layout) before(offset int) string {
	from := 0
	if i := l.index(offset); i > 0 {
		from = l.spans[i-1].end
	}
	var lines strings.Builder
	keepBlank := func(to int) {
		gap := strings.Split(l.source.Text[min(from, to):to], "\n")
		if len(gap) > 2 && slices.ContainsFunc(gap[1:len(gap)-1], func(line string) bool { return strings.TrimSpace(line) == "" }) {
			lines.WriteString("\n")
		}
	}
	end := from
	for _, t := range l.between(from, offset) {
		if end > 0 && !strings.Contains(l.source.Text[end:t.Start], "\n") {
			from = t.End()
			continue
		}
		keepBlank(t.Start)
		if lex.OptionsEnd(t.Text) > 0 && t.Start == 0 {
			t.Text = strings.TrimSuffix(asComment(t.Text), "\n")
		}
		lines.WriteString(t.Text + "\n")
		from = t.End()
	}
	keepBlank(offset)
	return lines.String()
}

// after returns the comments that follow a span on its line.
func (l *layout) after(s span) (text string) {
	next := len(l.source.Text)
	if i := l.index(s.end); i < len(l.spans) {
		next = l.spans[i].start
	}
	for _, t := range l.between(s.end, next) {
		if !strings.Contains(l.source.Text[s.end:t.Start], "\n") {
			text += " " + t.Text
		}
	}
	return text
}

// rest returns the comments after the last span.
func (l *layout) rest() string { return strings.TrimRight(l.before(len(l.source.Text)), "\n") }

// asComment returns text as lines of comment, none of which the go command takes for a directive.
func asComment(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(strings.Trim(strings.ReplaceAll(text, "\r\n", "\n"), "\n")) {
		line = strings.Map(func(r rune) rune {
			if r != '\t' && unicode.IsControl(r) || r == '\ufeff' {
				return ' '
			}
			return r
		}, line)
		if constraint.IsPlusBuild("// " + line) {
			line = `\` + line
		}
		lines.WriteString(strings.TrimRightFunc("// "+line, unicode.IsSpace) + "\n")
	}
	return lines.String()
}
