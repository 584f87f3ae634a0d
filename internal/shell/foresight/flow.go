package foresight

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/sandbox"
)

// A flow follows placeholders through the code, from the lines on which the run has read one. It takes
// no account of order, and knows functions, fields and top-level variables by name, so it may find too much.
type flow struct {
	fset *token.FileSet
	*cell.Checked

	reads   map[callctx.Site]bool
	holders map[holder]callctx.Site // with the read that each may have its value from
	cell    int                     // of the body that is being looked at
}

// A holder is a variable, a field, or one of a function's parameters or its results.
type holder struct {
	name  string
	pos   token.Pos // of a local
	index int       // of a parameter, from 1; -1 for the results
}

func newFlow(fset *token.FileSet, checked *cell.Checked) *flow {
	return &flow{fset: fset, Checked: checked, holders: map[holder]callctx.Site{}}
}

func (f *flow) site(pos token.Pos) callctx.Site {
	return callctx.Site{Cell: f.cell, Line: f.fset.Position(pos).Line}
}

// checkAssignments refuses one to a variable of a compiled package, of which a dry run has no copy.
func (f *flow) checkAssignments() error {
	for _, body := range f.Bodies {
		for node := range ast.Preorder(body.BlockStmt) {
			var targets []ast.Expr
			switch n := node.(type) {
			case *ast.AssignStmt:
				targets = n.Lhs
			case *ast.IncDecStmt:
				targets = []ast.Expr{n.X}
			}
			for _, target := range targets {
				if name, ok := f.Info.Uses[rootOf(target)].(*types.PkgName); ok && f.IsCompiled(name.Imported()) {
					at := f.fset.Position(target.Pos())
					return fmt.Errorf("the cell cannot be sized without running it: %s:%d would change %s", at.Filename, at.Line, types.ExprString(target))
				}
			}
		}
	}
	return nil
}

// checkCallbacks refuses to hand compiled code a function such as os.Remove, since its calls of that are not vetted.
func (f *flow) checkCallbacks() error {
	compiled := func(e ast.Expr) *types.Func {
		if s, ok := ast.Unparen(e).(*ast.SelectorExpr); ok {
			if function, ok := f.Info.Uses[s.Sel].(*types.Func); ok && function.Pkg() != nil && f.IsCompiled(function.Pkg()) {
				return function
			}
		}
		return nil
	}
	for _, body := range f.Bodies {
		for node := range ast.Preorder(body.BlockStmt) {
			call, ok := node.(*ast.CallExpr)
			if !ok || compiled(call.Fun) == nil {
				continue
			}
			for _, arg := range call.Args {
				if handed := compiled(arg); handed != nil && handed.Signature().Recv() == nil && !sandbox.Allows(handed.FullName()) {
					at := f.fset.Position(arg.Pos())
					return fmt.Errorf("the cell cannot be sized without running it: %s:%d would have %s call %s; pass a func literal that calls it",
						at.Filename, at.Line, types.ExprString(call.Fun), types.ExprString(arg))
				}
			}
		}
	}
	return nil
}

// rootOf returns the x of x.a[i], or nil.
func rootOf(e ast.Expr) *ast.Ident {
	for {
		switch part := e.(type) {
		case *ast.Ident:
			return part
		case *ast.SelectorExpr:
			e = part.X
		case *ast.IndexExpr:
			e = part.X
		case *ast.StarExpr:
			e = part.X
		case *ast.ParenExpr:
			e = part.X
		default:
			return nil
		}
	}
}

// dependences returns a guess for each place where control flow or a size may depend on a placeholder.
func (f *flow) dependences(notes []callctx.Note) (guesses []callctx.Note) {
	f.reads = map[callctx.Site]bool{}
	for _, n := range notes {
		if n.Kind == callctx.Read {
			f.reads[n.Site] = true
		}
	}
	if len(f.reads) == 0 {
		return nil
	}
	for known := -1; known != len(f.holders); {
		known = len(f.holders)
		f.each(f.spread)
	}
	guess := func(site callctx.Site, text string) {
		if !slices.ContainsFunc(slices.Concat(notes, guesses), func(n callctx.Note) bool { return n.Kind == callctx.Guessed && n.Site == site }) {
			guesses = append(guesses, callctx.Note{Kind: callctx.Guessed, Site: site, Text: text})
		}
	}
	seen := map[callctx.Site]bool{}
	f.each(func(node ast.Node, _ string) {
		if call, ok := node.(*ast.CallExpr); ok {
			seen[f.site(call.Lparen)] = true
		}
		what, operands := f.decides(node)
		for _, e := range operands {
			if read, ok := f.origin(e); ok && read == f.site(e.Pos()) {
				guess(read, what+" depends on a tensor's values, which read as 1")
			} else if ok {
				guess(f.site(e.Pos()), fmt.Sprintf("%s depends on a tensor's values, which read as 1 at cell %d, line %d", what, read.Cell, read.Line))
			}
		}
	})
	for _, n := range notes {
		if n.Kind == callctx.Read && !seen[n.Site] {
			guess(n.Site, "a tensor's values read as 1, in code that cannot be followed")
		}
	}
	return guesses
}

