// Package foresight predicts a cell's peak by a dry run: the real code, on copies of the
// variables and models of the devices, with no kernel run.
//
// Invariants:
//   - Every figure, also that of a remedy, is of a dry run. None is scaled from another.
//   - Where a figure rests on a guess, the report says so, and names the line.
package foresight

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/lang/sandbox"
	"github.com/gox-notebook/gox/internal/shell/memory"
)

// A Host is the session that a cell is predicted in.
type Host interface {
	Scope() *cell.Scope
	Memory() *memory.Inspector
	// Busy reports whether any of the session's goroutines is running.
	Busy() bool
	// RunDry calls f under a dry run's context, and ends the run. It calls ended once the last of the run's
	// goroutines has. It returns f's panic, unless that is an interrupt or a lack of memory, which is a note.
	RunDry(ctx *callctx.Context, f, ended func()) error
}

// A Request is a cell, and the device to run it on.
type Request struct {
	Source cell.Source
	Device string // "" for the default one
	Size   int64  // 0 for what the device really has
}

// A variant is one way to run the cell.
type variant struct {
	source    cell.Source
	autocast  bool
	unlimited bool
	limits    map[string]int64
}

// A trial is what a dry run has shown.
type trial struct {
	devices []pool.Prediction
	notes   []callctx.Note
	growths []Growth
}

// A foreseer makes the dry runs for one request.
type foreseer struct {
	Host
	Request
	deadline time.Time // for remedies
}

// Predict returns an error if the cell would fail for any reason but memory, or cannot be run dry.
func Predict(host Host, request Request) (*Report, error) {
	f := &foreseer{Host: host, Request: request}
	pool.Collect()
	limited, err := f.try(variant{source: request.Source})
	if err != nil {
		return nil, err
	}
	free := limited
	if limited.short() || limited.recomputes() {
		if free, err = f.try(variant{source: request.Source, unlimited: true}); err != nil {
			return nil, err
		}
	}
	r := newReport(host.Memory(), limited, free)
	if limited.short() || limited.recomputes() {
		r.Remedies = f.remedies(limited, free)
	}
	return r, nil
}

func (f *foreseer) isLate() bool { return !f.deadline.IsZero() && time.Now().After(f.deadline) }

func isShort(d pool.Prediction) bool { return d.Shortages > 0 || d.Overfull }

func (t *trial) short() bool { return slices.ContainsFunc(t.devices, isShort) }

func (t *trial) recomputes() bool {
	return !t.short() && slices.ContainsFunc(t.devices, func(d pool.Prediction) bool { return d.Recomputed.Bytes > 0 })
}

func (t *trial) on(device string) pool.Prediction {
	d, _ := lists.Find(t.devices, func(d pool.Prediction) bool { return d.Device == device })
	return d
}

// try makes one dry run.
func (f *foreseer) try(v variant) (*trial, error) {
	caller, scope := callctx.Current(), f.Scope().Fork()
	caller.Check()
	code, err := scope.Parse(v.source)
	if err != nil {
		return nil, err
	}
	if err := checkMagics(v.source, code.Magics); err != nil {
		return nil, err
	}
	loops := newLoops(scope)
	program, checked, err := scope.Rewrite(code, loops.rewrite)
	if err != nil {
		return nil, err
	}
	flow := newFlow(scope.Engine.FileSet(), checked)
	if err := errors.Join(flow.checkAssignments(), flow.checkCallbacks()); err != nil {
		return nil, err
	}

	model, box, err := f.isolate(scope, v)
	if err != nil {
		return nil, err
	}
	run, interrupt := box.Run, new(callctx.Interrupt)
	interrupt.Own()
	ctx := box.Context(caller.Fork(interrupt))
	if v.autocast {
		ctx = ctx.WithAutocast(uint8(array.BFloat16))
	}
	loops.start(run, model)
	stopWatching := f.watch(caller, ctx, interrupt, box.Channels)
	t := new(trial)
	failure := f.RunDry(ctx, func() {
		program.Run(cell.Hooks{Show: func([]any) {}, Magic: func(i int) error { return doMagic(v.source, code.Magics[i]) }})
	}, box.Close)
	stopWatching()
	caller.Check()

	t.devices, t.notes, t.growths = model.Predictions(), run.Notes(), loops.growths()
	for _, n := range t.notes {
		switch at := f.Memory().Quote(n.Site); {
		case n.Kind == callctx.Refused:
			return nil, fmt.Errorf("the cell cannot be sized without running it: %s\n  at %s", n.Text, at)
		case n.Kind == callctx.Failed && !t.short():
			return nil, fmt.Errorf("a goroutine would fail: %s", n.Text)
		case n.Kind == callctx.Exhausted && !t.short():
			return nil, errors.New(n.Text) // of Go's own heap
		}
	}
	if failure != nil && !t.short() { // or else it may be what came of a lack of memory that was returned as an error
		return nil, &Failure{failure, f.doubts(t.notes)}
	}
	t.notes = append(t.notes, flow.dependences(t.notes)...)
	return t, nil
}

