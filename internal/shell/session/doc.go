// Package session runs one cell: magics and code in order, then the memory
// line. It owns the variables.
//
// Invariants:
//   - Whatever a cell does, short of what is fatal to any Go process, the
//     variables survive and the next cell runs.
//   - Nothing here holds a user's value but the variables: no output history,
//     no saved error.
package session
