package convert

import (
	"go/ast"
	"go/constant"
	"go/printer"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

const tensorPath = ownsource.Module + "/tensor"

// A piece is what a statement or a declaration does with names and types.
type piece struct {
	references []*reference
	boxes      []typeUse // put into interfaces
	showsNames []typeUse // given to something that can print a type's name
	calls      []libraryUse
	funcs      []*funcValue
	promoted   []string // the fields and methods that it selects through embedded fields
	asserted   []string // the methods that it asks a value for
	starts     bool     // a goroutine
	recovers   bool
	followed   bool // by any statement
}

type typeUse struct {
	types.Type
	at token.Position
}

// A libraryUse is a use of an imported function, method or variable.
type libraryUse struct {
	path, name string
	at         token.Position
	flag       string // the one that it defines
}

// A reading is a checked node whose top-level names have been replaced by marks.
type reading struct {
	*converter
	unit *cell.Unit
	*piece
	originals map[*ast.Ident]string
	literals  map[*ast.FuncLit]*funcValue
}

// read marks the names in nodes, which stay so until done is called.
func (c *converter) read(unit *cell.Unit, nodes ...ast.Node) *reading {
	r := &reading{c, unit, &piece{}, map[*ast.Ident]string{}, map[*ast.FuncLit]*funcValue{}}
	marks := map[*ast.Ident]string{}
	for _, node := range nodes {
		ast.PreorderStack(node, nil, func(node ast.Node, stack []ast.Node) bool {
			if id, ok := node.(*ast.Ident); ok {
				marks[id] = r.identifier(id, stack)
			}
			r.inspect(node, stack)
			return true
		})
	}
	for id, mark := range marks {
		r.rename(id, mark)
	}
	return r
}

func (r *reading) rename(id *ast.Ident, name string) {
	if _, done := r.originals[id]; !done {
		r.originals[id] = id.Name
	}
	id.Name = name
}

func (r *reading) done() {
	for id, name := range r.originals {
		id.Name = name
	}
}

// print returns a node's text with the comments inside it.
func (r *reading) print(node ast.Node) string {
	var text strings.Builder
	var whole any = node
	if comments := r.inside(node); comments != nil {
		whole = &printer.CommentedNode{Node: node, Comments: comments}
	}
	errs.Must(0, (&printer.Config{Mode: printer.RawFormat, Tabwidth: 8}).Fprint(&text, r.fset, whole))
	return strings.TrimRight(text.String(), "\n")
}

// symbolOf returns the symbol of a top-level name, or nil.
func (c *converter) symbolOf(unit *cell.Unit, object types.Object) *symbol {
	switch m, ok := unit.Meaning(object); {
	case !ok:
		return nil
	case m.Slot == nil:
		return c.byObject[m.Object]
	case c.bySlot[m.Slot] == nil:
		return c.newVariable(m)
	default:
		return c.bySlot[m.Slot]
	}
}

// identifier returns what to print for an identifier.
func (r *reading) identifier(id *ast.Ident, stack []ast.Node) string {
	info := r.unit.Info
	name, _, _ := strings.Cut(id.Name, engine.Hidden)
	r.words[name] = true
	object := info.Uses[id] // for an embedded field, its type
	if object == nil {
		object = info.Defs[id]
	}
	var selector *ast.SelectorExpr
	if len(stack) > 0 {
		if parent, ok := stack[len(stack)-1].(*ast.SelectorExpr); ok && parent.Sel == id {
			selector = parent
		}
	}
	if v, ok := info.Uses[id].(*types.Var); ok && !v.IsField() && slices.ContainsFunc(stack, isNode[*ast.FuncLit]) && holdsLayer(v.Type()) {
		for _, f := range r.funcsAround(stack, v.Pos()) {
			f.capturesLayer = true
		}
	}
	s := r.symbolOf(r.unit, object)
	switch pkgName, isPackage := object.(*types.PkgName); {
	case object == nil:
		return name
	case isPackage:
		s = r.packageNamed(pkgName.Imported().Path(), name)
		s.qualifies = s.qualifies || pkgName.Name() != name
		return s.use()
	case object.Pkg() == nil:
		r.predeclared[name] = r.predeclared[name] || selector == nil
		return name
	case object.Pkg().Path() != "main":
		r.calls = append(r.calls, libraryUse{object.Pkg().Path(), name, r.fset.Position(id.Pos()), ""})
		if selector != nil || object.Pkg().Scope().Lookup(name) != object {
			return name
		}
		s = r.packageNamed(object.Pkg().Path(), object.Pkg().Name())
		s.qualifies = true
		return s.use() + "." + name
	case selector != nil:
		s = r.methodOf(object)
	case s == nil && info.Defs[id] != nil && object.Parent() != nil:
		r.inner[name] = true
	}
	if s == nil {
		return name
	}
	if field, ok := info.Defs[id].(*types.Var); ok && field.Embedded() {
		s.embeddedAt = new(r.fset.Position(id.Pos()))
	}
	return r.markOf(r.refer(s, id, stack))
}

// methodOf returns the symbol of a method of one of the cells' top-level types, or nil.
func (r *reading) methodOf(object types.Object) *symbol {
	if f, ok := object.(*types.Func); ok && f.Signature().Recv() != nil {
		if named, ok := engine.Pointee(f.Signature().Recv().Type()).(*types.Named); ok && r.byObject[named.Obj()] != nil {
			return r.byObject[named.Obj()].methods[f.Name()]
		}
	}
	return nil
}

func (r *reading) refer(s *symbol, id *ast.Ident, stack []ast.Node) *reference {
	ref := &reference{symbol: s, at: r.fset.Position(id.Pos())}
	for i, node := range stack {
		switch node := node.(type) {
		case *ast.GoStmt:
			ref.background = true
		case *ast.FuncLit:
			ref.lasts = ref.lasts || i == 0 || !r.isTransient(node, stack[:i])
		}
	}
	// whole is the name with what is selected from it or instantiates it, and parent what uses that.
	var whole ast.Expr = id
	var parent ast.Node
	for _, parent = range slices.Backward(stack) {
		outer, ok := parent.(ast.Expr)
		if !ok || !r.extends(outer, whole, s.kind == variableKind) {
			break
		}
		whole = outer
	}
	switch s.kind {
	case functionKind, methodKind:
		call, isCall := parent.(*ast.CallExpr)
		ref.escapes = ref.background || !isCall || call.Fun != whole
		if signature, ok := r.unit.Info.TypeOf(whole).(*types.Signature); ok && ref.escapes && r.unit.Info.Defs[id] == nil {
			r.funcs = append(r.funcs, &funcValue{signature: signature, at: ref.at, references: []*reference{ref}})
		}
	case variableKind:
		assignment, ok := parent.(*ast.AssignStmt)
		ref.defines = r.unit.Info.Defs[id] != nil
		ref.assigns = ref.defines ||
			ok && (assignment.Tok == token.ASSIGN || assignment.Tok == token.DEFINE) && slices.Contains(assignment.Lhs, ast.Expr(id))
		ref.escapes = r.takesAddress(parent, whole)
	}
	for _, f := range r.funcsAround(stack, token.NoPos) {
		f.references = append(f.references, ref)
	}
	r.references = append(r.references, ref)
	return ref
}

// extends reports whether outer still denotes the function that inner does, or a part of the variable.
func (r *reading) extends(outer, inner ast.Expr, isVariable bool) bool {
	switch outer := outer.(type) {
	case *ast.ParenExpr:
		return true
	case *ast.SelectorExpr:
		selection := r.unit.Info.Selections[outer]
		return outer.Sel == inner || isVariable && selection != nil && selection.Kind() == types.FieldVal && !selection.Indirect()
	case *ast.IndexExpr:
		return outer.X == inner && (!isVariable || isA[*types.Array](r.unit.Info.TypeOf(inner)))
	case *ast.IndexListExpr:
		return outer.X == inner
	}
	return false
}

func (r *reading) takesAddress(parent ast.Node, variable ast.Expr) bool {
	t := r.unit.Info.TypeOf(variable)
	switch parent := parent.(type) {
	case *ast.UnaryExpr:
		return parent.Op == token.AND
	case *ast.SliceExpr:
		return isA[*types.Array](t)
	case *ast.SelectorExpr:
		selection := r.unit.Info.Selections[parent]
		return selection != nil && selection.Kind() == types.MethodVal && !isA[*types.Pointer](t) &&
			isA[*types.Pointer](selection.Obj().(*types.Func).Signature().Recv().Type())
	}
	return false
}

func isA[T types.Type](t types.Type) bool {
	if t == nil {
		return false
	}
	_, is := t.Underlying().(T)
	return is
}

// isTransient reports whether a func literal is done with once the call that it is in returns.
func (r *reading) isTransient(literal *ast.FuncLit, stack []ast.Node) bool {
	call, ok := stack[len(stack)-1].(*ast.CallExpr)
	if !ok || len(stack) > 1 && isNode[*ast.GoStmt](stack[len(stack)-2]) {
		return false
	} else if call.Fun == literal {
		return true
	}
	callee, _ := typeutil.Callee(r.unit.Info, call).(*types.Func)
	if callee == nil || callee.Pkg() == nil || !slices.Contains([]string{tensorPath, "slices", "sort", "maps"}, callee.Pkg().Path()) {
		return false
	}
	return !slices.ContainsFunc(slices.Collect(callee.Signature().Results().Variables()), func(v *types.Var) bool { return isA[*types.Signature](v.Type()) })
}

func isNode[T ast.Node](node ast.Node) bool {
	_, is := node.(T)
	return is
}

var verbOfType = regexp.MustCompile(`%[-+# 0-9.*\[\]]*T|%[-+ 0]*#[-+ 0-9.*\[\]]*v`)

// inspect notes what a node does, apart from naming things.
func (r *reading) inspect(node ast.Node, stack []ast.Node) {
	info := r.unit.Info
	switch node := node.(type) {
	case *ast.GoStmt:
		r.starts = true
	case *ast.SelectorExpr:
		if selection := info.Selections[node]; selection != nil && len(selection.Index()) > 1 {
			r.promoted = append(r.promoted, node.Sel.Name)
		}
	case *ast.CallExpr:
		r.inspectCall(node, stack)
	case *ast.TypeAssertExpr:
		r.noteAsserted(node.Type)
	case *ast.CaseClause:
		for _, t := range node.List {
			r.noteAsserted(t)
		}
	}
	if value, ok := node.(ast.Expr); ok && len(stack) > 0 && info.Types[value].IsValue() && r.isBoxed(value, stack) {
		r.boxes = append(r.boxes, typeUse{info.TypeOf(value), r.fset.Position(value.Pos())})
	}
	// Generic code calls the methods of its type arguments. The standard library's is given funcs instead.
	if id, ok := node.(*ast.Ident); ok && info.Instances[id].TypeArgs != nil && !isStandard(info.Uses[id].Pkg()) {
		for t := range info.Instances[id].TypeArgs.Types() {
			r.boxes = append(r.boxes, typeUse{t, r.fset.Position(id.Pos())})
		}
	}
}

func isStandard(pkg *types.Package) bool {
	return pkg.Path() != "main" && modules.IsStandard(pkg.Path())
}

func (r *reading) noteAsserted(t ast.Expr) {
	if found := r.unit.Info.Types[t]; found.IsType() && isA[*types.Interface](found.Type) {
		for method := range found.Type.Underlying().(*types.Interface).Methods() {
			r.asserted = append(r.asserted, method.Name())
		}
	}
}

func (r *reading) inspectCall(call *ast.CallExpr, stack []ast.Node) {
	info, at := r.unit.Info, r.fset.Position(call.Pos())
	callee, path := typeutil.Callee(info, call), ""
	if callee != nil && callee.Pkg() != nil {
		path = callee.Pkg().Path()
	} else if callee != nil && callee.Name() == "recover" && !slices.ContainsFunc(stack, isNode[*ast.FuncLit]) {
		r.recovers = true
	}
	shows := slices.Contains([]string{"reflect", "encoding/gob", "encoding/xml"}, path) || path == tensorPath+"/nn" && callee.Name() == "Summary"
	definesFlag := path == "flag" && info.Selections[selectorOf(call)] == nil && len(call.Args) > 2
	for _, arg := range call.Args {
		if value := info.Types[arg].Value; value != nil && value.Kind() == constant.String {
			if shows = shows || verbOfType.MatchString(constant.StringVal(value)); definesFlag {
				r.calls, definesFlag = append(r.calls, libraryUse{path, callee.Name(), at, constant.StringVal(value)}), false
			}
		} else if shows && info.TypeOf(arg) != nil {
			r.showsNames = append(r.showsNames, typeUse{info.TypeOf(arg), at})
		}
	}
	if shows && len(call.Args) == 0 && callee.Name() == "TypeFor" {
		r.showsNames = append(r.showsNames, typeUse{types.Universe.Lookup("any").Type(), at})
	}
}

func selectorOf(call *ast.CallExpr) *ast.SelectorExpr {
	selector, _ := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	return selector
}

// isBoxed reports whether a value may be converted to an interface where it stands.
func (r *reading) isBoxed(value ast.Expr, stack []ast.Node) bool {
	info := r.unit.Info
	switch parent := stack[len(stack)-1].(type) {
	case *ast.CallExpr:
		if signature, ok := info.TypeOf(parent.Fun).(*types.Signature); ok {
			return value != parent.Fun && hasInterface(signature.Params())
		}
		return value != parent.Fun && hasInterface(info.TypeOf(parent.Fun))
	case *ast.AssignStmt:
		return slices.Contains(parent.Rhs, value) && slices.ContainsFunc(parent.Lhs, func(target ast.Expr) bool {
			return len(parent.Lhs) == len(parent.Rhs) && isA[*types.Interface](info.TypeOf(target)) || isEmptyInterface(info.TypeOf(target))
		})
	case *ast.ValueSpec:
		return parent.Type != nil && isA[*types.Interface](info.TypeOf(parent.Type))
	case *ast.CompositeLit:
		return hasInterface(info.TypeOf(parent))
	case *ast.KeyValueExpr:
		return r.isBoxed(value, stack[:len(stack)-1])
	case *ast.SendStmt:
		return hasInterface(info.TypeOf(parent.Chan))
	case *ast.IndexExpr:
		return value == parent.Index && hasInterface(info.TypeOf(parent.X))
	case *ast.RangeStmt:
		return parent.Tok == token.ASSIGN
	case *ast.ReturnStmt:
		for _, node := range slices.Backward(stack) {
			var f *ast.FuncType
			switch node := node.(type) {
			case *ast.FuncLit:
				f = node.Type
			case *ast.FuncDecl:
				f = node.Type
			default:
				continue
			}
			i := slices.Index(parent.Results, value)
			results := fieldTypes(f.Results)
			if len(results) == len(parent.Results) {
				results = results[i : i+1]
			}
			return slices.ContainsFunc(results, func(t ast.Expr) bool { return isA[*types.Interface](info.TypeOf(t)) })
		}
	}
	return false
}

func isEmptyInterface(t types.Type) bool {
	return isA[*types.Interface](t) && t.Underlying().(*types.Interface).Empty()
}

// hasInterface reports whether an interface is among the things that a call or a literal of this type takes.
func hasInterface(t types.Type) bool {
	if t == nil {
		return false
	}
	var parts []types.Type
	switch t := engine.Pointee(t).Underlying().(type) {
	case *types.Interface:
		return true
	case *types.Signature:
		return hasInterface(t.Params())
	case *types.Tuple:
		for v := range t.Variables() {
			if parts = append(parts, v.Type()); isA[*types.Slice](v.Type()) {
				parts = append(parts, v.Type().Underlying().(*types.Slice).Elem())
			}
		}
	default:
		parts = partsOf(t)
	}
	return slices.ContainsFunc(parts, isA[*types.Interface])
}

// fieldTypes lists one type for each name in a list.
func fieldTypes(list *ast.FieldList) (all []ast.Expr) {
	for i := 0; list != nil && i < len(list.List); i++ {
		all = append(all, slices.Repeat([]ast.Expr{list.List[i].Type}, max(1, len(list.List[i].Names)))...)
	}
	return all
}

func closesWorld(info *types.Info, call *ast.CallExpr) bool {
	callee, _ := typeutil.Callee(info, call).(*types.Func)
	return callee != nil && callee.FullName() == "(*"+tensorPath+"/cluster.World).Close"
}
