// Package cell parses, type-checks and rewrites cells, and keeps what they define.
//
// A session behaves as one program made of the latest definition of each name.
// Each cell becomes a package of its own whose enclosing scope holds the earlier
// names that it mentions. When a name changes its type, the declarations that
// use it are compiled again from their syntax.
//
// Invariants:
//   - A cell that does not compile changes nothing.
//   - A variable changes only when the statement that defines it has finished.
//   - A declaration never runs against a definition that has been replaced: it is
//     compiled again, or it is stale and calling it says why.
package cell

import (
	"fmt"
	"go/token"
	"strings"
)

// MaxSize is the longest cell, in bytes.
const MaxSize = 16 << 20

// A Source is a cell's text, or a part of it, and where that stands.
type Source struct {
	Name string // "cell 3", or a script's path
	Line int    // of the first line of Text
	Cell int    // the execution count
	Text string
	Dir  string // where go:embed finds files; "" for the current directory
}

// Slice returns the part of s between two offsets, with its positions unchanged.
func (s Source) Slice(from, to int) Source {
	before := s.Text[:from]
	s.Line += strings.Count(before, "\n")
	s.Text = strings.Repeat(" ", from-(strings.LastIndexByte(before, '\n')+1)) + s.Text[from:to]
	return s
}

// Position returns the position of an offset.
func (s Source) Position(offset int) token.Position {
	before := s.Text[:offset]
	return token.Position{
		Filename: s.Name,
		Line:     s.Line + strings.Count(before, "\n"),
		Column:   offset - strings.LastIndexByte(before, '\n'),
	}
}

// LineAt returns the text of the line at a position, if s holds it.
func (s Source) LineAt(position token.Position) (string, bool) {
	i := position.Line - s.Line
	if position.Filename != s.Name || i < 0 || i > strings.Count(s.Text, "\n") {
		return "", false
	}
	return strings.SplitN(s.Text, "\n", i+2)[i], true
}

// An Error is a fault in the code, found before any of it ran.
type Error struct {
	Problems []Problem // in source order; at least one
	Notes    []string
}

// A Problem is one fault and its place.
type Problem struct {
	Position token.Position
	Message  string
}

func (p Problem) String() string { return fmt.Sprintf("%v: %s", p.Position, p.Message) }

func (e *Error) Error() string { return e.Problems[0].String() }

func errorAt(position token.Position, format string, args ...any) *Error {
	return &Error{Problems: []Problem{{position, fmt.Sprintf(format, args...)}}}
}
