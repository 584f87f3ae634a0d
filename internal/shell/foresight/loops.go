package foresight

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/storage"
)

// A loop is looked at after 2 iterations, and then each time that their number has doubled.
// Both limits count the run's steps, so that a prediction does not depend on the machine's speed.
const (
	firstLook = 2
	// patience is how long any loop goes on, since what it does only now and then is cheap to find.
	patience = 10_000
	// longest is when one is left whose memory has still not repeated.
	longest = 150_000
	// leastGrowing is how many iterations it takes for growth to be worth a word, in a loop that ends.
	leastGrowing = 8
	// mostEarlyLooks bounds the collections made for one loop that is still within its patience.
	mostEarlyLooks = 3
)

// loops leaves those of a dry run early.
type loops struct {
	scope cell.Fork
	all   []*loop
	// branches are the blocks within loops that may run only now and then.
	branches []*branch

	run   *callctx.DryRun
	model *pool.Model
	mu    sync.Mutex // guards each loop's looks and growths
}

type loop struct {
	site callctx.Site
	// final says that no code after it can run, so it is left by ending the run. If it is endless, nothing leaves it.
	final, endless bool
	branches       []*branch

	looks   int
	growths []Growth
}

type branch struct {
	site    callctx.Site
	reached atomic.Bool
}

// A Growth is what a loop keeps on a device.
type Growth struct {
	Device string `json:"device"`
	Cell   int    `json:"cell"`
	Line   int    `json:"line"`
	Rate   int64  `json:"bytes_per_iteration"`
}

// A pass is one run of a loop.
type pass struct {
	*loop
	count, total, next int // of iterations; total is -1 if it is not known
	firstStep          int64
	last               look
	leave              bool
}

// A look is how things stood at the start of an iteration.
type look struct {
	count, shapes int
	live, peak    int64
	kept          map[string]int64 // nil unless it was worth a collection
}

func newLoops(scope cell.Fork) *loops {
	l := &loops{scope: scope}
	scope.Provide(enterFunc, func(i int, from, to any) any {
		return &pass{loop: l.all[i], total: iterations(from, to), next: firstLook, firstStep: l.run.Steps()}
	})
	scope.Provide(leaveFunc, func(p any) bool { return l.leaves(p.(*pass)) })
	scope.Provide(reachFunc, func(i int) { l.branches[i].reached.Store(true) })
	return l
}

func (l *loops) start(run *callctx.DryRun, model *pool.Model) { l.run, l.model = run, model }

// iterations takes the bounds of a counter, or 0 and what is ranged over.
func iterations(from, to any) int {
	number := func(x any) float64 {
		switch v := reflect.ValueOf(x); {
		case v.CanInt():
			return float64(v.Int())
		case v.CanUint():
			return float64(v.Uint())
		case v.CanFloat():
			return v.Float()
		case v.Kind() == reflect.Slice:
			return float64(v.Len())
		}
		return math.NaN()
	}
	if n := math.Ceil(number(to) - number(from)); n >= 0 {
		return int(min(n, math.MaxInt32))
	}
	return -1
}

// leaves is called as each iteration starts.
func (l *loops) leaves(p *pass) bool {
	spent := l.run.Steps() - p.firstStep
	if spent > 0 && !p.leave && (p.count >= p.next || spent > longest && p.count > p.last.count && p.last.count > 0) {
		l.look(p, spent)
	} else if p.leave {
		p.total = 0
	}
	if p.count++; !p.leave || p.total != 0 {
		return false
	}
	if p.final {
		if !p.endless {
			l.note(callctx.Guessed, p.site, "the run was ended in this loop, which only a return leaves")
		}
		l.run.End()
		panic(callctx.ErrInterrupted)
	}
	return true
}

