package core

import (
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/job"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// So that a training step need not wait for a GPU, its ops check their data late: see
// cuda/fault.go. A buffer's doubt is the last late check that its values depend on.
//
// Invariants:
//   - A result has the doubts of its inputs. Of two that cannot be told as one, the op waits for one.
//   - Nothing leaves a GPU for the host until its doubt has passed.
//   - A doubt is written only to a buffer that would not be there had the check waited, or that
//     dies with the step. For any other the write waits, or else is an Updater's, behind a gate.
//   - An error goes to the goroutine that took the step, and to whoever uses a value in doubt.

// A lateScope is in the call context while checks may be late.
type lateScope struct {
	owner uint64
	after uint64 // the last buffer before it
	over  atomic.Bool
}

// peeking is in the call context instead, under Peek.
type peeking struct{}

// vouching is there under Vouch.
type vouching struct{}

var skipChecks = &cuda.Late{Skip: true}

// Vouch calls f, whose indexes the caller has checked on the host. Its ops on a GPU do not check them again.
func Vouch(f func()) {
	defer callctx.Bind(callctx.Current().WithLate(vouching{})).Restore()
	f()
}

func scopeOf(ctx *callctx.Context) *lateScope {
	if s, _ := ctx.Late().(*lateScope); s != nil && !s.over.Load() {
		return s
	}
	return nil
}

// CheckLate lets the caller's ops on a GPU check their data late, until it calls end.
// Not so in a job, whose other ranks could not know what to leave undone.
func CheckLate() (end func()) {
	ctx := callctx.Current()
	if scopeOf(ctx) != nil || job.Current() != nil {
		return func() {}
	}
	scope := &lateScope{owner: callctx.Goroutine(), after: pool.LastBufferID()}
	binding := callctx.Bind(ctx.WithLate(scope))
	return func() {
		scope.over.Store(true)
		binding.Restore()
	}
}

func anyOnGPU(tensors []*Tensor) bool {
	return slices.ContainsFunc(tensors, func(t *Tensor) bool {
		c := t.peek()
		return c != nil && c.buffer.Device().Kind() == pool.KindGPU
	})
}

// peek returns nil for a tensor that is nil or freed.
func (t *Tensor) peek() *contents {
	if t == nil {
		return nil
	}
	return t.now.Load()
}

// reader returns the goroutine that the caller counts as, or 0 if it would keep an error to itself.
func reader() uint64 {
	ctx := callctx.Current()
	if scope := scopeOf(ctx); scope != nil {
		return scope.owner
	} else if ctx.Late() == (peeking{}) {
		return 0
	}
	return callctx.Goroutine()
}

// Peek calls f, whose error will only be shown or kept, and not passed on. A late error that it meets is still to come.
func Peek(f func()) {
	if cuda.LateChecks() > 0 {
		defer callctx.Bind(callctx.Current().WithLate(peeking{})).Restore()
	}
	f()
}

// doubt returns nil if there is none, or it is known to have passed.
func (c *contents) doubt() *cuda.Check {
	if c.buffer == nil { // an argument that a plan does not read
		return nil
	}
	if d := (*cuda.Check)(atomic.LoadPointer(&c.buffer.Doubt)); !d.Passed() {
		return d
	}
	return nil
}

func (c *contents) setDoubt(d *cuda.Check) {
	if c.buffer != nil {
		atomic.StorePointer(&c.buffer.Doubt, unsafe.Pointer(d))
	}
}

// await panics unless the check, which may be nil, passes.
func await(d *cuda.Check) {
	if err := d.Await(reader); err != nil {
		panic(err)
	}
}

// joint returns one doubt for two, either of which may be nil. It panics if one is known to have failed.
func joint(a, b *cuda.Check) *cuda.Check {
	switch {
	case b.Passed():
	case a.Passed() || b.Covers(a):
		a = b
	case !a.Covers(b):
		await(b)
	}
	if a.Failed() {
		await(a)
	}
	return a
}

func doubtOf(in []Operand) (d *cuda.Check) {
	for i := range in {
		d = joint(d, in[i].doubt())
	}
	return d
}

// Doubts follow some kernels from their inputs to their results.
type Doubts struct {
	// Late is for the kernels' Run.
	Late  *cuda.Late
	doubt *cuda.Check
}

// DoubtsOf is for before the kernels. It panics if an input is known to be bad.
func DoubtsOf(ctx *callctx.Context, in ...[]Operand) (d Doubts) {
	for _, operands := range in {
		d.doubt = joint(d.doubt, doubtOf(operands))
	}
	if scope := scopeOf(ctx); scope != nil && detectorOf(ctx) == nil {
		d.Late = &cuda.Late{Owner: scope.owner, Locate: locateCheck}
	} else if ctx.Late() == (vouching{}) {
		d.Late = skipChecks
	}
	return d
}

func locateCheck() (where func() string, after uint64) { return locate(), pool.LastBufferID() }

func (d Doubts) joint() *cuda.Check {
	if d.Late == nil {
		return d.doubt
	}
	return joint(d.Late.Last, d.doubt)
}

// Pass is for after the kernels, which have written all of each result.
func (d Doubts) Pass(results ...Operand) {
	doubt := d.joint()
	for i := range results {
		if r := &results[i]; r.doubt() != nil && !r.isWhole() {
			r.setDoubt(joint(doubt, r.doubt()))
		} else if doubt != nil || r.doubt() != nil {
			r.setDoubt(doubt)
		}
	}
}

// admit is for before a write to target of something with that doubt. It gives target
// the doubt, or else waits for it.
func (e env) admit(target *Operand, d *cuda.Check) {
	own, id := target.doubt(), target.buffer.ID()
	if d == nil && own == nil {
		return
	}
	if scope := scopeOf(e.ctx); d != nil && !own.Covers(d) && id <= d.After && (scope == nil || id <= scope.after) || target.stream() == nil {
		await(d)
	}
	if !target.isWhole() {
		d = joint(d, own)
	}
	target.setDoubt(d)
}

// certify is for before c's values leave a GPU for the host. Since that waits, it is also when the
// caller learns of its own late errors, and of any that stopped the training of a goroutine that has ended.
func (c *contents) certify() {
	await(c.doubt())
	if s := c.stream(); s != nil && s.Watched() {
		if me := reader(); me != 0 {
			settle(s, cuda.Claim{Reader: me, Adopts: func(owner uint64, heldBack bool) bool { return heldBack && callctx.Ended(owner) }})
		}
	}
}

func settle(s *cuda.Stream, claim cuda.Claim) {
	if err := s.Settle(claim); err != nil {
		panic(err)
	}
}

func settleAll(claim cuda.Claim) {
	for _, s := range cuda.WatchedStreams() {
		if claim.Reader == 0 {
			claim.Reader = reader()
		}
		if claim.Reader != 0 {
			settle(s, claim)
		}
	}
}

// SettleOwn waits for the caller's late checks, and panics with their error, if they have one.
func SettleOwn() { settleAll(cuda.Claim{}) }

// SettleGoroutine is SettleOwn for a goroutine's end. The checks of one that a Grad started are that Grad's.
func SettleGoroutine() {
	if len(cuda.WatchedStreams()) > 0 {
		settleAll(cuda.Claim{Reader: callctx.Goroutine()})
	}
}

// LateChecks returns how many the process has queued.
func LateChecks() uint64 { return cuda.LateChecks() }

// NameChecks has the errors of the caller's late checks, since LateChecks gave that count, name another op.
func NameChecks(count uint64, name string) {
	if scope := scopeOf(callctx.Current()); scope != nil {
		for _, s := range cuda.WatchedStreams() {
			s.NameChecks(scope.owner, count, name)
		}
	}
}

// Rename has an error name the function that met it, unless it is a late one, whose op was another.
func Rename(err *errs.Error, name string) {
	if !strings.Contains(err.Message, cuda.QueuedAt) {
		err.Op = name
	}
}

// SettleSince is SettleOwn, if any of them came after LateChecks gave that count.
func SettleSince(count uint64) { settleAll(cuda.Claim{Since: count}) }

// Settle is SettleOwn, also for the checks of goroutines that have ended.
func Settle() {
	settleAll(cuda.Claim{Adopts: func(owner uint64, _ bool) bool { return callctx.Ended(owner) }})
	for _, s := range cuda.WatchedStreams() {
		s.Forget(callctx.Ended)
	}
}

// SettleUpdates is SettleOwn, also for any goroutine's check that an update depended on. It is for before a save.
func SettleUpdates() {
	settleAll(cuda.Claim{Adopts: func(_ uint64, heldBack bool) bool { return heldBack }})
}