// each visits every node, with the name of the function that it is in, if that has one.
func (f *flow) each(visit func(node ast.Node, function string)) {
	var within func(root ast.Node, t *ast.FuncType, name string)
	within = func(root ast.Node, t *ast.FuncType, name string) {
		if t != nil {
			visit(t, name)
		}
		names := map[*ast.FuncLit]string{}
		ast.Inspect(root, func(node ast.Node) bool {
			switch n := node.(type) {
			case nil:
				return true
			case *ast.FuncLit:
				within(n.Body, n.Type, names[n])
				return false
			case *ast.FuncType:
				return false
			case *ast.CallExpr:
				if isOwn(n) {
					return false
				}
			case *ast.AssignStmt:
				if literal, ok := n.Rhs[0].(*ast.FuncLit); ok {
					names[literal] = nameOf(n.Lhs[0])
				}
			}
			visit(node, name)
			return true
		})
	}
	for _, body := range f.Bodies {
		if f.cell = body.Cell; body.Func == nil {
			within(body.BlockStmt, nil, "")
		} else {
			within(body.BlockStmt, body.Func.Type, body.Func.Name.Name)
		}
	}
}

// isOwn reports whether a call is one that rewrite has added.
func isOwn(call *ast.CallExpr) bool {
	f, _ := call.Fun.(*ast.Ident)
	return f != nil && (f.Name == enterFunc || f.Name == leaveFunc || f.Name == reachFunc)
}

func nameOf(e ast.Expr) string {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		name, _, _ := strings.Cut(e.Name, engine.Hidden)
		return name
	case *ast.SelectorExpr:
		return e.Sel.Name
	}
	return ""
}

// holderOf returns what assigning to e changes.
func (f *flow) holderOf(e ast.Expr) holder {
	switch e := e.(type) {
	case *ast.IndexExpr:
		return f.holderOf(e.X)
	case *ast.StarExpr:
		return f.holderOf(e.X)
	case *ast.ParenExpr:
		return f.holderOf(e.X)
	case *ast.Ident:
		if v, ok := f.Info.ObjectOf(e).(*types.Var); ok && v.IsField() {
			return holder{name: "." + e.Name}
		} else if ok && !f.TopLevel[v] && v.Pkg() != nil && v.Parent() != v.Pkg().Scope() {
			return holder{name: e.Name, pos: v.Pos()}
		}
		return holder{name: nameOf(e)}
	}
	return holder{name: "." + nameOf(e)}
}

// spread passes a placeholder on from a node's operands.
func (f *flow) spread(node ast.Node, function string) {
	pass := func(to holder, from ast.Expr) {
		if _, known := f.holders[to]; !known && from != nil && to.name != "" {
			if read, ok := f.origin(from); ok {
				f.holders[to] = read
			}
		}
	}
	assign := func(targets, values []ast.Expr) {
		for i, target := range targets {
			if target != nil && len(values) > 0 && isData(f.Info.TypeOf(target)) {
				pass(f.holderOf(target), values[min(i, len(values)-1)])
			}
		}
	}
	switch n := node.(type) {
	case *ast.AssignStmt:
		assign(n.Lhs, n.Rhs)
	case *ast.ValueSpec:
		assign(lists.Map(n.Names, func(id *ast.Ident) ast.Expr { return id }), n.Values)
	case *ast.RangeStmt:
		assign([]ast.Expr{n.Value}, []ast.Expr{n.X})
	case *ast.SendStmt:
		pass(f.holderOf(n.Chan), n.Value)
	case *ast.KeyValueExpr:
		assign([]ast.Expr{n.Key}, []ast.Expr{n.Value})
	case *ast.ReturnStmt:
		for _, result := range n.Results {
			pass(holder{name: function, index: -1}, result)
		}
	case *ast.CallExpr:
		for i, arg := range n.Args {
			pass(holder{name: nameOf(n.Fun), index: i + 1}, arg)
		}
	case *ast.FuncType:
		for i, name := range namesIn(n.Params) {
			if read, ok := f.holders[holder{name: function, index: i + 1}]; ok && function != "" {
				f.holders[f.holderOf(name)] = read
			}
		}
		for _, name := range namesIn(n.Results) {
			pass(holder{name: function, index: -1}, name)
		}
	}
}

