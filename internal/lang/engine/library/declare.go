package library

import (
	"go/ast"
	"go/parser"
	"go/types"
	"path/filepath"

	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

// Declare implements engine.Engine.
func (i *Importer) Declare(paths []string) types.Importer {
	if !modules.HasGo() {
		return i.Resolve(paths)
	}
	b := modules.NewBuild(nil)
	var declare importerFunc
	declare = func(path string) (*types.Package, error) {
		if i.isBuiltIn(path) || i.imported[path] != nil {
			return i.Import(path)
		} else if err := b.Check(path); err != nil {
			return nil, err
		}
		found, err := b.Load(path)
		if err != nil {
			return nil, err
		} else if found[0].Err != nil {
			return nil, found[0].Err
		}
		var files []*ast.File
		for _, name := range found[0].Files {
			if filepath.Ext(name) == ".go" && filepath.Dir(name) == found[0].Dir {
				file, err := parser.ParseFile(i.FileSet(), name, nil, parser.SkipObjectResolution)
				if err != nil {
					return nil, err
				}
				files = append(files, file)
			}
		}
		// What is wrong within the package is for the compiler to say.
		config := types.Config{Importer: declare, Sizes: engine.Sizes, IgnoreFuncBodies: true, FakeImportC: true, Error: func(error) {}}
		i.imported[path], _ = config.Check(path, i.FileSet(), files, nil)
		return i.imported[path], nil
	}
	return declare
}
