// Package assist completes and explains unfinished code, using go/types.
//
// Invariants:
//   - Nothing is evaluated, and the scope's package is never changed.
//   - Any text and any cursor get an answer, if only an empty one.
package assist

import "go/types"

// maxCodeSize is the longest cell, in bytes, that gets help.
const maxCodeSize = 1 << 20

// The values of Match.Kind.
const (
	kindVariable = "variable"
	kindConstant = "constant"
	kindFunction = "function"
	kindType     = "type"
	kindField    = "field"
	kindMethod   = "method"
	kindModule   = "module"
	kindKeyword  = "keyword"
	kindMagic    = "magic"
	kindPath     = "path"
)

// A Match is one completion.
type Match struct {
	Text string // replaces the range that Complete returns
	// Kind is one of "variable", "constant", "function", "type", "field",
	// "method", "module", "keyword", "magic" and "path".
	Kind      string
	Signature string // the type of a value, or a magic's usage; may be empty
}

// A Magic is a command that is not Go.
type Magic struct {
	Name        string // with its % or %%, or "!"
	Usage, Help string
	// Next says what may follow the earlier words of its arguments. If it is nil, nothing is offered.
	Next func(earlier []string) Argument
}

// An Argument is what a word after a magic may be.
type Argument struct {
	Words   []string // typed as they stand
	Operand Operand
}

// An Operand is a kind of word that a magic cannot list.
type Operand int

// The kinds of Operand. The zero value is none.
const (
	Code       Operand = iota + 1 // Go, to the end of the line
	Variable                      // or a field of one
	Definition                    // anything that a cell has defined
	File
	Folder
	MagicName
)

// A Scope is what a session knows.
type Scope interface {
	// Package returns a package "main" whose scope holds the session's
	// variables, functions, types and constants.
	Package() *types.Package
	// PackageNames returns the names usable as qualifiers: those imported, and
	// those imported on first use.
	PackageNames() []string
	// Import returns the package with such a name, or nil. It is also asked for
	// the paths that the unfinished cell imports, and may answer those too.
	Import(name string) *types.Package
	// Dir returns where a package's source lies, or "" if it is built in.
	Dir(pkg *types.Package) string
	// ImportPaths returns every path that can be imported.
	ImportPaths() []string
	// Source returns the text of a session's declaration with its doc comment
	// ("T.M" for a method), or "".
	Source(name string) string
	Magics() []Magic
}
