package cell

import (
	"go/ast"
	"slices"
)

// inInitOrder sorts a cell's leading var declarations so that each comes after
// those that it needs, directly or through functions of this or an earlier cell.
// One that needs itself means the old variable.
func (s *Scope) inInitOrder(statements []ast.Stmt, code *Code) []ast.Stmt {
	start := 0
	for start < len(statements) && isMagic(statements[start]) {
		start++
	}
	var waiting []ast.Stmt
	definers := map[string]ast.Stmt{}
	end := start
	for ; end < len(statements); end++ {
		if _, isVar := statements[end].(*ast.DeclStmt); !isVar {
			break
		}
		for _, statement := range splitVariables(statements[end]) {
			for _, name := range definedNames(statement) {
				if definers[name] != nil {
					return statements // a name defined twice: the order is meant
				}
				definers[name] = statement
			}
			waiting = append(waiting, statement)
		}
	}
	if len(waiting) < 2 {
		return statements
	}

	declared := map[string][]*declaration{}
	for _, d := range code.declarations {
		for _, name := range d.names {
			declared[name] = append(declared[name], d)
		}
		declared[d.receiver] = append(declared[d.receiver], d)
	}
	needs := map[ast.Stmt][]ast.Stmt{}
	for _, statement := range waiting {
		seen := map[string]bool{}
		var follow func(mentions)
		follow = func(m mentions) {
			for name := range m {
				if seen[name] {
					continue
				}
				seen[name] = true
				if definer := definers[name]; definer != nil {
					needs[statement] = append(needs[statement], definer)
					continue
				}
				reached := slices.Concat(declared[name], s.methodsOf(name))
				if d := s.declarations[name]; d != nil && declared[name] == nil {
					reached = append(reached, d)
				}
				for _, d := range reached {
					follow(d.mentions)
				}
			}
		}
		follow(mentionsIn(statement))
	}

	ordered, done := slices.Clone(statements[:start]), map[ast.Stmt]bool{}
	for len(waiting) > 0 {
		next := max(0, slices.IndexFunc(waiting, func(statement ast.Stmt) bool {
			return !slices.ContainsFunc(needs[statement], func(needed ast.Stmt) bool { return needed != statement && !done[needed] })
		}))
		ordered, done[waiting[next]] = append(ordered, waiting[next]), true
		waiting = slices.Delete(waiting, next, next+1)
	}
	return append(ordered, statements[end:]...)
}

func isMagic(statement ast.Stmt) bool {
	call, ok := statement.(*ast.ExprStmt)
	return ok && calleeName(call.X) == magicFunc
}
