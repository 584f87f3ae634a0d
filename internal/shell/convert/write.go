package convert

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// An outline is the program's parts, in the order of the cells.
type outline struct {
	header       string // the text before any code
	waiting      string // the text since the last cell
	declarations []*declaration
	main, block  *block
	remarks      map[string]string // on imports, by path
	imported     map[string]string // the engine's name for each import path
	labels       []string
	goVersion    string
	hasCode      bool
	// initial are the functions that the package's initialisers reach.
	initial []*symbol
	// mainCalls are the calls of func main and init_ functions that end cells.
	mainCalls []*reference
	inMain    []*reference
	// packageInitialises lets the first cell keep its variables' initialisers and its init functions.
	packageInitialises bool
}

// A block is main's body, or that of a function or a scope within it.
type block struct {
	parent      *block
	open, close string
	// items give its lines, once all is known. A nested block has one of its own.
	items []item
	jumps bool // it has a goto
	// optional is set if its lines can stand in its parent's, when nothing follows it.
	optional bool
	merged   func() bool // says whether they do, once all is known
}

type item struct {
	text    func() string
	defines bool // text may be called only once
	block   *block
}

func (b *block) contains(inner *block) bool {
	return inner != nil && (inner == b || b.contains(inner.parent))
}

// scope returns the block whose scope b's variables are in.
func (b *block) scope() *block {
	if b.isMerged() {
		return b.parent.scope()
	}
	return b
}

func (b *block) isMerged() bool { return b.merged != nil && b.merged() }

func (b *block) isMain() bool { return b.parent == nil || b.optional && b.parent.isMain() }

func (o *outline) enter(open, close string) *block {
	b := &block{parent: o.block, open: open, close: close}
	o.block.items, o.block = append(o.block.items, item{block: b}), b
	return b
}

func (o *outline) leave() { o.block = o.block.parent }

// add adds lines to main.
func (o *outline) add(text string) {
	if text != "" {
		o.addLater(func() string { return text })
	}
}

func (o *outline) addLater(text func() string) {
	o.block.items = append(o.block.items, item{text: text})
}

func (o *outline) addDefinition(text func() string) {
	o.block.items = append(o.block.items, item{text: text, defines: true})
}

// addPreamble takes the comments above imports. The first are about the whole program.
func (o *outline) addPreamble(comments string) {
	if comments != "" && !o.hasCode {
		o.header += when(o.header != "", "//\n") + comments
	} else {
		o.add(comments)
	}
}

func (o *outline) addDeclaration(d *declaration) { o.declarations = append(o.declarations, d) }

// addText takes a text cell, or a cell's title.
func (o *outline) addText(text string) {
	if strings.TrimSpace(text) != "" {
		o.waiting += when(o.waiting != "", "//\n") + asComment(text)
	}
}

// beginCell starts a paragraph. The text before it goes into main, unless the cell turns out only to declare.
func (c *converter) beginCell() (end func()) {
	text, first, state := c.waiting, len(c.declarations), c.cell
	c.waiting = ""
	c.addLater(func() string { return "\n" + text })
	return func() {
		if !state.ran && first < len(c.declarations) && c.declarations[first].wanted {
			c.declarations[first].comments, text = text+"\n"+c.declarations[first].comments, ""
		}
	}
}

// write returns the program's text, with its marks.
func (c *converter) write() string {
	used := c.markUsed()
	c.checkModels()
	body := c.writeMain()
	var text strings.Builder
	var globals []string
	for _, s := range c.symbols {
		if s.kind == variableKind && s.global && !s.written {
			globals = append(globals, c.specOf(s))
		}
	}
	if len(globals) == 1 {
		text.WriteString("var " + globals[0] + "\n\n")
	} else if globals != nil {
		text.WriteString("var (\n" + strings.Join(globals, "\n") + "\n)\n\n")
	}
	dispatched := map[*symbol]bool{}
	for _, d := range c.declarations {
		if !used[d] {
			continue
		}
		if v := d.symbol; v != nil && v.of.switches && !dispatched[v.of] {
			dispatched[v.of] = true
			text.WriteString(c.dispatcher(v.of) + "\n\n")
		}
		text.WriteString(d.comments + d.text + "\n\n")
	}
	text.WriteString(body)
	if whole := text.String(); c.joins {
		for _, s := range slices.Clone(c.symbols) {
			if s.path == "os" {
				whole = strings.ReplaceAll(whole, s.use()+".Exit(", c.code("exit("))
			}
		}
		text.Reset()
		text.WriteString(whole)
	}
	for copied, more := map[*symbol]bool{}, true; more; { // a helper may need another
		more = false
		for _, s := range c.symbols {
			if s.kind == helperKind && !copied[s] && strings.Contains(text.String(), s.use()) {
				text.WriteString("\n" + s.declaration.text + "\n")
				copied[s], more = true, true
			}
		}
	}
	return c.withHeader(text.String())
}

