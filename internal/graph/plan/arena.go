package plan

import (
	"cmp"
	"slices"
	"sort"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A tenancy is a run of the arena for a span of steps. Its values follow one
// another, each written over the last.
type tenancy struct {
	bytes       int64
	first, last int
	values      []*ir.Value
	offset      int64
}

// arrange gives each value in the arena its offset, and returns the arena's size.
//
// The best layout is NP-hard to find. Placing the tenancies one by one, each at
// the lowest offset that is free for its span, comes close in one order or another.
func (c *compiler) arrange(steps []*ir.Node) int64 {
	all := c.tenancies(steps)
	bound := mostAlive(all, len(steps))
	span := func(t *tenancy) int { return t.last - t.first + 1 }
	orders := []func(a, b *tenancy) int{
		func(a, b *tenancy) int { return cmp.Compare(b.bytes, a.bytes) },
		func(a, b *tenancy) int { return cmp.Compare(span(b), span(a)) },
		func(a, b *tenancy) int {
			return cmp.Compare(float64(b.bytes)*float64(span(b)), float64(a.bytes)*float64(span(a)))
		},
		func(a, b *tenancy) int { return cmp.Compare(a.first, b.first) },
	}
	best := int64(-1)
	for _, order := range orders {
		size := place(slices.SortedStableFunc(slices.Values(all), order))
		if best < 0 || size < best {
			best = size
			for _, t := range all {
				for _, v := range t.values {
					c.homes[v] = home{offset: t.offset}
				}
			}
		}
		if best == bound {
			break
		}
	}
	return best
}

func (c *compiler) tenancies(steps []*ir.Node) []*tenancy {
	lastUse := map[*ir.Value]int{}
	for i, s := range steps {
		for _, v := range s.In {
			lastUse[v.Root] = i
		}
	}
	var all []*tenancy
	var total int64
	of := map[*ir.Value]*tenancy{}
	for i, s := range steps {
		for _, v := range s.Out {
			if c.homes[v].kind != inArena || v.Root.View.Bytes() == 0 {
				continue
			}
			t := of[overwritten(s, v, func(root *ir.Value) bool {
				t := of[root]
				return lastUse[root] == i && t != nil && t.values[len(t.values)-1] == root
			})]
			if t == nil {
				t = &tenancy{bytes: (v.Root.View.Bytes() + pool.Alignment - 1) / pool.Alignment * pool.Alignment, first: i}
				all = append(all, t)
				if total += t.bytes; total > maxArena {
					panic(errs.Errorf("Bind", errs.ErrShape, "the inputs are too large: the size of the activations overflows"))
				}
			}
			t.last, t.values, of[v.Root] = max(i, lastUse[v.Root]), append(t.values, v.Root), t
		}
	}
	return all
}

// overwritten returns the root that a node may write a result over, or nil.
func overwritten(s *ir.Node, result *ir.Value, dies func(*ir.Value) bool) *ir.Value {
	_, isJoined := s.Op.(*joined)
	if o, ok := s.Op.(op.Overwriter); !isJoined && (!ok || len(s.Out) != 1 || !o.MayOverwrite(ir.Specs(s.In))) {
		return nil
	}
	candidates, out := s.In, result.View
	_, elementwise := s.Op.(op.Map)
	elementwise = elementwise || isJoined
	if !elementwise {
		candidates = s.In[:1]
	}
	for i, v := range candidates {
		// Only an element-wise op reads all of its operands at a position before it writes there.
		readsLater := func(w *ir.Value) bool { return w.Root == v.Root && (!elementwise || !w.View.SameLayout(&v.View)) }
		if dies(v.Root) && v.IsWhole() && v.View.DType == out.DType &&
			slices.Equal(v.View.Shape, out.Shape) && !slices.ContainsFunc(s.In[:i], readsLater) && !slices.ContainsFunc(s.In[i+1:], readsLater) {
			return v.Root
		}
	}
	return nil
}

// mostAlive returns the size that no layout can beat.
func mostAlive(all []*tenancy, steps int) (most int64) {
	change := make([]int64, steps+1)
	for _, t := range all {
		change[t.first] += t.bytes
		change[t.last+1] -= t.bytes
	}
	var alive int64
	for _, bytes := range change {
		alive += bytes
		most = max(most, alive)
	}
	return most
}

func place(order []*tenancy) (size int64) {
	type rectangle struct {
		start, end  int64
		first, last int
	}
	placed := make([]rectangle, 0, len(order)) // by start
	ctx := callctx.Current()
	for _, t := range order {
		ctx.Check() // the largest graphs take seconds
		t.offset = 0
		for i := range placed {
			r := &placed[i]
			if r.start >= t.offset+t.bytes {
				break
			}
			if r.first <= t.last && t.first <= r.last {
				t.offset = max(t.offset, r.end)
			}
		}
		at := sort.Search(len(placed), func(i int) bool { return placed[i].start > t.offset })
		placed = slices.Insert(placed, at, rectangle{t.offset, t.offset + t.bytes, t.first, t.last})
		size = max(size, t.offset+t.bytes)
	}
	return size
}
