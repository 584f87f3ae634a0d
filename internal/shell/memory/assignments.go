package memory

import "github.com/gox-notebook/gox/internal/lang/cell"

// An assignment gives what may be a session variable a new value.
type assignment struct {
	name    string
	usesOld bool // the new value's expression mentions it
}

// assignmentsAt returns the assignments to plain names whose statements cover a line.
func assignmentsAt(source cell.Source, line int) (found []assignment) {
	for _, s := range cell.Statements(source) {
		s.AssignmentsAt(line, func(name string, usesOld bool) { found = append(found, assignment{name, usesOld}) })
	}
	return found
}
