package cell

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A binding is what a name stands for. It stays the same one for as long as code
// compiled against it stays right, whatever happens to the value or the body.
type binding struct {
	object types.Object
	slot   *engine.Slot // of a variable, or a function or method that is not generic
	unit   *engine.Unit // that declares a generic
	// pending marks a variable whose definition the running cell has yet to reach.
	pending bool
}

func (b *binding) isVariable() bool {
	if b == nil {
		return false
	}
	_, ok := b.object.(*types.Var)
	return ok
}

// A Scope is all that a session's cells have defined. Any goroutine may use it.
type Scope struct {
	mu     *sync.Mutex // shared with its forks, as are the engine and the syntax
	engine engine.Engine

	bindings     map[string]*binding
	pending      map[string]*binding
	declarations map[string]*declaration
	imports      *imports
	packages     packages

	users      map[string]map[*declaration]bool // by each name in their dependencies
	changed    map[string]bool                  // names whose users have yet to be checked
	newlyStale map[*declaration]bool

	witness func(*Unit) // of a rehearsal
}

// NewScope returns an empty scope whose code runs on e.
func NewScope(e engine.Engine) *Scope {
	s := &Scope{mu: new(sync.Mutex), engine: e}
	s.clear()
	return s
}

func (s *Scope) clear() {
	s.packages = newPackages()
	s.bindings, s.pending = map[string]*binding{}, map[string]*binding{}
	s.declarations, s.imports = map[string]*declaration{}, newImports(s.engine)
	s.users, s.changed, s.newlyStale = map[string]map[*declaration]bool{}, map[string]bool{}, map[*declaration]bool{}
}

// Parse parses a cell.
func (s *Scope) Parse(source Source) (*Code, error) { return parse(s.engine.FileSet(), source) }

// lookup also finds a variable that the running cell is about to define.
func (s *Scope) lookup(name string) *binding {
	if b := s.bindings[name]; b != nil {
		return b
	}
	return s.pending[name]
}

// bind gives a name a meaning, or with nil none. d is its declaration, if it has one.
func (s *Scope) bind(name string, b *binding, d *declaration) {
	if old := s.declarations[name]; old != d {
		s.forget(name)
		if d != nil {
			s.declarations[name] = d
		}
	}
	old := s.bindings[name]
	if old == b {
		return
	}
	if b == nil {
		delete(s.bindings, name)
	} else {
		s.bindings[name] = b
	}
	if len(s.users[name]) > 0 {
		s.changed[name] = true
	}
	if old.isVariable() && (b == nil || b.slot != old.slot) {
		old.slot.Release(fmt.Errorf("%s was deleted or given another type after this code was compiled; run the cell that made the code again", name))
	}
	if old != nil && (d == nil || d.kind != typeName) {
		// Values of a type that has lost its name keep their methods as they are.
		for _, m := range s.methodsOf(name) {
			s.bind(m.names[0], nil, nil)
		}
	}
}

// forget takes a name from its declaration.
func (s *Scope) forget(name string) {
	d := s.declarations[name]
	if d == nil {
		return
	}
	delete(s.declarations, name)
	if len(d.names) > 1 {
		d.names = slices.DeleteFunc(slices.Clone(d.names), func(n string) bool { return n == name })
		return
	}
	s.setDependencies(d, nil)
	delete(s.newlyStale, d)
}

func (s *Scope) setDependencies(d *declaration, dependencies map[string]*binding) {
	for name := range d.dependencies {
		if delete(s.users[name], d); len(s.users[name]) == 0 {
			delete(s.users, name)
		}
	}
	d.dependencies = dependencies
	for name := range dependencies {
		if s.users[name] == nil {
			s.users[name] = map[*declaration]bool{}
		}
		s.users[name][d] = true
	}
}

func (s *Scope) methodsOf(typeName string) []*declaration {
	users := slices.Collect(maps.Keys(s.users[typeName]))
	return lists.Filter(users, func(d *declaration) bool { return d.kind == method && d.receiver == typeName })
}

// outdated reports whether any of the names has changed since d was compiled.
func (s *Scope) outdated(d *declaration, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		before, now := d.dependencies[name], s.lookup(name)
		if before == nil && d.stale == nil && now.isVariable() {
			return false // a variable does not take a predeclared name from its users
		}
		return before != now && (before == nil || !before.pending)
	})
}

// refresh compiles again what uses a name that has changed.
func (s *Scope) refresh() {
	// Each round settles the users of the last; only a cycle of generics goes on.
	const rounds = 100
	for range rounds {
		var outdated []*declaration
		for name := range s.changed {
			for d := range s.users[name] {
				if s.outdated(d, []string{name}) && !slices.Contains(outdated, d) {
					outdated = append(outdated, d)
				}
			}
		}
		clear(s.changed)
		if len(outdated) == 0 {
			return
		}
		s.recompile(outdated)
	}
}

func (s *Scope) recompile(outdated []*declaration) {
	program, err := s.compile(&Code{}, outdated, Options{})
	if err == nil {
		program.commit()
		return
	}
	for _, d := range outdated {
		s.markStale(d, err)
	}
}

