package core

import (
	"cmp"
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/device/pool"
)

const (
	// A backward pass gives up once it has done the forward pass's work so many times over.
	// With room for only a few values, it could take the square of their number.
	mostRepeats = 4
	// At least this part of what could be dropped goes at once, so that it pays to rank it all.
	leastShare = 16
)

func init() {
	pool.Shed = func(d *pool.Device, bytes int64) (dropped bool) {
		for _, j := range openJournals() {
			dropped = j.shed(d, bytes) || dropped
		}
		return dropped
	}
}

// A group is ready recipes that lead to one another, so that to need one may be to run them all.
// As in the paper, groups merge but never split: a recipe that leaves only takes its work away.
type group struct {
	parent *group
	work   float64 // if it has no parent
}

func (g *group) root() *group {
	for ; g.parent != nil; g = g.parent {
		g.parent = cmp.Or(g.parent.parent, g.parent)
	}
	return g
}

func (g *group) join(other *group) {
	if g, other = g.root(), other.root(); g != other {
		g.parent, other.work = other, other.work+g.work
	}
}

type candidate struct {
	*value
	price float64
}

func (a candidate) compare(b candidate) int {
	return cmp.Or(cmp.Compare(a.price, b.price), a.number-b.number)
}

// shed drops values on d, the cheapest first, and reports whether there were any.
func (j *journal) shed(d *pool.Device, bytes int64) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.tapes == 0 {
		return false
	}
	j.catchUp()
	j.visit++
	var ranked []candidate
	var total, dropped int64
	for b, v := range j.held {
		if b.Device() == d && b.Size() > 0 && b.Counts() == 1 && v.recipe != nil {
			if price := j.price(v); !math.IsInf(price, 1) {
				ranked, total = append(ranked, candidate{v, price}), total+b.Size()
			}
		}
	}
	slices.SortFunc(ranked, candidate.compare)
	for len(ranked) > 0 && dropped < max(bytes, total/leastShare) {
		next := ranked[0]
		if dropped > 0 { // which may have made it dearer
			j.visit++
			next.price = j.price(next.value)
		}
		if later, _ := slices.BinarySearchFunc(ranked[1:], next, candidate.compare); later > 0 {
			copy(ranked, ranked[1:later+1])
			ranked[later] = next
			continue
		}
		if next.awaited > 0 && dropped >= bytes {
			break
		}
		if ranked = ranked[1:]; !math.IsInf(next.price, 1) && next.handle != nil && j.drop(next.value) {
			dropped += next.buffer.Size()
		}
	}
	if a := j.account(d); dropped > 0 && !a.strained {
		a.strained = true
		d.BeginStrain()
	}
	return dropped > 0
}

// price is the work that dropping v may lead to, for each byte and for how long that is
// then free. It is infinite if v cannot be made again, or only with too much work.
func (j *journal) price(v *value) float64 {
	work := j.billFor(v.recipe)
	var counted []*group
	for _, r := range v.readers {
		if r.ready() && len(counted) < 8 && !slices.Contains(counted, r.group.root()) {
			work, counted = work+r.group.root().work, append(counted, r.group.root())
		}
	}
	if j.spent+work > mostRepeats*j.work {
		return math.Inf(1)
	}
	price := work / float64(v.buffer.Size())
	if v.awaited > 0 { // after all others
		return price * (1 << 40)
	}
	due := v.recipe.number
	if n := len(v.users); n > 0 {
		due = v.users[n-1].at
	}
	return price / math.Sqrt(1+math.Abs(float64(j.now-due)))
}

// billFor returns the work of r, and of the dearest way to one of its inputs.
func (c *cookbook) billFor(r *recipe) float64 {
	if r.ready() {
		return r.group.root().work
	}
	if r.visit != c.visit {
		var before float64
		for _, v := range r.in {
			switch {
			case v.handle != nil, v.buffer.Counts() > 0 && v.buffer.Version() == v.version:
			case v.recipe == nil || v.lost != nil:
				before = math.Inf(1)
			default:
				before = max(before, c.billFor(v.recipe))
			}
		}
		r.visit, r.bill = c.visit, r.work+before
	}
	return r.bill
}

// report tells the devices that the Grad is over.
func (c *cookbook) report() {
	for d, a := range c.devices {
		if a.strained {
			d.EndStrain(a.Recomputed)
		}
	}
}
