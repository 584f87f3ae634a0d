package session

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/foresight"
	"github.com/gox-notebook/gox/internal/shell/magic"
	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/show/render"
)

// maxNesting bounds magics that run code which runs magics, as a script that %runs itself.
const maxNesting = 50

// An execution is one run of one cell. It is the magics' view of the session.
type execution struct {
	session   *Session
	page      func(string)
	show      func(display.Data)
	context   *callctx.Context
	interrupt callctx.Interrupt
	raised    chan time.Time
	nesting   int
	// heapShortage says why, if it is the heap's watch that interrupts.
	heapShortage atomic.Pointer[string]
	// argsBefore is what os.Args was, if a magic has changed it.
	argsBefore []string
}

// A part is code that compiles as a whole, and the magic that ends it, if any.
type part struct {
	code cell.Source
	then *magic.Call
	end  int // the last line
}

func (e *execution) run(source cell.Source) error {
	run, err := e.Prepare(source)
	if err != nil {
		return err
	}
	return run()
}

// Prepare implements magic.Session. Every part's syntax and every magic's name
// is checked now; the types of later parts depend on what earlier ones do.
func (e *execution) Prepare(source cell.Source) (run func() error, err error) {
	parts, err := e.split(source)
	if err != nil {
		return nil, err
	}
	last := len(parts) - 1 // with any Go in it
	for last > 0 && !lex.HasGo(parts[last].code.Text) {
		last--
	}
	runPart, err := e.compile(parts[0].code, last == 0)
	if err != nil {
		return nil, err
	}
	return func() error {
		if e.nesting++; e.nesting > maxNesting {
			return fmt.Errorf("magics are nested more than %d deep", maxNesting)
		}
		defer func() { e.nesting-- }()
		for i, p := range parts {
			if i > 0 {
				if runPart, err = e.compile(p.code, i == last); err != nil {
					return alreadyRan(err, source.Line, parts[i-1].end)
				}
			}
			runPart()
			if runPart = nil; p.then != nil {
				if err := e.do(p.then); err != nil {
					if i > 0 || strings.TrimSpace(p.code.Text) != "" {
						err = alreadyRan(err, source.Line, p.then.ArgsCode.Line-1)
					}
					return err
				}
			}
		}
		return nil
	}, nil
}

func alreadyRan(err error, from, to int) error {
	if failure, ok := errors.AsType[*cell.Error](err); ok {
		note := fmt.Sprintf("lines %d to %d have already run", from, to)
		if from == to {
			note = fmt.Sprintf("line %d has already run", from)
		}
		failure.Notes = append(failure.Notes, note)
	}
	return err
}

// split cuts a cell after each magic that can change what compiles.
func (e *execution) split(source cell.Source) ([]part, error) {
	var parts []part
	from, scanned := 0, lex.Scan(source.Text)
	for _, m := range scanned.Magics {
		call, err := e.newCall(source, m)
		if err != nil {
			return nil, err
		}
		if call.Magic.Cuts(scanned, m) {
			parts = append(parts, part{source.Slice(from, m.Start), call, source.Position(m.End).Line})
			from = min(m.End+1, len(source.Text))
		}
	}
	if rest := source.Slice(from, len(source.Text)); len(parts) == 0 || strings.TrimSpace(rest.Text) != "" {
		parts = append(parts, part{code: rest})
	}
	for _, p := range parts[1:] {
		if err := cell.CheckSyntax(p.code); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

func (e *execution) newCall(source cell.Source, m lex.Magic) (*magic.Call, error) {
	record, err := magic.Lookup(m.Name)
	if err != nil {
		return nil, &magicError{source.Position(m.Start), "", err}
	}
	return record.NewCall(e, source, m), nil
}

func (e *execution) do(call *magic.Call) error {
	e.context.Check()
	e.context.SetSite(callctx.Site{Cell: call.ArgsCode.Cell, Line: call.ArgsCode.Line})
	err := call.Do()
	_, inCode := errors.AsType[*cell.Error](err)
	_, inMagic := errors.AsType[*magicError](err)
	_, described := errors.AsType[*foresight.Failure](err)
	if err == nil || inCode || inMagic || described {
		return err
	}
	name := call.Magic.Name
	switch name {
	case "!", "$":
		name += call.Args
	case "?":
		name = ""
	}
	return &magicError{call.ArgsCode.Position(0), name, err}
}

// compile compiles one part. Only the last shows its value.
func (e *execution) compile(source cell.Source, last bool) (run func(), err error) {
	if strings.TrimSpace(source.Text) == "" {
		return func() {}, nil
	}
	code, err := e.session.scope.Parse(source)
	if err != nil {
		return nil, err
	}
	program, err := e.session.scope.Compile(code, cell.Options{})
	if err != nil {
		return nil, err
	}
	magics := code.Magics
	hooks := cell.Hooks{
		Show: func(values []any) {
			if !last {
				return
			}
			if data, ok := render.Results(values); ok && !e.context.Interrupted() {
				e.show(data)
			}
		},
		Magic: func(index int) error {
			call, err := e.newCall(source, magics[index])
			if err != nil {
				return err
			}
			return e.do(call)
		},
	}
	return func() {
		e.context.Check()
		forgetFlags(source.Text)
		program.Run(hooks)
	}, nil
}

// RunFile implements magic.Session.
func (e *execution) RunFile(path string, args []string) error {
	nb, err := script.Load(path)
	if err != nil {
		return err
	}
	defer setArgs(append([]string{path}, args...))()
	sources := map[string][]cell.Source{}
	var order []cell.Source
	cells := script.Runnable(nb)
	for i, c := range cells {
		source := cell.Source{Name: path, Line: c.Line, Cell: e.context.Site().Cell, Text: c.Code, Dir: script.Folder(path)}
		if c.Line == 0 {
			source.Name, source.Line = path+", "+cellName(i+1), 1
		}
		sources[source.Name], order = append(sources[source.Name], source), append(order, source)
	}
	e.session.mu.Lock()
	if count := e.context.Site().Cell; count <= len(e.session.history) {
		r := &e.session.history[count-1]
		r.origin = &origin{r.origin.file, r.origin.dir, slices.AppendSeq(slices.Clip(r.origin.ran), maps.Keys(sources))}
	}
	e.session.attempt.Cell = slices.Concat(e.session.attempt.Cell, order)
	maps.Copy(e.session.scripts, sources)
	e.session.mu.Unlock()
	for _, source := range order {
		if err := e.run(source); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) Scope() *cell.Scope    { return e.session.scope }
func (e *execution) Page(text string)      { e.page(text) }
func (e *execution) SetMemoryLine(on bool) { e.session.memoryLine.Store(on) }

// Command implements magic.Session. Another program than gox may have the session in it.
func (e *execution) Command() ([]string, error) {
	program, err := os.Executable()
	if !Alone {
		program, err = exec.LookPath("gox")
	}
	if engine := e.session.options.Engine; engine != "" {
		return []string{program, "--engine", engine}, err
	}
	return []string{program}, err
}

func (e *execution) Describe(name string, detail int) (string, bool) {
	return e.session.Inspect(name, len(name), detail)
}

func (e *execution) Inputs() []string {
	earlier := lists.Filter(e.session.History(), func(entry HistoryEntry) bool { return entry.Count < e.context.Site().Cell })
	return lists.Map(earlier, func(entry HistoryEntry) string { return entry.Code })
}

func (e *execution) Failed(count int) bool {
	e.session.mu.Lock()
	defer e.session.mu.Unlock()
	return e.session.history[count-1].failed
}
