package compiled

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// A plan is the packages of one plugin or kernel, with their names.
type plan struct {
	*toolchain
	paths   []string
	units   []*unit            // each after those that it imports
	own     []*modules.Package // those that they import, and gox has
	watches map[string]*modules.Watch

	builtIn func(path string) bool
	known   *registry
	visited map[*modules.Package]*unit // nil for one of own
}

// A unit is a package to compile.
type unit struct {
	*modules.Package
	// identity is the same for the same files, on imports of the same names.
	identity, name string
	usesGox        bool // it or a package beneath it
}

func newPlan(t *toolchain, paths []string, builtIn func(string) bool, known *registry) (*plan, error) {
	p := &plan{toolchain: t, paths: paths, watches: map[string]*modules.Watch{}, builtIn: builtIn, known: known, visited: map[*modules.Package]*unit{}}
	roots, err := t.build.Load(paths...)
	if err != nil {
		return nil, err
	}
	for _, root := range roots { // before any file is read
		p.watches[root.Path] = new(modules.Watch)
		p.watch(p.watches[root.Path], root, map[*modules.Package]bool{})
	}
	for _, root := range roots {
		if _, err := p.visit(root); err != nil {
			return nil, &modules.ImportError{Path: root.Path, Err: err}
		}
	}
	return p, nil
}

// isOwn reports whether the running gox provides a package.
func (p *plan) isOwn(pkg *modules.Package) bool {
	if modules.Within(pkg.Path, ownsource.Module) {
		return p.builtIn(pkg.Path)
	}
	return p.builtIn(pkg.Path) && p.build.CheckBuiltIn(pkg.Path) == nil
}

func (p *plan) watch(w *modules.Watch, pkg *modules.Package, seen map[*modules.Package]bool) {
	if !seen[pkg] && !p.isOwn(pkg) {
		seen[pkg] = true
		w.Add(pkg)
		for _, imported := range pkg.Imports {
			p.watch(w, imported, seen)
		}
	}
}

func (p *plan) visit(pkg *modules.Package) (*unit, error) {
	if u, done := p.visited[pkg]; done {
		return u, nil
	} else if p.visited[pkg] = nil; p.isOwn(pkg) {
		p.own = append(p.own, pkg)
		return nil, nil
	} else if pkg.Err != nil {
		return nil, pkg.Err
	}
	u, hash := &unit{Package: pkg}, sha256.New()
	fmt.Fprintln(hash, pkg.Path, pkg.GoVersion, pkg.Files)
	for _, imported := range pkg.Imports {
		beneath, err := p.visit(imported)
		if err != nil {
			return nil, fmt.Errorf("could not import %s: %w", imported.Path, err)
		} else if beneath != nil {
			fmt.Fprintln(hash, beneath.name)
		}
		u.usesGox = u.usesGox || beneath == nil || beneath.usesGox
	}
	if pkg.Mutable {
		for _, name := range pkg.Files {
			content, err := os.ReadFile(name)
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(hash, "%x", sha256.Sum256(content))
		}
	}
	u.identity = fmt.Sprintf("%.16x", hash.Sum(nil))
	u.name = p.nameOf(u)
	p.visited[pkg], p.units = u, append(p.units, u)
	return u, nil
}

func (p *plan) nameOf(u *unit) string {
	process.Lock()
	defer process.Unlock()
	if name := p.known.names[u.identity]; name != "" {
		return name
	}
	// gox may link any package of its own modules, at another version and without a table.
	_, isLinked := modules.Linked(u.Path)
	isLinked = isLinked || modules.Within(u.Path, ownsource.Module)
	return modules.FreeName(u.Path, func(name string) bool { return !p.known.taken[name] && (name != u.Path || !isLinked) })
}

// changed reports whether a file has been edited since the plan read it.
func (p *plan) changed() bool {
	return slices.ContainsFunc(p.paths, func(path string) bool { return p.watches[path].Changed() })
}

func digest(parts ...any) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}
