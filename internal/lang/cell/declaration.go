package cell

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
)

type declarationKind int

const (
	function declarationKind = iota
	method
	typeName
	constants
	initialiser // func init or func _, which nothing can refer to
)

// A declaration is a function, method, type or group of constants, kept as
// syntax so that it can be compiled again.
type declaration struct {
	kind      declarationKind
	names     []string // what it defines; "T.M" for a method
	receiver  string   // a method's T
	generic   bool
	node      ast.Decl
	cell      int
	text      string
	goVersion string // as in Code
	// header is the part that other code depends on, without layout: the types in
	// a function's signature, and the whole of anything else. Generic code is
	// compiled into its callers, so it is all header.
	header   string
	mentions mentions
	// awaitsMain marks a func init_something() that no cell has mentioned or run.
	awaitsMain bool

	// From the last attempt to compile it.
	use
	stale error // why it no longer compiles
}

// A use is what a declaration was compiled against.
type use struct {
	imports      map[string]*types.Package
	dependencies map[string]*binding // the names that it uses; nil where one was undefined
	headerUses   []string
	// headerReloaded is set if a package that the header mentions has been loaded again.
	headerReloaded bool
}

func (c *Code) addDeclarations(file *ast.File, e *excerpts) {
	aliases := map[string]string{}
	add := func(d *declaration, whole ast.Node) {
		d.cell, d.text, d.mentions = c.source.Cell, e.withDoc(whole), mentionsIn(d.node)
		c.declarations = append(c.declarations, d)
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			d := functionDeclaration(decl, e)
			d.awaitsMain = !c.program && d.kind == function && !d.generic && strings.HasPrefix(decl.Name.Name, "init_") &&
				decl.Type.Params.NumFields()+decl.Type.Results.NumFields() == 0
			add(d, decl)
		case *ast.GenDecl:
			if decl.Tok == token.CONST {
				add(&declaration{kind: constants, names: valueNames(decl), node: decl, header: e.tokens(decl)}, decl)
				continue
			}
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.ImportSpec:
					c.imports = append(c.imports, spec)
				case *ast.TypeSpec:
					d := &declaration{kind: typeName, generic: spec.TypeParams != nil, header: e.tokens(spec)}
					d.node = &ast.GenDecl{TokPos: spec.Pos(), Tok: token.TYPE, Specs: []ast.Spec{spec}}
					if spec.Name.Name != "_" {
						d.names = []string{spec.Name.Name}
					}
					if spec.Assign.IsValid() {
						aliases[spec.Name.Name], _ = baseName(spec.Type)
					}
					add(d, decl)
				}
			}
		}
	}
	for _, d := range c.declarations {
		for range aliases {
			if target := aliases[d.receiver]; target != "" {
				d.setReceiver(target)
			}
		}
	}
}

func functionDeclaration(decl *ast.FuncDecl, e *excerpts) *declaration {
	d := &declaration{kind: function, names: []string{decl.Name.Name}, node: decl, generic: decl.Type.TypeParams != nil}
	switch {
	case decl.Name.Name == "_" || decl.Name.Name == "init" && decl.Recv == nil:
		d.kind, d.names = initialiser, nil
	case decl.Recv != nil:
		d.kind = method
		receiver := ""
		if decl.Recv.NumFields() == 1 {
			receiver, d.generic = baseName(decl.Recv.List[0].Type)
		}
		d.setReceiver(receiver)
	}
	if d.generic {
		d.header = e.tokens(decl)
		return d
	}
	var header strings.Builder
	for _, list := range []*ast.FieldList{decl.Recv, decl.Type.Params, decl.Type.Results} {
		for _, t := range fieldTypes(list) {
			header.WriteString(e.tokens(t) + ",")
		}
		header.WriteString("|")
	}
	d.header = header.String()
	return d
}

func (d *declaration) setReceiver(name string) {
	d.receiver, d.names = name, []string{name + "." + d.node.(*ast.FuncDecl).Name.Name}
}

// callable reports whether d's body is reached through a slot.
func (d *declaration) callable() bool { return (d.kind == function || d.kind == method) && !d.generic }

func (d *declaration) contains(pos token.Pos) bool { return d.node.Pos() <= pos && pos < d.node.End() }

