package notebook

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Is reports whether text is a notebook's JSON, which no Go code is.
func Is(text string) bool {
	var head struct {
		Format int `json:"nbformat"`
	}
	return strings.HasPrefix(strings.TrimSpace(text), "{") && json.Unmarshal([]byte(text), &head) == nil && head.Format != 0
}

// Parse reads a notebook whose cells are in Go. Errors start with name.
func Parse(name, text string) (*Notebook, error) {
	invalid := func(why error) error { return fmt.Errorf("%s is not a valid notebook: %w", name, why) }
	nb := &Notebook{Metadata: Fields{}}
	if strings.TrimSpace(text) == "" {
		return nil, invalid(errors.New("it is empty"))
	}
	if err := json.Unmarshal([]byte(text), &nb.rest); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:max(syntax.Offset-1, 0)], "\n"), err)
		}
		return nil, invalid(err)
	}
	var format int
	switch err := json.Unmarshal(nb.rest["nbformat"], &format); {
	case err != nil && nb.rest["nbformat"] != nil:
		return nil, invalid(fmt.Errorf("its nbformat is %.20s, want 4", nb.rest["nbformat"]))
	case format == 0:
		return nil, invalid(errors.New("it has no nbformat"))
	case format != 4:
		return nil, fmt.Errorf("%s has notebook format %d, want 4; convert it with: jupyter nbconvert --to notebook", name, format)
	}
	var cells []Fields
	if err := errors.Join(nb.rest.take("cells", &cells), nb.rest.take("metadata", &nb.Metadata)); err != nil {
		return nil, invalid(err)
	}
	if cells == nil {
		return nil, invalid(errors.New("it has no list of cells"))
	}
	switch language := nb.language(); strings.ToLower(language) {
	case "", "go", "golang", "gox":
	default:
		return nil, fmt.Errorf("%s is a notebook in %q, not Go", name, language)
	}
	for i, fields := range cells {
		c := &Cell{rest: fields}
		err := errors.Join(fields.take("cell_type", &c.Type), fields.take("source", (*multiline)(&c.Source)),
			fields.take("metadata", &c.Metadata), fields.take("attachments", &c.Attachments))
		if err != nil {
			return nil, invalid(fmt.Errorf("cell %d: %w", i+1, err))
		}
		if c.Type == "" {
			return nil, invalid(fmt.Errorf("cell %d has no cell_type", i+1))
		}
		// Else a misspelt "code" would be passed over in silence.
		if c.Type != Code && c.Type != Markdown && c.Type != Raw && !nb.isNewer() {
			return nil, invalid(fmt.Errorf("cell %d has the cell_type %q, want code, markdown or raw", i+1, c.Type))
		}
		nb.Cells = append(nb.Cells, c)
	}
	return nb, nil
}

// isNewer reports whether the notebook is of a later nbformat 4, which may add types of cell.
func (nb *Notebook) isNewer() bool {
	var minor int
	return json.Unmarshal(nb.rest["nbformat_minor"], &minor) == nil && minor > latestMinor
}

// take moves a member into value, which stays as it is if the member is absent or null.
func (f Fields) take(key string, value any) error {
	member := f[key]
	delete(f, key)
	if member == nil || string(member) == "null" {
		return nil
	}
	if err := json.Unmarshal(member, value); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// language prefers the kernelspec, which changes as soon as the user picks
// another kernel; language_info changes only once that kernel has started.
func (nb *Notebook) language() string {
	var spec, info Fields
	if json.Unmarshal(nb.Metadata["kernelspec"], &spec) == nil && spec.Text("language") != "" {
		return spec.Text("language")
	}
	// Colab gives only the kernel's name.
	if name, _, _ := strings.Cut(spec.Text("name"), "-"); slices.Contains([]string{"gox", "gonb", "gophernotes"}, name) {
		return "go"
	}
	if json.Unmarshal(nb.Metadata["language_info"], &info) == nil {
		return info.Text("name")
	}
	return ""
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
