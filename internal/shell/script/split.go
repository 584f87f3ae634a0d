package script

import (
	"go/token"
	"regexp"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/notebook"
)

const marker = "// %%"

// escape, before a line that would start a cell, keeps it as part of the
// current one. That is how a "%%writefile" cell can write a script.
const escape = `\`

// split cuts text, whose lines end in "\n", at its markers.
func split(text string) *notebook.Notebook {
	shebang, markerLine, line := "", "", 1
	if strings.HasPrefix(text, "#!") {
		shebang, text, _ = strings.Cut(text, "\n")
		line++
	}
	var cells []*notebook.Cell
	for text != "" {
		var source strings.Builder
		from, end := 0, len(text)
		eachMarker(text, func(at int) bool {
			if !strings.HasPrefix(text[at:], escape) {
				end = at
				return false
			}
			source.WriteString(text[from:at])
			from = at + len(escape)
			return true
		})
		lines := strings.Split(source.String()+text[from:end], "\n")
		if code, skipped := trimBlankLines(lines); code != "" {
			cells = append(cells, newCell(markerLine, code, line+skipped))
		}
		markerLine, text, _ = strings.Cut(text[end:], "\n")
		line += len(lines)
	}
	nb := notebook.New(cells)
	if shebang != "" {
		nb.Metadata[shebangKey] = notebook.Encode(shebang)
	}
	return nb
}

// escapeMarkers keeps a cell whole in a script. It reports what eachMarker does.
func escapeMarkers(source string) (escaped string, open bool) {
	var text strings.Builder
	from := 0
	open = eachMarker(source, func(at int) bool {
		text.WriteString(source[from:at] + escape)
		from = at
		return true
	})
	return text.String() + source[from:], open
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

// eachMarker gives visit, until it returns false, the offset of each line of a cell that
// is a marker, escaped or not. It reports whether a raw string or a comment is left open.
func eachMarker(text string, visit func(at int) bool) (open bool) {
	for t := range lex.Tokens(text) {
		open = open || t.RunsOn()
		if t.Magic == nil && (t.Kind != token.COMMENT || strings.HasPrefix(t.Text, "/*")) {
			continue
		}
		at, end := len(strings.TrimRight(text[:t.Start], escape+" \t")), t.End()
		if at > 0 && text[at-1] != '\n' {
			continue
		}
		isFile := t.Magic != nil && t.Magic.Name == "%%writefile"
		if isFile {
			end = len(text)
		}
		for line := range strings.Lines(text[at:end]) {
			if isMarker(strings.TrimLeft(line, escape), t.Depth == 0 && !isFile) && !visit(at) {
				return false
			}
			at += len(line)
		}
		if isFile {
			break
		}
	}
	return open
}

// isMarker reports whether line is "// %%" or "//%%", perhaps with a title after a
// space. Indented inside brackets or a file's content, it is only a comment.
func isMarker(line string, mayIndent bool) bool {
	if mayIndent {
		line = strings.TrimLeft(line, " \t")
	}
	comment, ok := strings.CutPrefix(line, "//")
	for word := range strings.FieldsSeq(comment) {
		return ok && word == "%%"
	}
	return false
}