// markUsed returns the declarations that the program has: those that the cells wrote, and those
// compiled again that anything uses. A variable that one of them uses belongs to the package.
func (c *converter) markUsed() map[*declaration]bool {
	used := map[*declaration]bool{}
	var add func(d *declaration)
	follow := func(text string, fromPackage bool) {
		for _, mark := range markPattern.FindAllString(text, -1) {
			if r := c.referenceOf(mark); r != nil && r.kind == variableKind {
				r.global = r.global || fromPackage
			} else if r != nil {
				add(r.target().declaration)
			}
		}
	}
	add = func(d *declaration) {
		if d == nil || used[d] {
			return
		}
		used[d] = true
		follow(d.text, true)
		for _, m := range c.functions {
			if m.kind == methodKind && m.of.declaration == d && !m.switches {
				add(m.only().declaration)
			}
		}
	}
	for _, d := range c.declarations {
		if d.wanted {
			add(d)
		}
	}
	for _, s := range c.functions {
		for _, v := range s.reached {
			add(v.declaration)
		}
	}
	for _, r := range c.inMain {
		if r.kind != variableKind {
			add(r.target().declaration)
		}
	}
	for _, s := range c.symbols {
		if s.kind == variableKind {
			follow(s.spelled, false)
		}
	}
	return used
}

// writeMain returns func main, or "" if the cells' own will do.
func (c *converter) writeMain() string {
	c.add("\n" + c.waiting)
	c.mergeLast(c.main)
	body := c.writeBlock(c.main)
	if c.joins {
		job := c.newLocal("job").use()
		body = c.code("// Every Join returns this world, which must be closed as the program ends.\n%s, _ := cluster.Join()\ndefer %[1]s.Close()\n\n", job) + body
	}
	code := strings.Join(lists.Map(lex.Scan(markPattern.ReplaceAllString(body, "x")).Code(), func(t lex.Token) string { return strings.TrimSpace(t.Text) }), "")
	if n := len(c.mainCalls); n == 1 && code == "xx()x" && !c.mainCalls[0].switches {
		own := c.mainCalls[0].target()
		own.name = "main"
		comments := lists.Filter(slices.Collect(strings.Lines(body)), func(line string) bool { return !strings.Contains(line, "\x00") })
		own.declaration.comments = strings.Join(comments, "") + own.declaration.comments
		return ""
	}
	return "func main() {\n" + strings.Trim(body, "\n") + "\n}\n"
}

// mergeLast does without the function around the last statements, which end with main.
func (c *converter) mergeLast(b *block) {
	for _, each := range slices.Backward(b.items) {
		if each.block != nil {
			if each.block.optional {
				each.block.merged = func() bool { return true }
			}
			return
		} else if each.defines || lex.HasGo(markPattern.ReplaceAllString(each.text(), "x")) {
			return
		}
	}
}

func (c *converter) writeBlock(b *block) string {
	var text strings.Builder
	for _, each := range b.items {
		lines := ""
		if inner := each.block; inner == nil {
			lines = each.text()
		} else if inner.isMerged() {
			lines = c.writeBlock(inner)
		} else {
			for _, s := range c.symbols {
				if s.kind == variableKind && !s.global && !s.declared && s.home != nil && s.home.scope() == b.scope() && inner.contains(s.first) {
					lines += "var " + c.specOf(s) + "\n"
				}
			}
			lines += inner.open + "\n" + strings.Trim(c.writeBlock(inner), "\n") + "\n" + inner.close
		}
		if text.WriteString(lines); lines != "" && !strings.HasSuffix(lines, "\n") {
			text.WriteString("\n")
		}
	}
	return text.String()
}

// withHeader names the symbols in text, and puts the package clause and the imports before it.
func (c *converter) withHeader(text string) string {
	used := map[*symbol]bool{}
	for _, mark := range markPattern.FindAllString(text, -1) {
		if r := c.referenceOf(mark); r != nil {
			if used[r.target()] = true; r.kind == versionKind && r.of.kind == methodKind {
				used[r.of] = true
			}
		}
	}
	c.giveNames(used)
	if strings.Contains(text, "//go:embed") && len(c.program.Dirs) > 0 {
		c.blankImports["embed"] = true
	}
	var standard, others []string
	add := func(name, importPath string) {
		c.imported[modules.PathOf(importPath)], importPath = importPath, modules.PathOf(importPath)
		line := strings.TrimSpace(name+" "+strconv.Quote(importPath)) + c.remarks[importPath] + "\n"
		if modules.IsStandard(importPath) {
			standard = append(standard, line)
		} else {
			others = append(others, line)
		}
		c.program.UsesGox = c.program.UsesGox || strings.HasPrefix(importPath, ownsource.Module+"/")
	}
	for _, s := range c.symbols {
		if s.kind == packageKind && used[s] {
			own := path.Base(s.path)
			if pkg, err := c.engine.Import(s.path); err == nil {
				own = pkg.Name()
			}
			add(when(s.name != own, s.name), s.path)
			delete(c.blankImports, s.path)
		}
	}
	for _, importPath := range slices.Sorted(maps.Keys(c.blankImports)) {
		add("_", importPath)
	}
	imports := strings.Trim(strings.Join(standard, "")+"\n"+strings.Join(others, ""), "\n")
	if strings.Contains(imports, "\n") {
		imports = "(\n" + imports + "\n)"
	}
	return fmt.Sprintf("%s%spackage main\n\n%s\n\n%s",
		when(c.goVersion != "", "//go:build "+c.goVersion+"\n\n"), c.header, when(imports != "", "import "+imports), text)
}
