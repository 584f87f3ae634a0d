package repl

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
)

// A destination is the file to which a run writes its notebook, again and again.
// It never replaces what someone else has saved there since the run began.
type destination struct {
	asked string      // as the user named it
	path  string      // absolute, since a cell may change directory
	known fs.FileInfo // the file as this run found it or left it, or nil
	moved bool
}

func newDestination(name string) (*destination, error) {
	// Better to learn of a bad path now than after an hour's training.
	if err := atomicfile.Check(name); err != nil {
		return nil, err
	}
	d := &destination{asked: name, path: name}
	if !filepath.IsAbs(name) {
		// With links resolved, ".." means to Join what it does to the system.
		dir, err := os.Getwd()
		if err == nil {
			dir, err = filepath.EvalSymlinks(dir)
		}
		if err != nil {
			return nil, err
		}
		d.path = filepath.Join(dir, name)
	}
	d.known, _ = os.Stat(d.path)
	return d, nil
}

// rewritable is false for such as a pipe, which would get every draft.
func (d *destination) rewritable() bool { return d.known == nil || d.known.Mode().IsRegular() }

func (d *destination) write(content []byte) error {
	if now, err := os.Stat(d.path); err == nil && d.rewritable() && !d.isKnown(now) {
		d.path, d.moved = strings.TrimSuffix(d.path, filepath.Ext(d.path))+"-"+rand.Text()[:6]+".ipynb", true
	}
	err := atomicfile.WriteBytes(d.path, content)
	if err == nil {
		d.known, _ = os.Stat(d.path)
	}
	return err
}

func (d *destination) isKnown(file fs.FileInfo) bool {
	return d.known != nil && file.Size() == d.known.Size() && file.ModTime().Equal(d.known.ModTime())
}

// writeLast is write, but also fails if the content is not where it was asked for.
func (d *destination) writeLast(content []byte) error {
	err := d.write(content)
	if err == nil && d.moved {
		return fmt.Errorf("%s was changed during the run, so it is left as it is; the run is in %s", d.asked, d.path)
	}
	return err
}
