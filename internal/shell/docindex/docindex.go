// Package docindex holds the declarations and doc comments of the standard
// library and of gox's public packages. Compiled packages reach a session
// through reflection, which knows neither parameter names nor comments.
//
// Each index is a zip archive with one JSON file per package, so a look-up
// decodes only the package that it needs, and start-up decodes nothing.
package docindex

import (
	"archive/zip"
	_ "embed"
	"encoding/json"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/shell/docindex/entries"
)

//go:generate go run ./gen

var (
	//go:embed std.zip
	stdArchive string
	//go:embed gox.zip
	goxArchive string
)

// Builtin is the path under which predeclared names, such as append, are found.
const Builtin = "builtin"

// An Entry documents one name.
type Entry = entries.Entry

var archives = sync.OnceValue(func() []*zip.Reader {
	return lists.Map([]string{stdArchive, goxArchive}, func(data string) *zip.Reader {
		reader, err := zip.NewReader(strings.NewReader(data), int64(len(data)))
		if err != nil {
			panic("docindex: damaged archive; run go generate: " + err.Error())
		}
		return reader
	})
})

// latest is the package decoded last. Look-ups come in runs on one package,
// and keeping more would show as growth in a session's Go heap.
var latest struct {
	sync.Mutex
	path    string
	entries map[string]Entry
}

// Lookup finds a name in the package with the given import path. A method or
// field is "Type.Name", and the package itself is "".
func Lookup(path, name string) (entry Entry, found bool) { return LookupIn("", path, name) }

// LookupIn is Lookup for a package that is not built in, unless dir, the folder of its source, is "".
func LookupIn(dir, path, name string) (entry Entry, found bool) {
	latest.Lock()
	defer latest.Unlock()
	if latest.path != dir+path {
		all := decode(path)
		if dir != "" {
			all = read(dir, path)
		}
		if all == nil {
			return Entry{}, false
		}
		latest.path, latest.entries = dir+path, all
	}
	entry, found = latest.entries[name]
	return entry, found
}

// read does what it can with files that are being edited.
func read(dir, path string) map[string]Entry {
	context, fset := build.Default, token.NewFileSet()
	context.CgoEnabled = true
	listing, _ := context.ImportDir(dir, 0)
	var files []*ast.File
	for _, name := range slices.Concat(listing.GoFiles, listing.CgoFiles) {
		if file, err := parser.ParseFile(fset, filepath.Join(dir, name), nil, parser.ParseComments|parser.SkipObjectResolution); err == nil {
			files = append(files, file)
		}
	}
	return entries.Read(fset, files, modules.PathOf(path))
}

func decode(path string) map[string]Entry {
	for _, archive := range archives() {
		var all map[string]Entry
		if data, err := fs.ReadFile(archive, path+".json"); err == nil && json.Unmarshal(data, &all) == nil {
			return all
		}
	}
	return nil
}
