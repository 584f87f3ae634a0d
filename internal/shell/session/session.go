package session

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/shell/memory"
	"github.com/gox-notebook/gox/internal/show/output"
)

// Version is the module's version, as the go command recorded it.
var Version = func() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}()

// Both are counted from the interrupt, and leave time to answer within 200 ms.
var (
	// abandonAfter is how long a cell has to unwind. One that is inside compiled
	// code is then left to end in the background.
	abandonAfter = 120 * time.Millisecond
	// stopWithin is how long its goroutines have.
	stopWithin = 140 * time.Millisecond
)

// settleFor is how long a cell's end waits for goroutines that may be just
// finishing, so that their memory and their panics count as the cell's.
const settleFor = 3 * time.Millisecond

// Alone is set by a program that has one session and no tensors of its own. Then
// %reset also frees those made with no call context, as under pprof.Do.
var Alone bool

// A Session runs cells one at a time. Its other methods are safe from any goroutine.
type Session struct {
	options        Options
	engine         engine.Engine
	scope          *cell.Scope
	tenant         *callctx.Tenant
	goroutines     goroutines
	meter          memory.Meter
	memoryLine     atomic.Bool
	inspector      *memory.Inspector
	stopExplaining func()
	idleAfter      atomic.Int64 // a time.Duration; 0 for never
	idleTimer      *time.Timer
	// fatal carries what ends a script from outside its running cell.
	fatal chan *Error
	heap  heapWatch

	mu      sync.Mutex
	history []record
	scripts map[string][]cell.Source // those that are not in the history, by path, for the lines in errors
	running *execution
	// attempt is what is running, and shortage the last time that it ran out of memory.
	attempt  memory.Attempt
	shortage *memory.Shortage
}

// A record is all that the session keeps of every cell, so it is small.
type record struct {
	text   string
	origin *origin // shared with the cell before, as a rule
	line   int32
	failed bool
}

type origin struct {
	file, dir string
	ran       []string // the names of the sources that it ran from files, whose lines pass for its own
}

// recorded returns the cell with a count. The caller holds the lock.
func (s *Session) recorded(count int) cell.Source {
	r := s.history[count-1]
	source := cell.Source{Name: r.origin.file, Line: int(r.line), Cell: count, Text: r.text, Dir: r.origin.dir}
	if source.Name == "" {
		source.Name = cellName(count)
	}
	return source
}

// New starts a session.
func New(options Options) (*Session, error) {
	chosen, err := findEngine(options.Engine)
	if err != nil {
		return nil, err
	}
	s := &Session{options: options, fatal: make(chan *Error, 1), scripts: map[string][]cell.Source{}}
	if s.tenant = new(callctx.Tenant); Alone {
		s.tenant = callctx.Process
	}
	if s.engine, err = chosen.start(host{s}); err != nil {
		return nil, err
	}
	compiled.Serve(host{s})
	s.scope = cell.NewScope(s.engine)
	s.inspector = &memory.Inspector{
		Variables: s.scope.Variables, Declared: s.scope.Declared, Captured: s.engine.Captured, Position: s.engine.Position,
		Cells: func() int { return s.NextCount() - 1 }, Source: s.sourceOf, SourceAt: s.sourceAt,
	}
	s.stopExplaining = pool.Lend(s.explain)
	s.idleTimer = time.AfterFunc(math.MaxInt64, emptyCaches)
	s.watchHeap()
	s.memoryLine.Store(!options.NoMemoryLine)
	if options.Args != nil {
		setArgs(options.Args)
	}
	return s, nil
}

// Close stops the goroutines that cells started, and lets go of the variables.
// A script's goroutines end with the process, as a program's do.
func (s *Session) Close() {
	s.stopExplaining()
	s.heap.close()
	s.setIdle(0)
	if s.options.Script {
		return
	}
	s.Interrupt()
	s.goroutines.stop(s.goroutines.matching(func(*goroutine) bool { return true }), time.Now().Add(stopWithin))
	s.scope.Reset()
}

// Engine returns the session's engine, which imports packages as its cells do.
func (s *Session) Engine() engine.Engine { return s.engine }

// NextCount returns the execution count that the next cell will have.
func (s *Session) NextCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.history) + 1
}

// History returns the cells that have been run.
func (s *Session) History() []HistoryEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := make([]HistoryEntry, len(s.history))
	for i, r := range s.history {
		entries[i] = HistoryEntry{Count: i + 1, Code: r.text}
	}
	return entries
}

// Execute runs a cell, then shows the memory line. It returns nil on success.
func (s *Session) Execute(c Cell, f Frontend) *Error {
	source := s.addCell(c)
	if !c.Silent {
		s.idleTimer.Stop()
		defer s.startIdling()
	}
	show := func(data display.Data) {
		output.Flush()
		f.Result(data)
	}
	if c.Silent {
		show = func(display.Data) {}
	} else {
		output.Use(f)
		for _, device := range pool.InUse() {
			device.ResetPeak()
		}
	}
	stopFollowing := func() {}
	if watched, ok := f.(Watched); ok && !c.Silent {
		stopFollowing = s.followMemory(watched)
	}
	failure := s.execute(source, c.Interrupted, f.Page, show)
	stopFollowing()
	output.Flush()
	if failure == nil || failure.Name != Interrupted { // after an interrupt, a compilation may still hold the scope
		for _, warning := range s.scope.Warnings() {
			fmt.Fprintln(os.Stderr, "warning:", warning)
		}
	}
	if c.Silent {
		return failure
	}
	s.mu.Lock()
	s.history[source.Cell-1].failed = failure != nil
	s.mu.Unlock()
	pool.Collect()
	if line, ok := s.meter.Read(source.Cell, outcomeOf(failure)); ok && s.memoryLine.Load() {
		f.MemoryLine(line)
	}
	return failure
}

