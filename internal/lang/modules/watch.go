package modules

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Watch tells, without the go command, whether packages' files may have changed.
// The zero Watch has none.
type Watch struct {
	stamps map[*Package][sha256.Size]byte
}

// Add notes how a package's files are now, if they can change.
func (w *Watch) Add(p *Package) {
	if w.stamps == nil {
		w.stamps = map[*Package][sha256.Size]byte{}
	}
	if p.Mutable {
		w.stamps[&Package{Dir: p.Dir, Files: p.Files}] = stamp(p)
	}
}

// Changed reports whether a file has come, gone or been written since.
func (w *Watch) Changed() bool {
	for p, before := range w.stamps {
		if stamp(p) != before {
			return true
		}
	}
	return false
}

// sourceEndings are those of the files that can join a package.
var sourceEndings = strings.Fields(".go .s .S .c .cc .cpp .cxx .h .hh .hpp .m .syso")

func stamp(p *Package) (sum [sha256.Size]byte) {
	dirs, hash := map[string]bool{p.Dir: true}, sha256.New()
	for _, name := range p.Files {
		dirs[filepath.Dir(name)] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		entries, _ := os.ReadDir(dir) // one that is gone has none
		for _, entry := range entries {
			name := filepath.Join(dir, entry.Name())
			isSource := slices.Contains(sourceEndings, filepath.Ext(name)) && !strings.HasSuffix(name, "_test.go")
			if !isSource && dir == p.Dir && !slices.Contains(p.Files, name) {
				continue // such as the notebook itself
			}
			if info, err := os.Stat(name); err == nil {
				fmt.Fprintln(hash, name, info.Size(), info.ModTime().UnixNano())
			}
		}
	}
	hash.Sum(sum[:0])
	return sum
}
