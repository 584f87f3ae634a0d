package core

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// A backlog is what a deferral still owes once it has stopped recording: the hollow
// tensors that were not freed. Most are temporaries that nobody will look at, but only
// Go's collector can tell. They alone refer to the deferral, so a sweep that finds
// them unreachable releases what it holds.
type backlog struct {
	number  uint64
	owed    []debt
	sources []*Tensor // a handle on each captured tensor
	failure any       // why the tensors can never be computed

	// read has the captured buffers, under a lock of its own, so that a write
	// to any other buffer does not wait at the gate.
	readMu sync.Mutex
	read   []*pool.Buffer
}

// A debt is a buffer yet to be computed.
type debt struct {
	value   *ir.Value
	tensors []weak.Pointer[Tensor]
}

// deferrals has a weak pointer to each that may still read its captured tensors, by number.
var (
	deferrals    sync.Map
	lastDeferral atomic.Uint64
)

func init() { pool.AfterCollect = computeKept }

// deferralsUpTo returns those with numbers up to last.
func deferralsUpTo(last uint64) (found []weak.Pointer[deferral]) {
	for number, p := range deferrals.Range {
		if number.(uint64) <= last {
			found = append(found, p.(weak.Pointer[deferral]))
		}
	}
	return found
}

// close ends the recording, and turns it into a backlog. The gate is held.
func (d *deferral) close() {
	if !d.open.Swap(false) {
		return
	}
	t, debts := &d.tracer, map[*lineage]int{}
	for _, h := range t.hollow {
		if h.now.Load() != &h.first {
			h.origin.Store(nil)
			continue
		}
		root := t.handles[h.Serial()].root
		if _, ok := debts[root]; !ok {
			debts[root], d.owed = len(d.owed), append(d.owed, debt{value: root.value})
		}
		owed := &d.owed[debts[root]]
		owed.tensors = append(owed.tensors, weak.Make(h))
	}
	t.closed.Store(true)
	for i, o := range t.held {
		if t.Captured[i].Tensor = nil; d.owed == nil {
			o.buffer.Release()
		} else {
			d.sources = append(d.sources, newTensor(o.contents))
		}
	}
	t.dropNotes()
	if d.outer, d.inner = nil, nil; d.owed == nil {
		d.release()
	} else {
		runtime.AddCleanup(d, deferrals.Delete, any(d.number))
	}
}

func (d *deferral) release() {
	FreeAll(d.sources)
	d.owed, d.sources, d.tracer.Recording = nil, nil, Recording{}
	deferrals.Delete(d.number)
}

// compute runs the recorded ops one by one, and fills the hollow tensors. If it
// panics, it can be called again.
func (d *deferral) compute() {
	d.gate.Lock()
	defer d.gate.Unlock()
	d.computeLocked(callctx.Current())
}

func (d *deferral) computeLocked(ctx *callctx.Context) {
	if d.failure != nil {
		panic(d.failure)
	}
	late := !d.open.Load()
	d.close()
	if d.prune(); len(d.owed) > 0 {
		if late {
			d.wasted()
		}
		ctx = ctx.WithRecorder(nil)
		defer callctx.Bind(ctx).Restore()
		d.pay(&machine{env{ctx: ctx}, d.device})
	}
	d.release()
}

// prune drops what nobody waits for any more, and reports whether there was any.
func (d *deferral) prune() bool {
	before := len(d.owed)
	d.owed = slices.DeleteFunc(d.owed, func(owed debt) bool {
		return !slices.ContainsFunc(owed.tensors, func(p weak.Pointer[Tensor]) bool {
			t := p.Value()
			return t != nil && t.now.Load() == &t.first
		})
	})
	return len(d.owed) < before
}

// pay computes what is owed, each in a buffer of its own.
func (d *deferral) pay(m *machine) {
	defer func() {
		// The sweep before a lack of memory shows which of them were only temporaries.
		failure := recover()
		if _, full := failure.(*storage.OutOfMemoryError); full && d.prune() {
			d.pay(m)
		} else if failure != nil {
			panic(failure)
		}
	}()
	d.tracer.Outputs = lists.Map(d.owed, func(owed debt) *ir.Value { return owed.value })
	values := m.evaluate(&d.tracer.Graph, d.tracer.Draws, d.sources)
	defer FreeAll(values)
	for i, owed := range d.owed {
		values[i] = m.own(values[i])
		for _, p := range owed.tensors {
			if t := p.Value(); t != nil {
				t.fill(values[i])
			}
		}
	}
}

// computeKept follows a sweep. What is still owed then was really kept, so it is
// computed, and memory is where its holders say.
func computeKept() {
	for _, p := range deferralsUpTo(^uint64(0)) {
		if d := p.Value(); d != nil && !d.open.Load() && d.device.Belongs() && d.gate.TryLock() {
			if err, misuse := d.attempt().(*errs.Error); misuse {
				d.fail(err)
			}
			d.gate.Unlock()
		}
	}
}

// attempt is computeLocked for a bystander, who is neither interrupted nor blamed.
func (d *deferral) attempt() (failure any) {
	defer func() { failure = recover() }()
	Peek(func() { d.computeLocked(callctx.Current().Uninterruptible()) })
	return nil
}

func (d *deferral) fail(failure any) {
	d.failure = failure
	d.release()
}

// computeReaders runs the recorded ops that read a buffer, which is about to change.
func computeReaders(b *pool.Buffer) {
	swept := false
	for _, p := range deferralsUpTo(b.Awaited()) {
		if !swept && owesFrom(p, b) {
			pool.Collect() // which as a rule shows that nothing is owed
			swept = true
		}
		if d := p.Value(); d != nil {
			d.yield(b)
		}
	}
}

func owesFrom(p weak.Pointer[deferral], b *pool.Buffer) bool {
	d := p.Value()
	return d != nil && !d.open.Load() && d.reads(b)
}

func (d *deferral) reads(b *pool.Buffer) bool {
	d.readMu.Lock()
	defer d.readMu.Unlock()
	return slices.Contains(d.read, b)
}

// yield lets a writer go ahead.
func (d *deferral) yield(b *pool.Buffer) {
	if !d.reads(b) {
		return
	}
	if current().deferral == d { // so an error or an interrupt is the writer's own
		d.compute()
		return
	}
	if d.open.Load() {
		d.wasted()
	}
	d.gate.Lock()
	defer d.gate.Unlock()
	if failure := d.attempt(); failure != nil {
		d.fail(failure)
	}
}
