// Package notebook reads and writes Jupyter's notebook files, in nbformat 4.
//
// Invariants:
//   - What gox does not understand of a notebook or a cell is written back as it came.
//   - The text is laid out as Jupyter lays it out, so that saving there changes few lines.
package notebook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
)

// The types of cell.
const (
	Code     = "code"
	Markdown = "markdown"
	Raw      = "raw"
)

const latestMinor = 5 // of nbformat 4

// Fields are the members of a JSON object, each as it was written.
type Fields map[string]json.RawMessage

// Text returns a member that is a string, or else "".
func (f Fields) Text(key string) (text string) {
	if json.Unmarshal(f[key], &text) != nil {
		return ""
	}
	return text
}

// A Notebook is a list of cells.
type Notebook struct {
	Cells    []*Cell
	Metadata Fields
	rest     Fields
}

// A Cell is code, with its outputs, or text.
type Cell struct {
	Type        string
	Source      string
	Metadata    Fields
	Attachments json.RawMessage // a text cell's pictures, or nil
	// Line is the line of a script, from 1, on which Source starts. It is not stored.
	Line int
	rest Fields
}

// HasTag reports whether the cell's metadata lists a tag.
func (c *Cell) HasTag(tag string) bool {
	var tags []string
	return json.Unmarshal(c.Metadata["tags"], &tags) == nil && slices.Contains(tags, tag)
}

// New returns a notebook for gox's kernel, and gives each cell an id.
func New(cells []*Cell) *Notebook {
	for i, c := range cells {
		c.rest = Fields{"id": Encode(fmt.Sprint("cell-", i+1))}
	}
	nb := &Notebook{Cells: cells, Metadata: Fields{}, rest: Fields{"nbformat": Encode(4), "nbformat_minor": Encode(latestMinor)}}
	nb.DescribeKernel()
	return nb
}

// LanguageInfo is how the kernel describes its language to Jupyter.
func LanguageInfo() map[string]string {
	return map[string]string{
		"name":            "go",
		"version":         strings.TrimPrefix(runtime.Version(), "go"),
		"mimetype":        "text/x-go",
		"file_extension":  ".gox",
		"pygments_lexer":  "go",
		"codemirror_mode": "go",
	}
}

// DescribeKernel records gox's language, and names its kernel unless another is named.
func (nb *Notebook) DescribeKernel() {
	nb.Metadata["language_info"] = Encode(LanguageInfo())
	if nb.Metadata["kernelspec"] == nil {
		nb.Metadata["kernelspec"] = Encode(map[string]string{"name": "gox", "display_name": "Go (gox)", "language": "go"})
	}
}

// JSON returns the content of the notebook's file.
func (nb *Notebook) JSON() []byte {
	all := maps.Clone(nb.rest)
	all["cells"], all["metadata"] = Encode(lists.Map(nb.Cells, (*Cell).fields)), Encode(nb.Metadata)
	var text bytes.Buffer
	if err := json.Indent(&text, Encode(all), "", " "); err != nil {
		panic(err) // Encode has just checked it
	}
	return append(text.Bytes(), '\n')
}

func (c *Cell) fields() Fields {
	all := Fields{"cell_type": Encode(c.Type), "source": Encode(lines(c.Source)), "metadata": Encode(Fields{})}
	if c.Metadata != nil {
		all["metadata"] = Encode(c.Metadata)
	}
	if c.Attachments != nil {
		all["attachments"] = c.Attachments
	}
	if c.Type == Code {
		all["execution_count"], all["outputs"] = Encode(nil), Encode([]Output{})
	}
	maps.Copy(all, c.rest)
	return all
}

// lines is nbformat's list form of a text.
func lines(text string) []string { return slices.AppendSeq([]string{}, strings.Lines(text)) }

// Marshal is json.Marshal without the escapes that are meant for web pages.
func Marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Encode is Marshal for a value that is sure to have JSON.
func Encode(value any) json.RawMessage { return errs.Must(Marshal(value)) }
