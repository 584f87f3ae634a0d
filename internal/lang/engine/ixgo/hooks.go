package ixgo

import (
	"maps"
	"reflect"

	"github.com/goplus/ixgo"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/lineage"
)

// A hook is a host function that rewritten code calls without reflection.
type hook string

const hookPackage = "gox/hooks"

// The hooks, with their operands. An operand in brackets is a Go value fixed at
// link time; see linker.constant.
const (
	hookEnter     hook = "enter"     // ([host]) stack
	hookLeave     hook = "leave"     // (stack)
	hookPoll      hook = "poll"      // ()
	hookCalling   hook = "calling"   // (stack, cell, line)
	hookReturned  hook = "returned"  // (stack): from a call that may have been compiled code
	hookBox       hook = "box"       // ([BoxSite], value, nil pointer to the interface) value
	hookDeferring hook = "deferring" // (stack) func()
	hookPanic     hook = "panic"     // (stack, value)
	hookRecover   hook = "recover"   // (stack) any
	hookLoad      hook = "load"      // ([slot], nil of the type wanted) content
	hookMethod    hook = "method"    // ([methodSite], receiver, nil of the func's type) func
	hookAssert    hook = "assert"    // ([AssertSite], value, nil pointer to the type) value or tuple
	hookGo        hook = "go"        // ([host], func, args...)
	hookReceive   hook = "receive"   // (channel, commaOk) value or tuple
	hookSend      hook = "send"      // (channel, value)
	hookSelect    hook = "select"    // (directions, channel, value to send, ...) tuple
	hookAllocate  hook = "allocate"  // (count, element size)
	hookExtreme   hook = "extreme"   // (value, value, whether it is min) value
	hookHide      hook = "hide"      // (value) value, whose origin ixgo cannot see
	hookUnseal    hook = "unseal"    // (reflect.Value) the same, as if from an exported field
)

func constantAt[T any](a arguments, i int) T { return a.at(i).(func() any)().(T) }

func init() {
	adapters := map[hook]ixgo.DirectCallAdapter{
		hookEnter: func(c ixgo.DirectCallContext) {
			s, a := currentStack(), argumentsOf(&c)
			if c.SetResult(s); s.protected {
				s.enter(a.frame)
			} else {
				s.runOutermost(a.frame, constantAt[engine.Host](a, 0))
			}
		},
		hookLeave: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			a.at(0).(*stack).pop(a.frame)
		},
		hookPoll: func(ixgo.DirectCallContext) { callctx.Current().Check() },
		hookCalling: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			a.at(0).(*stack).resume(a.frame)
			ctx := callctx.Current()
			if line := a.at(2).(int); line != 0 {
				ctx.SetSite(callctx.Site{Cell: a.at(1).(int), Line: line})
			}
			ctx.Check()
		},
		hookReturned: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			s, ctx := a.at(0).(*stack), callctx.Current()
			// Frames left above this one mean that compiled code recovered from a panic.
			recovered := len(s.entries) > 0 && s.entries[len(s.entries)-1].frame != a.frame
			if ctx.Abandoned() || recovered && ctx.Unwinding() {
				ctx.Unwind()
			}
			s.resume(a.frame)
		},
		hookBox: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			c.SetResult(constantAt[*lineage.BoxSite](a, 0).Box(a.at(1), a.at(2)))
		},
		hookDeferring: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			s := a.at(0).(*stack)
			owner := s.owner(a.frame)
			c.SetResult(func() { s.beforeDeferred(owner) })
		},
		hookPanic: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			s := a.at(0).(*stack)
			s.resume(a.frame)
			s.forgetTrace()
			panic(a.at(1))
		},
		hookRecover: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			c.SetResult(a.at(0).(*stack).recover(a.frame))
		},
		hookLoad: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			c.SetResult(constantAt[*engine.Slot](a, 0).Load(a.at(1)))
		},
		hookMethod: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			c.SetResult(constantAt[*methodSite](a, 0).lookup(a.at(1), a.at(2)))
		},
		hookAssert: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			site := constantAt[*lineage.AssertSite](a, 0)
			if value, ok := site.Assert(a.at(1), a.at(2)); site.CommaOk {
				c.SetResult(ixgo.Tuple{value, ok})
			} else {
				c.SetResult(value)
			}
		},
		hookGo:       func(c ixgo.DirectCallContext) { goStatement(argumentsOf(&c)) },
		hookReceive:  func(c ixgo.DirectCallContext) { c.SetResult(receive(argumentsOf(&c))) },
		hookSend:     func(c ixgo.DirectCallContext) { send(argumentsOf(&c)) },
		hookSelect:   func(c ixgo.DirectCallContext) { c.SetResult(selectStatement(argumentsOf(&c))) },
		hookAllocate: func(c ixgo.DirectCallContext) { checkAllocation(argumentsOf(&c)) },
		hookHide:     func(c ixgo.DirectCallContext) { c.SetResult(argumentsOf(&c).at(0)) },
		hookUnseal: func(c ixgo.DirectCallContext) {
			v := argumentsOf(&c).at(0).(reflect.Value)
			*valueFlags.of(&v) &^= readOnlyFlags
			c.SetResult(v)
		},
		hookExtreme: func(c ixgo.DirectCallContext) {
			a := argumentsOf(&c)
			c.SetResult(engine.Extreme(a.at(0), a.at(1), a.at(2).(bool)))
		},
	}
	// ixgo wants a plain function behind each direct call, though it never calls it.
	funcs := map[string]reflect.Value{}
	direct := map[string]ixgo.DirectCallAdapter{}
	maps.Copy(adapters, releaseAdapters)
	for name, adapter := range adapters {
		funcs[string(name)] = reflect.ValueOf(adapter)
		direct[string(name)] = adapter
	}
	ixgo.RegisterPackage(&ixgo.Package{Name: "hooks", Path: hookPackage, Funcs: funcs})
	ixgo.RegisterDirectCalls(hookPackage, direct)
}

func goStatement(a arguments) {
	host, function := constantAt[engine.Host](a, 0), a.at(1)
	args := make([]any, len(a.registers)-2)
	for i := range args {
		args[i] = a.at(i + 2)
	}
	host.Go(func() { call(function, args) }, nil)
}

func checkAllocation(a arguments) {
	var count float64
	if n := reflect.ValueOf(a.at(0)); n.CanInt() {
		count = float64(n.Int())
	} else if n.CanUint() {
		count = float64(n.Uint())
	}
	engine.CheckAllocation(count * float64(a.at(1).(int)))
}