func namesIn(list *ast.FieldList) []*ast.Ident {
	if list == nil {
		return nil
	}
	return lists.FlatMap(list.List, func(field *ast.Field) []*ast.Ident { return field.Names })
}

// isData reports whether values of a type can have a tensor's elements in Go's own memory.
func isData(t types.Type) bool {
	if t == nil {
		return false
	}
	switch u := t.Underlying().(type) {
	case *types.Basic:
		return true
	case *types.Tuple:
		return slices.ContainsFunc(slices.Collect(u.Variables()), func(v *types.Var) bool { return isData(v.Type()) })
	case *types.Pointer:
		named, ok := types.Unalias(u.Elem()).(*types.Named)
		return !ok || !isGox(named.Obj().Pkg())
	case interface{ Elem() types.Type }:
		_, again := u.Elem().(*types.Named) // which may be t itself
		return again || isData(u.Elem())
	case *types.Interface:
		return u.Empty()
	case *types.Struct:
		return true
	}
	return false
}

func isGox(pkg *types.Package) bool { return pkg != nil && strings.HasPrefix(pkg.Path(), module) }

// origin returns the read that e's value may come from.
func (f *flow) origin(e ast.Expr) (read callctx.Site, found bool) {
	ast.Inspect(e, func(node ast.Node) bool {
		e, isExpr := node.(ast.Expr)
		if found || !isExpr {
			return false
		} else if _, pair := e.(*ast.KeyValueExpr); !pair && !isData(f.Info.TypeOf(e)) {
			_, selects := e.(*ast.SelectorExpr) // a method of a placeholder
			return selects
		}
		switch e := e.(type) {
		case *ast.Ident, *ast.SelectorExpr:
			read, found = f.holders[f.holderOf(e)]
		case *ast.CallExpr:
			name := nameOf(e.Fun)
			if isOwn(e) || slices.Contains([]string{"len", "cap", "Dim", "Shape", "Size", "Rank", "DType"}, name) {
				return false
			} else if read, found = f.holders[holder{name: name, index: -1}]; !found && f.isOfGox(e) {
				read = f.site(e.Lparen)
				found = f.reads[read]
			}
		}
		return !found
	})
	return read, found
}

func (f *flow) isOfGox(call *ast.CallExpr) bool {
	callee := typeutil.Callee(f.Info, call)
	return callee != nil && isGox(callee.Pkg())
}

// decides returns the operands by which a node chooses a path or a size.
func (f *flow) decides(node ast.Node) (what string, operands []ast.Expr) {
	isWhole := func(t types.Type) bool {
		if slice, ok := t.Underlying().(*types.Slice); ok {
			t = slice.Elem()
		}
		basic, ok := t.Underlying().(*types.Basic)
		return ok && basic.Info()&types.IsInteger != 0
	}
	switch n := node.(type) {
	case *ast.IfStmt:
		operands = []ast.Expr{n.Cond}
	case *ast.ForStmt:
		operands = []ast.Expr{n.Cond}
	case *ast.SwitchStmt:
		operands = []ast.Expr{n.Tag}
	case *ast.CaseClause:
		operands = n.List
	case *ast.RangeStmt:
		if t := f.Info.TypeOf(n.X); t != nil && isWhole(t) && !isSlice(t) {
			operands = []ast.Expr{n.X}
		}
	case *ast.SliceExpr:
		what, operands = "a size", []ast.Expr{n.Low, n.High}
	case *ast.CallExpr:
		signature, _ := f.Info.TypeOf(n.Fun).(*types.Signature)
		for i, arg := range n.Args {
			if signature == nil || signature.Params().Len() == 0 || !f.isOfGox(n) && nameOf(n.Fun) != "make" || !makesTensors(signature) && f.isOfGox(n) {
				break
			} else if isWhole(signature.Params().At(min(i, signature.Params().Len()-1)).Type()) {
				what, operands = "a size", append(operands, arg)
			}
		}
	}
	if what == "" {
		what = "control flow"
	}
	return what, lists.Filter(operands, func(e ast.Expr) bool { return e != nil })
}

func isSlice(t types.Type) bool {
	_, ok := t.Underlying().(*types.Slice)
	return ok
}

// makesTensors is false for a function that only gives Go's own values, such as a tokenizer's text.
func makesTensors(s *types.Signature) bool {
	return s.Results().Len() > 0 && !isData(s.Results().At(0).Type())
}
