package typed

import (
	"strings"

	"math"
	"reflect"
	"slices"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/base/lists"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
)

// A verb is what an action of release at last use does to its operands.
type verb int

const (
	verbLend         verb = iota // tensors: a call is about to be made
	verbAdopt                    // the result of that call
	verbAdoptNew                 // the result of an op
	verbEscape                   // tensors
	verbTransfer                 // the function's results
	verbDonate                   // an op's receiver
	verbAdoptDonated             // its result, then the donor: in place of adoptNew and free
	verbFree                     // tensors, or slices of them
	verbClear                    // any values
)

func (f *frame) owner() core.Owner { return core.Owner(unsafe.Pointer(f)) }

func tensorAt(f *frame, o offset) *core.Tensor { return *at[*core.Tensor](f, o) }

func (c *compiler) act(actions []action) {
	for _, a := range actions {
		switch a.verb {
		case verbLend:
			c.lend(a.call, lists.Map(a.operands, c.operand))
		case verbClear:
			c.clearValues(a.operands)
		case verbAdoptDonated:
			x, donor := c.operand(a.operands[0]), c.operand(a.operands[1])
			c.step(func(_ *thread, f *frame) { tensorAt(f, x).AdoptDonated(f.owner(), tensorAt(f, donor)) })
		default:
			for _, v := range a.operands {
				c.step(c.tensorStep(a, v))
			}
		}
	}
}

// opNames turns a method's name into that of its op.
var opNames = strings.NewReplacer("RSub", "Sub", "RDiv", "Div", "RMod", "Mod")

func (c *compiler) tensorStep(a action, v ssa.Value) step {
	switch x := c.operand(v); {
	case a.verb == verbAdopt:
		since := c.since
		return func(_ *thread, f *frame) { tensorAt(f, x).Adopt(f.owner(), *at[uint64](f, since)) }
	case a.verb == verbAdoptNew:
		return func(_ *thread, f *frame) { tensorAt(f, x).Adopt(f.owner(), 0) }
	case a.verb == verbEscape:
		return func(_ *thread, f *frame) { tensorAt(f, x).Escape() }
	case a.verb == verbTransfer:
		return func(_ *thread, f *frame) { tensorAt(f, x).Transfer(f.owner()) }
	case a.verb == verbDonate:
		name := opNames.Replace(a.call.Value.Name())
		return func(_ *thread, f *frame) { tensorAt(f, x).Donate(f.owner(), name) }
	case isTensor(v.Type()):
		return func(_ *thread, f *frame) { tensorAt(f, x).FreeIfOwned(f.owner()) }
	default:
		return func(_ *thread, f *frame) {
			for _, t := range *at[[]*core.Tensor](f, x) {
				t.FreeUnlessEscaped()
			}
		}
	}
}

// lend notes the serial above which a tensor from a call is new. If the call is given, its
// callee may turn out to be compiled code, which could keep the tensors and its results.
func (c *compiler) lend(call *ssa.CallCommon, tensors []offset) {
	c.since = c.orSpare(c.since)
	since, isInterpreted := c.since, func(*frame) bool { return true }
	if call != nil && call.IsInvoke() {
		site, iface := c.methodSite(call), c.operand(call.Value)
		isInterpreted = func(f *frame) bool { return site.lookup(*at[pointer](f, iface)).isInterpreted }
	} else if call != nil {
		callee := c.operand(call.Value)
		isInterpreted = func(f *frame) bool { return closureOf(notNil(*at[pointer](f, callee))) != nil }
	}
	c.step(func(_ *thread, f *frame) {
		if isInterpreted(f) {
			*at[uint64](f, since) = pool.LastSerial()
			return
		}
		*at[uint64](f, since) = math.MaxUint64
		for _, x := range tensors {
			tensorAt(f, x).Escape()
		}
	})
}

func (c *compiler) clearValues(values []ssa.Value) {
	var pointers []offset
	for _, v := range values {
		if extract, ok := v.(*ssa.Extract); !c.isFolded(v) && !c.skipped[v] && (!ok || len(*extract.Referrers()) > 0) {
			pointers = pointersIn(c.typeOf(v), c.home(v), pointers)
		}
	}
	c.clear(pointers)
}

// makeFunc stands in for reflect.MakeFunc, whose body can keep a tensor in a
// reflect.Value, where no action sees it.
func makeFunc(t reflect.Type, body func([]reflect.Value) []reflect.Value) reflect.Value {
	tensorType := reflect.TypeFor[*tensor.Tensor]()
	if t.Kind() != reflect.Func || !slices.Contains(slices.AppendSeq(slices.Collect(t.Ins()), t.Outs()), tensorType) {
		return reflect.MakeFunc(t, body)
	}
	escape := func(values []reflect.Value) []reflect.Value {
		for _, v := range values {
			if v.IsValid() && v.CanConvert(tensorType) {
				(*core.Tensor)(v.Convert(tensorType).UnsafePointer()).Escape()
			}
		}
		return values
	}
	return reflect.MakeFunc(t, func(in []reflect.Value) []reflect.Value { return escape(body(escape(in))) })
}
