// Package profile times the ops that run under a call context, and the code between them.
//
// Invariants:
//   - An op's time on a GPU is the card's, between two events in its queue.
//   - Its memory is bounded, however long the call.
package profile

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// MaxSpans is how many ops a trace lists.
const MaxSpans = 1_000_000

// An Op is one run of a kernel.
type Op struct {
	Name   string
	Site   callctx.Site
	Device *pool.Device
	Flops  float64 // 0 unless its work is sums of products
	Moved  int64   // the bytes of its operands and results
	Shapes string  // of its inputs, for a trace
}

// A Span is an op and when it ran, since the profile began.
type Span struct {
	Op
	Strand        int // tells goroutines apart; 0 is the one that began the profile
	Start, Length time.Duration
}

// A Key is what ops are summed by.
type Key struct {
	Name   string
	Site   callctx.Site
	Device *pool.Device
}

// A Total is a sum of ops.
type Total struct {
	Calls int
	Time  time.Duration
	Flops float64
	Moved int64
}

// Plus returns the sum of two.
func (t Total) Plus(u Total) Total {
	return Total{t.Calls + u.Calls, t.Time + u.Time, t.Flops + u.Flops, t.Moved + u.Moved}
}

// A Result is a finished profile.
type Result struct {
	Wall   time.Duration
	Totals map[Key]Total
	// Other is the time that the first goroutine spent outside the CPU's ops. Its split by line is sampled.
	Other  map[callctx.Site]time.Duration
	Spans  []Span // the first MaxSpans, if traced
	Memory map[*pool.Device]*Memory
}

// A Profile is being taken.
type Profile struct {
	ctx    *callctx.Context
	traced bool
	start  time.Time
	inOps  atomic.Int32 // of the first goroutine
	over   atomic.Bool

	mu      sync.Mutex
	result  Result
	own     time.Duration // the first goroutine's time in the CPU's ops
	strands map[any]int
	cards   map[*pool.Device]*card
}

// Of returns the profile that a context's ops count in, or nil.
func Of(ctx *callctx.Context) *Profile {
	if p, _ := ctx.Profile().(*Profile); p != nil && !p.over.Load() {
		return p
	}
	return nil
}

// Traced reports whether each op is listed.
func (p *Profile) Traced() bool { return p.traced }

// Take profiles f and the goroutines that it starts. It calls report even if f panics.
func Take(traced bool, f func(), report func(Result)) {
	pool.WaitAll()
	p := &Profile{traced: traced, start: time.Now(), cards: map[*pool.Device]*card{}}
	p.ctx = callctx.Current().WithProfile(p)
	p.strands = map[any]int{p.ctx.Strand(): 0}
	p.result.Totals = map[Key]Total{}
	first, endSampling, endWatch := p.ctx.Site(), p.sample(), watchMemory(p.start)
	defer func() {
		p.mu.Lock()
		p.over.Store(true)
		for _, c := range p.cards {
			c.close()
		}
		r := p.result
		r.Wall = time.Since(p.start)
		r.Other, r.Memory = shareOut(r.Wall-p.own, endSampling(), first), endWatch()
		p.mu.Unlock()
		report(r)
	}()
	defer callctx.Bind(p.ctx).Restore()
	f()
}

// Time runs an op's kernel, or queues it.
func (p *Profile) Time(ctx *callctx.Context, o Op, launch func()) {
	o.Site = ctx.Site()
	if o.Device.Kind() == pool.KindGPU {
		p.timeOnCard(o, launch)
		return
	}
	isOwn := ctx.Strand() == p.ctx.Strand()
	if isOwn {
		p.inOps.Add(1)
		defer p.inOps.Add(-1)
	}
	start := time.Since(p.start)
	launch()
	span := Span{Op: o, Start: start, Length: time.Since(p.start) - start}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over.Load() {
		return
	}
	if isOwn {
		p.own += span.Length
	} else if p.traced && len(p.result.Spans) < MaxSpans {
		if span.Strand = p.strands[ctx.Strand()]; span.Strand == 0 {
			span.Strand, p.strands[ctx.Strand()] = len(p.strands), len(p.strands)
		}
	}
	p.add(span)
}

func (p *Profile) add(s Span) {
	key := Key{s.Name, s.Site, s.Device}
	p.result.Totals[key] = p.result.Totals[key].Plus(Total{1, s.Length, s.Flops, s.Moved})
	if p.traced && len(p.result.Spans) < MaxSpans {
		p.result.Spans = append(p.result.Spans, s)
	}
}
