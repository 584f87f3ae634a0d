// Package engine is the contract between the cell compiler and an interpreter.
//
// The compiler gives it type-checked units. All state that outlives a unit
// is in slots, which the session owns, so an interpreter keeps no user value.
//
// Invariants:
//   - A types.Named has one run-time type for the life of the engine.
//   - An interrupt and an Abort run deferred calls, but recover cannot stop them.
//   - Import, Edited, Restart, Link and what Resolve returns are called by one goroutine at a time.
package engine

import (
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// An Engine runs type-checked Go.
type Engine interface {
	// FileSet holds the positions of every unit.
	FileSet() *token.FileSet
	// Import returns a built-in package, or by its Path one that Resolve has given.
	Import(path string) (*types.Package, error)
	// Resolve gives a cell's imports what the go command would build now. It compiles and initialises
	// what it can, and may run beside the other methods. Interpreted initialisers wait for Program.Init.
	Resolve(paths []string) types.Importer
	// Declare is Resolve for code that is only checked. It compiles and runs nothing, and each package has its own path.
	Declare(paths []string) types.Importer
	// Edited lists the resolved paths for which a file has changed, in the package or beneath it.
	Edited() []string
	// Dir returns where a package's source lies, unless it is built in.
	Dir(pkg *types.Package) string
	// Restart zeroes the variables of each imported package that has a dirty one, and
	// has its initialisers run again when it is next imported.
	Restart(dirty func(variable reflect.Value) bool)
	// Packages lists the import paths that are built in.
	Packages() []string
	// Link prepares a unit. None of its code runs, and no slot changes.
	Link(unit *Unit) (*Program, error)
	// Upgrade gives the values inside a variable's interfaces the methods that
	// their types have gained since they were put there.
	Upgrade(variable reflect.Value)
	// Captured returns what an interpreted func value has captured, which the
	// caller must not change. f may be a func of any type
	// seen as a func(); it is not called. For a compiled one there is nothing.
	Captured(f func()) (names []string, values []any)
	// Reopen returns what Captured does, and a function that makes the same func value with other
	// captures. For a compiled one that is nil.
	Reopen(f func()) (captured []any, remake func(captured []any) unsafe.Pointer)
	// Overrides has the funcs that stand in for the library's, by types.Func.FullName.
	Overrides() map[string]any
	// IsCompiled reports whether a package is, rather than interpreted.
	IsCompiled(*types.Package) bool
	// LibrarySlots lists those of the packages that are interpreted.
	LibrarySlots() []*Slot
	// Position returns where such a func value's code is, or nothing for a compiled one.
	Position(f func()) token.Position
	// Protect calls f and returns what it panicked with, if it did.
	Protect(f func()) *Panic
}

// A Host is what an engine needs from the session that it serves.
type Host interface {
	// Go runs f on a new goroutine that cannot bring the process down. Then,
	// once any panic has been reported, it calls done, unless that is nil.
	Go(f, done func())
	// Guard gives f the same protection, for a goroutine that the runtime starts later.
	Guard(f func()) func()
	// Report tells the user of a panic that left a callback on a goroutine of the
	// library's, and returns an error that stands for it.
	Report(caught *Panic) error
	// Exit is os.Exit. It does not return.
	Exit(status int)
	// Place returns the cell or file, and the line, of the calling goroutine's latest call.
	Place() (file string, line int, known bool)
}

// Hidden starts the name of a function that the user did not write.
const Hidden = "·"

// A Unit is one type-checked package.
type Unit struct {
	Package *types.Package
	Files   []*ast.File
	Info    *types.Info

	// Outer stands for earlier units: it declares the variables and functions
	// of theirs that this one mentions.
	Outer *types.Package
	// Needs are the units that declare the generics that this one mentions.
	Needs []*Unit

	// Slots places every package-level variable of Package and Outer, and every
	// function that can be redefined. A method's slot holds a function that
	// takes the receiver first.
	Slots map[types.Object]*Slot
	// Successors maps a type to the one in this unit that differs from it only
	// in methods, so that values of either can be taken for the other.
	Successors map[*types.Named]*types.Named
	// Site gives the cell and line of a position. It is nil for library code.
	Site func(token.Pos) callctx.Site
	// KeepAlive is to be held by the unit's functions. Once it is collected, their positions are forgotten.
	KeepAlive any
}

// A Program is a linked unit.
type Program struct {
	// Installs fill the slots of the unit's functions, and tell the slots of
	// its variables their types.
	Installs []func()
	// InitLibraries runs the initialisers of packages imported for the first time.
	InitLibraries func()
	// InitUnit runs the unit's own.
	InitUnit func()
	// Hidden has the unit's hidden functions, by name.
	Hidden map[string]func()
}

// Install runs the installs.
func (p *Program) Install() {
	for _, install := range p.Installs {
		install()
	}
}

// Init runs the initialisers.
func (p *Program) Init() {
	p.InitLibraries()
	p.InitUnit()
}

// A Panic is what Protect caught.
type Panic struct {
	Value  any
	Frames []Frame // innermost first
}

// A Frame is one interpreted call in a Panic.
type Frame struct {
	Func     string // empty for a cell's top level
	Position token.Position
	Omitted  int // how many frames were left out above this one
}

// Abort is a panic value that ends the goroutine with Err, which may be nil.
type Abort struct{ Err error }

// EndsGoroutine tells compiled code that recovers, and cannot import this package, to panic again.
func (Abort) EndsGoroutine() {}

func (a Abort) Error() string {
	if a.Err == nil {
		return "runtime.Goexit"
	}
	return a.Err.Error()
}

// NewInfo returns an Info that records all that a Unit needs.
func NewInfo() *types.Info {
	return &types.Info{
		Types:        map[ast.Expr]types.TypeAndValue{},
		Defs:         map[*ast.Ident]types.Object{},
		Uses:         map[*ast.Ident]types.Object{},
		Implicits:    map[ast.Node]types.Object{},
		Instances:    map[*ast.Ident]types.Instance{},
		Selections:   map[*ast.SelectorExpr]*types.Selection{},
		FileVersions: map[*ast.File]string{},
	}
}
