package library

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/embedded"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

// pureGoTags are the build tags with which packages leave out their assembly.
var pureGoTags = []string{"purego", "noasm", "safe"}

// A source is a package as it lies on disk.
type source struct {
	*modules.Package
	imports []string
	files   []*ast.File
	embeds  []*embedded.Variable
	digest  [sha256.Size]byte // of all that decides what it does, wherever it lies
}

// loadSource interprets a package of the current module or of its dependencies. The one that
// was loaded last serves if neither it nor a package beneath it has changed. It adds to watches.
func (r *resolution) loadSource(path string, watches map[*modules.Watch]bool) (*types.Package, error) {
	found, err := r.build().Find(path)
	if err != nil {
		return nil, err
	}
	watch := new(modules.Watch)
	watch.Add(found)
	watches[watch] = true
	s, err := readSource(token.NewFileSet(), r.build(), found)
	if err != nil {
		return nil, err
	}
	imports := map[string]*types.Package{}
	for _, path := range s.imports {
		beneath, err := r.find(path)
		if err != nil {
			return nil, fmt.Errorf("could not import %s: %w", path, err)
		}
		imports[path] = beneath.pkg
		maps.Copy(watches, beneath.watches)
	}
	if last := r.sources[path]; last != nil && last.digest == s.digest && maps.Equal(last.imports, imports) {
		return last.unit.Package, nil
	}
	if s, err = readSource(r.FileSet(), r.build(), found); err != nil {
		return nil, err
	}
	name := modules.FreeName(path, func(name string) bool { return r.imported[name] == nil && compiled.Reserve(name) })
	library, err := r.loadLibrary(name, s.GoVersion, s.files, importerFunc(func(path string) (*types.Package, error) { return imports[path], nil }))
	if err != nil {
		return nil, err
	}
	unit := library.unit
	for _, e := range s.embeds {
		object := unit.Info.Defs[e.Name]
		value, err := e.Value(object.Type())
		if err != nil {
			return nil, err
		}
		if slot := unit.Slots[object]; slot != nil { // none for _
			slot.Define(value)
			library.embedded = append(library.embedded, slot)
		}
	}
	library.dir, library.digest, library.imports = s.Dir, s.digest, imports
	r.imported[name], r.libraries[unit.Package], r.sources[path] = unit.Package, library, library
	return unit.Package, nil
}

func readSource(fset *token.FileSet, b *modules.Build, found *modules.Package) (*source, error) {
	context := build.Default
	context.GOOS, context.GOARCH = runtime.GOOS, runtime.GOARCH
	context.CgoEnabled, context.BuildTags = false, b.Tags
	listing, err := context.ImportDir(found.Dir, 0)
	if _, empty := errors.AsType[*build.NoGoError](err); empty && len(listing.IgnoredGoFiles) > 0 {
		return nil, errors.New("it needs cgo, or another system: none of its files is pure Go for this one")
	} else if err != nil {
		return nil, err
	}
	if listing.Name == "main" {
		return nil, errors.New("it is a program, not a package")
	}
	s, digest := &source{Package: found, imports: listing.Imports}, sha256.New()
	fmt.Fprintln(digest, found.GoVersion)
	for _, name := range listing.GoFiles {
		text, err := s.addFile(fset, filepath.Join(found.Dir, name))
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(digest, "%s %d %s", name, len(text), text)
	}
	for _, e := range s.embeds {
		fmt.Fprint(digest, e.Files)
	}
	digest.Sum(s.digest[:0])
	return s, nil
}

func (s *source) addFile(fset *token.FileSet, name string) (text []byte, err error) {
	if text, err = os.ReadFile(name); err != nil {
		return nil, err
	}
	file, err := parser.ParseFile(fset, name, text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var top []*ast.GenDecl
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && f.Body == nil {
			return nil, fmt.Errorf("%v: %s is written in assembly or linked by name, and only Go can be interpreted", fset.Position(f.Pos()), f.Name.Name)
		} else if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.VAR {
			top = append(top, group)
		}
	}
	variables, err := embedded.Find(fset, file.FileStart, string(text), top)
	if err != nil {
		return nil, err
	}
	for _, v := range variables {
		if err := v.Read(s.Dir); err != nil {
			return nil, err
		}
	}
	s.files, s.embeds = append(s.files, file), append(s.embeds, variables...)
	return text, nil
}
