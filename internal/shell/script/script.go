// Package script reads .gox scripts and Jupyter notebooks alike, as
// notebooks, and writes a notebook as a script.
//
// Invariants:
//   - How a file was saved (line endings, byte-order mark, last newline) never
//     changes its cells.
//   - A cell's Code is valid UTF-8 with "\n" line endings, is not blank, and
//     neither starts nor ends with a blank line.
//   - Parse undoes FromNotebook, for cells that close their strings and comments.
package script

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/shell/notebook"
)

// The largest inputs, in bytes. A notebook may be larger than a script because
// it carries its outputs.
const (
	MaxScriptSize   = 64 << 20
	MaxNotebookSize = 512 << 20
)

// A Cell is one unit of execution.
type Cell struct {
	Code string
	// Line is the line of the script, from 1, on which Code starts. It is 0 for
	// a notebook's cells.
	Line int
	// MayFail is set by the tag raises-exception: a run goes on after its error.
	MayFail bool
	// Of is where the cell's outputs belong.
	Of *notebook.Cell
}

// Runnable returns the cells of code, less those that are blank or have the tag
// skip-execution. Both tags mean what they do to nbclient.
func Runnable(nb *notebook.Notebook) []Cell {
	var cells []Cell
	for _, c := range nb.Cells {
		if code := trimmed(c.Source); c.Type == notebook.Code && code != "" && !c.HasTag("skip-execution") {
			cells = append(cells, Cell{Code: code, Line: c.Line, MayFail: c.HasTag("raises-exception"), Of: c})
		}
	}
	return cells
}

// Load reads the script or notebook at path.
func Load(path string) (*notebook.Notebook, error) {
	content, err := LoadContent(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

// LoadContent returns the bytes that Load parses.
func LoadContent(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, readError(path, err)
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory, not a script or notebook", path)
	}
	if err := checkSize(path, info.Size()); err != nil {
		return nil, err
	}
	return ReadContent(path, file)
}

// Read is Parse for a stream.
func Read(name string, r io.Reader) (*notebook.Notebook, error) {
	content, err := ReadContent(name, r)
	if err != nil {
		return nil, err
	}
	return Parse(name, content)
}

// ReadContent returns the bytes that Read parses. It stops reading at the size limit.
func ReadContent(name string, r io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, sizeLimit(name)+1))
	if err != nil {
		return nil, readError(name, err)
	}
	return content, nil
}

// Parse reads a script or a notebook. Errors start with name. Content is a
// notebook if name ends in ".ipynb", or if it is a notebook's JSON.
func Parse(name string, content []byte) (*notebook.Notebook, error) {
	text, err := decode(name, content)
	if err != nil {
		return nil, err
	}
	return parseText(name, text)
}

func decode(name string, content []byte) (string, error) {
	if err := checkSize(name, int64(len(content))); err != nil {
		return "", err
	}
	decoded, line, err := input.ExactText(content)
	switch {
	case bytes.IndexByte(decoded, 0) >= 0:
		return "", fmt.Errorf("%s holds binary data, not a script or notebook; if it is text, save it as UTF-8", name)
	case err != nil:
		return "", fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return strings.TrimLeft(string(decoded), "\ufeff"), nil // some editors add a second mark
}

func parseText(name, text string) (*notebook.Notebook, error) {
	if HasNotebookName(name) || notebook.Is(text) {
		return notebook.Parse(name, text)
	}
	return split(normalizeNewlines(text)), nil
}

// Folder returns the absolute folder of the script at path, where its go:embed
// lines find files. For a notebook that is the current directory, and Folder gives "".
func Folder(path string) string {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil || HasNotebookName(path) {
		return ""
	}
	return dir
}

// HasNotebookName reports whether name ends in ".ipynb".
func HasNotebookName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".ipynb") }

func sizeLimit(name string) int64 {
	if HasNotebookName(name) {
		return MaxNotebookSize
	}
	return MaxScriptSize
}

func checkSize(name string, size int64) error {
	if limit := sizeLimit(name); size > limit {
		return fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return nil
}

// readError names the file once, where the os package's error would repeat it.
func readError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}
