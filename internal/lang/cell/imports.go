package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

const module = "github.com/gox-notebook/gox"

// preferred settles names that several built-in packages share.
var preferred = map[string]string{"rand": "math/rand/v2", "template": "text/template", "scanner": "text/scanner"}

// predeclared names a package for each function that needs no qualifier.
var predeclared = map[string]string{"Display": module + "/display"}

// imports is the packages that cells can name. They are kept apart from the
// bindings, so running a cell of imports again cannot cost a variable.
type imports struct {
	engine    engine.Engine
	explicit  map[string]*types.Package
	dotted    []*types.Package
	automatic map[string]string // made on first use
}

func newImports(e engine.Engine) *imports {
	return &imports{engine: e, explicit: map[string]*types.Package{}}
}

// with returns i and a cell's imports together, and the names that the cell gave.
func (i *imports) with(code *Code) (all *imports, own map[string]*types.Package) {
	if len(code.imports) == 0 {
		return i, map[string]*types.Package{}
	}
	all = &imports{i.engine, maps.Clone(i.explicit), slices.Clone(i.dotted), i.automatic}
	own = map[string]*types.Package{}
	for n, spec := range code.imports {
		importPath, pkg := pathOf(spec), code.imported[n]
		name := pkg.Name()
		if slices.Contains(displayPaths, importPath) {
			name = path.Base(importPath)
		}
		if spec.Name != nil {
			name = spec.Name.Name
		}
		switch name {
		case ".":
			all.dotted = append(slices.DeleteFunc(all.dotted, func(p *types.Package) bool { return p == pkg }), pkg)
			fallthrough
		case "_":
			own[name+importPath] = pkg
		default:
			all.explicit[name], own[name] = pkg, pkg
		}
	}
	return all, own
}

// displayPaths are those of package display in gophernotes.
var displayPaths = []string{"display", "github.com/gopherdata/gophernotes"}

func pathOf(spec *ast.ImportSpec) string {
	importPath, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
	return importPath
}

// named returns the package that a name stands for, importing it if need be, or nil.
func (i *imports) named(name string) *types.Package {
	if pkg := i.explicit[name]; pkg != nil {
		return pkg
	}
	if importPath := i.automaticPaths()[name]; importPath != "" {
		pkg, _ := i.engine.Import(importPath) // on failure the name is simply undefined
		return pkg
	}
	return nil
}

// providerOf returns the dot import, or gox's own package, that declares a name, or nil.
func (i *imports) providerOf(name string) *types.Package {
	if !token.IsExported(name) {
		return nil
	}
	for _, pkg := range slices.Backward(i.dotted) {
		if pkg.Scope().Lookup(name) != nil {
			return pkg
		}
	}
	if importPath := predeclared[name]; importPath != "" {
		pkg, _ := i.engine.Import(importPath)
		return pkg
	}
	return nil
}

func (i *imports) automaticPaths() map[string]string {
	if i.automatic != nil {
		return i.automatic
	}
	i.automatic = map[string]string{"unsafe": "unsafe"}
	for _, importPath := range i.engine.Packages() {
		name := path.Base(strings.TrimSuffix(importPath, "/v2"))
		if other := i.automatic[name]; other == "" || len(importPath) < len(other) || strings.HasPrefix(importPath, module) {
			i.automatic[name] = importPath
		}
	}
	maps.Copy(i.automatic, preferred)
	return i.automatic
}
