package script

import (
	"encoding/json"
	"fmt"
	"strings"
)

// notebook is the part of nbformat 4 that running needs.
type notebook struct {
	Format   int `json:"nbformat"`
	Metadata struct {
		Kernelspec struct {
			Language string `json:"language"`
		} `json:"kernelspec"`
		LanguageInfo struct {
			Name string `json:"name"`
		} `json:"language_info"`
	} `json:"metadata"`
	Cells []struct {
		Type   string    `json:"cell_type"`
		Source multiline `json:"source"`
	} `json:"cells"`
}

// multiline is nbformat's text: one string, or a list of strings to join.
type multiline string

func (m *multiline) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(m))
	}
	var lines []string
	err := json.Unmarshal(data, &lines)
	*m = multiline(strings.Join(lines, ""))
	return err
}

func isNotebookJSON(text string) bool {
	var nb notebook
	return strings.HasPrefix(strings.TrimSpace(text), "{") && json.Unmarshal([]byte(text), &nb) == nil && nb.Format != 0
}

func notebookCells(name, text string) ([]Cell, error) {
	var nb notebook
	if err := json.Unmarshal([]byte(text), &nb); err != nil {
		return nil, fmt.Errorf("%s is not a valid notebook: %w", name, err)
	}
	switch {
	case nb.Format == 0:
		return nil, fmt.Errorf("%s is not a valid notebook: it has no nbformat", name)
	case nb.Format != 4:
		return nil, fmt.Errorf("%s has notebook format %d, want 4; convert it with: jupyter nbconvert --to notebook", name, nb.Format)
	case nb.Cells == nil:
		return nil, fmt.Errorf("%s is not a valid notebook: it has no list of cells", name)
	}
	// The kernelspec changes as soon as the user picks another kernel;
	// language_info only once that kernel has started.
	language := nb.Metadata.Kernelspec.Language
	if language == "" {
		language = nb.Metadata.LanguageInfo.Name
	}
	switch strings.ToLower(language) {
	case "", "go", "golang", "gox":
	default:
		return nil, fmt.Errorf("%s is a notebook in %q, not Go", name, language)
	}

	var cells []Cell
	for i, cell := range nb.Cells {
		switch cell.Type {
		case "code":
			if code, _ := trimBlankLines(strings.Split(normalizeNewlines(string(cell.Source)), "\n")); code != "" {
				cells = append(cells, Cell{Code: code})
			}
		case "":
			return nil, fmt.Errorf("%s is not a valid notebook: cell %d has no cell_type", name, i+1)
		}
	}
	return cells, nil
}
