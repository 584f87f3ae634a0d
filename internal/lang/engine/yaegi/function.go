package yaegi

import (
	"go/token"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// A callable takes a receiver as its first argument, and returns nothing, a
// value or a tuple. deferredBy is the frame whose panic it may recover from.
type callable func(deferredBy *frame, args []any) any

// A function is interpreted.
type function struct {
	name                            string
	isWrapper, isDeclared, isHidden bool

	engine    *Engine
	source    any // its unit's KeepAlive
	pos       token.Pos
	signature *signature
	params    []goType      // as yaegi has them
	code      reflect.Value // takes a *frame first
	// captures names its free variables, then the session's variables that it uses.
	captures []string
	// variables are those of a declared function. It takes them from their slots
	// on entry, so that it never pins a replaced one. Literals capture them from
	// there, so that a closure keeps exactly what Go's would.
	variables []variable
	uses      ssaunit.Uses
}

type variable struct {
	slot *engine.Slot
	like any
}

// A closure is a function and its captures.
type closure struct {
	*function
	captured []any
}

// bind returns a func value.
func (f *function) bind(captured []any) any {
	return reflect.MakeFunc(f.signature.Type, (&closure{f, captured}).fromCompiled).Interface()
}

func (c *closure) fromCompiled(in []reflect.Value) []reflect.Value {
	return c.signature.fromCompiled(c.engine, c.call, in)
}

// A boundClosure is how Go lays out the method value c.fromCompiled.
type boundClosure struct {
	code    uintptr
	closure *closure
}

var fromCompiledCode = *(*uintptr)(rtype.Data(new(closure).fromCompiled))

// closureOf returns what a func value was bound from, or nil if it is compiled.
// A func value never changes, but f may have come from its maker by way of a race.
//
//go:norace
//go:nocheckptr
func closureOf(f any) *closure {
	if body := engine.MadeFrom(rtype.Data(f)); body != nil && *(*uintptr)(body) == fromCompiledCode {
		return (*boundClosure)(body).closure
	}
	return nil
}

func (s *signature) makeFunc(e *Engine, target callable) reflect.Value {
	return reflect.MakeFunc(s.Type, func(in []reflect.Value) []reflect.Value { return s.fromCompiled(e, target, in) })
}

// fromCompiled calls target for compiled code.
func (s *signature) fromCompiled(e *Engine, target callable, in []reflect.Value) []reflect.Value {
	args := lists.Map(in, reflect.Value.Interface)
	activeCalls.Add(callbackWeight)
	result, p := try(target, deferringFrames.take(), args)
	activeCalls.Add(-callbackWeight)
	if p != nil {
		return s.failed(e, p)
	}
	results := tuple{result}
	if len(s.out) > 1 {
		results = result.(tuple)
	}
	out := make([]reflect.Value, len(s.out))
	for i, t := range s.out {
		out[i] = t.value(results[i])
	}
	return out
}

// failed passes a callback's panic on to compiled code, unless that would end the process.
func (s *signature) failed(e *Engine, p *raised) []reflect.Value {
	if !engine.PanicIsFatal(tryName) {
		p.cross()
	}
	n := len(s.out)
	lastIsError := n > 0 && s.Out(n-1) == reflect.TypeFor[error]()
	err := engine.ReportCallbackPanic(e.host, e.caught(p), n, lastIsError)
	out := lists.Map(slices.Collect(s.Outs()), reflect.Zero)
	if lastIsError {
		out[n-1] = reflect.ValueOf(&err).Elem()
	}
	return out
}

// tryName is on the stack beneath any callback that is inside another.
var tryName = runtime.FuncForPC(reflect.ValueOf(try).Pointer()).Name()

// call calls a func value of this signature.
func (s *signature) call(f any, deferredBy *frame, args []any) any {
	if c := closureOf(f); c != nil {
		return c.call(deferredBy, args)
	}
	dereference(rtype.Data(f))
	if shadow := engine.ShadowOf(callctx.Current()); shadow != nil {
		f = rtype.Pointer(shadow.Vet(rtype.Data(f)), f)
	}
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		in[i] = s.in[i].value(arg)
	}
	if deferredBy != nil && isReflected(f) {
		defer deferringFrames.put(deferredBy)()
	}
	var out []reflect.Value
	before := crossings.count.Load()
	if s.IsVariadic() {
		out = s.value(f).CallSlice(in)
	} else {
		out = s.value(f).Call(in)
	}
	// Compiled code may have recovered from an interrupt, or outlasted one.
	ctx := callctx.Current()
	if recovered := crossings.forget(ctx, before); ctx.Spoiled() || recovered && ctx.Unwinding() {
		ctx.Unwind()
	}
	return pack(out)
}

