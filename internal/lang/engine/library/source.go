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
	"os"
	"path/filepath"
	"runtime"

	"github.com/gox-notebook/gox/internal/lang/embedded"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

// pureGoTags are the build tags with which packages leave out their assembly.
var pureGoTags = []string{"purego", "noasm", "safe"}

// A source is a package as it lies on disk.
type source struct {
	modules.Package
	files  []*ast.File
	embeds []*embedded.Variable
	digest [sha256.Size]byte // of all that decides what it does, wherever it lies
}

// loadSource loads a package of the current module or of its dependencies.
func (i *Importer) loadSource(path string) (*library, error) {
	if i.build == nil { // the packages that this one imports share it
		i.build = modules.NewBuild(pureGoTags)
		defer func() { i.build = nil }()
	}
	s, err := readSource(i.FileSet(), i.build, path)
	if err != nil {
		return nil, err
	}
	library, err := i.loadLibrary(path, s.GoVersion, s.files)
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
	library.dir, library.digest = s.Dir, s.digest
	return library, nil
}

func readSource(fset *token.FileSet, b *modules.Build, path string) (*source, error) {
	found, err := b.Find(path)
	if err != nil {
		return nil, err
	}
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
	s, digest := &source{Package: found}, sha256.New()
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

// CheckCurrent implements engine.Engine.
func (i *Importer) CheckCurrent(pkg *types.Package) error {
	var b *modules.Build
	seen := map[*types.Package]bool{}
	for waiting := []*types.Package{pkg}; len(waiting) > 0; waiting = waiting[1:] {
		pkg, library := waiting[0], i.libraries[waiting[0]]
		if seen[pkg] {
			continue
		}
		seen[pkg] = true
		if library == nil || library.dir == "" {
			if err := modules.CheckBuiltIn(pkg.Path()); err != nil {
				return err
			}
			continue
		}
		if b == nil {
			b = modules.NewBuild(pureGoTags)
		}
		switch now, err := readSource(token.NewFileSet(), b, pkg.Path()); {
		case err != nil && !b.Mentions(pkg.Path()):
			continue // go build has no version of it, as after leaving its module
		case err != nil:
			return err
		case now.digest != library.digest:
			return fmt.Errorf("%s has changed since this session loaded it from %s; restart to load it again, "+
				"or leave out this import to go on with the old code", pkg.Path(), library.dir)
		}
		waiting = append(waiting, pkg.Imports()...)
	}
	return nil
}
