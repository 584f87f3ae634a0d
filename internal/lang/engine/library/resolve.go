package library

import (
	"errors"
	"fmt"
	"go/types"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

// A resolution gives import paths their meaning at one moment.
type resolution struct {
	*Importer
	build    func() *modules.Build // for what is interpreted
	foreign  []string              // the paths that were to be compiled
	compiled *compiled.Set
	failure  error // to compile

	found map[string]*root
}

// A root is what an import path has led to.
type root struct {
	pkg     *types.Package // nil while it is being loaded
	module  string         // the folder of the one that it was found from
	watches map[*modules.Watch]bool
}

// Resolve implements engine.Engine.
func (i *Importer) Resolve(paths []string) types.Importer {
	r := &resolution{Importer: i, compiled: new(compiled.Set), found: map[string]*root{}}
	r.build = sync.OnceValue(func() *modules.Build { return modules.NewBuild(pureGoTags, "CGO_ENABLED=0") })
	r.foreign = lists.Filter(paths, func(path string) bool {
		if i.isBuiltIn(path) {
			return r.checkBuiltIn(path) != nil
		}
		return r.build().Check(path) == nil
	})
	if len(r.foreign) > 0 && compiled.Wanted() {
		if set, err := compiled.Load(r.foreign, i.isBuiltIn); err != nil {
			r.failure = err
		} else {
			r.compiled = set
		}
	}
	return r
}

func (i *Importer) isBuiltIn(path string) bool {
	return path == "unsafe" || slices.Contains(i.options.Catalog.Paths(), path)
}

func (r *resolution) checkBuiltIn(path string) error {
	if _, isLinked := modules.Linked(path); !isLinked {
		return nil
	}
	return r.build().CheckBuiltIn(path)
}

// Import returns the package of one of the paths that were resolved.
func (r *resolution) Import(path string) (_ *types.Package, err error) {
	defer engine.AsError(&err)
	outlines := len(r.outlines)
	found, err := r.find(path)
	if len(r.outlines) > outlines {
		debug.FreeOSMemory() // listing and checking them leaves more garbage than the session has heap
	}
	if before := r.roots[path]; err != nil && before != nil && !r.build().Mentions(path) {
		return before.pkg, nil // go build has no version of it, as after leaving its module
	}
	why := r.compiled.Unavailable
	switch {
	case err != nil && why != nil && r.mayCompile(path):
		return nil, fmt.Errorf("%w. It is not compiled because %w; for a kernel that has it, run: %%rebuild %s", err, why, path)
	case err != nil:
		return nil, err
	case r.isBuiltIn(found.pkg.Path()):
		return found.pkg, nil
	case why != nil && !r.hasExplained && r.compiled.Loaded[path] == nil:
		r.hasExplained = true
		fmt.Fprintf(os.Stderr, "note: %s is interpreted, because %v; %%rebuild makes a kernel that runs it at full speed\n", path, why)
	}
	if w := r.compiled.Watch[path]; w != nil {
		found.watches[w] = true
	}
	found.module, r.roots[path] = r.build().Dir, found
	return found.pkg, nil
}

// mayCompile reports whether a package that cannot be interpreted is at least there.
func (r *resolution) mayCompile(path string) bool {
	_, err := r.build().Find(path)
	return err == nil
}

func (r *resolution) find(path string) (_ *root, err error) {
	if found := r.found[path]; found != nil && found.pkg == nil {
		return nil, fmt.Errorf("import cycle through %s", path)
	} else if found != nil {
		return found, nil
	}
	found := &root{watches: map[*modules.Watch]bool{}}
	r.found[path] = found
	switch loaded := r.compiled.Loaded[path]; {
	case loaded != nil:
		found.pkg = r.loadOutline(loaded, func(string) bool { return true })
	case r.failure != nil && slices.Contains(r.foreign, path):
		err = r.failure
		if one, ok := errors.AsType[*modules.ImportError](err); ok && one.Path == path {
			err = one.Err
		}
	case r.isBuiltIn(path):
		if err = r.checkBuiltIn(path); err == nil {
			found.pkg, err = r.Importer.Import(path)
		}
	default:
		found.pkg, err = r.loadSource(path, found.watches)
	}
	if err != nil {
		delete(r.found, path)
	}
	return found, err
}

// Edited implements engine.Engine.
func (i *Importer) Edited() (paths []string) {
	module := sync.OnceValue(func() string { return modules.RootOf(".").Dir })
	for path, root := range i.roots {
		if root.module == module() && slices.ContainsFunc(slices.Collect(maps.Keys(root.watches)), (*modules.Watch).Changed) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Dir implements engine.Engine.
func (i *Importer) Dir(pkg *types.Package) string {
	if library := i.libraries[pkg]; library != nil {
		return library.dir
	}
	return ""
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }
