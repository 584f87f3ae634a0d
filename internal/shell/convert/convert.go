// Package convert turns a script or a notebook into a Go program, and builds it.
//
// The cells are rehearsed: package cell checks each in turn, and says what every name
// stands for. Their code is printed with a mark in place of each top-level name, and
// followed to see which version of a function each call would reach. Once all is known,
// the marks become Go's names.
//
// Invariants:
//   - None of the cells' code runs.
//   - The program does what the script does, or there is an error with the line of the
//     difference. docs/programs.md lists the exceptions, such as memory's figures.
//   - The same cells give the same text.
package convert

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/embedded"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/magic"
	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/internal/shell/script"
)

// A Program is a converted script.
type Program struct {
	Source []byte
	// Embedded has the files that its go:embed lines name, and Dirs the folders where they were found.
	Embedded embedded.Files
	Dirs     []string
	// UsesGox is set if it imports one of gox's packages, and UsesGPU if it asks for a GPU.
	UsesGox, UsesGPU bool
}

// An Error says what cannot be converted, and where.
type Error struct {
	Position token.Position
	Message  string
}

func (e *Error) Error() string { return place(e.Position) + ": " + e.Message }

func place(at token.Position) string { return fmt.Sprintf("%s:%d", at.Filename, at.Line) }

// A converter is one conversion's state.
type converter struct {
	engine  engine.Engine
	fset    *token.FileSet
	scope   *cell.Scope
	program Program
	refusal *Error // the first

	table
	flow
	outline
	surroundings

	at      token.Position // of the code being converted
	cell    *cellState
	layouts map[*token.File]*layout
	layout  *layout // of the part being converted
}

// A cellState is what is known of the cell being converted.
type cellState struct {
	mayFail bool
	// doubt is set once the cell may have ended early, and the run gone on with the next.
	doubt *doubt
	ran   bool // any statement
	// What its code can reach.
	readsStats, updates, advances bool
	trains                        bool
	started, finished             int     // bars and curves
	savedArgs                     *symbol // if a magic changes os.Args
}

// ToGo converts the script or notebook that was read from path. It uses e to import packages.
func ToGo(e engine.Engine, path string, nb *notebook.Notebook) (*Program, error) {
	c, err := rehearse(e, path, nb, true)
	if err == nil && slices.ContainsFunc(c.initial, func(s *symbol) bool { return s.switches }) {
		c, err = rehearse(e, path, nb, false) // only main can choose a function's version
	}
	if err != nil {
		return nil, err
	}
	source := c.write()
	if c.refusal != nil {
		return nil, c.refusal
	}
	if c.program.Source, err = c.tidy(source); err != nil {
		return nil, err
	}
	return &c.program, nil
}

func rehearse(e engine.Engine, path string, nb *notebook.Notebook, packageInitialises bool) (*converter, error) {
	c := &converter{
		engine: e, fset: e.FileSet(), program: Program{Embedded: embedded.Files{}}, table: newTable(), flow: newFlow(),
		outline:      outline{main: &block{}, imported: map[string]string{}, remarks: map[string]string{}, packageInitialises: packageInitialises},
		surroundings: surroundings{device: "cpu:0", written: map[string]string{}},
		cell:         &cellState{}, layouts: map[*token.File]*layout{},
	}
	c.scope, c.block = cell.NewRehearsal(e, c.declare), c.main
	if err := c.convertFile(path, nb, false); err != nil {
		return nil, err
	}
	c.catchUp()
	c.addLater(func() string { return c.wait(c.unawaited) }) // a func value may have trained
	for _, v := range c.variables {
		v.keepAlive()
	}
	return c, nil
}

// refuse notes that something cannot be converted.
func (c *converter) refuse(at token.Position, format string, args ...any) {
	if c.refusal == nil {
		c.refusal = &Error{at, fmt.Sprintf(format, args...)}
	}
}

