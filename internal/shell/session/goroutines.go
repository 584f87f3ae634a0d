package session

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/magic"
)

// A goroutine is one that a cell's code started.
type goroutine struct {
	id        int
	context   *callctx.Context
	interrupt *callctx.Interrupt
	site      callctx.Site
	started   time.Time
	ended     chan struct{}
}

type goroutines struct {
	mu      sync.Mutex
	running map[*goroutine]bool
	lastID  int
}

func (gs *goroutines) add(context *callctx.Context, interrupt *callctx.Interrupt) *goroutine {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	gs.lastID++
	g := &goroutine{gs.lastID, context, interrupt, context.Site(), time.Now(), make(chan struct{})}
	if gs.running == nil {
		gs.running = map[*goroutine]bool{}
	}
	gs.running[g] = true
	return g
}

func (gs *goroutines) remove(g *goroutine) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	delete(gs.running, g)
	close(g.ended)
}

// matching lists goroutines, oldest first.
func (gs *goroutines) matching(match func(*goroutine) bool) []*goroutine {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	list := lists.Filter(slices.Collect(maps.Keys(gs.running)), match)
	slices.SortFunc(list, func(a, b *goroutine) int { return a.id - b.id })
	return list
}

// from lists the goroutines that descend from a cell's run.
func (gs *goroutines) from(e *execution) []*goroutine {
	return gs.matching(func(g *goroutine) bool { return g.context.Origin() == &e.interrupt && g.context != e.context })
}

// wait returns those of list that have not ended by the deadline.
func (gs *goroutines) wait(list []*goroutine, deadline time.Time) []*goroutine {
	if len(list) == 0 {
		return nil
	}
	timeout := time.After(time.Until(deadline))
	for i, g := range list {
		select {
		case <-g.ended:
		case <-timeout:
			gs.mu.Lock()
			defer gs.mu.Unlock()
			return slices.DeleteFunc(list[i:], func(g *goroutine) bool { return !gs.running[g] })
		}
	}
	return nil
}

func (gs *goroutines) stop(list []*goroutine, deadline time.Time) []*goroutine {
	for _, g := range list {
		g.interrupt.Raise()
	}
	return gs.wait(list, deadline)
}

func describe(list []*goroutine) []magic.Goroutine {
	return lists.Map(list, func(g *goroutine) magic.Goroutine {
		return magic.Goroutine{ID: g.id, Started: g.site, At: g.context.Site(), Age: time.Since(g.started)}
	})
}

// Goroutines implements magic.Session.
func (e *execution) Goroutines() []magic.Goroutine {
	return describe(e.session.goroutines.matching(func(*goroutine) bool { return true }))
}

// Stop implements magic.Session.
func (e *execution) Stop(ids []int) []magic.Goroutine {
	const patience = time.Second
	gs := &e.session.goroutines
	chosen := lists.Set(ids)
	return describe(gs.stop(gs.matching(func(g *goroutine) bool { return chosen[g.id] }), time.Now().Add(patience)))
}

// host is the engine's view of the session.
type host struct{ *Session }

func (h host) Go(f, done func()) {
	parent := callctx.Current()
	g := h.register(parent)
	if parent.Interrupted() {
		g.interrupt.Raise() // it was born too late to be among those interrupted
	}
	go func() {
		h.supervise(g, f)
		if done != nil {
			h.report(g, h.protect(func() error { done(); return nil }))
		}
		h.goroutines.remove(g)
	}()
}

func (h host) Guard(f func()) func() {
	parent := callctx.Current().Fork(nil)
	return func() {
		parent := parent
		if caller := callctx.Current(); caller.Dry() != nil && parent.Dry() == nil { // a copy, as of a context that a dry run cancels
			parent = caller
		}
		if run := parent.Dry(); run != nil && run.Over() {
			return
		}
		g := h.register(parent)
		defer h.goroutines.remove(g)
		h.supervise(g, f)
	}
}

func (h host) register(parent *callctx.Context) *goroutine {
	interrupt := new(callctx.Interrupt)
	return h.goroutines.add(parent.Fork(interrupt), interrupt)
}

func (h host) supervise(g *goroutine, f func()) {
	defer callctx.Bind(g.context).Restore()
	g.interrupt.Own()
	h.report(g, h.settled(core.SettleGoroutine, h.protect(func() error { f(); return nil })))
}

// report tells the user how a goroutine failed, if it did.
func (h host) report(g *goroutine, failure *Error) {
	if run := g.context.Dry(); failure != nil && run != nil {
		noteFailure(run, g.context.Site(), failure)
	} else if failure != nil {
		h.show(failure, fmt.Sprintf("in goroutine %d, started at cell %d, line %d", g.id, g.site.Cell, g.site.Line))
	}
}

func (h host) Report(caught *engine.Panic) error {
	failure := h.describe(caught, nil)
	if failure == nil {
		runtime.Goexit() // which is what the callback called
	}
	h.show(failure, "in a goroutine that compiled code started")
	if h.options.Script && failure.Name != Interrupted {
		select {} // or the library would carry on as if the callback had returned
	}
	return errors.New(failure.Error())
}

func (h host) show(failure *Error, where string) {
	if failure.Name == Interrupted {
		return
	}
	failure.Trace = append(failure.Trace, where)
	if h.options.Script {
		h.fail(failure)
		return
	}
	fmt.Fprintf(os.Stderr, "%v\n%s\n", failure, strings.Join(failure.Trace, "\n"))
}

func (h host) fail(failure *Error) {
	select {
	case h.fatal <- failure:
	default: // the script is ending already
	}
}

func (h host) Exit(status int) {
	if !h.options.Script || callctx.Dry() != nil {
		panic(engine.Abort{Err: exitError(status)})
	}
	h.fail(&Error{Name: Exit, Message: exitError(status).Error(), Status: status})
	select {} // no deferred call runs, as in a program
}

func (h host) Place() (file string, line int, known bool) {
	site := callctx.Current().Site()
	h.mu.Lock()
	defer h.mu.Unlock()
	if site.Cell < 1 || site.Cell > len(h.history) {
		return "", 0, false
	}
	r := h.history[site.Cell-1]
	if r.origin.ran == nil {
		return h.recorded(site.Cell).Name, site.Line, true
	}
	return r.origin.ran[0], site.Line, len(r.origin.ran) == 1 && !lex.HasGo(r.text)
}
