package cell

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
)

// A Statement is a top-level statement or declaration, and what it does with
// names from outside it. It goes by syntax, so it may list too many as read.
type Statement struct {
	File        string
	First, Last int // lines
	Declaration bool

	Reads   []string // whose earlier values it may use
	Assigns []string // with =, which needs them declared
	// Replaces has those that are sure to have new values once it has run.
	Replaces []string
}

// Covers reports whether the statement has a part on a position's line.
func (s Statement) Covers(at token.Position) bool {
	return at.Filename == s.File && s.First <= at.Line && at.Line <= s.Last
}

// Statements cuts a source up, and with it the code that its magics run.
func Statements(source Source) (all []Statement) {
	l := lex(source.Text)
	code, magics, counted, line := l.code(), l.magics, 0, source.Line
	for len(code) > 0 {
		n := 1
		for n < len(code) && !code[n].first {
			n++
		}
		from, to := code[0].start, code[n-1].end
		line, counted = line+strings.Count(source.Text[counted:from], "\n"), from
		if code[0].kind == magicToken {
			all, magics = append(all, magics[0].statements(source)...), magics[1:]
		} else {
			text := strings.TrimSpace(source.Text[from:to])
			s := Statement{File: source.Name, First: line, Last: line + strings.Count(text, "\n"), Declaration: startsDeclaration(code[:n])}
			if !s.parse(text) {
				s.Reads = identifiers(text)
			}
			all = append(all, s)
		}
		code = code[n:]
	}
	return all
}

func (m Magic) statements(source Source) []Statement {
	from, to := m.BodyStart, m.End
	switch m.Name {
	case "%time", "%timeit", "%del":
		from, to = m.ArgsStart, m.ArgsEnd
	}
	all := Statements(source.Slice(from, to))
	if m.Name != "%time" && m.Name != "%%time" && m.Name != "%%memit" {
		for i := range all {
			all[i].Replaces = nil // what the others define is local
		}
	}
	return all
}

func identifiers(text string) (names []string) {
	for _, x := range lex(text).lexemes {
		if x.kind == token.IDENT {
			names = append(names, text[x.start:x.end])
		}
	}
	return names
}

func (s *Statement) parse(text string) bool {
	if !s.Declaration {
		text = "func _() {" + text + "\n}"
	}
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p;"+text, 0)
	if err != nil || len(file.Decls) != 1 {
		return false
	}
	s.visit(file.Decls[0], nil)
	if !s.Declaration {
		for _, statement := range file.Decls[0].(*ast.FuncDecl).Body.List {
			defined, _ := definedBy(statement)
			for _, id := range defined {
				s.Replaces = append(s.Replaces, id.Name)
			}
			s.Replaces = append(s.Replaces, assignedBy(statement)...)
		}
	}
	return true
}

// visit notes the names in a node, in which those in replaced have new values already.
func (s *Statement) visit(node ast.Node, replaced []string) {
	ast.Inspect(node, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			if !isLocal(node) && !slices.Contains(replaced, node.Name) {
				s.Reads = append(s.Reads, node.Name)
			}
		case *ast.SelectorExpr:
			s.visit(node.X, replaced)
		case *ast.BlockStmt:
			replaced := slices.Clone(replaced)
			for _, statement := range node.List {
				s.visit(statement, replaced)
				replaced = append(replaced, assignedBy(statement)...)
			}
		case *ast.AssignStmt:
			s.Assigns = append(s.Assigns, assignedBy(node)...)
			for _, target := range node.Lhs {
				if _, plain := target.(*ast.Ident); !plain || node.Tok != token.ASSIGN {
					s.visit(target, replaced)
				}
			}
			for _, value := range node.Rhs {
				s.visit(value, replaced)
			}
		default:
			return true
		}
		return false
	})
}

// assignedBy lists the outer names that a statement itself sets with =.
func assignedBy(statement ast.Stmt) (names []string) {
	if assignment, ok := statement.(*ast.AssignStmt); ok && assignment.Tok == token.ASSIGN {
		for _, target := range assignment.Lhs {
			if id, ok := target.(*ast.Ident); ok && !isLocal(id) {
				names = append(names, id.Name)
			}
		}
	}
	return names
}

// isLocal goes by the parser's scopes. They can take a field's name in a composite
// literal for a variable's, which only adds to what is read.
func isLocal(id *ast.Ident) bool { return id.Obj != nil }

// Declared returns what a name is declared by, with a type's methods.
func (s *Scope) Declared(name string) (all []Statement) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range append(s.methodsOf(name), s.declarations[name]) {
		if d != nil {
			all = append(all, Statements(Source{Text: d.text})...)
		}
	}
	return all
}