// isolate copies the devices and the variables, as of one instant.
func (f *foreseer) isolate(scope cell.Fork, v variant) (model *pool.Model, box *sandbox.Sandbox, err error) {
	options := pool.ModelOptions{Device: f.Device, Size: f.Size, Limits: v.limits, Unlimited: v.unlimited}
	if f.deadline.IsZero() { // a remedy has no parts
		options.Classify = callersRole
	}
	copyAll := func() {
		if model, err = pool.NewModel(options); err != nil {
			return
		}
		if box, err = sandbox.New(sandbox.Options{Scope: scope, Model: model, Racing: f.Busy(), Found: noteHolder}); err != nil {
			model.Close()
		}
	}
	if f.Busy() {
		callctx.Pause(copyAll)
	} else {
		copyAll()
	}
	return model, box, err
}

// A Failure is an error of the cell's own, with what may have caused it in a dry run alone.
type Failure struct {
	Err   error
	Notes []string
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *foreseer) doubts(notes []callctx.Note) (doubts []string) {
	if n, ok := lists.Find(notes, func(n callctx.Note) bool { return n.Kind == callctx.Read }); ok {
		doubts = append(doubts, "under %%fit every element reads as 1, first at "+f.Memory().Quote(n.Site))
	}
	if n, ok := lists.Find(notes, func(n callctx.Note) bool { return n.Kind == callctx.Skipped }); ok {
		doubts = append(doubts, fmt.Sprintf("%%%%fit skipped %s, at %s", n.Text, f.Memory().Quote(n.Site)))
	}
	return doubts
}

const (
	// longestWait is how long all of a run may wait before it is taken to wait for the session's goroutines.
	longestWait = 2 * time.Second
	// mostSteps ends a run whose loop could not be watched.
	mostSteps = 3_000_000
)

// watch interrupts a run that has been ended, that its caller is interrupted in, or that would not end.
func (f *foreseer) watch(caller, ctx *callctx.Context, interrupt *callctx.Interrupt, channels bool) (stop func()) {
	run, done, stopped := ctx.Dry(), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		tick := time.NewTicker(10 * time.Millisecond)
		defer tick.Stop()
		for calls, since := int64(0), time.Now(); !run.Over() && !caller.Interrupted(); {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			if now := run.Calls.Load(); now != calls || !run.Waiting() {
				calls, since = now, time.Now()
			}
			if channels && time.Since(since) > longestWait {
				run.Add(callctx.Note{Kind: callctx.Refused, Site: ctx.Site(), Text: "it waits, as if for a goroutine or a timer of an earlier cell, which takes no part in a dry run"})
				break
			} else if f.isLate() {
				run.Add(callctx.Note{Kind: callctx.Refused, Text: "there is no time left"})
				break
			} else if run.Steps() > mostSteps {
				run.Add(callctx.Note{Kind: callctx.Guessed, Site: ctx.Site(), Text: "the run was ended here, since it is very long"})
				break
			}
		}
		run.End()
		interrupt.Raise()
	}()
	return func() {
		close(done)
		<-stopped
	}
}

// checkMagics refuses those that the rest of the cell could depend on.
func checkMagics(source cell.Source, magics []lex.Magic) error {
	for _, m := range magics {
		if strings.HasPrefix(m.Name, "%%") && m.Name != "%%" || slices.Contains([]string{"%del", "%reset", "%run", "%time", "%timeit", "%cd", "%get", "%rebuild"}, m.Name) {
			return fmt.Errorf("line %d: %s cannot be part of a dry run; put it in a cell of its own", source.Position(m.Start).Line, m.Name)
		}
	}
	return nil
}

// doMagic does those that act on the devices, which are the model's, and skips the rest.
func doMagic(source cell.Source, m lex.Magic) error {
	callctx.Current().SetSite(callctx.Site{Cell: source.Cell, Line: source.Position(m.Start).Line})
	switch args := source.Text[m.ArgsStart:m.ArgsEnd]; {
	case m.Name == "%gc":
		pool.Collect()
	case m.Name == "%empty_cache":
		pool.Collect()
		for _, d := range pool.Devices() {
			d.EmptyCache()
		}
	case m.Name == "%device" && args != "":
		d, err := pool.Parse(args)
		if err != nil {
			return err
		}
		pool.SetDefault(d)
	default:
		callctx.Skip(m.Name)
	}
	return nil
}
