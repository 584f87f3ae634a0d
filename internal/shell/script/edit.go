package script

import (
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/shell/notebook"
)

// Edit returns a script or a notebook with each cell of code replaced by what change
// makes of it. All else stays, but that a script comes back as plain UTF-8 with "\n".
func Edit(name string, content []byte, change func(Cell) (string, error)) ([]byte, error) {
	text, err := decode(name, content)
	if err != nil {
		return nil, err
	}
	nb, err := parseText(name, text)
	if err != nil {
		return nil, err
	}
	isNotebook, changed := HasNotebookName(name) || notebook.Is(text), false
	lines, next := strings.Split(normalizeNewlines(text), "\n"), 0
	var edited []string
	for _, c := range nb.Cells {
		before := trimmed(c.Source)
		if c.Type != notebook.Code || before == "" {
			continue
		}
		after, err := change(Cell{Code: before, Line: c.Line, MayFail: c.HasTag("raises-exception"), Of: c})
		if err != nil {
			return nil, err
		}
		if changed, c.Source = changed || after != c.Source, after; !isNotebook {
			after, _ = escapeMarkers(after)
			edited = append(append(edited, lines[next:c.Line-1]...), after)
			next = c.Line + strings.Count(before, "\n")
		}
	}
	switch {
	case !isNotebook:
		script, _ := trimBlankLines(slices.Concat(edited, lines[next:]))
		if script == "" {
			return nil, nil
		}
		return []byte(script + "\n"), nil
	case changed:
		return nb.JSON(), nil
	}
	return content, nil
}