// inHeader reports whether a position within d is part of its header.
func (d *declaration) inHeader(pos token.Pos) bool {
	f, ok := d.node.(*ast.FuncDecl)
	return !ok || d.generic || f.Body == nil || pos < f.Body.Pos()
}

// measures has the names in the calls, such as len(x), outside any function body.
// Only there can a constant or a type depend on a variable.
func (d *declaration) measures() mentions {
	m := mentions{}
	ast.Inspect(d.node, func(node ast.Node) bool {
		if call, ok := node.(*ast.CallExpr); ok {
			m.add(call)
		}
		_, isBody := node.(*ast.BlockStmt)
		return !isBody
	})
	return m
}

func (d *declaration) typeSpec() *ast.TypeSpec { return d.node.(*ast.GenDecl).Specs[0].(*ast.TypeSpec) }

// accepts reports whether a method from an earlier cell can belong to this type.
func (d *declaration) accepts(m *declaration) bool {
	spec := d.typeSpec()
	if spec.Assign.IsValid() || d.generic != m.generic {
		return false
	}
	s, isStruct := spec.Type.(*ast.StructType)
	name := m.node.(*ast.FuncDecl).Name.Name
	return !isStruct || !slices.ContainsFunc(s.Fields.List, func(field *ast.Field) bool {
		return slices.ContainsFunc(field.Names, func(id *ast.Ident) bool { return id.Name == name })
	})
}

// syntax returns what to compile for d. A constant that a later cell has
// redefined is left out of its group.
func (d *declaration) syntax() ast.Decl {
	group, ok := d.node.(*ast.GenDecl)
	if !ok || d.kind != constants || len(d.names) == len(valueNames(group)) {
		return d.node
	}
	partial := *group
	partial.Specs = nil
	for _, spec := range group.Specs {
		spec := *spec.(*ast.ValueSpec)
		spec.Names = slices.Clone(spec.Names)
		for i, id := range spec.Names {
			if !slices.Contains(d.names, id.Name) {
				spec.Names[i] = identAt(id.Pos(), "_")
			}
		}
		partial.Specs = append(partial.Specs, &spec)
	}
	return &partial
}

// baseName returns the T in T, *T or T[A], and whether it has type arguments.
func baseName(t ast.Expr) (name string, generic bool) {
	switch t := ast.Unparen(t).(type) {
	case *ast.Ident:
		return t.Name, false
	case *ast.StarExpr:
		return baseName(t.X)
	case *ast.IndexExpr:
		name, _ = baseName(t.X)
	case *ast.IndexListExpr:
		name, _ = baseName(t.X)
	}
	return name, name != ""
}

// fieldTypes lists one type for each name in a list.
func fieldTypes(list *ast.FieldList) []ast.Expr {
	if list == nil {
		return nil
	}
	return lists.FlatMap(list.List, func(field *ast.Field) []ast.Expr {
		return slices.Repeat([]ast.Expr{field.Type}, max(1, len(field.Names)))
	})
}

func valueNames(decl *ast.GenDecl) []string { return lists.Map(valueIdents(decl), (*ast.Ident).String) }

func valueIdents(decl *ast.GenDecl) []*ast.Ident {
	all := lists.FlatMap(decl.Specs, func(spec ast.Spec) []*ast.Ident { return spec.(*ast.ValueSpec).Names })
	return lists.Filter(all, func(id *ast.Ident) bool { return id.Name != "_" })
}

// mentions has every identifier that could refer to a name outside a node. For
// each it lists the names selected from it, with "" for any other use.
type mentions map[string][]string

func mentionsIn(node ast.Node) mentions {
	m := mentions{}
	m.add(node)
	return m
}

func (m mentions) add(node ast.Node) {
	note := func(name, selected string) {
		if !slices.Contains(m[name], selected) {
			m[name] = append(m[name], selected)
		}
	}
	ast.Inspect(node, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.Ident:
			note(node.Name, "")
		case *ast.SelectorExpr:
			if id, ok := node.X.(*ast.Ident); ok {
				note(id.Name, node.Sel.Name)
			} else {
				m.add(node.X)
			}
			return false
		}
		return true
	})
}

func identAt(pos token.Pos, name string) *ast.Ident { return &ast.Ident{NamePos: pos, Name: name} }