// look decides whether the iteration that is starting is the last.
func (l *loops) look(p *pass, spent int64) {
	before, now := p.last, look{count: p.count, shapes: l.run.Shapes()}
	now.live, now.peak = l.model.Level()
	risen := before.count == 0 || now.live > before.live || now.peak > before.peak
	if risen && l.mayCollect(p, spent) {
		now.kept = l.model.Kept()
	}
	p.last, p.next = now, 2*p.count
	growths := l.compare(p, before, now, risen)
	left := p.total - p.count
	if before.count == 0 || spent < patience || p.total >= 0 && left <= p.count || risen && (before.kept == nil || now.kept == nil) && spent < 2*longest {
		return
	}

	// Garbage that is too little to bring a sweep on may go on raising the peak by as much.
	creep := float64(now.peak-before.peak) * max(1, float64(left)/float64(now.count-before.count))
	settled := growths == nil && creep <= float64(now.peak)/1000
	unreached := slices.IndexFunc(p.branches, func(b *branch) bool { return !b.reached.Load() })
	ran := textfmt.Count(p.count+1) + " iterations"
	switch p.leave = true; {
	case settled && now.shapes == before.shapes && unreached < 0:
		l.note(callctx.Repeated, p.site, "the loop was left after "+ran+", since its memory repeats")
	case spent <= longest || p.total >= 0 && left <= p.count/2:
		p.leave = false
	case growths != nil:
		l.extend(p, growths, left-1)
	case unreached >= 0:
		l.note(callctx.Guessed, p.branches[unreached].site, "this was not reached in the "+ran+" of the loop that were run")
	default:
		l.note(callctx.Guessed, p.site, "the loop was left after "+ran+", although its sizes or its garbage were still changing")
	}
	if p.leave {
		p.total = -1 // one more iteration runs, on top of what extend has added
	}
}

func (l *loops) mayCollect(p *pass, spent int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if spent > patience/2 {
		return true
	} else if core.Recorded() { // under Grad every loop grows, until the backward pass
		return false
	}
	p.looks++
	return p.looks <= mostEarlyLooks
}

// compare notes how fast a loop has grown between two looks, if they can tell.
func (l *loops) compare(p *pass, before, now look, risen bool) (growths []Growth) {
	if risen && (before.kept == nil || now.kept == nil) {
		return nil
	}
	for _, device := range slices.Sorted(maps.Keys(now.kept)) {
		if rate := (now.kept[device] - before.kept[device]) / int64(now.count-before.count); rate > 0 {
			growths = append(growths, Growth{device, p.site.Cell, p.site.Line, rate})
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.count >= leastGrowing && (!core.Recorded() || len(p.growths) > 0) {
		p.growths = growths
	}
	return growths
}

// extend takes from the model what the iterations that are left out would keep.
func (l *loops) extend(p *pass, growths []Growth, skipped int) {
	l.mu.Lock()
	p.growths = growths
	l.mu.Unlock()
	ran := textfmt.Count(p.count + 1)
	if p.total < 0 && !p.endless {
		l.note(callctx.Guessed, p.site, fmt.Sprintf("the loop was left after %s iterations, and there is no telling how many more it has", ran))
		return
	}
	if p.endless {
		l.note(callctx.Guessed, p.site, fmt.Sprintf("the loop never ends, so no size is enough; the peak is that of %s iterations", ran))
	} else {
		l.note(callctx.Guessed, p.site, fmt.Sprintf("%s of the loop's %s iterations were run, and the rest taken to grow alike", ran, textfmt.Count(p.total)))
	}
	for _, g := range growths {
		device, _ := pool.Parse(g.Device) // it is the model's own name
		if p.endless {
			device.Overflow()
		} else if _, err := device.Alloc(int64(min(float64(g.Rate)*float64(skipped), 1<<50)), p.site); err != nil {
			panic((*storage.OutOfMemoryError)(err))
		}
	}
}

func (l *loops) note(kind callctx.NoteKind, site callctx.Site, text string) {
	if !slices.ContainsFunc(l.run.Notes(), func(n callctx.Note) bool { return n.Kind == kind && n.Site == site }) {
		l.run.Add(callctx.Note{Kind: kind, Site: site, Text: text})
	}
}

func (l *loops) growths() (all []Growth) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, each := range l.all {
		all = append(all, each.growths...)
	}
	return all
}