// convertFile takes a file's cells in turn. Under %run they are all part of one cell.
func (c *converter) convertFile(path string, nb *notebook.Notebook, nested bool) error {
	runnable, count := script.Runnable(nb), 0
	for _, each := range nb.Cells {
		if count == len(runnable) || runnable[count].Of != each {
			c.addText(each.Source)
			continue
		}
		r := runnable[count]
		count++
		source := cell.Source{Name: path, Line: r.Line, Cell: count, Text: r.Code, Dir: script.Folder(path)}
		if r.Line == 0 {
			source.Name, source.Line = fmt.Sprintf("%s, cell %d", path, count), 1
		}
		if c.header == "" && len(c.main.items) == 0 {
			c.header, c.waiting = c.waiting, ""
		}
		if c.addText(each.Metadata.Text("title")); nested {
			c.add(c.waiting)
			c.waiting = ""
		}
		var err error
		if nested {
			err = c.convertCode(source)
		} else {
			err = c.convertCell(source, r.MayFail)
		}
		if err == nil && c.refusal != nil {
			err = c.refusal
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) convertCell(source cell.Source, mayFail bool) (err error) {
	state := &cellState{mayFail: mayFail}
	c.cell, c.at = state, source.Position(0)
	end := c.beginCell()
	if c.hasRun {
		c.addLater(func() string { return when(state.readsStats, c.code("storage.Collect()")) })
	}
	release := c.newLocal("release")
	c.addLater(func() string { return when(state.holds(), c.code("%s := display.Hold()", release.use())) })
	c.addLater(func() string {
		if state.savedArgs == nil || !c.readsArguments {
			return ""
		}
		return c.code("%s := os.Args", state.savedArgs.use())
	})
	if mayFail {
		c.enter(c.code("try(func() {"), "})")
	}
	if err = c.convertCode(source); err != nil && mayFail && !isRefusal(err) {
		// As when it is run, what came before the fault has had its effect.
		if !state.ran {
			c.add(asComment(source.Text))
		}
		c.add(c.code("fmt.Fprintln(os.Stderr, %q)", err.Error()))
		err = nil
	}
	c.addLater(func() string { return c.wait(state.trains) })
	if state.ran {
		c.unawaited = c.trains && !state.trains
	}
	if mayFail {
		c.leave()
		if state.ran && c.touchesTensors {
			c.add(c.code("storage.Collect()"))
		}
	}
	if state.savedArgs != nil {
		c.addLater(func() string { return when(c.readsArguments, c.code("os.Args = %s", state.savedArgs.use())) })
	}
	c.addLater(func() string { return when(state.holds(), release.use()+"()") })
	end()
	return err
}

// wait returns the call that stands for the end of a cell that trains. On a GPU,
// a bad label's error comes only at a wait, and a program could end without one.
func (c *converter) wait(trains bool) string {
	if !trains || !c.program.UsesGPU && !c.findsDevices {
		return ""
	}
	return c.code("tensor.WaitAll()")
}

// holds reports whether the cell may leave a display that is still changing.
func (s *cellState) holds() bool {
	return s.updates || s.started > s.finished || s.advances && s.finished == 0
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*Error](err)
	return is
}

// convertCode cuts code as the session does, after each magic that can change what compiles.
func (c *converter) convertCode(source cell.Source) error {
	type part struct {
		code cell.Source
		then *lex.Magic
	}
	var parts []part
	from, scanned := 0, lex.Scan(source.Text)
	for _, m := range scanned.Magics {
		record, err := magic.Lookup(m.Name)
		if err != nil {
			return fmt.Errorf("%s: %w%w", place(source.Position(m.Start)), err, errPlaced)
		}
		if record.Cuts(scanned, m) {
			parts, from = append(parts, part{source.Slice(from, m.Start), &m}), min(m.End+1, len(source.Text))
		}
	}
	parts = append(parts, part{code: source.Slice(from, len(source.Text))})
	last := 0 // with any Go in it
	for i, p := range parts {
		if err := cell.CheckSyntax(p.code); err != nil {
			return err
		} else if lex.HasGo(p.code.Text) {
			last = i
		}
	}
	for i, p := range parts {
		err := c.convertPart(p.code, cell.Options{}, i == last)
		if err == nil && p.then != nil {
			err = c.convertMagic(source, *p.then)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// convertPart converts code that compiles as a whole.
func (c *converter) convertPart(source cell.Source, options cell.Options, shows bool) error {
	if strings.TrimSpace(source.Text) == "" {
		return nil
	}
	code, err := c.scope.Parse(source)
	if err != nil {
		return err
	}
	if options.Repeat && len(code.Magics) > 0 {
		return fmt.Errorf("it repeats Go, not %s", code.Magics[0].Name)
	}
	program, err := c.scope.Compile(code, options)
	if err != nil {
		return err
	}
	defer func(outer *layout, home *block) { c.layout, c.block = outer, home }(c.layout, c.block)
	own := newLayout(source, code.Magics)
	c.layout, c.at = own, source.Position(0)
	var unit *cell.Unit
	err = program.Rehearse(func(checked *cell.Unit) {
		unit = checked
		c.noteReleases()
		c.addPreamble(own.preamble())
		c.addImports(unit, source)
		c.enterPart(unit, options)
		c.initialise(unit)
	}, func(step cell.Step) error {
		c.noteReleases()
		if step.Statement == nil {
			m := code.Magics[step.Magic]
			c.add(own.before(m.Start))
			return c.convertMagic(source, m)
		}
		if step.NewScope && options.Repeat {
			c.enter("{", "}")
		}
		c.addStatement(unit, step, shows)
		return nil
	})
	c.noteReleases()
	if c.add(own.rest()); !c.cell.mayFail {
		c.cell.doubt = nil // a return ends only its part
	}
	return err
}

// enterPart gives a part a function of its own, if it needs one for its defer, its return or its labels.
func (c *converter) enterPart(unit *cell.Unit, options cell.Options) {
	steers, jumps := false, false
	var labels []string
	for _, step := range unit.Steps {
		if step.Statement == nil {
			continue
		}
		ast.Inspect(step.Statement, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.DeferStmt:
				steers = steers || !closesWorld(unit.Info, node.Call)
			case *ast.ReturnStmt:
				steers = true
			case *ast.BranchStmt:
				jumps = jumps || node.Tok == token.GOTO
			case *ast.LabeledStmt:
				labels = append(labels, node.Label.Name)
			}
			_, isExpr := node.(ast.Expr)
			return !isExpr
		})
	}
	reused := slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(c.labels, label) })
	c.labels = append(c.labels, labels...)
	if !options.Repeat && (steers || jumps || reused) {
		b := c.enter("func() {", "}()")
		b.jumps, b.optional = jumps, !jumps && !reused
	}
}