// Evaluate runs an expression silently and returns its value.
func (s *Session) Evaluate(expression string) (display.Data, *Error) {
	results := make(chan display.Data, 1)
	failure := s.execute(s.addCell(Cell{Code: expression, Silent: true}), nil, func(string) {}, func(data display.Data) {
		select {
		case results <- data:
		default:
		}
	})
	if failure == nil && len(results) > 0 {
		return <-results, nil
	}
	return output.Text(""), failure
}

// addCell gives a cell its count and its name.
func (s *Session) addCell(c Cell) cell.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	code := strings.ReplaceAll(strings.TrimPrefix(c.Code, "\ufeff"), "\r\n", "\n")
	source := cell.Source{Name: c.File, Line: max(c.Line, 1), Cell: len(s.history) + 1, Text: code, Dir: c.Dir}
	switch {
	case c.File != "" && c.Silent:
		s.scripts[c.File] = append(s.scripts[c.File], source)
	case c.File != "":
		delete(s.scripts, c.File) // the history has the newer lines
	case c.Silent:
		source.Name = "input"
	default:
		source.Name = cellName(source.Cell)
	}
	if !c.Silent {
		from := &origin{file: c.File, dir: c.Dir}
		if n := len(s.history); n > 0 && reflect.DeepEqual(s.history[n-1].origin, from) {
			from = s.history[n-1].origin
		}
		s.history = append(s.history, record{text: code, origin: from, line: int32(source.Line)})
	}
	return source
}

func cellName(count int) string { return fmt.Sprintf("cell %d", count) }

// execute runs a cell on a goroutine of its own, so that it can be abandoned.
func (s *Session) execute(source cell.Source, interrupted func() bool, page func(string), show func(display.Data)) *Error {
	e := &execution{session: s, page: page, show: show, raised: make(chan time.Time, 1)}
	e.context = callctx.New(callctx.Site{Cell: source.Cell, Line: source.Line}, &e.interrupt).WithTenant(s.tenant)
	s.setRunning(e, source)
	defer s.setRunning(nil)
	if interrupted != nil && interrupted() {
		s.Interrupt()
	}
	finished := make(chan *Error, 1)
	go func() {
		defer callctx.Bind(e.context).Restore()
		e.interrupt.Own()
		finished <- s.settled(core.Settle, s.protect(func() error {
			defer e.restoreArguments()
			return e.run(source)
		}))
	}()

	var failure *Error
	select {
	case failure = <-finished:
		s.goroutines.wait(s.goroutines.from(e), time.Now().Add(settleFor))
	case failure = <-s.fatal:
	case at := <-e.raised:
		failure = s.awaitInterrupted(e, finished, at)
	}
	if failure == nil && len(s.fatal) > 0 {
		failure = <-s.fatal
	}
	e.explainInterrupt(failure)
	if !e.context.Abandoned() {
		// Goroutines that compiled code started share the cell's context, and go on.
		s.setRunning(nil)
		e.interrupt.Clear()
	}
	return failure
}

// settled is for the end of a cell or a goroutine. It waits for the checks that a GPU has yet to make
// for it, and returns their error if there is no other.
func (s *Session) settled(settle func(), failure *Error) *Error {
	late := s.protect(func() error { settle(); return nil })
	if late != nil && failure != nil {
		fmt.Fprintln(os.Stderr, late)
	}
	return cmp.Or(failure, late)
}

func (s *Session) awaitInterrupted(e *execution, finished <-chan *Error, raised time.Time) (failure *Error) {
	select {
	case failure = <-finished:
	case <-time.After(time.Until(raised.Add(abandonAfter))):
		e.interrupt.Abandon()
		g := s.goroutines.add(e.context, &e.interrupt)
		go func() {
			<-finished
			s.goroutines.remove(g)
		}()
		site := e.context.Site()
		failure = &Error{Name: Interrupted, Status: statusInterrupted, Message: fmt.Sprintf(
			"cell %d, line %d: interrupted; the call there has yet to return, and goes on as goroutine %d until it does", site.Cell, site.Line, g.id)}
	}
	// Those that are inside compiled code, such as a server, are left to run.
	for _, g := range s.goroutines.wait(s.goroutines.from(e), raised.Add(stopWithin)) {
		g.interrupt.Clear()
	}
	return failure
}

func (s *Session) setRunning(e *execution, sources ...cell.Source) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.shortage = e, nil
	if s.attempt = (memory.Attempt{Cell: sources, Since: pool.LastBufferID()}); e == nil {
		s.attempt.Since = math.MaxUint64
	}
}

// Interrupt stops the running cell and the goroutines that it started. Those of
// earlier cells go on. When no cell is running it does nothing.
func (s *Session) Interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.running
	if e == nil {
		return
	}
	select {
	case e.raised <- time.Now():
	default:
	}
	// The cell comes first, or it might take its workers' end for success.
	e.interrupt.Raise()
	for _, g := range s.goroutines.from(e) {
		g.interrupt.Raise()
	}
}
