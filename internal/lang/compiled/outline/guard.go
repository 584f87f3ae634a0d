package outline

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// What would end the process in a program must end only a goroutine or a cell in a session. So a
// package's goroutines recover, and its exits go through the session. And the engine frees what a
// Forward was given or gave unless it is marked as escaped, so a package marks it. No edit moves a line.

// guards is what edited files call. The linker gives every package the one variable of the host's.
const guards = `
//go:linkname _gox_hooks github.com/gox-notebook/gox/internal/lang/compiled.hooks
var _gox_hooks struct {
	report func(interface{})
	exit   func(int)
	escape func(interface{})
}

func _gox_escape(tensors ...interface{}) {
	for i := range tensors {
		if _gox_hooks.escape != nil {
			_gox_hooks.escape(tensors[i])
		}
	}
}

func _gox_recover() {
	if _gox_hooks.report != nil {
		if value := recover(); value != nil {
			_gox_hooks.report(value)
		}
	}
}

func _gox_guard(f func()) func() { return func() { defer _gox_recover(); f() } }

func _gox_exit(plain func(int)) func(int) {
	return func(status int) {
		if _gox_hooks.exit != nil {
			_gox_hooks.exit(status)
		} else if plain != nil {
			plain(status)
		}
		panic("exit before the session began")
	}
}
`

// starters run their last argument on a new goroutine.
var starters = []string{"(*sync.WaitGroup).Go", "time.AfterFunc", "context.AfterFunc"}

// mayNeedGuard reports whether a function is worth checking in full.
func mayNeedGuard(body *ast.BlockStmt) bool {
	for node := range ast.Preorder(body) {
		switch node := node.(type) {
		case *ast.GoStmt:
			return true
		case *ast.SelectorExpr:
			if name := node.Sel.Name; name == "Exit" || name == "Go" || name == "AfterFunc" || strings.HasPrefix(name, "Fatal") {
				return true
			}
		}
	}
	return false
}

type edit struct {
	from, to token.Pos
	text     string
}

// A guard gathers one file's edits.
type guard struct {
	*file
	info  *types.Info
	edits []edit
}

