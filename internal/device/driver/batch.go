package driver

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// A batch holds back the launches under one call context, so that they can go to the GPU as a graph.
//
// The code that makes the launches runs every time, and the graph is brought up to date
// with what that asked for. So no address, seed or setting in a graph is ever stale, and a
// batch does just what its launches would have done one by one.
//
// Whatever else touches the stream calls settle first, and so keeps its place in the order.
// The stream itself is never in capture.
type batch struct {
	site    callctx.Site
	routine *Routine

	// Guarded by the GPU's batching.mu.
	direct bool          // nothing more is held back
	part   int           // how many lists of steps it has issued
	built  bool          // it has had to make a graph
	issued chan struct{} // closed once the held steps are issued; nil unless that is awaited
	err    error         // of a held step. Those after it were dropped
}

// A Routine is work that is likely to be asked for again, such as a plan's pass.
// Its graphs go when it is collected.
type Routine struct {
	Name string // for reports

	ran atomic.Bool
	// debt rises when a graph is made, and falls with each other run. It keeps a routine
	// whose launches never repeat from paying for a graph every time.
	debt atomic.Int32
}

const (
	debtOfAGraph = 4
	mostDebt     = 32

	// patience is how long other goroutines let a batch go on before they break it up. They
	// cannot wait for good, since they may hold a lock that it needs.
	patience = 5 * time.Millisecond

	mostProven = 1 << 12
)

func (r *Routine) account(built bool) {
	switch {
	case built && r.debt.Add(debtOfAGraph) >= mostDebt:
		r.debt.Add(mostDebt) // so that the next try is some way off
	case !built && r.debt.Load() > 0:
		r.debt.Add(-1)
	}
}

// A step is a kernel's launch, or else a library's call.
type step struct {
	function        Function
	blocks, threads int
	from, to        int // its arguments, in the list's
	call            *libraryCall
}

// A libraryCall is work whose kernels only the library knows.
type libraryCall struct {
	// Both are comparable. Calls of one kind differ only in their addresses, which are in args.
	kind, args any
	// queue makes the call on the given stream. It must not wait, nor take the pool's lock.
	queue func(stream) error
}

type steps struct {
	list []step
	args []byte
}

func (s *steps) argsOf(i int) []byte { return s.args[s.list[i].from:s.list[i].to] }

func (s *steps) reset() {
	clear(s.list)
	s.list, s.args = s.list[:0], s.args[:0]
}

// batching is a GPU's part of this.
type batching struct {
	turn chan struct{} // has an element while a batch is open
	open atomic.Pointer[batch]

	mu     sync.Mutex
	held   steps
	proven map[any]bool // the kinds of call that a library has taken
	graphs []*graph     // the last used last
	side   stream       // on which libraries' calls are captured; zero until needed
}

// Batch calls queue, and gives the GPU the launches that it makes on this goroutine as
// a graph, or as several if it waits in between. A routine's first run is not held back.
// If queue panics, what it had launched is still queued.
func (g *GPU) Batch(r *Routine, queue func()) (err error) {
	if g.Batching() || !g.takeTurn() {
		queue()
		return nil
	}
	ctx := callctx.Current()
	b := &batch{site: ctx.Site(), routine: r, direct: !r.ran.Load() || r.debt.Load() >= mostDebt}
	defer callctx.Bind(ctx.WithBatch(b)).Restore()
	q, whole := &g.batching, false
	q.open.Store(b)
	defer func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		err = g.issue(b, whole)
		r.account(b.built)
		r.ran.Store(whole || r.ran.Load())
		q.open.Store(nil)
		<-q.turn
	}()
	queue()
	whole = true
	return nil
}

func (g *GPU) takeTurn() bool {
	select {
	case g.batching.turn <- struct{}{}:
		return true
	default:
	}
	select {
	case g.batching.turn <- struct{}{}:
		return true
	case <-time.After(4 * patience):
		return false
	}
}

func (b *batch) isCallers() bool { return callctx.Current().Batch() == any(b) }

// ownBatch returns the batch that the calling goroutine is in, or nil.
func (g *GPU) ownBatch() *batch {
	if b := g.batching.open.Load(); b != nil && b.isCallers() {
		return b
	}
	return nil
}

// Batching reports whether the calling goroutine is within Batch.
func (g *GPU) Batching() bool { return g.ownBatch() != nil }

// hold reports whether it has taken a step. The caller queues any other.
func (g *GPU) hold(s step, args []byte) bool {
	b, q := g.ownBatch(), &g.batching
	if b == nil {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// A library may decline a call, which its caller has to know at once.
	if q.open.Load() != b || b.direct || s.call != nil && !q.proven[s.call.kind] {
		return false
	}
	s.from, s.to = len(q.held.args), len(q.held.args)+len(args)
	q.held.list, q.held.args = append(q.held.list, s), append(q.held.args, args...)
	return true
}

// Launch queues a kernel whose one parameter is the size bytes at args.
func (g *GPU) Launch(f Function, blocks, threads int, args unsafe.Pointer, size uintptr) error {
	s, bytes := step{function: f, blocks: blocks, threads: threads}, unsafe.Slice((*byte)(args), size)
	if g.hold(s, bytes) {
		return g.Lost()
	}
	if err := g.settle(); err != nil {
		return err
	}
	return g.launch(&s, bytes)
}

// callLibrary queues a library's call. The caller must hold no lock that the call takes.
func (g *GPU) callLibrary(call libraryCall) error {
	inBatch := g.Batching()
	if inBatch && g.hold(step{call: new(call)}, nil) {
		return g.Lost()
	}
	if err := g.settle(); err != nil {
		return err
	}
	err := call.queue(g.stream)
	if q := &g.batching; inBatch && err == nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.proven == nil || len(q.proven) >= mostProven {
			q.proven = map[any]bool{}
		}
		q.proven[call.kind] = true
	}
	return err
}

// settle returns once the steps that are now held back have been queued. Even another
// goroutine's count, since they may use memory that it has since given to the pool.
// Only the batch's own goroutine is told if one has failed.
func (g *GPU) settle() error {
	q := &g.batching
	b := q.open.Load()
	if b == nil {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.open.Load() != b:
		return nil
	case b.isCallers():
		return g.issue(b, true)
	case len(q.held.list) == 0:
		return nil
	}
	if b.issued == nil {
		b.issued = make(chan struct{})
	}
	issued := b.issued
	q.mu.Unlock()
	select {
	case <-issued:
	case <-time.After(patience):
	}
	q.mu.Lock()
	if b.issued == issued {
		b.direct = true
		_ = g.issue(b, false) // the batch keeps the error
	}
	return nil
}

// issue queues the held steps, if it may as a graph, and returns the batch's error.
func (g *GPU) issue(b *batch, mayReplay bool) error {
	held := &g.batching.held
	if len(held.list) == 0 {
		return b.err
	}
	if replayed := b.err == nil && mayReplay && g.replay(b); !replayed {
		for i := 0; i < len(held.list) && b.err == nil; i++ {
			if s := &held.list[i]; s.call != nil {
				b.err = s.call.queue(g.stream)
			} else {
				b.err = g.launch(s, held.argsOf(i))
			}
		}
	}
	held.reset()
	if b.part++; b.issued != nil {
		close(b.issued)
		b.issued = nil
	}
	return b.err
}

// alike reports whether one graph can serve for both.
func (s *steps) alike(other *steps) bool {
	return slices.EqualFunc(s.list, other.list, func(a, b step) bool {
		if a.call != nil && b.call != nil {
			return a.call.kind == b.call.kind
		}
		return a.call == b.call && a.function == b.function
	})
}
