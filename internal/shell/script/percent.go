package script

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/shell/notebook"
)

// A marker may go on with a title, a cell type and the cell's metadata, in the
// order of Jupytext's percent format:
//
//	// %% Title [markdown] {"tags": ["a"]}
//
// The lines of a markdown or raw cell are then comments.

// shebangKey is where a notebook's metadata keeps a script's "#!" line.
const shebangKey = "gox_shebang"

// newCell makes the cell that follows a marker, or with "" starts the file.
func newCell(markerLine, source string, line int) *notebook.Cell {
	c := &notebook.Cell{Type: notebook.Code, Source: source, Line: line, Metadata: notebook.Fields{}}
	_, title, _ := strings.Cut(markerLine, "%%")
	if before, after, found := strings.Cut(title, " {"); found {
		var metadata notebook.Fields
		if json.Unmarshal([]byte("{"+after), &metadata) == nil {
			title, c.Metadata = before, metadata
		}
	}
	title = strings.TrimSpace(title)
	for _, kind := range []string{notebook.Markdown, notebook.Raw} {
		if before, found := strings.CutSuffix(title, "["+kind+"]"); found && c.Type == notebook.Code {
			// Code under such a marker is still run, rather than lost.
			if text, ok := uncomment(source); ok {
				title, c.Type, c.Source = strings.TrimSpace(before), kind, text
				c.Attachments = c.Metadata["attachments"]
				delete(c.Metadata, "attachments")
			}
		}
	}
	if title != "" {
		c.Metadata["title"] = notebook.Encode(title)
	}
	return c
}

// uncomment reports false if a line is neither blank nor a comment.
func uncomment(source string) (text string, ok bool) {
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		rest, isComment := strings.CutPrefix(strings.TrimLeft(line, " \t"), "//")
		if !isComment && rest != "" {
			return "", false
		}
		lines[i] = strings.TrimPrefix(rest, " ")
	}
	return strings.Join(lines, "\n"), true
}

func comment(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if lines[i] = "//"; line != "" {
			lines[i] += " " + line
		}
	}
	return strings.Join(lines, "\n")
}

// markerOf is the line from which newCell learns all but a cell's source.
func markerOf(c *notebook.Cell) string {
	words, metadata := []string{marker}, notebook.Fields{}
	maps.Copy(metadata, c.Metadata)
	// These describe a run and its outputs, which a script does not have. Colab's
	// executionInfo also names who ran it.
	for _, key := range []string{"execution", "trusted", "ExecuteTime", "executionInfo", "outputId"} {
		delete(metadata, key)
	}
	if title := metadata.Text("title"); title != "" && title == strings.TrimSpace(title) && !strings.ContainsAny(title, "[{\r\n\x00") {
		words = append(words, title)
		delete(metadata, "title")
	}
	if c.Type != notebook.Code {
		words = append(words, "["+textType(c)+"]")
		if c.Attachments != nil {
			metadata["attachments"] = c.Attachments
		}
	}
	if len(metadata) > 0 {
		words = append(words, string(notebook.Encode(metadata)))
	}
	return strings.Join(words, " ")
}

// textType treats a type that a later nbformat may add as raw.
func textType(c *notebook.Cell) string {
	if c.Type == notebook.Markdown {
		return c.Type
	}
	return notebook.Raw
}

// FromNotebook writes a notebook as a script, without its outputs and its blank
// cells. It also returns the numbers, from 1, of the cells that leave a raw
// string or a comment open, and so would swallow the next.
func FromNotebook(nb *notebook.Notebook) (script []byte, unclosed []int) {
	if shebang := nb.Metadata.Text(shebangKey); strings.HasPrefix(shebang, "#!") && !strings.ContainsAny(shebang, "\r\n") {
		script = append(script, shebang+"\n"...)
	}
	first := true
	for i, c := range nb.Cells {
		source := trimmed(c.Source)
		if source == "" {
			continue
		}
		if c.Type != notebook.Code {
			source = comment(source)
		}
		if !first {
			script = append(script, '\n')
		}
		if line := markerOf(c); !first || line != marker || strings.HasPrefix(source, "#!") || notebook.Is(source) {
			script = append(script, line+"\n"...)
		}
		first = false
		source, open := escapeMarkers(source)
		script = append(script, source+"\n"...)
		if open && slices.ContainsFunc(nb.Cells[i+1:], func(c *notebook.Cell) bool { return trimmed(c.Source) != "" }) {
			unclosed = append(unclosed, i+1)
		}
	}
	return script, unclosed
}

// Format writes cells of code as a notebook if name is one's, and else as a script,
// which leaves out blank cells.
func Format(name string, codes []string) []byte {
	nb := notebook.New(lists.Map(codes, func(code string) *notebook.Cell { return &notebook.Cell{Type: notebook.Code, Source: code} }))
	if HasNotebookName(name) {
		return nb.JSON()
	}
	script, _ := FromNotebook(nb)
	return script
}