// guarded returns a file with its edits, or nil if it needs none.
func (o *outliner) guarded(f *file) []byte {
	g := &guard{file: f, info: o.info}
	for node := range ast.Preorder(f.File) {
		switch node := node.(type) {
		case *ast.GoStmt:
			g.goStatement(node)
		case *ast.FuncDecl:
			g.escapes(node.Type, node.Body)
		case *ast.FuncLit:
			g.escapes(node.Type, node.Body)
		case *ast.ExprStmt:
			g.fatal(node)
		case *ast.CallExpr:
			if slices.Contains(starters, g.nameOf(node.Fun)) && len(node.Args) > 0 {
				last := node.Args[len(node.Args)-1]
				g.replace(last.Pos(), last.Pos(), "_gox_guard(")
				g.replace(last.End(), last.End(), ")")
			}
		case *ast.SelectorExpr:
			if g.nameOf(node) == "os.Exit" {
				g.replace(node.Pos(), node.Pos(), "_gox_exit(")
				g.replace(node.End(), node.End(), ")")
			}
		}
	}
	if len(g.edits) == 0 || o.pkg.Scope().Lookup("recover") != nil {
		return nil
	}
	slices.SortStableFunc(g.edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	name, _ := filepath.Abs(o.fset.File(f.FileStart).Name()) // it has just been read
	text, at := fmt.Appendf(nil, "//line %s:1:1\n", name), f.FileStart
	if strings.HasPrefix(string(f.source), "\ufeff") {
		at += token.Pos(len("\ufeff"))
	}
	for _, e := range g.edits {
		text, at = append(text, f.text(at, e.from)+e.text...), e.to
	}
	return append(text, f.text(at, f.FileEnd)...)
}

// replace keeps the lines of what it takes out, ahead of the new text.
func (g *guard) replace(from, to token.Pos, text string) {
	g.edits = append(g.edits, edit{from, to, strings.Repeat("\n", strings.Count(g.text(from, to), "\n")) + text})
}

// nameOf returns the full name of a function or method that is written with a dot, or "".
func (g *guard) nameOf(expr ast.Expr) string {
	if selector, ok := expr.(*ast.SelectorExpr); ok {
		if f, ok := g.info.Uses[selector.Sel].(*types.Func); ok {
			return f.FullName()
		}
	}
	return ""
}

// escapes marks the tensors that go in and out of a function which returns one.
func (g *guard) escapes(f *ast.FuncType, body *ast.BlockStmt) {
	isTensor := func(field *ast.Field) bool {
		pointer, ok := types.Unalias(g.info.TypeOf(field.Type)).(*types.Pointer)
		return ok && types.Unalias(pointer.Elem()).String() == ownsource.Module+"/tensor.Tensor"
	}
	if body == nil || f.Results == nil || !slices.ContainsFunc(f.Results.List, isTensor) {
		return
	}
	var in, out []string
	for _, field := range f.Params.List {
		for _, name := range field.Names {
			if isTensor(field) && name.Name != "_" {
				in = append(in, name.Name)
			}
		}
	}
	for _, field := range f.Results.List {
		names := field.Names
		if names == nil {
			names = []*ast.Ident{{NamePos: field.Pos()}}
		}
		for _, id := range names {
			name := id.Name
			if name == "" || name == "_" {
				name = fmt.Sprint("_gox_r", id.Pos()-f.Pos())
				g.replace(id.Pos(), id.End(), map[bool]string{false: "("}[f.Results.Opening.IsValid()]+name+" ")
			}
			if isTensor(field) {
				out = append(out, name)
			}
		}
	}
	if !f.Results.Opening.IsValid() {
		g.replace(f.Results.End(), f.Results.End(), ")")
	}
	g.replace(body.Lbrace+1, body.Lbrace+1, fmt.Sprintf(" _gox_escape(%s); defer func() { _gox_escape(%s) }();", strings.Join(in, ", "), strings.Join(out, ", ")))
}

// fatal turns log.Fatal and its kin into a print and an exit.
func (g *guard) fatal(statement *ast.ExprStmt) {
	call, ok := statement.X.(*ast.CallExpr)
	if !ok {
		return
	}
	if name := g.nameOf(call.Fun); strings.HasPrefix(name, "log.Fatal") || strings.HasPrefix(name, "(*log.Logger).Fatal") {
		verb := call.Fun.(*ast.SelectorExpr).Sel.Pos()
		g.replace(verb, verb+token.Pos(len("Fatal")), "Print")
		g.replace(call.End(), call.End(), "; _gox_exit(nil)(1)")
	}
}

// goStatement turns "go f(a, 1)" into "{ f0 := f; a0 := a; go func() { defer ...; f0(a0, 1) }() }".
func (g *guard) goStatement(statement *ast.GoStmt) {
	call := statement.Call
	if literal, ok := ast.Unparen(call.Fun).(*ast.FuncLit); ok {
		g.replace(literal.Body.Lbrace+1, literal.Body.Lbrace+1, " defer _gox_recover();")
		return
	}
	operands := append([]ast.Expr{call.Fun}, call.Args...)
	if slices.ContainsFunc(operands, g.dependsOnContext) {
		return
	}
	var words []string
	at, opening := statement.Pos(), "{"
	for i, operand := range operands {
		if g.isFixed(operand) {
			words = append(words, g.text(operand.Pos(), operand.End()))
			continue
		}
		words = append(words, fmt.Sprint("_gox_", i))
		g.replace(at, operand.Pos(), opening+words[i]+" := ")
		at, opening = operand.End(), ";"
	}
	dots := ""
	if call.Ellipsis.IsValid() {
		dots = "..."
	}
	g.replace(at, call.End(), fmt.Sprintf("%s go func() { defer _gox_recover(); %s(%s%s) }() }", opening, words[0], strings.Join(words[1:], ", "), dots))
}

// isFixed reports whether an operand is the same whenever it is evaluated. Such a one may have no type of its own.
func (g *guard) isFixed(operand ast.Expr) bool {
	if known := g.info.Types[operand]; known.Value != nil || known.IsNil() || known.IsBuiltin() {
		return true
	}
	if selector, ok := operand.(*ast.SelectorExpr); ok {
		operand = selector.Sel
	}
	id, _ := operand.(*ast.Ident)
	f, ok := g.info.Uses[id].(*types.Func)
	return ok && f.Signature().Recv() == nil
}

// dependsOnContext reports whether an operand could not be moved, or would get another type in a variable.
func (g *guard) dependsOnContext(operand ast.Expr) bool {
	t := g.info.TypeOf(operand)
	if _, isTuple := t.(*types.Tuple); isTuple || t == nil {
		return true
	} else if g.isFixed(operand) {
		return strings.Contains(g.text(operand.Pos(), operand.End()), "\n") || g.nameOf(operand) == "os.Exit"
	}
	isUntyped := slices.ContainsFunc(slices.Collect(ast.Preorder(operand)), func(node ast.Node) bool {
		binary, ok := node.(*ast.BinaryExpr)
		return ok && (binary.Op.Precedence() == token.EQL.Precedence() || binary.Op == token.SHL || binary.Op == token.SHR)
	})
	_, isBasic := t.Underlying().(*types.Basic)
	return isUntyped && isBasic && t != types.Typ[types.Bool] && t != types.Typ[types.Int]
}
