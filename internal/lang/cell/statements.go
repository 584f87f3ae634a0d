package cell

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/lex"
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

	// Syntax is the declaration, or a function around the statement. It is nil if that does not parse.
	Syntax ast.Decl
	file   *token.File
}

// Line returns the line of a position in Syntax.
func (s Statement) Line(pos token.Pos) int { return s.First + s.file.PositionFor(pos, false).Line - 1 }

// Covers reports whether the statement has a part on a position's line.
func (s Statement) Covers(at token.Position) bool {
	return at.Filename == s.File && s.First <= at.Line && at.Line <= s.Last
}

// Statements cuts a source up, and with it the code that its magics run.
func Statements(source Source) (all []Statement) {
	for _, code := range lex.Scan(source.Text).Statements() {
		first, last := code[0], code[len(code)-1]
		if first.Magic != nil {
			all = append(all, statementsRunBy(first.Magic, source)...)
			continue
		}
		text, line := strings.TrimSpace(source.Text[first.Start:last.End()]), source.Line+first.Line
		s := Statement{File: source.Name, First: line, Last: line + strings.Count(text, "\n"), Declaration: lex.IsDeclaration(code)}
		if !s.parse(text) {
			for _, t := range code {
				if t.Kind == token.IDENT {
					s.Reads = append(s.Reads, t.Text)
				}
			}
		}
		all = append(all, s)
	}
	return all
}

func statementsRunBy(m *lex.Magic, source Source) []Statement {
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

func (s *Statement) parse(text string) bool {
	if !s.Declaration {
		text = "func _() {" + text + "\n}"
	}
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "", "package p;"+text, 0)
	if err != nil || len(file.Decls) != 1 {
		return false
	}
	s.Syntax, s.file = file.Decls[0], fset.File(file.FileStart)
	s.visit(s.Syntax, nil)
	for _, statement := range s.topLevel() {
		s.Replaces = slices.Concat(s.Replaces, definedNames(statement), assignedBy(statement))
	}
	return true
}

func (s Statement) topLevel() []ast.Stmt {
	if s.Declaration {
		return nil
	}
	return s.Syntax.(*ast.FuncDecl).Body.List
}

func definedNames(statement ast.Stmt) []string {
	defined, _ := definedBy(statement)
	return lists.Map(defined, (*ast.Ident).String)
}

// AssignmentsAt gives visit each outer name that the code on a line is giving a new
// value, and whether that code reads the old one.
func (s Statement) AssignmentsAt(line int, visit func(name string, readsOld bool)) {
	if s.Syntax == nil {
		return
	}
	add := func(statement ast.Stmt, names []string) {
		if len(names) > 0 && s.Line(statement.Pos()) <= line && line <= s.Line(statement.End()) {
			var part Statement
			part.visit(statement, nil)
			for _, name := range names {
				visit(name, slices.Contains(part.Reads, name))
			}
		}
	}
	for _, statement := range s.topLevel() {
		for _, statement := range splitVariables(statement) {
			add(statement, definedNames(statement))
		}
	}
	for node := range ast.Preorder(s.Syntax) {
		if statement, ok := node.(ast.Stmt); ok {
			add(statement, assignedBy(statement))
		}
	}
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
