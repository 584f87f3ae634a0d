package typed

import (
	"errors"
	"go/token"
	"iter"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"

	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/engine"
)

// The depth of a stack is about the bytes that it takes. Frames are on the heap, but a
// function that defers and a call from compiled code take some of Go's stack too. Go
// ends the process when that outgrows 1 GB, and it grows by doubling.
const (
	depthLimit     = 128 << 20
	goStackLimit   = 200 << 20
	deferWeight    = 512
	callbackWeight = 2048
	// mostWeight lets a function with huge values be called, and recurse a little.
	mostWeight = depthLimit / 128
)

// A raised is a panic.
type raised struct {
	value     any
	innermost *frame         // with its callers, the trace
	compiled  []engine.Frame // the calls of modules' code within that
	// abort is set if it is an engine.Abort that has entered compiled code, which must not stop it.
	abort error
	// postponed is the unstoppable panic whose deferred call raised this one.
	postponed *raised
	// left stands for the frames once it has been recovered from, so that their values can go.
	left []leftCall
}

// call runs a frame that has its arguments, on top of the stack. Its results stay in it.
func (t *thread) call(f *frame, weight int) {
	f.caller, f.depth, t.top = t.top, t.top.depth+f.fn.weight+weight, f
	if f.depth <= depthLimit && !f.fn.defers {
		t.run(f.fn.entry)
	} else if t.checkDepth(); f.fn.defers {
		t.runDeferring(f)
	}
	t.top = f.caller
}

// checkDepth ends an endless recursion, and returns the top frame, which has just begun.
func (t *thread) checkDepth() *frame {
	if t.top.pc = uintptr(unsafe.Pointer(t.top.fn.entry)); t.top.depth > depthLimit || t.goroutine.Load().stackInUse() > goStackLimit {
		t.overflow()
	}
	return t.top
}

var tooDeep = engine.Abort{Err: engine.ErrTooDeep}

// overflow drops the deferred calls of all but the outermost frames: Go runs none.
// If one of those is itself the endless recursion, it drops them too.
func (t *thread) overflow() {
	keep, count := 50, 0
	for f := t.top; f.fn != nil; f = f.caller {
		if count++; f.panic != nil && f.panic.value == any(tooDeep) {
			keep = 0
		}
	}
	for f := t.top; count > keep; f, count = f.caller, count-1 {
		f.deferred = nil
	}
	panic(tooDeep)
}

// catch takes the result of recover, and makes top the top frame again.
func (t *thread) catch(value any, top *frame) *raised {
	t.leave(top)
	p := t.failed
	p.value, p.abort, t.failed = value, nil, nil
	return p
}

// leave notes that a panic has left the frames above top. The value is not kept, since compiled code may recover.
func (t *thread) leave(top *frame) {
	if t.failed == nil {
		t.failed = &raised{innermost: t.top, compiled: compiled.PanicFrames()}
	}
	t.top = top
	t.seen = callctx.Raises() - 1 // what recovers may be under another context
}

// runDeferring runs the top frame, whose function defers.
func (t *thread) runDeferring(f *frame) {
	// go/ssa leaves out RunDefers if the only defer is in the body of a range over a function.
	if t.try(f, false); f.panic == nil && f.deferred == nil {
		return
	}
	t.finishDeferred(f)
	if p := f.panic; p != nil {
		value := p.value
		f.panic, p.value, t.failed = nil, nil, p
		panic(value)
	}
	pc := f.pc
	t.run(f.fn.recovered)
	f.pc = pc
}

func (t *thread) finishDeferred(f *frame) {
	for f.deferred != nil {
		t.try(f, true)
	}
}

// try runs f's body or its next deferred call. A panic ends there, and is left in f.
func (t *thread) try(f *frame, deferred bool) {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := t.catch(recover(), f)
		if p.value == nil { // compiled code has called runtime.Goexit, which goes on after this
			p.value = engine.Abort{}
			defer t.finishDeferred(f)
		}
		if old := f.panic; old != nil && engine.IsUnstoppable(old.value) {
			p.postponed = old
		} else if old != nil {
			p.postponed = old.postponed
		}
		f.panic = p
	}()
	if deferred {
		t.runDeferred(f)
	} else {
		if t.seen != callctx.Raises() {
			t.poll()
		}
		t.run(f.fn.entry)
	}
	returned = true
}

