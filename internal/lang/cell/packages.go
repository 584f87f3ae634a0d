package cell

import (
	"go/ast"
	"go/types"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

// packages is what the session's import paths stand for. A package that is
// loaded again takes the old one's place, as a definition does.
type packages struct {
	current map[string]*types.Package // by path
	broken  map[*types.Package]error  // why its files no longer compile
	// uninitialised are blank imports for each unit, until one has run.
	uninitialised map[string]*types.Package
	warnings      []string
}

func newPackages() packages {
	return packages{current: map[string]*types.Package{}, broken: map[*types.Package]error{}, uninitialised: map[string]*types.Package{}}
}

// loadPackages loads the packages that were edited, and those that a cell imports. That can
// take minutes and runs their initialisers, so it holds the lock only to change the scope.
func (s *Scope) loadPackages(code *Code) error {
	if len(s.packages.current) > 0 && lex.HasGo(code.source.Text) {
		s.reloadEdited()
	}
	if len(code.imports) == 0 {
		return nil
	}
	paths := lists.Map(code.imports, pathOf)
	for i, path := range paths {
		if slices.Contains(displayPaths, path) {
			paths[i] = module + "/display"
		} else if strings.HasPrefix(path, "github.com/janpfeifer/gonb/gonbui") {
			return s.cannotImport(code.imports[i], "it works only in GoNB; package display shows HTML, Markdown, images and plots, as in Display(display.HTML(text))")
		}
	}
	importer := s.engine.Resolve(paths)
	s.mu.Lock()
	defer s.mu.Unlock()
	code.imported = nil
	loaded := map[string]*types.Package{}
	for i, path := range paths {
		pkg, err := importer.Import(path)
		if err != nil {
			return s.cannotImport(code.imports[i], err)
		}
		code.imported, loaded[path] = append(code.imported, pkg), pkg
	}
	s.replacePackages(loaded)
	return nil
}

func (s *Scope) cannotImport(spec *ast.ImportSpec, why any) error {
	return errorAt(s.engine.FileSet().Position(spec.Path.Pos()), "cannot import %q: %v", pathOf(spec), why)
}

func (s *Scope) reloadEdited() {
	s.mu.Lock()
	paths := lists.Filter(s.engine.Edited(), func(path string) bool { return s.packages.current[path] != nil })
	s.mu.Unlock()
	if len(paths) == 0 || s.reload(paths) {
		return
	}
	for _, path := range paths { // the fault of one need not be the others'
		s.reload([]string{path})
	}
}

// reload reports whether it has settled all of the paths. One that is alone is settled if it fails too.
func (s *Scope) reload(paths []string) bool {
	importer := s.engine.Resolve(paths)
	s.mu.Lock()
	defer s.mu.Unlock()
	loaded := map[string]*types.Package{}
	for _, path := range paths {
		pkg, err := importer.Import(path)
		if err == nil {
			loaded[path] = pkg
		} else if len(paths) > 1 {
			continue
		} else {
			s.markBroken(s.packages.current[path], &brokenError{path, err})
		}
	}
	s.replacePackages(loaded)
	return len(paths) == 1 || len(loaded) == len(paths)
}

type brokenError struct {
	path string
	err  error
}

func (b *brokenError) Error() string { return b.path + " no longer compiles: " + b.err.Error() }

// markBroken keeps cells and functions from running a package's old code in the belief that it is the new.
func (s *Scope) markBroken(pkg *types.Package, why error) {
	if s.packages.broken[pkg] == nil {
		s.packages.warnings = append(s.packages.warnings, why.Error())
	}
	s.packages.broken[pkg] = why
	for _, d := range s.declarations {
		if d.callable() && slices.Contains(slices.Collect(maps.Values(d.imports)), pkg) {
			s.markStale(d, why)
			delete(s.newlyStale, d)
		}
	}
}

// refuseBroken returns an error if a cell uses a package that no longer compiles.
func (k *check) refuseBroken() error {
	if len(k.scope.packages.broken) == 0 || k.code.file == nil {
		return nil
	}
	for id, object := range k.info.Uses {
		if why := k.scope.packages.broken[object.Pkg()]; why != nil && k.scope.engine.FileSet().File(id.Pos()) == k.code.file {
			k.scope.packages.warnings = nil
			return errorAt(k.code.source.Position(0), "%v", why)
		}
	}
	return nil
}

// replacePackages makes packages current, and compiles again the declarations that use those which they replace.
func (s *Scope) replacePackages(loaded map[string]*types.Package) {
	successors := map[*types.Package]*types.Package{}
	for path, pkg := range loaded {
		old := s.packages.current[path]
		if old != nil && (old != pkg || s.packages.broken[old] != nil) {
			successors[old], s.packages.uninitialised["_"+path] = pkg, pkg
			delete(s.packages.broken, old)
		}
		if old != nil || !modules.IsStandard(path) || s.engine.Dir(pkg) != "" {
			s.packages.current[path] = pkg
		}
	}
	if len(successors) == 0 {
		return
	}
	var outdated []*declaration
	for name, d := range s.declarations {
		if name == d.names[0] && d.follow(successors, s.imports.dotted) {
			outdated = append(outdated, d)
		}
	}
	for name, pkg := range s.imports.explicit {
		if successors[pkg] != nil {
			s.imports.explicit[name] = successors[pkg]
		}
	}
	for i, pkg := range s.imports.dotted {
		if successors[pkg] != nil {
			s.imports.dotted[i] = successors[pkg]
		}
	}
	if len(outdated) > 0 {
		s.recompile(outdated)
		s.refresh()
	}
}

// follow moves d to the successors of the packages that it uses, and reports whether there were any.
func (d *declaration) follow(successors map[*types.Package]*types.Package, dotted []*types.Package) (moved bool) {
	names := map[string]bool{}
	for name, pkg := range d.imports {
		if successors[pkg] != nil {
			d.imports[name], names[name] = successors[pkg], true
		}
	}
	for _, pkg := range dotted {
		for name := range d.mentions {
			if next := successors[pkg]; next != nil && ast.IsExported(name) && (pkg.Scope().Lookup(name) != nil || next.Scope().Lookup(name) != nil) {
				names[name] = true
			}
		}
	}
	if len(names) == 0 {
		return false
	}
	for node := range ast.Preorder(d.node) {
		if id, ok := node.(*ast.Ident); ok && names[id.Name] && d.inHeader(id.Pos()) {
			d.headerReloaded = d.headerReloaded || isNew(successors, d.imports[id.Name])
		}
	}
	return true
}

// isNew is false for a package that is its own successor, as when an edit has been undone.
func isNew(successors map[*types.Package]*types.Package, pkg *types.Package) bool {
	return pkg == nil || successors[pkg] != pkg
}
