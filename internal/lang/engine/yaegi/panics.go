package yaegi

import (
	"fmt"
	"go/token"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// A raised is a panic on its way through interpreted frames. yaegi would call
// the Error method of a bare value, in each of them.
type raised struct {
	value any
	trace trace
	// postponed is the unstoppable panic whose deferred call raised this one.
	postponed *raised
}

// asRaised takes the result of recover.
func asRaised(value any) *raised {
	if p, ok := value.(*raised); ok {
		return p
	}
	p := &raised{value: value, trace: crossings.take(value)}
	if p.trace.calls == 0 {
		p.trace.compiled = compiled.PanicFrames()
	}
	return p
}

// failure is the panic for a fault of the engine's own. Code cannot recover from
// it, so it is never taken for the program's.
func failure(value any) *raised {
	return &raised{value: engine.Abort{Err: fmt.Errorf("the yaegi engine failed here (%v); use the default engine", value)}}
}

// cross goes on panicking, into compiled code.
func (p *raised) cross() {
	crossings.leave(p)
	panic(p.value)
}

// replace makes p the successor of the panic whose deferred call raised it.
func (p *raised) replace(old *raised) {
	if p.postponed = old.postponed; engine.IsUnstoppable(old.value) {
		p.postponed = old
	}
	p.trace.overflowedAgain = p.isOverflow() && old.isOverflow()
}

func (p *raised) isOverflow() bool { return p.value == any(engine.Abort{Err: engine.ErrTooDeep}) }

// skipsDeferred keeps deferred calls from running where they have no stack to
// run on, or are themselves the endless recursion.
func (p *raised) skipsDeferred() bool {
	const margin = 2000
	return p.isOverflow() && (p.trace.calls < margin || p.trace.overflowedAgain)
}

// A trace is the user's frames that a panic has left, less the middle of a deep stack.
type trace struct {
	compiled        []engine.Frame // the calls of modules' code within them
	steps           []step
	calls           int
	leftHidden      bool
	overflowedAgain bool
}

type step struct {
	*function
	at token.Pos
}

const innermost, outermost = 12, 8

func (t *trace) add(f *function, pos token.Pos) {
	// One hidden function calling another is no call of the user's.
	plumbing := t.leftHidden && f.isDeclared
	if t.leftHidden = f.isHidden; plumbing || f.isWrapper || !pos.IsValid() {
		return
	}
	if t.calls++; len(t.steps) == innermost+outermost {
		t.steps = slices.Delete(t.steps, innermost, innermost+1)
	}
	t.steps = append(t.steps, step{f, pos})
}

func (t *trace) frames(fset *token.FileSet) (frames []engine.Frame) {
	for _, s := range t.steps {
		frames = append(frames, engine.Frame{Func: s.name, Position: fset.Position(s.at)})
	}
	if omitted := t.calls - len(t.steps); omitted > 0 {
		frames[innermost].Omitted = omitted
	}
	return slices.Concat(t.compiled, frames)
}

// crossings has the traces of the latest panics that are passing through
// compiled code. It does not hold their values, since compiled code may recover.
var crossings crossingList

type crossingList struct {
	count atomic.Int64 // of all there have been
	mu    sync.Mutex
	list  []crossing
}

type crossing struct {
	serial   int64
	strand   any
	identity [2]uintptr
	trace    trace
}

func (c *crossingList) leave(p *raised) {
	const most = 64
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.list) == most {
		c.list = slices.Delete(c.list, 0, 1)
	}
	c.list = append(c.list, crossing{c.count.Add(1), callctx.Current().Strand(), engine.Identity(p.value), p.trace})
}

// take returns the trace of a panic that has come out of compiled code, if it has one.
func (c *crossingList) take(value any) trace {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, each := range slices.Backward(c.list) {
		if each.identity == engine.Identity(value) && each.strand == callctx.Current().Strand() {
			c.list = slices.Delete(c.list, i, i+1)
			return each.trace
		}
	}
	return trace{}
}

// forget drops those of a call that has returned, which began when count was
// since. It reports whether there were any.
func (c *crossingList) forget(ctx *callctx.Context, since int64) bool {
	if c.count.Load() == since {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.list)
	c.list = slices.DeleteFunc(c.list, func(each crossing) bool { return each.serial > since && each.strand == ctx.Strand() })
	return len(c.list) < before
}