func (t *thread) runDeferred(f *frame) {
	call := f.deferred
	f.deferred = call.caller
	t.call(call, deferWeight)
	call.panic = nil
	t.release(call)
}

// runDefers is the step before a return. After a panic, runDeferring runs the rest.
func runDefers(t *thread, f *frame) {
	for f.deferred != nil {
		t.runDeferred(f)
	}
}

// recover is the built-in, called by f.
func (f *frame) recover() any {
	if f.fn.isDeferred { // "defer recover()" is called by the frame that defers it
		f = f.caller
	}
	for f = f.caller; f.fn != nil && f.fn.isWrapper && !f.isOpaque; f = f.caller {
		if !f.fn.isDeferred {
			continue
		}
		p := f.caller.panic
		if p == nil || engine.IsUnstoppable(p.value) {
			break
		}
		f.panic, f.caller.panic = &raised{left: p.callsAbove(f.caller)}, p.postponed
		return p.value
	}
	return nil
}

// callback runs a frame for compiled code. A panic begins again here, off the stack that it has
// left, or else each level of a recursion that catches and raises it would search all the others.
func (t *thread) callback(f *frame) {
	if p := t.failed; p != nil && errors.Is(p.abort, tooDeep) && t.top.fn != nil {
		panic(tooDeep) // compiled code has recovered from it, and may be about to recurse again
	}
	if value, returned := t.tryCallback(f); !returned {
		if abort, ok := value.(engine.Abort); ok {
			t.failed.abort = abort
		}
		panic(value)
	}
}

func (t *thread) tryCallback(f *frame) (value any, returned bool) {
	top, failed, seen := t.top, t.failed, t.seen
	defer func() {
		if !returned {
			value = recover()
			t.leave(top)
		}
	}()
	if t.failed = nil; seen != callctx.Raises() {
		t.poll()
	}
	if t.goroutine.Load().stackInUse() > goStackLimit {
		t.overflow()
	}
	t.call(f, callbackWeight)
	// The caller may have bound another context for the call.
	t.failed, t.seen = failed, seen
	return nil, true
}

// outermost is callback on a goroutine that is outside Protect. It returns a frame that has the results.
func (t *thread) outermost(f *frame) *frame {
	var p *raised
	func() {
		returned := false
		defer func() {
			if !returned {
				p = t.catch(recover(), &t.root)
			}
		}()
		t.callback(f)
		returned = true
	}()
	if p == nil {
		return f
	} else if !engine.PanicIsFatal() {
		panic(p.value)
	}
	fn := f.fn
	n := len(fn.out)
	lastIsError := n > 0 && fn.out[n-1] == reflect.TypeFor[error]()
	err := engine.ReportCallbackPanic(fn.engine.host, p.describe(), n, lastIsError)
	if f = fn.newFrame(); lastIsError {
		*at[error](f, fn.results[n-1]) = err
	}
	return f
}

// userFrames lists f and its callers, without those that the user did not write.
func userFrames(f *frame) iter.Seq[*frame] {
	return func(yield func(*frame) bool) {
		for leftHidden := false; f.fn != nil; f = f.caller {
			if f.fn.isWrapper {
				continue
			}
			// One hidden function calling another is no call of the user's.
			plumbing := leftHidden && f.fn.isDeclared
			if leftHidden = f.fn.isHidden; !plumbing && f.instruction().pos.IsValid() && !yield(f) {
				return
			}
		}
	}
}

func (f *frame) position() token.Position { return f.fn.engine.FileSet().Position(f.instruction().pos) }

// describe leaves out the middle of a deep stack.
func (p *raised) describe() *engine.Panic {
	const innermost, outermost = 12, 8
	caught, frames := &engine.Panic{Value: p.value}, slices.Collect(userFrames(p.innermost))
	omitted := max(0, len(frames)-innermost-outermost)
	if omitted > 0 {
		frames = slices.Delete(frames, innermost, innermost+omitted)
	}
	for _, f := range frames {
		caught.Frames = append(caught.Frames, engine.Frame{Func: f.fn.name, Position: f.position()})
	}
	if omitted > 0 {
		caught.Frames[innermost].Omitted = omitted
	}
	caught.Frames = slices.Concat(p.compiled, caught.Frames)
	return caught
}
