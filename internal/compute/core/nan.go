package core

import (
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
)

// A detector is in the call context while DetectNaN runs.
type detector struct {
	over *atomic.Bool // since a goroutine may go on

	// step is where the op ran whose gradient is being computed. The ops of a gradient may
	// make a NaN and then drop it, so they are not looked at one by one.
	step string
	// held takes the first error in a Commit, which must not stop half way.
	held *atomic.Pointer[errs.Error]
}

// DetectNaN calls f, and has the first op under it whose result holds a NaN panic.
func DetectNaN(f func()) {
	StopDeferring()
	d := &detector{over: new(atomic.Bool)}
	defer d.over.Store(true)
	defer callctx.Bind(callctx.Current().WithDetector(d)).Restore()
	f()
}

// Detecting reports whether the caller runs under DetectNaN, which must see each op.
func Detecting() bool { return detectorOf(callctx.Current()) != nil }

func detectorOf(ctx *callctx.Context) *detector {
	if d, _ := ctx.Detector().(*detector); d != nil && !d.over.Load() {
		return d
	}
	return nil
}

// holdNaN returns the context for a Commit, and what to call after it.
func holdNaN(ctx *callctx.Context) (*callctx.Context, func()) {
	d := detectorOf(ctx)
	if d == nil || d.held != nil {
		return ctx, func() {}
	}
	holding := &detector{d.over, d.step, new(atomic.Pointer[errs.Error])}
	return ctx.WithDetector(holding), func() {
		if err := holding.held.Load(); err != nil {
			panic(err)
		}
	}
}

// launchDetecting runs the kernel, and looks at its results.
func (c *call) launchDetecting(d *detector, out []Operand) {
	if d.step != "" {
		Launch(c.ctx, c.device, &c.run, c.op)
		return
	}
	cause := ""
	for i := range c.in { // now, since the kernel may write over them
		if nan, infinite := c.in[i].irregular(c.run.Ctx); nan {
			cause = fmt.Sprintf("; input %d already had one, which no op under DetectNaN made", i)
			break
		} else if infinite && cause == "" {
			cause = fmt.Sprintf("; input %d has an infinity", i)
		}
	}
	ctx := c.run.Ctx
	Launch(c.ctx, c.device, &c.run, c.op)
	if !slices.ContainsFunc(out, func(o Operand) bool { nan, _ := o.irregular(ctx); return nan }) {
		return
	}
	err := errs.Errorf(c.name, errs.ErrValue, "it gave a NaN at %s, on %s%s", place(), shapesOf(specsOf(c.in)), cause)
	if d.held == nil {
		panic(err)
	}
	d.held.CompareAndSwap(nil, err)
}

// stepDetecting takes a step of the backward pass, and looks at the gradients that it has added to.
func (d *derivation) stepDetecting(pass *autodiff.Pass, n *node, last bool) {
	step, ran, ctx, around := n.Step, n.place, d.ctx, detectorOf(d.ctx)
	if around == nil || around.step != "" { // it is part of a custom gradient
		d.step(pass, n, last)
		return
	}
	d.ctx = ctx.WithDetector(&detector{over: around.over, step: ran})
	defer func() { d.ctx = ctx }()
	defer callctx.Bind(d.ctx).Restore()
	d.step(pass, n, last)
	for i, p := range step.Sources {
		if p.Variable == nil || p.Sum() == nil {
			continue
		}
		sum := p.Sum().(*Tensor).pin(step.Name)
		defer sum.buffer.Release()
		if nan, _ := sum.irregular(ctx); nan {
			panic(errs.Errorf("the gradient of "+step.Name, errs.ErrValue, "it gave a NaN for input %d; %s ran at %s, on %s", i, step.Name, ran, shapesOf(step.In)))
		}
	}
}

// irregular reports whether an element is NaN or, if none is, infinite.
func (c *contents) irregular(ctx *callctx.Context) (nan, infinite bool) {
	if !c.DType.IsFloat() {
		return false, false
	}
	_ = c.consume(ctx, array.Float64, func(chunk []byte) error { // this one cannot fail
		for _, v := range array.Reinterpret[float64](chunk) {
			if v-v != 0 {
				nan, infinite = nan || math.IsNaN(v), true
			}
		}
		return nil
	})
	return nan, infinite
}

func shapesOf(specs []array.Spec) string {
	shapes := lists.Map(specs, func(s array.Spec) string { return fmt.Sprint(s.Shape) })
	switch last := len(shapes) - 1; last {
	case -1:
		return "no inputs"
	case 0:
		return "shape " + shapes[0]
	default:
		return "shapes " + strings.Join(shapes[:last], ", ") + " and " + shapes[last]
	}
}

// module is the prefix of the names of this project's functions.
var module = strings.TrimSuffix(reflect.TypeFor[detector]().PkgPath(), "internal/compute/core")

// place returns the line of the user's code that is running: that of a cell, or else of a
// Go file. In a backward pass it is the line of the op whose gradient is being computed.
func place() string { return locate()() }

// locate is place, but puts off the work of wording it.
func locate() func() string {
	ctx := callctx.Current()
	if d := detectorOf(ctx); d != nil && d.step != "" {
		return func() string { return d.step }
	}
	if site := ctx.Site(); site.Cell != 0 {
		return func() string { return fmt.Sprintf("cell %d, line %d", site.Cell, site.Line) }
	}
	var room [64]uintptr
	calls := slices.Clone(room[:runtime.Callers(2, room[:])])
	return func() string {
		for frames := runtime.CallersFrames(calls); ; {
			frame, more := frames.Next()
			ours := strings.HasPrefix(frame.Function, module) && !strings.HasSuffix(frame.File, "_test.go")
			if !ours || !more {
				return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
			}
		}
	}
}
