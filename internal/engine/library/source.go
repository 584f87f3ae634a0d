package library

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/types"
	"path/filepath"

	"github.com/gox-notebook/gox/internal/modules"
)

// pureGoTags are the build tags with which packages leave out their assembly.
var pureGoTags = []string{"purego", "noasm", "safe"}

// importSource loads a package of the current module or of its dependencies.
func (i *Importer) importSource(path string) (*types.Package, error) {
	found, err := modules.Find(path)
	if err != nil {
		return nil, err
	}
	buildContext := build.Default
	buildContext.CgoEnabled, buildContext.BuildTags = false, pureGoTags
	listing, err := buildContext.ImportDir(found.Dir, 0)
	if _, empty := errors.AsType[*build.NoGoError](err); empty && len(listing.IgnoredGoFiles) > 0 {
		return nil, errors.New("it needs cgo, or another system: none of its files is pure Go for this one")
	} else if err != nil {
		return nil, err
	}
	if listing.Name == "main" {
		return nil, errors.New("it is a program, not a package")
	}
	var files []*ast.File
	for _, name := range listing.GoFiles {
		file, err := parser.ParseFile(i.FileSet(), filepath.Join(found.Dir, name), nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		if err := i.refuseAssembly(file); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	embedded, err := i.options.Embed(listing, files)
	if err != nil {
		return nil, err
	}
	if embedded != nil {
		files = append(files, embedded)
	}
	library, err := i.loadLibrary(path, found.GoVersion, files)
	if err != nil {
		return nil, err
	}
	i.libraries[library.unit.Package] = library
	return library.unit.Package, nil
}

func (i *Importer) refuseAssembly(file *ast.File) error {
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && f.Body == nil {
			return fmt.Errorf("%v: %s is written in assembly or linked by name, and only Go can be interpreted",
				i.FileSet().Position(f.Pos()), f.Name.Name)
		}
	}
	return nil
}
