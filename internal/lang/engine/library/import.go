package library

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// Options are what an Importer needs from its engine.
type Options struct {
	FileSet *token.FileSet
	Catalog Catalog
	Methods engine.MethodLister
	Link    func(*engine.Unit) (*engine.Program, error)
}

// An Importer loads packages for one engine.
type Importer struct {
	options Options
	Types   *TypeTable

	bound        map[string]*Package
	imported     map[string]*types.Package
	importing    map[string]bool
	libraries    map[*types.Package]*library // by the package that users import
	sources      map[string]*library         // the last that was interpreted, by path
	roots        map[string]*root            // of the cells' imports that are not built in, by path
	outlines     map[string]*outlined        // by name
	hasExplained bool                        // why they are interpreted
}

// NewImporter returns an importer that has loaded nothing.
func NewImporter(options Options) *Importer {
	i := &Importer{options: options, bound: map[string]*Package{}, imported: map[string]*types.Package{}, importing: map[string]bool{}, libraries: map[*types.Package]*library{}}
	i.sources, i.roots, i.outlines = map[string]*library{}, map[string]*root{}, map[string]*outlined{}
	i.Types = &TypeTable{importer: i, packages: map[string]*types.Package{}, described: maps.Clone(predeclared)}
	return i
}

// A library is a package that is interpreted: a third party's, or the generic
// part of a compiled one.
type library struct {
	unit        *engine.Unit
	program     *engine.Program
	initialised bool
	ready       bool // so are the packages that it imports
	// Of a third party's: where it lies and, if it is interpreted, what from.
	dir     string
	digest  [sha256.Size]byte
	imports map[string]*types.Package
	// embedded has the variables that go:embed filled, which no initialiser would fill again.
	embedded []*engine.Slot
}

// Unit returns the interpreted part of an imported package, or nil.
func (i *Importer) Unit(imported *types.Package) *engine.Unit {
	if library := i.libraries[imported]; library != nil {
		return library.unit
	}
	return nil
}

// Initialiser returns a func that runs the initialisers of the interpreted
// packages that pkg imports, each until it has once finished.
func (i *Importer) Initialiser(pkg *types.Package) func() {
	var libraries []*library
	for _, imported := range pkg.Imports() {
		if library := i.libraries[imported]; library != nil {
			libraries = append(libraries, library)
		}
	}
	return func() {
		for _, l := range libraries {
			if shadow := engine.ShadowOf(callctx.Current()); shadow != nil {
				if !l.initialised && shadow.First(l) {
					l.program.Init()
				}
				continue
			}
			if !l.initialised {
				l.program.Init()
			} else if !l.ready {
				l.program.InitLibraries()
			}
			l.initialised, l.ready = true, true
		}
	}
}

// Restart implements engine.Engine.
func (i *Importer) Restart(dirty func(variable reflect.Value) bool) {
	for pkg, l := range i.libraries {
		l.ready = false
		if l.dir != "" && i.Types.IsCompiled(pkg) { // its initialisers cannot run twice
			if slices.ContainsFunc(slices.Collect(maps.Values(i.bound[pkg.Path()].Vars)), func(v reflect.Value) bool { return dirty(v.Elem()) }) {
				compiled.Forget(pkg.Path())
			}
			continue
		}
		var variables []*engine.Slot
		for object, slot := range l.unit.Slots {
			if _, ok := object.(*types.Var); ok && slot.Get() != nil && !slices.Contains(l.embedded, slot) {
				variables = append(variables, slot)
			}
		}
		if slices.ContainsFunc(variables, func(slot *engine.Slot) bool { return dirty(slot.Variable()) }) {
			l.initialised = false
			for _, slot := range variables {
				slot.Set(reflect.New(slot.Variable().Type()).Interface())
			}
		}
	}
}

// IsCompiled implements engine.Engine.
func (i *Importer) IsCompiled(pkg *types.Package) bool { return i.Types.IsCompiled(pkg) }

// LibrarySlots implements engine.Engine.
func (i *Importer) LibrarySlots() (slots []*engine.Slot) {
	for _, l := range i.libraries {
		slots = slices.AppendSeq(slots, maps.Values(l.unit.Slots))
	}
	return slots
}

// FileSet implements engine.Engine.
func (i *Importer) FileSet() *token.FileSet { return i.options.FileSet }

// Packages implements engine.Engine.
func (i *Importer) Packages() []string { return i.options.Catalog.Paths() }

// Bound returns a compiled package's bindings, or nil.
func (i *Importer) Bound(path string) *Package {
	if path == SupportPath {
		return Support()
	}
	bound, known := i.bound[path]
	if !known {
		bound = i.options.Catalog.Lookup(path)
		i.bound[path] = bound
	}
	return bound
}

// Import implements engine.Engine.
func (i *Importer) Import(path string) (pkg *types.Package, err error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if pkg := i.imported[path]; pkg != nil {
		return pkg, nil
	}
	if i.importing[path] {
		return nil, fmt.Errorf("import cycle through %s", path)
	}
	i.importing[path] = true
	defer delete(i.importing, path)
	defer engine.AsError(&err)

	var l *library
	switch bound := i.Bound(path); {
	case bound == nil:
		return nil, fmt.Errorf("%s has not been imported", path)
	case len(bound.Types)+len(bound.Funcs) == 0 && genericsOf(path) != "":
		l, err = i.loadText(path, genericsOf(path))
	default:
		return i.importCompiled(bound)
	}
	if err != nil {
		return nil, err
	}
	pkg = l.unit.Package
	i.imported[path], i.libraries[pkg] = pkg, l
	return pkg, nil
}

func (i *Importer) loadText(path, source string) (*library, error) {
	file, err := parser.ParseFile(i.FileSet(), path+".go", source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	return i.loadLibrary(path, "", []*ast.File{file}, i)
}

// importCompiled declares a compiled package. Generics cannot be compiled ahead
// of their type arguments, so they are interpreted and added to it.
func (i *Importer) importCompiled(bound *Package) (*types.Package, error) {
	pkg := i.Types.declare(bound)
	i.imported[bound.Path] = pkg
	source := genericsOf(bound.Path)
	if source == "" {
		return pkg, nil
	}
	library, err := i.loadText(bound.Path, source)
	if err != nil {
		delete(i.imported, bound.Path)
		return nil, err
	}
	i.libraries[pkg] = library
	scope := library.unit.Package.Scope()
	for _, name := range scope.Names() {
		if object := scope.Lookup(name); object.Exported() {
			pkg.Scope().Insert(object)
		}
	}
	if bound.Path == "iter" {
		for _, rt := range commonIterators {
			i.Types.describe(rt)
		}
	}
	return pkg, nil
}

// generics has the generic parts of the compiled standard library, a file for
// each package. They lean on the compiled package and on package support.
//
//go:embed generics/*.go.txt
var generics embed.FS

func genericsOf(path string) string {
	source, _ := generics.ReadFile("generics/" + strings.ReplaceAll(path, "/", "_") + ".go.txt") // most packages have none
	return string(source)
}

// loadLibrary checks and links a package's source.
func (i *Importer) loadLibrary(path, goVersion string, files []*ast.File, importer types.Importer) (*library, error) {
	info := engine.NewInfo()
	config := types.Config{Importer: importer, Sizes: engine.Sizes, GoVersion: goVersion}
	pkg, err := config.Check(path, i.FileSet(), files, info)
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
	program, err := i.options.Link(unit)
	if err != nil {
		return nil, err
	}
	program.Install()
	return &library{unit: unit, program: program}, nil
}
