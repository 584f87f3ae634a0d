// Package ownsource hands the Go toolchain the source that this gox was built from.
//
// The module's root package embeds the files, and adds them here. Only the command
// imports that package, so a changed file does not make Go compile the rest again.
//
// Invariant: the folder that Dir returns is named for its content, and is whole.
package ownsource

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gox-notebook/gox/internal/base/usercache"
)

// Module is the path of gox's module.
const Module = "github.com/gox-notebook/gox"

// keepFor is how long another version's source may lie unused.
const keepFor = 30 * 24 * time.Hour

var trees []fs.FS

// Add gives the package some of the module's files. It is for an init function.
func Add(files fs.FS) { trees = append(trees, files) }

// Dir returns the root of gox's module, which it unpacks on first use. The files
// are read-only, and enough to build the library and the command for any system.
//
// Put the folder in a go.work's "use". With -trimpath, Go then compiles the same
// packages as it did for gox itself, which a "replace" would give a version.
func Dir() (string, error) {
	if len(trees) == 0 {
		return "", fmt.Errorf("this program does not carry gox's source: it must import %s, and be built without the tag nosource", Module)
	}
	cache, err := usercache.Dir()
	if err != nil {
		return "", err
	}
	dir, err := carried().unpack(filepath.Join(cache, "source"))
	if err != nil {
		return "", fmt.Errorf("cannot unpack gox's source; GOX_CACHE chooses another folder: %w", err)
	}
	return dir, nil
}

var carried = sync.OnceValue(func() *source { return newSource(trees) })

type source struct {
	files []file
	hash  string
}

type file struct {
	tree fs.FS
	name string
	size int64
}

func newSource(trees []fs.FS) *source {
	s, hash := &source{}, sha256.New()
	for _, tree := range trees {
		// An embedded file cannot fail to be read.
		_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, _ error) error {
			if !entry.IsDir() {
				content, _ := fs.ReadFile(tree, name)
				fmt.Fprintf(hash, "%s %d\n%s", name, len(content), content)
				s.files = append(s.files, file{tree, name, int64(len(content))})
			}
			return nil
		})
	}
	s.hash = fmt.Sprintf("%x", hash.Sum(nil)[:12])
	return s
}

// unpack writes what a folder in parent lacks, as after a cleaner has been there.
// Each file appears whole, so any number of processes may do so at once.
func (s *source) unpack(parent string) (string, error) {
	dir := filepath.Join(parent, s.hash)
	lacking := slices.DeleteFunc(slices.Clone(s.files), func(f file) bool { return f.isIn(dir) })
	for _, f := range lacking {
		if err := f.write(dir); err != nil && !f.isIn(dir) {
			return "", err
		}
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now) // a read-only cache serves as well
	if len(lacking) > 0 {
		removeUnused(parent, now.Add(-keepFor))
	}
	return dir, nil
}

func (f file) isIn(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, f.name))
	return err == nil && info.Size() == f.size
}

func (f file) write(dir string) error {
	path := filepath.Join(dir, f.name)
	content, err := fs.ReadFile(f.tree, f.name)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	// In the root, where no go:embed pattern takes it up.
	draft, err := os.CreateTemp(dir, ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Chmod(0o444), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func removeUnused(parent string, since time.Time) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		// GOX_CACHE may name a folder that has other things in it.
		_, notOurs := os.Stat(filepath.Join(parent, entry.Name(), "internal", "lang", "ownsource"))
		if info, err := entry.Info(); err == nil && notOurs == nil && len(entry.Name()) == 24 && info.ModTime().Before(since) {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name())) // it is tried again with the next version
		}
	}
}
