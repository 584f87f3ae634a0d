package callctx

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A DryRun is a run of code that is only measured. Its devices are models, and its variables
// are copies. Code that would reach past those, as to a file, calls Skip or Refuse instead.
type DryRun struct {
	// These belong to packages pool and engine, and are set before the run.
	Devices, Variables any

	// Calls counts the calls of compiled code, and waited is what that was at the last wait.
	Calls  atomic.Int64
	waited atomic.Int64
	steps  atomic.Int64
	over   atomic.Bool

	mu      sync.Mutex
	notes   []Note
	bounded int
	shapes  map[uint64]bool
}

// A Note is something that a dry run could not do as a real one would.
type Note struct {
	Kind NoteKind
	Site Site
	Text string
}

// A NoteKind says what was done instead.
type NoteKind int

// The kinds of note.
const (
	Read    NoteKind = iota // a placeholder was given for a tensor's values
	Guessed                 // a size or a path was assumed
	Skipped
	Refused
	Failed    // a goroutine panicked
	Exhausted // one ran out of memory
	Repeated  // a loop was left, with no loss
)

// WithDry returns c as part of a dry run or, with nil, of none.
func (c *Context) WithDry(run *DryRun) *Context {
	d := c.derive()
	d.dry = run
	return d
}

// Dry returns what WithDry was given, or nil.
func (c *Context) Dry() *DryRun { return c.orEmpty().dry }

// Dry returns the calling goroutine's dry run, or nil.
func Dry() *DryRun { return Current().Dry() }

// Skip reports whether the caller is in a dry run, and then notes that it left something out.
func Skip(what string) bool {
	run := Dry()
	if run != nil {
		run.Note(Skipped, what)
	}
	return run != nil
}

// Guess reports whether the caller is in a dry run, and then notes what its figures assume.
func Guess(what string) bool {
	run := Dry()
	if run != nil {
		run.Note(Guessed, what)
	}
	return run != nil
}

// Refuse ends the caller's dry run, if it is in one.
func Refuse(why string) {
	if run := Dry(); run != nil {
		run.Note(Refused, why)
		run.End()
		panic(ErrInterrupted)
	}
}

// Note adds a note at the caller's line, unless it is there already.
func (r *DryRun) Note(kind NoteKind, text string) { r.Add(Note{kind, Current().Site(), text}) }

// Add is Note for any line.
func (r *DryRun) Add(n Note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Over() && !slices.Contains(r.notes, n) {
		r.notes = append(r.notes, n)
	}
}

// Notes returns those so far, in order.
func (r *DryRun) Notes() []Note {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notes)
}

// End has whatever is left of the run unwind at its next call of compiled code.
func (r *DryRun) End() { r.over.Store(true) }

// Over reports whether End has been called.
func (r *DryRun) Over() bool { return r.over.Load() }

// Waiting reports whether the last thing that any of the run's goroutines did was to wait.
func (r *DryRun) Waiting() bool { return r.waited.Load() == r.Calls.Load()+1 }

// Step counts a kernel that would have run, given a hash of it and its shapes.
func (r *DryRun) Step(shapes uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bounded > 0 {
		return
	} else if r.shapes == nil {
		r.shapes = map[uint64]bool{}
	}
	r.steps.Add(1)
	r.shapes[shapes] = true
}

// Swept counts a sweep, which takes about as long as so many steps.
func (r *DryRun) Swept() {
	const steps = 500
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bounded == 0 {
		r.steps.Add(steps)
	}
}

// Steps returns how many there have been.
func (r *DryRun) Steps() int64 { return r.steps.Load() }

// Shapes returns how many of the steps differ.
func (r *DryRun) Shapes() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.shapes)
}

// Bounded has no step counted until end is called, so that no loop is cut short meanwhile.
func (r *DryRun) Bounded() (end func()) {
	add := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.bounded += n
	}
	add(1)
	return func() { add(-1) }
}
