package cell

import (
	"go/ast"
	"maps"
	"slices"
)

// waitingInits lists the functions that GoNB would run as func init, and that
// are yet to run: those named init_something, which code there cannot refer to.
// One that any code mentions is an ordinary function, as are those of a program.
func (s *Scope) waitingInits(code *Code) (names []string) {
	if code.program {
		return nil
	}
	current, used := maps.Clone(s.declarations), mentionsIn(&ast.BlockStmt{List: code.statements})
	for _, d := range code.declarations {
		for _, name := range d.names {
			current[name] = d
		}
	}
	for _, name := range slices.Sorted(maps.Keys(current)) {
		d := current[name]
		if !d.awaitsMain || d.stale != nil || used[name] != nil || len(s.users[name]) > 0 ||
			slices.ContainsFunc(code.declarations, func(other *declaration) bool { return other != d && other.mentions[name] != nil }) {
			continue
		}
		names = append(names, name)
	}
	return names
}

// noteMentions keeps the functions that code mentions from running as inits.
// by is the declaration that the code is in, or nil.
func (s *Scope) noteMentions(used mentions, by *declaration) {
	for name := range used {
		if d := s.declarations[name]; d != nil && d != by {
			d.awaitsMain = false
		}
	}
}
