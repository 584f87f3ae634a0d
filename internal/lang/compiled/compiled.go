// Package compiled builds other modules' packages with the Go toolchain, and brings them
// into the process: as a plugin where Go has them, or else in a kernel that it builds.
//
// The go command compiles them in the user's module, so they are what "go build" makes.
// gox stands between it and the compiler, as its -toolexec, to make three changes:
//   - A package gets a table of its names: see package outline.
//   - It is compiled against the gox and the standard library that are running.
//   - If the process has other code under its path, it gets the name "PATH~N". That is
//     how a second version of a module, or of an edited package, is loaded.
//
// Invariants:
//   - A name stands for one package, on one set of imports, for the life of the process.
//   - A package is initialised once, however many plugins have it.
//   - A file in the cache is whole, and named for all that went into it.
package compiled

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

// A Package is one that is in the process.
type Package struct {
	Name  string // its path, as the linker and package reflect know it
	Dir   string
	Table []any
}

// A registry is what a process has.
type registry struct {
	names  map[string]string // by identity
	taken  map[string]bool
	tables map[string][]any // by name, once initialised
}

func newRegistry() registry {
	return registry{map[string]string{}, map[string]bool{}, map[string][]any{}}
}

var process = struct {
	sync.Mutex
	registry
	asked    []string   // for, by any import
	spoiled  error      // why no more plugins may be opened
	loading  sync.Mutex // held until the initialisers have returned
	harmless map[string]bool
}{registry: newRegistry(), harmless: map[string]bool{}}

// Add is for the generated code of a plugin or a kernel. Each entry is an identity, a name and a table.
func Add(entries [][3]any) {
	process.Lock()
	defer process.Unlock()
	for _, entry := range entries {
		name := entry[1].(string)
		process.names[entry[0].(string)], process.taken[name], process.tables[name] = name, true, entry[2].([]any)
	}
}

// Reserve keeps a name for an interpreted package, unless a compiled one has it.
func Reserve(name string) bool {
	process.Lock()
	defer process.Unlock()
	process.taken[name] = true
	return process.tables[name] == nil
}

// Forget has a package loaded anew, with those above it, when it is next imported.
func Forget(name string) {
	process.Lock()
	defer process.Unlock()
	maps.DeleteFunc(process.names, func(_, known string) bool { return known == name })
}

// An Unavailable says why this process cannot compile packages, which are not at fault.
type Unavailable struct{ Reason string }

func (u *Unavailable) Error() string { return u.Reason }

// A Set is some packages, and all beneath them.
type Set struct {
	// Loaded has those that are in the process, by path.
	Loaded map[string]*Package
	Watch  map[string]*modules.Watch // for each that was asked for
	// Unavailable is set if the rest must be interpreted.
	Unavailable *Unavailable
}

// Load compiles the packages that the process lacks, and initialises them. builtIn says
// which gox has bindings for: those are left out, unless the module has another version.
func Load(paths []string, builtIn func(path string) bool) (*Set, error) {
	if !process.loading.TryLock() {
		return nil, errors.New("an earlier import is still running a package's initialisers")
	}
	unlock := process.loading.Unlock
	defer func() { unlock() }()

	process.asked = slices.Compact(slices.Sorted(slices.Values(append(process.asked, paths...))))
	set := &Set{Loaded: map[string]*Package{}}
	t, err := pluginToolchain()
	if set.Unavailable, _ = errors.AsType[*Unavailable](err); err != nil {
		if len(process.tables) == 0 {
			return set, nil
		}
		t = plainToolchain() // to recognise those that the kernel was built with
	}
	p, err := newPlan(t, paths, builtIn, &process.registry)
	if err != nil && set.Unavailable != nil {
		return set, nil // the interpreter may do with less
	} else if err != nil {
		return nil, err
	}
	if len(p.collect(set)) > 0 && set.Unavailable == nil {
		file, err := p.plugin()
		if err == nil {
			unlock = func() {}
			err = p.open(file)
		}
		if set.Unavailable, _ = errors.AsType[*Unavailable](err); err != nil && set.Unavailable == nil {
			return nil, err
		}
		p.collect(set)
	}
	return set, nil
}

// collect fills in a set, and returns the units that the process lacks.
func (p *plan) collect(set *Set) (lacking []*unit) {
	process.Lock()
	defer process.Unlock()
	set.Watch = p.watches
	for _, u := range p.units {
		if table := process.tables[u.name]; table != nil {
			set.Loaded[u.Path], process.harmless[u.name] = &Package{u.name, u.Dir, table}, p.isHarmless(u, table)
		} else {
			lacking = append(lacking, u)
		}
	}
	return lacking
}

// open loads a plugin, and then unlocks process.loading. An interrupt leaves it to go on.
func (p *plan) open(file string) error {
	process.Lock()
	for _, u := range p.units {
		process.names[u.identity], process.taken[u.name] = u.name, true
	}
	process.Unlock()
	finished := make(chan error, 1)
	go func() {
		var err error
		defer func() { process.loading.Unlock(); finished <- err }()
		returned := false
		defer func() {
			if !returned {
				err = abandonInit(recover())
			}
		}()
		entries, failure := host.open(file)
		if returned = true; failure != nil {
			err = spoil(fmt.Sprintf("a plugin does not load: %v", failure))
		}
		Add(entries)
		unmapPages(file)
	}()
	call := callctx.Current()
	select {
	case err := <-finished:
		return err
	case <-call.Done():
		call.Unwind()
		return nil
	}
}

// spoil ends the use of plugins. One that failed stays mapped, and a later one would be bound to its symbols.
func spoil(reason string) error {
	process.Lock()
	defer process.Unlock()
	process.spoiled = &Unavailable{reason}
	return process.spoiled
}

// abandonInit is deferred to a panic in an initialiser. The runtime would die of meeting
// that package again, so it loses its name. Those that finished, or had not begun, keep theirs.
func abandonInit(value any) error {
	var last runtime.Frame
	for frame := range panicking(1 << 16) {
		if strings.HasPrefix(frame.Function, "runtime.doInit") {
			break
		}
		last = frame
	}
	name, _ := splitSymbol(last.Function)
	process.Lock()
	isKnown := process.taken[name]
	process.Unlock()
	if !isKnown {
		return spoil(fmt.Sprintf("a plugin panicked as it loaded: %v", value))
	}
	Forget(name)
	err := fmt.Errorf("%s:%d: initialising %s: %v", last.File, last.Line, modules.PathOf(name), value)
	if _, isLinked := modules.Linked(name); name != modules.PathOf(name) && !isLinked {
		err = fmt.Errorf("%w; it has been loaded before, so if it cannot be initialised twice, restart", err)
	}
	return err
}
