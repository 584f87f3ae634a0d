// Package ranks is what the ranks of a job do together, on any job.Network. Packages nn,
// optim and dataset use it, and so link no MPI.
//
// Invariants:
//   - Every call begins with the ranks comparing what each was asked. If they differ, or
//     one's arguments are bad, it fails on all, nothing has changed, and the group goes on.
//   - Any later failure breaks the group: the other ranks are told, and every call fails.
//   - A rank waits on the background lane only for messages that all ranks have agreed on.
//   - Like ops, calls panic.
package ranks

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/job"
	"github.com/gox-notebook/gox/tensor"
)

// The kinds of error that package cluster exports and documents.
var (
	ErrMismatch = errors.New("the ranks disagree")
	ErrFailed   = errors.New("a rank has failed")
)

// A Group is one rank's end of a job.
type Group struct {
	Rank, Size int
	net        job.Network // nil if Size is 1

	calling sync.Mutex
	failure atomic.Pointer[Failure]
	cards   cards
	inGrad  atomic.Bool
	checked map[uint64]bool // the parameters that were found equal on all ranks, by serial
}

// A Failure is why a group broke.
type Failure struct {
	Cause string // with the rank at fault
	Here  bool   // that is this one
}

// New returns a rank's group.
func New(rank, size int, net job.Network) *Group {
	return &Group{Rank: rank, Size: size, net: net, checked: map[uint64]bool{}}
}

// Failure returns nil unless the group is broken.
func (g *Group) Failure() *Failure { return g.failure.Load() }

// Break fails the job for a cause on this rank, unless it has failed already.
func (g *Group) Break(name string, cause any) {
	if g.Size == 1 || g.Failure() != nil {
		return
	}
	if text := fmt.Sprintf("rank %d failed in %s: %v", g.Rank, name, cause); g.failure.CompareAndSwap(nil, &Failure{text, true}) {
		g.net.Notify(text)
	}
}

// Guard calls f, and breaks the group unless it returns, since the other ranks depend on it.
func (g *Group) Guard(name string, f func()) {
	callctx.Refuse("it would communicate with other ranks")
	returned := false
	defer func() {
		if returned {
			return
		}
		cause := recover()
		if cause == nil {
			g.Break(name, "runtime.Goexit was called")
			return
		}
		g.Break(name, cause)
		panic(cause)
	}()
	f()
	returned = true
}

func (g *Group) checkWhole(name string) {
	if f := g.Failure(); f != nil {
		fail(name, ErrFailed, "%s", f.Cause)
	}
}

// How long a wait polls before it begins to sleep. Data needs polling in order to move, whereas
// a rank that has yet to make the call may be long in coming, and may need this processor.
const (
	forRanks = 200 * time.Microsecond
	forData  = 5 * time.Millisecond
)

func (g *Group) wait(name string, request job.Request, poll time.Duration) {
	const longestSleep, firstLook = 2 * time.Millisecond, 20 * time.Millisecond
	ctx, start, look := callctx.Current(), time.Now(), firstLook
	for {
		done, err := request()
		if done {
			return
		} else if err != nil {
			fail(name, ErrFailed, "%v", err)
		}
		waited, sleep := time.Since(start), time.Duration(0)
		if waited > look {
			if look = waited + firstLook; g.Failure() == nil {
				if cause := g.net.Notice(); cause != "" {
					g.failure.CompareAndSwap(nil, &Failure{Cause: cause})
				}
			}
			g.checkWhole(name)
		}
		if waited > poll {
			sleep = min(waited/32, longestSleep)
		}
		ctx.Check()
		job.Pause(sleep)
	}
}

// Notes are what a rank tells the others as a call begins.
type Notes [5]uint64

// A Call is what a rank was asked to do. Its lines complete "rank 1 ...", and must be the same on all.
type Call struct {
	Lines []string
	Notes Notes
}

// Say adds a line.
func (c *Call) Say(format string, args ...any) {
	c.Lines = append(c.Lines, fmt.Sprintf(format, args...))
}

type header struct {
	hash, length, refused uint64 // of the lines, or else of why the rank cannot make the call
	notes                 Notes
}

// Do makes one call of all ranks. describe checks this rank's arguments. If the ranks agree,
// work, which may be nil, gets each one's notes. No Grad follows either function.
func (g *Group) Do(name string, describe func(*Call), work func(all []Notes)) (all []Notes) {
	callctx.Refuse("it would communicate with other ranks")
	if core.StopDeferring(); core.Tracing() {
		fail(name, tensor.ErrValue, "ranks cannot communicate under Trace, which records ops without running them")
	}
	g.checkWhole(name)
	if g.Size > 1 {
		if !g.calling.TryLock() {
			g.Guard(name, func() {
				fail(name, tensor.ErrValue, "two goroutines called the world at once, so the ranks could take the calls in different orders")
			})
		}
		defer g.calling.Unlock()
	}
	var refusal error
	g.Guard(name, func() {
		var c Call
		refusal = tensor.Try(func() { describe(&c) })
		if all, refusal = g.agree(name, &c, refusal); refusal == nil && work != nil {
			defer callctx.Bind(core.Apart(callctx.Current())).Restore()
			work(all)
		}
	})
	if refusal != nil {
		panic(refusal)
	}
	return all
}

