package convert

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/ast/astutil"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A draft is the program with its names, before it is formatted.
type draft struct {
	text    []byte
	origins []origin // in order

	file   *ast.File
	info   *types.Info
	faults []types.Error
}

// An origin is where the text from an offset on came from. Made-up text has no position.
type origin struct {
	offset int
	at     token.Position
}

func (c *converter) expand(marked string) *draft {
	d, from := &draft{origins: []origin{{}}}, 0
	for _, span := range markPattern.FindAllStringIndex(marked, -1) {
		mark := marked[span[0]:span[1]]
		d.text, from = append(d.text, marked[from:span[0]]...), span[1]
		if r := c.referenceOf(mark); r != nil {
			d.text = append(d.text, r.target().name...)
		} else {
			i, _ := strconv.Atoi(strings.Trim(mark, "\x00@"))
			d.origins = append(d.origins, origin{len(d.text), c.positions[i]})
		}
	}
	d.text = append(d.text, marked[from:]...)
	return d
}

func (d *draft) offset(pos token.Pos) int { return int(pos - d.file.FileStart) }

func (d *draft) originOf(pos token.Pos) token.Position {
	i, _ := slices.BinarySearchFunc(d.origins, d.offset(pos)+1, func(o origin, offset int) int { return o.offset - offset })
	return d.origins[i-1].at
}

// Import implements types.Importer for the program's imports.
func (c *converter) Import(path string) (*types.Package, error) {
	return c.engine.Import(c.imported[path])
}

func (c *converter) check(d *draft) (err error) {
	if d.file, err = parser.ParseFile(c.fset, "main.go", d.text, parser.ParseComments|parser.SkipObjectResolution); err != nil {
		return fmt.Errorf("gox has made a program that is not Go, which is its own fault: %w", err)
	}
	d.info, d.faults = engine.NewInfo(), nil
	config := types.Config{Importer: c, Sizes: engine.Sizes, Error: func(err error) {
		d.faults = append(d.faults, err.(types.Error)) //nolint:errorlint // the checker's contract
	}}
	_, _ = config.Check("main", c.fset, []*ast.File{d.file}, d.info) // reported above
	return nil
}

// tidy checks the program as a whole, mends what only a cell may do, and formats it.
func (c *converter) tidy(marked string) ([]byte, error) {
	d := c.expand(marked)
	err := c.check(d)
	if err == nil && c.joins && d.removeCloses() {
		err = c.check(d)
	}
	if err != nil {
		return nil, err
	}
	edits := d.needlessParentheses()
	for _, fault := range d.faults {
		if at := d.originOf(fault.Pos); strings.Contains(fault.Msg, "declared and not used") {
			edits = append(edits, d.markAsUsed(fault.Pos))
		} else if at.IsValid() && !strings.HasPrefix(fault.Msg, "\t") {
			return nil, &Error{at, "this does not compile as part of one program: " + fault.Msg}
		}
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return a.from - b.from })
	for _, e := range slices.Backward(edits) {
		d.text = slices.Replace(d.text, e.from, e.to, []byte(e.text)...)
	}
	return format.Source(d.text)
}

// removeCloses blanks out the cells' calls of World.Close, which do nothing in a script.
func (d *draft) removeCloses() (found bool) {
	for node := range ast.Preorder(d.file) {
		var call *ast.CallExpr
		switch node := node.(type) {
		case *ast.DeferStmt:
			call = node.Call
		case *ast.ExprStmt:
			call, _ = node.X.(*ast.CallExpr)
		}
		if call != nil && closesWorld(d.info, call) && d.originOf(node.Pos()).Line > 0 {
			copy(d.text[d.offset(node.Pos()):], strings.Repeat(" ", int(node.End()-node.Pos())))
			found = true
		}
	}
	return found
}

type edit struct {
	from, to int
	text     string
}

// needlessParentheses returns the edits that make x.Sub(y).Abs() of what was (x - y).Abs().
func (d *draft) needlessParentheses() (edits []edit) {
	for node := range ast.Preorder(d.file) {
		selector, ok := node.(*ast.SelectorExpr)
		if !ok || d.info.Selections[selector] == nil || pathOf(engine.Pointee(d.info.TypeOf(selector.X))) != tensorPath {
			continue
		}
		// Around a literal's brace or a line's end, they may be needed.
		outer, ok := selector.X.(*ast.ParenExpr)
		if ok && isNode[*ast.CallExpr](outer.X) && outer.X.Pos() == outer.Lparen+1 &&
			!slices.ContainsFunc(slices.Collect(ast.Preorder(outer)), isNode[*ast.CompositeLit]) {
			from, to := d.offset(outer.Lparen), d.offset(outer.Rparen)
			edits = append(edits, edit{from, from + 1, " "}, edit{to, to + 1, ""})
		}
	}
	return edits
}

// markAsUsed returns the edit that lets Go accept a variable which nothing reads.
func (d *draft) markAsUsed(pos token.Pos) edit {
	path, _ := astutil.PathEnclosingInterval(d.file, pos, pos+1)
	use := "_ = " + path[0].(*ast.Ident).Name
	insert := func(pos token.Pos, text string) edit {
		at := d.offset(pos)
		if rest, _, _ := strings.Cut(string(d.text[at:min(at+1000, len(d.text))]), "\n"); strings.HasPrefix(strings.TrimSpace(rest), "//") {
			at += len(rest)
		}
		return edit{at, at, "\n" + text}
	}
	atStart := func(pos token.Pos) edit {
		e := insert(pos, use)
		e.text += ";"
		return e
	}
	inClauses := func(body *ast.BlockStmt) edit {
		if len(body.List) == 0 {
			return insert(body.Lbrace+1, "default:\n"+use+"\n")
		}
		return atStart(body.List[0].(*ast.CaseClause).Colon + 1)
	}
	i := slices.IndexFunc(path, isNode[ast.Stmt])
	if loop, ok := path[i].(*ast.RangeStmt); ok {
		return atStart(loop.Body.Lbrace + 1)
	}
	switch parent := path[i+1].(type) {
	case *ast.IfStmt:
		return atStart(parent.Body.Lbrace + 1)
	case *ast.ForStmt:
		return atStart(parent.Body.Lbrace + 1)
	case *ast.SwitchStmt:
		return inClauses(parent.Body)
	case *ast.TypeSwitchStmt:
		if guard, ok := parent.Assign.(*ast.AssignStmt); ok && path[i] == guard {
			return edit{d.offset(guard.Pos()), d.offset(guard.Rhs[0].Pos()), ""}
		}
		return inClauses(parent.Body)
	case *ast.CommClause:
		if path[i] == parent.Comm {
			return atStart(parent.Colon + 1)
		}
	}
	return insert(path[i].End(), use)
}