// markStale records that d no longer compiles. It is tried again when any name
// that it mentions changes.
func (s *Scope) markStale(d *declaration, why error) {
	if d.stale == nil {
		s.newlyStale[d] = true
	}
	d.stale = fmt.Errorf("%s no longer compiles: %w", d.names[0], why)
	dependencies := map[string]*binding{}
	for name := range d.mentions {
		dependencies[name] = s.lookup(name)
	}
	for name := range d.dependencies {
		dependencies[name] = s.lookup(name)
	}
	s.setDependencies(d, dependencies)
	if b := s.bindings[d.names[0]]; b != nil && b.slot != nil {
		b.slot.Release(d.stale)
	} else if !d.callable() {
		// It is compiled into its users, which become stale in their turn.
		for _, name := range d.names {
			s.bind(name, nil, d)
		}
	}
}

// Warnings returns, once each, the declarations and packages that have stopped compiling.
func (s *Scope) Warnings() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	warnings := s.packages.warnings
	s.packages.warnings = nil
	for d := range s.newlyStale {
		if d.stale != nil {
			warnings = append(warnings, d.stale.Error())
		}
	}
	clear(s.newlyStale)
	slices.Sort(warnings)
	return warnings
}

// Delete removes variables, functions, types, constants or methods ("T.M"). If
// any of the names is not defined, it removes none.
func (s *Scope) Delete(names ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if s.bindings[name] == nil && s.declarations[name] == nil {
			return fmt.Errorf("%s is not defined", name)
		}
	}
	var shrunk []*declaration
	for _, name := range names {
		if b := s.bindings[name]; b != nil && b.slot != nil {
			defer b.slot.Release(fmt.Errorf("%s was deleted", name))
		}
		if d := s.declarations[name]; d != nil && d.kind == method {
			shrunk = append(shrunk, s.declarations[d.receiver])
		}
		s.bind(name, nil, nil)
	}
	shrunk = slices.DeleteFunc(shrunk, func(d *declaration) bool { return d == nil || s.declarations[d.names[0]] != d })
	if len(shrunk) > 0 {
		program, err := s.compile(&Code{}, shrunk, Options{})
		if err != nil {
			return err
		}
		program.commit()
	}
	s.refresh()
	return nil
}

// Reset removes every definition and import.
func (s *Scope) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, b := range s.bindings {
		if b.isVariable() {
			b.slot.Release(fmt.Errorf("%s was deleted when the session was reset", name))
		}
	}
	s.clear()
}

// RestartPackages is the engine's Restart.
func (s *Scope) RestartPackages(dirty func(variable reflect.Value) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.engine.Restart(dirty)
}

// A Variable is one of the session's variables.
type Variable struct {
	Name  string
	Type  string
	Value reflect.Value // addressable, or invalid if it has no storage yet
}

// Variables lists the variables by name.
func (s *Scope) Variables() []Variable {
	s.mu.Lock()
	defer s.mu.Unlock()
	var variables []Variable
	for _, name := range slices.Sorted(maps.Keys(s.bindings)) {
		if b := s.bindings[name]; b.isVariable() {
			variables = append(variables, Variable{name, types.TypeString(b.object.Type(), engine.Qualifier), b.slot.Variable()})
		}
	}
	return variables
}

// Package returns a package whose scope holds every name, for an editor.
func (s *Scope) Package() *types.Package {
	s.mu.Lock()
	defer s.mu.Unlock()
	pkg := types.NewPackage("main", "main")
	for name, b := range s.bindings {
		if !strings.Contains(name, ".") {
			pkg.Scope().Insert(b.object)
		}
	}
	for name := range predeclared {
		if provider := s.imports.providerOf(name); provider != nil {
			pkg.Scope().Insert(provider.Scope().Lookup(name))
		}
	}
	return pkg
}

// Source returns a declaration's text with its doc comment, or "".
func (s *Scope) Source(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.declarations[name]; d != nil {
		return d.text
	}
	return ""
}

// PackageNames returns the names that stand for packages, imported or not yet.
func (s *Scope) PackageNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.imports.explicit)), maps.Keys(s.imports.automaticPaths()))
	slices.Sort(names)
	return slices.Compact(names)
}

// Import returns the package that a name stands for, or the built-in or imported one with
// that path, or nil.
func (s *Scope) Import(name string) *types.Package {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pkg := cmp.Or(s.imports.named(name), s.packages.current[name]); pkg != nil || !slices.Contains(s.engine.Packages(), name) {
		return pkg
	}
	pkg, _ := s.engine.Import(name)
	return pkg
}

// ImportPaths returns the paths of the built-in packages.
func (s *Scope) ImportPaths() []string { return s.engine.Packages() }

// Dir returns where a package's source lies, or "" if it is built in.
func (s *Scope) Dir(pkg *types.Package) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.engine.Dir(pkg)
}

// newPackage returns an empty package main whose scope lies within outer.
func newPackage(outer *types.Scope) *types.Package {
	pkg := types.NewPackage("main", "main")
	*pkg.Scope() = *types.NewScope(outer, token.NoPos, token.NoPos, "package main")
	return pkg
}
