// Package callctx is the call context: what a cell, Grad, Checkpoint or Trace
// binds for the length of a call, and what goroutines started inside it inherit.
// It carries the recorder, the interrupt, the cell and line being run, which
// buffers may be written, and Autocast's dtype.
//
// Invariants:
//   - A nil *Context is valid and means "no call": nothing records, nothing
//     interrupts, and the site is unknown.
//   - A context owns no memory. Dropping one releases nothing.
//   - A long-lived goroutine that serves many callers, such as a kernel worker,
//     calls Bind(nil) first and is handed each caller's context explicitly.
package callctx

import (
	"sync/atomic"
	"unsafe"
)

// A Site is a place in the user's code. The zero Site means "unknown".
type Site struct {
	Cell int // execution count, from 1
	Line int // line within the cell, or within the script that holds it
}

// A Recorder observes the ops run under a context. Its real methods belong to
// the package that dispatches ops, which sits above this one.
type Recorder interface {
	// RecorderName is the call that bound it, such as "Grad", for errors.
	RecorderName() string
}

// A Context is immutable once bound, apart from its site.
type Context struct {
	labels labelSet // first, so that a *Context is also a valid profiler label set

	recorder  Recorder
	interrupt *Interrupt
	origin    *Interrupt
	tenant    *Tenant
	site      *atomic.Uint64 // shared with the contexts derived by With methods
	fence     uint64
	replica   any
	autocast  uint8
	detector  any
	draws     any
	dry       *DryRun
	profile   any
	batch     any
	late      any
	observer  any
}

// New returns a context with a site of its own, no recorder, and the given
// interrupt, which may be nil.
func New(site Site, interrupt *Interrupt) *Context {
	c := &Context{interrupt: interrupt, origin: interrupt, site: new(atomic.Uint64)}
	c.labels.init()
	c.SetSite(site)
	return c
}

// Current returns the calling goroutine's context, or nil.
func Current() *Context {
	labels := getLabels()
	if labels == nil || !isOurs(labels) {
		return nil
	}
	return (*Context)(labels)
}

// A Binding is what a goroutine had before Bind.
type Binding struct{ previous unsafe.Pointer }

// Bind makes c the calling goroutine's context:
//
//	defer callctx.Bind(c).Restore()
func Bind(c *Context) Binding {
	previous := getLabels()
	setLabels(unsafe.Pointer(c))
	return Binding{previous}
}

// Restore undoes Bind. It must run on the same goroutine.
func (b Binding) Restore() { setLabels(b.previous) }

func (c *Context) derive() *Context {
	if c == nil {
		return New(Site{}, nil)
	}
	d := new(*c)
	d.labels.init()
	return d
}

// WithRecorder returns c with r, which may be nil, as its recorder.
func (c *Context) WithRecorder(r Recorder) *Context {
	d := c.derive()
	d.recorder = r
	return d
}

// WithFence returns c for a replica of a model, which must not write to the buffers
// with IDs up to fence. Zero lifts that.
func (c *Context) WithFence(fence uint64) *Context {
	d := c.derive()
	d.fence = fence
	return d
}

// Fence returns what WithFence was given, or 0.
func (c *Context) Fence() uint64 { return c.orEmpty().fence }

// WithReplica returns c with the value by which package nn knows a model's replica.
func (c *Context) WithReplica(replica any) *Context {
	d := c.derive()
	d.replica = replica
	return d
}

// Replica returns what WithReplica was given, or nil.
func (c *Context) Replica() any { return c.orEmpty().replica }

// WithAutocast returns c with the code of the dtype that products are computed in, or 0 for their own.
func (c *Context) WithAutocast(dtype uint8) *Context {
	d := c.derive()
	d.autocast = dtype
	return d
}

// Autocast returns what WithAutocast was given, or 0.
func (c *Context) Autocast() uint8 { return c.orEmpty().autocast }

// WithDetector returns c with the value by which ops know to look for a NaN.
func (c *Context) WithDetector(detector any) *Context {
	d := c.derive()
	d.detector = detector
	return d
}

// Detector returns what WithDetector was given, or nil.
func (c *Context) Detector() any { return c.orEmpty().detector }

// WithProfile returns c with the value by which ops know to be timed.
func (c *Context) WithProfile(profile any) *Context {
	d := c.derive()
	d.profile = profile
	return d
}

// Profile returns what WithProfile was given, or nil.
func (c *Context) Profile() any { return c.orEmpty().profile }

// WithDraws returns c with the sequence that random ops draw from, in place of the process's.
func (c *Context) WithDraws(draws any) *Context {
	d := c.derive()
	d.draws = draws
	return d
}

// Draws returns what WithDraws was given, or nil.
func (c *Context) Draws() any { return c.orEmpty().draws }

// WithLate returns c with the value by which ops on a GPU know that their checks need not wait.
func (c *Context) WithLate(late any) *Context {
	d := c.derive()
	d.late = late
	return d
}

// Late returns what WithLate was given, or nil.
func (c *Context) Late() any { return c.orEmpty().late }

// WithBatch returns c with the value by which a GPU knows whose launches to hold back.
func (c *Context) WithBatch(batch any) *Context {
	d := c.derive()
	d.batch = batch
	return d
}

// Batch returns what WithBatch was given, or nil.
func (c *Context) Batch() any { return c.orEmpty().batch }

// WithObserver returns c with the value to which package nn's layers tell their results.
func (c *Context) WithObserver(observer any) *Context {
	d := c.derive()
	d.observer = observer
	return d
}

// Observer returns what WithObserver was given, or nil.
func (c *Context) Observer() any { return c.orEmpty().observer }

// Uninterruptible returns c without its interrupt, for work that must not stop
// half done. A raised interrupt stays pending for the next check under c.
func (c *Context) Uninterruptible() *Context {
	d := c.derive()
	d.interrupt = nil
	return d
}

// Fork returns the context for a goroutine started under c that can be stopped
// alone and tracks its own line.
func (c *Context) Fork(interrupt *Interrupt) *Context {
	d := c.derive()
	d.interrupt, d.site = interrupt, new(atomic.Uint64)
	d.SetSite(c.Site())
	return d
}

// Origin returns the interrupt that New was given, however many forks ago. It
// tells which cell's run a goroutine descends from.
func (c *Context) Origin() *Interrupt { return c.orEmpty().origin }

// Strand returns a value that is equal for c and the contexts derived from it
// other than by Fork, which as a rule are those of one goroutine.
func (c *Context) Strand() any {
	if c == nil {
		return nil
	}
	return c.site
}

// Recorder returns the bound recorder, or nil.
func (c *Context) Recorder() Recorder { return c.orEmpty().recorder }

// Site returns the place that the call has reached.
func (c *Context) Site() Site {
	if c == nil {
		return Site{}
	}
	packed := c.site.Load()
	return Site{Cell: int(packed >> 32), Line: int(uint32(packed))}
}

// SetSite records the place that the call has reached.
func (c *Context) SetSite(s Site) {
	// A load is much the cheaper, and most calls are on the line of the last.
	if packed := uint64(s.Cell)<<32 | uint64(uint32(s.Line)); c != nil && c.site.Load() != packed {
		c.site.Store(packed)
	}
}

// orEmpty lets the fields of a nil context be read.
func (c *Context) orEmpty() *Context {
	if c == nil {
		return &empty
	}
	return c
}

var empty Context
