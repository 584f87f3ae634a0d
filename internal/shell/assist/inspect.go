package assist

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// Inspect describes the name at the cursor, a byte offset, or else the function
// whose call encloses it. Detail 1, as for "name??", adds the source of the
// session's own declarations and the members of packages.
func Inspect(s Scope, code string, cursor, detail int) (text string, found bool) {
	if len(code) > maxCodeSize {
		return "", false
	}
	defer func() {
		if recover() != nil { // go/types promises nothing for broken syntax trees
			text, found = "", false
		}
	}()
	text = inspect(s, code, min(max(cursor, 0), len(code)), detail > 0)
	return text, text != ""
}

func inspect(s Scope, code string, cursor int, full bool) string {
	pieces := splitPieces(code)
	target := pieceAt(pieces, cursor)
	if cursor < target.start {
		return ""
	} else if target.magic != "" && cursor <= target.codeStart {
		return describeMagic(s, target.magic)
	}
	a := analyze(s, code, pieces, target, code[target.codeStart:target.end])

	var here, callee symbol
	atEnd := false
	for _, t := range target.tokens {
		if cursor < t.Start || cursor > t.End() {
			continue
		}
		if t.Kind == token.IDENT {
			here, atEnd = a.resolve(a.pos(t.Start)), cursor == t.End()
		} else if t.Kind == token.STRING && target.startsWith(token.IMPORT) {
			importPath, _ := strconv.Unquote(t.Text)
			if name, pkg := packageByPath(s, importPath); pkg != nil {
				here.Object = types.NewPkgName(token.NoPos, a.pkg, name, pkg)
			}
		}
	}
	for _, paren := range enclosingParens(target, cursor) {
		if callee = a.callee(a.pos(paren)); callee.Object != nil {
			break
		}
	}
	// Someone who has just typed an argument wants to know what comes next.
	kind := kindOf(here.Object)
	if callee.Object != nil && (here.Object == nil || atEnd && (kind == kindVariable || kind == kindConstant)) {
		here = callee
	}
	switch {
	case here.Object != nil:
		return a.describe(here, full)
	case target.magic != "":
		return describeMagic(s, target.magic)
	case len(target.tokens) == 1:
		return describeMagic(s, "%"+target.tokens[0].Text)
	}
	return ""
}

func describeMagic(s Scope, name string) string {
	for _, name := range []string{name, "%" + name} {
		if m, ok := findMagic(s, name); ok {
			return strings.TrimRight(m.Help, "\n")
		}
	}
	return ""
}

// enclosingParens returns the offsets of the "(" that are open at the cursor,
// innermost first. One that closes just at the cursor counts.
func enclosingParens(p *piece, cursor int) []int {
	var open []int
	for _, t := range p.tokens {
		switch {
		case t.Kind == token.LPAREN && t.End() <= cursor:
			open = append(open, t.Start)
		case t.Kind == token.RPAREN && len(open) > 0 && (t.End() < cursor || t.End() == cursor && len(open) > 1):
			open = open[:len(open)-1]
		}
	}
	slices.Reverse(open)
	return open
}

// callee returns the function called by the "(" at paren, if it has a name.
func (a *analysis) callee(paren token.Pos) symbol {
	for node := range ast.Preorder(a.file) {
		call, ok := node.(*ast.CallExpr)
		if !ok || call.Lparen != paren {
			continue
		}
		fun := ast.Unparen(call.Fun)
		switch instance := fun.(type) {
		case *ast.IndexExpr:
			fun = instance.X
		case *ast.IndexListExpr:
			fun = instance.X
		}
		switch fun := fun.(type) {
		case *ast.Ident:
			return a.resolve(fun.Pos())
		case *ast.SelectorExpr:
			return a.resolve(fun.Sel.Pos())
		}
	}
	return symbol{}
}

// resolve returns what the identifier at pos stands for; its Object may be nil.
func (a *analysis) resolve(pos token.Pos) symbol {
	path := a.pathTo(pos)
	if path == nil {
		return symbol{}
	}
	id := path[0].(*ast.Ident)
	selector := selectorOf(path)
	var members []symbol
	if selector != nil {
		members = a.members(selector.X)
	} else if pair, ok := path[1].(*ast.KeyValueExpr); ok && pair.Key == id {
		members = a.literalFields(path)
	}
	if i := slices.IndexFunc(members, func(m symbol) bool { return m.Name() == id.Name }); i >= 0 {
		return members[i]
	}
	if selector != nil {
		return symbol{}
	}
	if obj := a.info.Defs[id]; obj != nil {
		return symbol{Object: obj}
	}
	return symbol{Object: a.lookup(id.Name, pos)}
}
