// Package script reads .gox scripts and Jupyter notebooks as lists of cells,
// and writes cells as a script.
//
// Invariants:
//   - How a file was saved (line endings, byte-order mark, last newline) never
//     changes its cells.
//   - A cell's Code is valid UTF-8 with "\n" line endings, is not blank, and
//     neither starts nor ends with a blank line.
//   - Parse undoes Format, for cells that close their strings and comments.
package script

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
}

// Load reads the script or notebook at path.
func Load(path string) ([]Cell, error) {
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
	return Read(path, file)
}

// Read is Parse for a stream. It stops reading at the size limit.
func Read(name string, r io.Reader) ([]Cell, error) {
	content, err := io.ReadAll(io.LimitReader(r, sizeLimit(name)+1))
	if err != nil {
		return nil, readError(name, err)
	}
	return Parse(name, content)
}

// Parse returns the cells of a script, or the code cells of a notebook. Errors
// start with name. Content is a notebook if name ends in ".ipynb", or if it is
// a notebook's JSON, which no Go code is.
func Parse(name string, content []byte) ([]Cell, error) {
	if err := checkSize(name, int64(len(content))); err != nil {
		return nil, err
	}
	text, err := decode(name, content)
	if err != nil {
		return nil, err
	}
	if hasNotebookName(name) || isNotebookJSON(text) {
		return notebookCells(name, text)
	}
	return split(normalizeNewlines(text)), nil
}

func hasNotebookName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".ipynb") }

func sizeLimit(name string) int64 {
	if hasNotebookName(name) {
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
