package ixgo

import (
	"embed"
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"slices"
	"strings"

	"github.com/goplus/ixgo"

	"github.com/gox-notebook/gox/internal/engine"
	_ "github.com/gox-notebook/gox/internal/engine/ixgo/bind" // registers the compiled packages
)

// A library is a package that is interpreted: a third party's, or the generic
// part of a compiled one.
type library struct {
	unit        *engine.Unit
	program     engine.Program
	initialised bool
}

// initialise runs the package's initialisers, again if they did not finish.
func (l *library) initialise() {
	if !l.initialised {
		l.program.Init()
		l.initialised = true
	}
}

func (e *Engine) librariesOf(importer *types.Package) []*library {
	var libraries []*library
	for _, imported := range importer.Imports() {
		if library := e.libraries[imported]; library != nil {
			libraries = append(libraries, library)
		}
	}
	return libraries
}

// Packages implements engine.Engine.
func (e *Engine) Packages() []string {
	return slices.DeleteFunc(ixgo.PackageList(), func(path string) bool {
		return strings.HasPrefix(path, "gox/") || strings.HasPrefix(path, "github.com/goplus/") || strings.Contains(path, "internal")
	})
}

// Import implements engine.Engine.
func (e *Engine) Import(path string) (pkg *types.Package, err error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if pkg := e.imported[path]; pkg != nil {
		return pkg, nil
	}
	if e.importing[path] {
		return nil, fmt.Errorf("import cycle through %s", path)
	}
	e.importing[path] = true
	defer delete(e.importing, path)
	defer asError(&err)

	switch bound, ok := ixgo.LookupPackage(path); {
	case !ok:
		pkg, err = e.importSource(path)
	case bound.Source != "":
		pkg, err = e.importText(path, bound.Source)
	default:
		return e.importCompiled(bound)
	}
	if err == nil {
		e.imported[path] = pkg
	}
	return pkg, err
}

func (e *Engine) importText(path, source string) (*types.Package, error) {
	file, err := parser.ParseFile(e.fset, path+".go", source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	library, err := e.loadLibrary(path, "", []*ast.File{file})
	if err != nil {
		return nil, err
	}
	e.libraries[library.unit.Package] = library
	return library.unit.Package, nil
}

// importCompiled declares a compiled package. Generics cannot be compiled ahead
// of their type arguments, so they are interpreted and added to it.
func (e *Engine) importCompiled(bound *ixgo.Package) (*types.Package, error) {
	pkg := e.types.declare(bound)
	e.imported[bound.Path] = pkg
	files, err := e.genericsOf(bound.Path)
	if err != nil || len(files) == 0 {
		return pkg, err
	}
	library, err := e.loadLibrary(bound.Path, "", files)
	if err != nil {
		delete(e.imported, bound.Path)
		return nil, err
	}
	e.libraries[pkg] = library
	scope := library.unit.Package.Scope()
	for _, name := range scope.Names() {
		if object := scope.Lookup(name); object.Exported() {
			pkg.Scope().Insert(object)
		}
	}
	if bound.Path == "iter" {
		for _, rt := range commonIterators {
			e.types.describe(rt)
		}
	}
	return pkg, nil
}

// generics has the generic parts of the compiled standard library, a file for
// each package. They lean on the compiled package and on package support.
//
//go:embed generics/*.go.txt
var generics embed.FS

func (e *Engine) genericsOf(path string) ([]*ast.File, error) {
	source, err := generics.ReadFile("generics/" + strings.ReplaceAll(path, "/", "_") + ".go.txt")
	if err != nil {
		return nil, nil // most packages have none
	}
	file, err := parser.ParseFile(e.fset, path+".go", source, parser.SkipObjectResolution)
	return []*ast.File{file}, err
}

// loadLibrary checks and links a package's source.
func (e *Engine) loadLibrary(path, goVersion string, files []*ast.File) (*library, error) {
	info := engine.NewInfo()
	config := types.Config{Importer: e, Sizes: sizes, GoVersion: goVersion}
	pkg, err := config.Check(path, e.fset, files, info)
	if err != nil {
		return nil, err
	}
	unit := &engine.Unit{Package: pkg, Files: files, Info: info, Slots: map[types.Object]*engine.Slot{}}
	for _, name := range pkg.Scope().Names() {
		if v, ok := pkg.Scope().Lookup(name).(*types.Var); ok {
			unit.Slots[v] = new(engine.Slot)
		}
	}
	for _, file := range files {
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if ok && f.Body != nil && f.Recv == nil && f.Type.TypeParams == nil && f.Name.Name != "init" {
				unit.Slots[info.Defs[f.Name]] = new(engine.Slot)
			}
		}
	}
	program, err := e.Link(unit)
	if err != nil {
		return nil, err
	}
	program.Install()
	return &library{unit: unit, program: program}, nil
}
