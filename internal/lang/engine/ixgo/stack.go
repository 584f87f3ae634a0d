package ixgo

import (
	"go/token"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/goplus/ixgo"
	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// A stack is the interpreted frames of one goroutine. ixgo's own chain of
// frames breaks at every call through compiled code or into another unit.
//
// A panic leaves its frames here, which is how they are traced. They are
// dropped as soon as a frame beneath them runs again.
type stack struct {
	goroutine uint64
	entries   []entry
	protected bool // inside Protect or runOutermost

	trace  []engine.Frame
	traced [2]uintptr // the identity of the panic value that trace belongs to
}

type entry struct {
	frame *frame
	bytes int // an upper estimate of the Go stack in use, this frame included
	// since is the serial above which a tensor from the latest call is new.
	since uint64
}

// Go kills the process when a stack outgrows 1 GB, and stacks grow by doubling,
// so half of that is all there is. The limit leaves room for compiled frames.
const (
	stackLimit         = 128 << 20
	directFrameBytes   = 384
	callbackFrameBytes = 4096
)

var (
	// heldStacks is a cache of the stacks of goroutines inside Protect.
	heldStacks [1024]atomic.Pointer[stack]
	// allStacks maps a goroutine to a weak pointer. Frames keep their stack
	// alive, so one that compiled code abandons after a panic holds nothing.
	allStacks sync.Map
)

func currentStack() *stack {
	id := ixgo.GoroutineID()
	if s := heldStacks[id%uint64(len(heldStacks))].Load(); s != nil && s.goroutine == id {
		return s
	}
	if known, ok := allStacks.Load(id); ok {
		if s := known.(weak.Pointer[stack]).Value(); s != nil {
			return s
		}
	}
	s := &stack{goroutine: id}
	pointer := weak.Make(s)
	allStacks.Store(id, pointer)
	runtime.AddCleanup(s, func(id uint64) { allStacks.CompareAndDelete(id, pointer) }, id)
	return s
}

// holdStack makes the calling goroutine's stack quick to find until release.
func holdStack() (s *stack, release func()) {
	id := ixgo.GoroutineID()
	cached := &heldStacks[id%uint64(len(heldStacks))]
	if cached.Load() == nil {
		s = &stack{goroutine: id}
		if _, known := allStacks.Load(id); !known && cached.CompareAndSwap(nil, s) {
			return s, func() { cached.Store(nil) }
		}
	}
	s = currentStack()
	return s, func() { runtime.KeepAlive(s) }
}

// enter pushes a frame that has just begun, which is a place to notice an interrupt.
func (s *stack) enter(f *frame) {
	bytes := callbackFrameBytes
	if f.caller.block != nil && f.deferid == 0 {
		bytes = directFrameBytes
		s.resume(f.caller)
	}
	if n := len(s.entries); n > 0 {
		bytes += s.entries[n-1].bytes
	}
	s.entries = append(s.entries, entry{frame: f, bytes: bytes})
	if bytes > stackLimit {
		s.overflow()
	}
	callctx.Current().Check()
}

// overflow ends an endless recursion. Go runs no deferred calls then. Here the
// outermost do run; each further one would walk the whole stack again.
func (s *stack) overflow() {
	const keep = 50
	for _, e := range s.entries[keep:] {
		e.frame._defer = nil
	}
	panic(engine.Abort{Err: engine.ErrTooDeep})
}

// resume drops the frames above f, and reports whether f is on the stack.
func (s *stack) resume(f *frame) bool {
	for i := len(s.entries) - 1; i >= 0; i-- {
		if s.entries[i].frame == f {
			if i+1 < len(s.entries) {
				s.truncate(i + 1)
				f.callee = nil
			}
			return true
		}
	}
	return false
}

func (s *stack) pop(f *frame) {
	if s.resume(f) {
		last := len(s.entries) - 1
		s.entries[last].frame = nil
		s.entries = s.entries[:last]
	}
}

func (s *stack) truncate(n int) {
	clear(s.entries[n:])
	s.entries = s.entries[:n]
}

// beforeDeferred runs before each of f's deferred calls.
func (s *stack) beforeDeferred(f *frame) {
	if p := f._panic; p != nil && !p.recovered {
		p.arg, _ = s.caught(p.arg)
		// ixgo copies these into every outer frame, doubling them each time.
		p.pcs, f.callee = nil, nil
	}
	s.resume(f)
}

// owner returns the frame whose deferred calls f adds to: f itself, unless it
// is the body of a range over a function.
func (s *stack) owner(f *frame) *frame {
	fn := f.pfn.Fn
	for ssaunit.IsRangeBody(fn) {
		fn = fn.Parent()
	}
	for i := len(s.entries) - 1; i >= 0; i-- {
		if s.entries[i].frame.pfn.Fn == fn {
			return s.entries[i].frame
		}
	}
	return f
}

// recover is the built-in, called from f.
func (s *stack) recover(f *frame) any {
	s.resume(f)
	for i := len(s.entries) - 2; i >= 0; i-- {
		deferring := s.entries[i].frame
		if ssaunit.IsWrapper(deferring.pfn.Fn) {
			continue
		}
		p := deferring._panic
		if p == nil || p.recovered || engine.IsUnstoppable(p.arg) {
			return nil
		}
		p.recovered, deferring.callee = true, nil
		s.forgetTrace()
		return p.arg
	}
	return nil
}

func (s *stack) forgetTrace() { s.trace, s.traced = nil, [2]uintptr{} }

// caught returns a panic's value as compiled code would have raised it, and the
// frames that it was raised in.
func (s *stack) caught(value any) (any, []engine.Frame) {
	if s.trace == nil || s.traced != engine.Identity(value) {
		value = s.normalise(value)
		s.trace, s.traced = s.frames(), engine.Identity(value)
	}
	return value, s.trace
}

const errNil = ixgo.RuntimeError("invalid memory address or nil pointer dereference")

// normalise hides that ixgo stores and calls by reflection.
func (s *stack) normalise(value any) any {
	switch v := value.(type) {
	case ixgo.PanicError:
		return v.Value
	case string:
		switch {
		case v == "reflect.Value.Call: call of nil function", v == "reflect.Value.CallSlice: call of nil function",
			strings.HasPrefix(v, "slice: unexpected X type: *"):
			return errNil
		case v == "reflect.MakeSlice: len > cap":
			return ixgo.RuntimeError("makeslice: cap out of range")
		}
	case *reflect.ValueError:
		if n := len(s.entries); n > 0 && v.Kind == reflect.Invalid {
			if _, inCall := s.entries[n-1].frame.instruction(0).(*ssa.Call); !inCall {
				return errNil
			}
		}
	}
	return value
}

// frames lists the user's frames, leaving out the middle of a deep stack.
func (s *stack) frames() []engine.Frame {
	const innermost, outermost = 12, 8
	var frames []engine.Frame
	omitted, callee := 0, ""
	for i := len(s.entries) - 1; i >= 0; i-- {
		if len(frames) >= innermost && i >= outermost {
			omitted, i = i-outermost+1, outermost
			continue
		}
		f := s.entries[i].frame
		fn := f.pfn.Fn
		// One hidden function calling another is no call of the user's.
		plumbing := strings.HasPrefix(callee, engine.Hidden) && fn.Parent() == nil
		if fn.Parent() == nil {
			callee = fn.Name()
		} else {
			callee = ""
		}
		position := f.position()
		if plumbing || ssaunit.IsWrapper(fn) || !position.IsValid() {
			continue
		}
		frames = append(frames, engine.Frame{Func: ssaunit.DisplayName(fn), Position: position, Omitted: omitted})
		omitted = 0
	}
	return frames
}

// position is that of the nearest instruction that has one.
func (f *frame) position() token.Position {
	fn := f.pfn.Fn
	for back := 0; ; back++ {
		instr := f.instruction(back)
		if instr == nil {
			return fn.Prog.Fset.Position(fn.Pos())
		}
		if instr.Pos().IsValid() {
			return fn.Prog.Fset.Position(instr.Pos())
		}
	}
}