// addImports keeps the imports that are there for what they register.
func (c *converter) addImports(unit *cell.Unit, source cell.Source) {
	for _, name := range slices.Sorted(maps.Keys(unit.Imports)) {
		path := unit.Imports[name].Path()
		c.remarks[path] = cmp.Or(c.layout.remarks[path], c.remarks[path])
		isBuiltIn := path == "unsafe" || slices.Contains(c.engine.Packages(), path)
		if !isBuiltIn || name == "_"+path {
			c.blankImports[path] = true
		}
		if c.moved && !isBuiltIn {
			c.refuse(c.at, "a program has one module, so it cannot import %s from the folder that %%cd has gone to; convert it in that folder", path)
		}
	}
	if unit.GoVersion != "" && c.goVersion == "" && !c.hasCode {
		c.goVersion = unit.GoVersion
	} else if unit.GoVersion != c.goVersion && lex.HasGo(source.Text) {
		c.refuse(c.at, "a program has one version of the language, but a //go:build line sets it for only some cells")
	}
	c.hasCode = c.hasCode || lex.HasGo(source.Text)
	for _, v := range unit.Embeds {
		at := c.fset.Position(v.Name.Pos())
		if c.moved && source.Dir == "" {
			c.refuse(at, "go:embed cannot follow %%cd in a program, since it reads files when that is built")
		}
		for name, content := range v.Files {
			if other, taken := c.program.Embedded[name]; taken && other != content {
				c.refuse(at, "go:embed names two different files called %s", name)
			} else if _, written := c.written[name]; written {
				c.refuse(at, "go:embed reads %s when the program is built, before %%%%writefile has written it", name)
			}
			c.program.Embedded[name] = content
		}
		c.program.Dirs = append(c.program.Dirs, source.Dir)
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