// A frame is one call of an interpreted function. Its variables are yaegi's.
type frame struct {
	*function
	captured   []any
	inputs     []any // of the running op
	inline     [4]any
	at         token.Pos
	deferredBy *frame
	deferred   []pendingCall
	results    []reflect.Value // the variables that hold them, if the function defers
	panic      *raised
	Panicking  bool // for printed code
}

type pendingCall struct {
	target callable
	args   []any
}

func (c *closure) call(deferredBy *frame, args []any) any {
	fr := &frame{function: c.function, captured: c.captured, at: c.pos, deferredBy: deferredBy}
	fr.inputs = fr.inline[:0]
	result := fr.run(args)
	// go/ssa leaves out RunDefers if the only defer is in the body of a range over a function.
	if fr.panic == nil && len(fr.deferred) == 0 {
		return result
	}
	for len(fr.deferred) > 0 {
		fr.runDeferred()
	}
	if fr.panic != nil {
		fr.panic.trace.add(fr.function, fr.at)
		panic(fr.panic)
	}
	return pack(fr.results)
}

// run runs the body. A panic ends there, and is left in the frame.
func (fr *frame) run(args []any) any {
	entered, returned, calls := false, false, activeCalls.Add(1)
	defer func() {
		if activeCalls.Add(-1); returned {
			return
		}
		value := recover()
		if _, fromOp := value.(*raised); entered && !fromOp && value != nil {
			value = failure(value)
		}
		fr.panic = asRaised(value)
	}()
	if calls > depthLimit {
		checkDepth()
	}
	callctx.Current().Check()
	if len(fr.variables) > 0 {
		fr.captured = make([]any, len(fr.variables))
		for i, v := range fr.variables {
			fr.captured[i] = v.slot.Load(v.like)
		}
	}
	in := make([]reflect.Value, 1+len(args))
	in[0] = reflect.ValueOf(fr)
	for i, arg := range args {
		in[1+i] = fr.params[i].value(arg)
	}
	entered = true
	out := fr.code.Call(in)
	if returned = true; fr.Panicking {
		return nil
	}
	return pack(out)
}

// Go kills the process when a stack outgrows 1 GB, and stacks grow by doubling,
// so half of that is all there is. A call takes about 5 KB.
const (
	depthLimit      = 30_000
	goFramesPerCall = 12
	callbackWeight  = 3 // stands for the compiled frames beneath a callback
)

// A goroutine has nowhere to keep its depth across compiled code. So calls are
// counted over all of them, and past the limit a few measure their own stack.
var activeCalls, deepCalls atomic.Int64

func checkDepth() {
	const oneIn = 500
	if deepCalls.Add(1)%oneIn == 0 && runtime.Callers(depthLimit*goFramesPerCall, make([]uintptr, 1)) > 0 {
		panic(engine.Abort{Err: engine.ErrTooDeep})
	}
}

// try calls target, and returns its panic.
func try(target callable, deferredBy *frame, args []any) (result any, p *raised) {
	returned := false
	defer func() {
		if !returned {
			p = asRaised(recover())
		}
	}()
	result, returned = target(deferredBy, args), true
	return result, nil
}

func (fr *frame) popDeferred() pendingCall {
	last := len(fr.deferred) - 1
	call := fr.deferred[last]
	fr.deferred[last], fr.deferred = pendingCall{}, fr.deferred[:last]
	return call
}

// runDeferred runs one deferred call of a frame whose body has ended.
func (fr *frame) runDeferred() {
	call, before := fr.popDeferred(), fr.panic
	if before != nil && before.skipsDeferred() {
		return
	}
	_, p := try(call.target, fr, call.args)
	if p == nil {
		return
	}
	if before != nil {
		p.replace(before)
	}
	fr.panic = p
}

// recover is the built-in.
func (fr *frame) recover() any {
	if fr.deferredBy == nil {
		return nil
	}
	p := fr.deferredBy.panic
	if p == nil || engine.IsUnstoppable(p.value) {
		return nil
	}
	fr.deferredBy.panic = p.postponed
	return p.value
}