// Agree is Do for a call that is one line, and has no work.
func (g *Group) Agree(name, line string, notes Notes) []Notes {
	return g.Do(name, func(c *Call) { c.Lines, c.Notes = []string{line}, notes }, nil)
}

// Try has all ranks call f, and fail if it does on any. f may make no call of the group.
func (g *Group) Try(name string, f func() error) {
	g.Do(name, func(c *Call) {
		c.Say("called %s", name)
		if err := f(); err != nil {
			fail(name, err, "%v", err)
		}
	}, nil)
}

func (g *Group) agree(name string, c *Call, refusal error) ([]Notes, error) {
	if g.Size == 1 {
		return []Notes{c.Notes}, refusal
	}
	text, own := strings.Join(c.Lines, "\n"), header{notes: c.Notes}
	if refusal != nil {
		text, own.refused = refusal.Error(), 1
	}
	hash := fnv.New64a()
	hash.Write([]byte(text))
	own.hash, own.length = hash.Sum64(), uint64(len(text))
	headers := make([]header, g.Size)
	g.wait(name, g.net.AllGather(bytesOf([]header{own}), bytesOf(headers)), forRanks)

	all, same, longest := make([]Notes, g.Size), true, 0
	for r, h := range headers {
		all[r], same, longest = h.notes, same && h.hash == own.hash && h.refused == 0, max(longest, int(h.length))
	}
	if same {
		return all, nil
	}
	texts := g.gatherTexts(name, text, longest)
	for r, h := range headers {
		if refusal == nil && h.refused != 0 {
			refusal = errs.Errorf(name, ErrFailed, "rank %d failed: %s", r, texts[r])
		}
	}
	if refusal == nil {
		refusal = errs.Errorf(name, ErrMismatch, "the ranks disagree: %s", difference(texts))
	}
	return nil, refusal
}

// difference quotes the first line in which a text differs from rank 0's.
func difference(texts []string) string {
	first := strings.Split(texts[0], "\n")
	for r, text := range texts {
		lines := strings.Split(text, "\n")
		for i := range min(len(first), len(lines)) {
			if lines[i] != first[i] {
				return fmt.Sprintf("rank 0 %s, but rank %d %s", first[i], r, lines[i])
			}
		}
	}
	return "they gave different numbers of arguments"
}

// Texts returns each rank's text, which has no NUL.
func (g *Group) Texts(name, text string) (texts []string) {
	g.Do(name, func(c *Call) { c.Lines, c.Notes[0] = []string{"called " + name}, uint64(len(text)) }, func(all []Notes) {
		longest := 0
		for _, notes := range all {
			longest = max(longest, int(notes[0]))
		}
		texts = g.gatherTexts(name, text, longest)
	})
	return texts
}

func (g *Group) gatherTexts(name, text string, longest int) (texts []string) {
	if g.Size == 1 {
		return []string{text}
	}
	own, all := make([]byte, longest+1), make([]byte, (longest+1)*g.Size)
	copy(own, text)
	g.wait(name, g.net.AllGather(own, all), forData)
	for r := range g.Size {
		texts = append(texts, string(bytes.TrimRight(all[r*len(own):][:len(own)], "\x00")))
	}
	return texts
}

// Leave waits until every rank has left, and fails any other call that one makes meanwhile.
func (g *Group) Leave() {
	for {
		err := tensor.Try(func() { g.Agree("Close", "had finished", Notes{}) })
		if err == nil {
			g.cards.close()
			return
		}
		g.checkWhole("Close")
	}
}

// End makes every later call fail, since the network is gone.
func (g *Group) End() { g.failure.Store(&Failure{"the world was closed", true}) }

// Share returns the part of n things that is a rank's. The first ranks get the spare ones.
func (g *Group) Share(rank, n int) (lo, hi int) {
	at := func(r int) int { return r*(n/g.Size) + min(r, n%g.Size) }
	return at(rank), at(rank + 1)
}

func fail(name string, kind error, format string, args ...any) {
	panic(errs.Errorf(name, kind, format, args...))
}

func specOf(name, what string, t *tensor.Tensor) array.Spec {
	return (*core.Tensor)(t).Describe(name, what).Spec
}

// The options that package cluster hands out are made by these, which their own packages set.
var (
	LoaderOption    func(*Group) any
	OptimizerOption func(*Group) any
	// IsSharded reports whether a value is an optimiser whose Save and Load all ranks must call.
	IsSharded func(any) bool
)
