package typed

import (
	"go/types"
	"reflect"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

// A callSite is one call, which as a rule may turn out to be of interpreted or of compiled code.
type callSite struct {
	args, results transfer
	fn            *function
	slot          *engine.Slot

	native nativeCall
	line   callctx.Site

	// Of an interface's method:
	method          *methodSite
	iface, receiver offset // in the caller's frame, and in the callee's
}

// newCallSite takes the places in the caller's frame. A result at 0 is not wanted.
func newCallSite(s *signature, args, results []offset) *callSite {
	site := &callSite{native: newNativeCall(s, args, results)}
	for i, t := range s.in {
		site.args.add(t, s.params[i], args[i])
	}
	for i, t := range s.out {
		site.results.add(t, results[i], s.results[i])
	}
	return site
}

// emitCall moves a word of each transfer into the instruction, where it is sooner at hand.
func (b *builder) emitCall(op opcode, callee offset, site *callSite) {
	first := func(x *transfer) wordMove {
		m := wordMove{spareWord, spareWord}
		if len(x.words) > 0 {
			m, x.words = x.words[0], x.words[1:]
		}
		return m
	}
	arg, result := first(&site.args), first(&site.results)
	b.emit(instruction{op: op, a: result.to, b: callee, c: arg.from, d: arg.to, size: int(result.from), call: site})
}

func (b *builder) callSlot(slot *engine.Slot, site *callSite) {
	site.slot = slot
	b.emitCall(opCallSlot, 0, site)
}

// invoke takes a signature whose receiver is a pointer, and arguments of which the first is the interface.
func (b *builder) invoke(method *methodSite, s *signature, args, results []offset) *callSite {
	site := newCallSite(s, slices.Concat([]offset{args[0] + word}, args[1:]), results)
	site.method, site.iface, site.receiver = method, args[0], s.params[0]
	site.args.pointers = site.args.pointers[1:] // the receiver's type is not known yet
	b.emitCall(opCallMethod, 0, site)
	return site
}

// invoke returns an interpreted method's frame, with the receiver in it. It calls a compiled one.
func (site *callSite) invoke(t *thread, f *frame) *frame {
	m, data := site.method.lookup(*at[pointer](f, site.iface)), *at[pointer](f, site.iface+word)
	value := m.value
	if m.slot != nil {
		value = content(m.slot)
	}
	var c *closure
	if isEntry(*(*uintptr)(value)) {
		c = (*closure)(value)
	} else if c = closureOf(value); c == nil {
		site.callCompiled(t, f, value)
		return nil
	}
	callee := t.take(c.fn)
	if m.fetch != nil {
		m.fetch(address(callee, site.receiver), data)
	} else {
		*at[pointer](callee, site.receiver) = data
	}
	return callee
}

// content returns the func in a slot, or panics with why it is gone.
func content(slot *engine.Slot) pointer {
	if value := slot.Pointer(); value != nil {
		return value
	}
	return rtype.Data(slot.Load((func())(nil)))
}

// callUnlessInterpreted returns the closure of a func that reflect stands in front of, and calls any other.
func (site *callSite) callUnlessInterpreted(t *thread, f *frame, value pointer) *closure {
	if value == nil && site.slot != nil {
		value = content(site.slot)
	}
	c := closureOf(notNil(value))
	if c == nil {
		site.callCompiled(t, f, value)
	}
	return c
}

func (site *callSite) callCompiled(t *thread, f *frame, value pointer) {
	ctx := f.noteLine(site.line)
	if ctx.Check(); f.fn.isWrapper {
		f.isOpaque = !isReflected(value)
	}
	if ctx.Dry() != nil {
		value = engine.ShadowOf(ctx).Vet(value)
	}
	site.native(value, f)
	// Compiled code may have recovered from an Abort or an interrupt, or outlasted an interrupt.
	recovered := t.failed != nil
	if f.isOpaque = false; recovered {
		if t.failed.abort != nil {
			panic(t.failed.abort)
		}
		t.failed = nil
	}
	if ctx.Spoiled() || recovered && ctx.Unwinding() {
		ctx.Unwind()
	}
}

// noteLine tells the call context the line that it has reached. For a library's
// code, which has none, that is the line of the nearest caller that has.
func (f *frame) noteLine(line callctx.Site) *callctx.Context {
	const farthest = 32
	for i := 0; line.Line == 0 && i < farthest && f.caller.fn != nil; i++ {
		if f = f.caller; f.instruction().call != nil {
			line = f.instruction().call.line
		}
	}
	ctx := callctx.Current()
	if line.Line != 0 {
		ctx.SetSite(line)
	}
	return ctx
}

var methodValueCode = *(*uintptr)(rtype.Data(reflect.ValueOf(engine.Abort{}).Method(0).Interface()))

// isReflected reports whether a func is from reflect's MakeFunc or Method, which recover sees through.
func isReflected(value pointer) bool {
	code := *(*uintptr)(value)
	return engine.MadeFrom(value) != nil || code == methodValueCode || rtype.IsStub(code)
}

// line is the cell and line of what is being compiled, if it has them.
func (c *compiler) line() callctx.Site {
	if c.Unit.Site == nil || c.fn.isWrapper && !c.fn.isDeferred || !c.pos.IsValid() {
		return callctx.Site{}
	}
	return c.Unit.Site(c.pos)
}

// call compiles a call whose results go to the given places.
func (c *compiler) call(call *ssa.CallCommon, results []offset) {
	if builtin, ok := call.Value.(*ssa.Builtin); ok {
		c.builtin(builtin.Name(), call, append(results, 0)[0])
		return
	}
	args, s := lists.Map(call.Args, c.operand), ssaunit.Flatten(call.Signature())
	if call.IsInvoke() {
		s := newSignature(slices.Insert(c.runTypes(call.Signature().Params()), 0, pointerType), c.runTypes(s.Results()))
		c.invoke(c.methodSite(call), s, slices.Insert(args, 0, c.operand(call.Value)), results).line = c.line()
		return
	}
	site := newCallSite(c.signature(s), args, results)
	site.line = c.line()
	fn, _ := call.Value.(*ssa.Function)
	if fn == nil || fn.Parent() != nil {
		c.emitCall(opCallValue, c.operand(call.Value), site)
		return
	}
	// Library code is never redefined, and a function that calls itself means this body.
	if slot := c.slotOf(fn); slot != nil && (fn.Blocks == nil || c.Unit.Site != nil && fn != c.source) {
		c.callSlot(slot, site)
	} else if fn.Blocks != nil {
		site.fn = c.function(fn)
		c.emitCall(opCall, 0, site)
	} else {
		c.callCompiled(fn, site, args, results)
	}
}

func (c *compiler) methodSite(call *ssa.CallCommon) *methodSite {
	if c.methodSites[call] == nil {
		c.methodSites[call] = c.engine.newMethodSite(c.typeOf(call.Value), call.Method)
	}
	return c.methodSites[call]
}

func (c *compiler) callCompiled(fn *ssa.Function, site *callSite, args, results []offset) {
	target, err := c.compiled(fn)
	value, native := rtype.Data(target), site.native
	plain, isPlain := target.(func(float64) float64)
	switch {
	case err != nil:
		c.step(func(*thread, *frame) { panic(err) })
	case !c.isQuiet(fn):
		c.upgradeArguments(fn, args)
		c.emit(instruction{op: opStep, call: site, step: func(t *thread, f *frame) { site.callCompiled(t, f, value) }})
	case isPlain && results[0] != 0 && fn.Name() == "Sqrt":
		c.op(opSqrt, results[0], args[0], 0)
	case isPlain && results[0] != 0:
		to, x := results[0], args[0]
		c.step(func(_ *thread, f *frame) { *at[float64](f, to) = plain(*at[float64](f, x)) })
	default:
		c.step(func(t *thread, f *frame) {
			if native(value, f); t.seen != callctx.Raises() {
				t.poll()
			}
		})
	}
}

var quietPackages = lists.Set([]string{"math", "math/bits", "math/cmplx", "strconv", "strings", "unicode", "unicode/utf16", "unicode/utf8"})

// isQuiet reports whether a compiled function only computes: it does not wait, call back or touch a tensor.
func (l *linker) isQuiet(fn *ssa.Function) bool {
	return fn.Blocks == nil && fn.Object() != nil && l.isCompiled(fn.Object()) && quietPackages[fn.Object().Pkg().Path()] &&
		!slices.ContainsFunc(slices.Collect(fn.Signature.Params().Variables()), func(param *types.Var) bool {
			_, isFunc := param.Type().Underlying().(*types.Signature)
			return isFunc || types.IsInterface(param.Type())
		})
}

// funcValue returns the place of a function that is used as a value.
func (c *compiler) funcValue(fn *ssa.Function) offset {
	if slot := c.slotOf(fn); slot != nil {
		to := c.reserve(pointerType)
		c.step(func(_ *thread, f *frame) { *at[pointer](f, to) = content(slot) })
		return to
	} else if fn.Blocks == nil {
		return c.pointerTo(rtype.Data(errs.Must(c.compiled(fn))))
	} else if f := c.function(fn); len(f.captures) == 0 {
		return c.pointerTo(f.plainValue())
	}
	to := c.reserve(pointerType)
	c.makeClosure(to, fn, nil)
	return to
}

func (c *compiler) makeClosure(to offset, source *ssa.Function, bindings []ssa.Value) {
	fn, captured := c.function(source), lists.Map(bindings, c.operand)
	fn.giveCode()
	if fn.isWrapper { // a method value has a copy of its receiver
		receiver, box := captured[0], boxer(c.typeOf(bindings[0]))
		c.step(func(_ *thread, f *frame) {
			made := fn.newClosure()
			*made.captured(0) = box(address(f, receiver))
			*at[pointer](f, to) = made.value()
		})
		return
	}
	for _, g := range c.variables[source] {
		captured = append(captured, c.operand(g))
	}
	c.step(func(_ *thread, f *frame) {
		made := fn.newClosure()
		for i, o := range captured {
			*made.captured(i) = *at[pointer](f, o)
		}
		*at[pointer](f, to) = made.value()
	})
}

// putOff compiles the call of a go or defer statement as a function, whose
// parameters are the operands. The func that it returns fills in a frame.
func (c *compiler) putOff(call *ssa.CallCommon, isDeferred bool) (*function, func(to, from *frame)) {
	operands := slices.Clone(call.Args)
	switch callee := call.Value.(type) {
	case *ssa.Builtin:
	case *ssa.Function:
		if callee.Parent() != nil {
			operands = append(operands, callee)
		}
	default:
		if operands = append(operands, callee); call.IsInvoke() {
			c.requireValue(c.operand(callee))
		}
	}
	fn := &function{engine: c.engine, pos: c.pos, isWrapper: true, isDeferred: isDeferred, signature: newSignature(lists.Map(operands, c.typeOf), nil)}
	inner, args := c.newCompiler(fn), new(transfer)
	for i, v := range operands {
		inner.places[v] = fn.params[i]
		args.add(fn.in[i], fn.params[i], c.operand(v))
	}
	inner.call(call, make([]offset, call.Signature().Results().Len()))
	inner.leave(0, 0)
	inner.finish()
	return fn, func(to, from *frame) { args.copyWords(to, from); args.copyBlocks(to, from) }
}

// requireValue panics if an interface is nil.
func (b *builder) requireValue(iface offset) {
	b.step(func(_ *thread, f *frame) { notNil(*at[pointer](f, iface)) })
}

func (c *compiler) goStatement(instr *ssa.Go) {
	fn, fill := c.putOff(instr.Common(), false)
	line, host := c.line(), c.engine.host
	c.step(func(_ *thread, f *frame) {
		f.noteLine(line).Check()
		call := fn.newFrame()
		fill(call, f)
		host.Go(func() { fromCompiled(func(*thread) *frame { return call }, func(*frame) {}) }, nil)
	})
}

func (c *compiler) deferStatement(instr *ssa.Defer) {
	fn, fill := c.putOff(instr.Common(), true)
	var stack offset // the body of a range over a function defers for the function around it
	if instr.DeferStack != nil {
		stack = c.operand(instr.DeferStack)
	} else {
		c.fn.defers = true
	}
	c.step(func(t *thread, f *frame) {
		call := t.take(fn)
		if fill(call, f); stack != 0 {
			f = *at[*frame](f, stack)
		}
		call.caller, f.deferred = f.deferred, call
	})
}
