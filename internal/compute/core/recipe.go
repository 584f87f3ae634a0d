package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A cookbook is a journal as a graph of values and recipes. The journal's lock guards it.
//
// A value is wanted while it is saved for a gradient, or a ready recipe reads it. A wanted value
// is either held, or else absent, and then its recipe is ready. So whatever is wanted can be had.
type cookbook struct {
	values  map[state]*value
	held    map[*pool.Buffer]*value
	recipes int

	work, spent float64 // of the ops when they first ran, and of those that this backward pass ran again
	devices     map[*pool.Device]*account
	visit       int // the number of the latest walk over the recipes
}

// An account is a journal's dealings with one device.
type account struct {
	pool.Recomputed
	strained bool
}

// A value is the contents of a whole buffer.
type value struct {
	state  // where it is, or last was
	number int
	dtype  array.DType
	recipe *recipe // nil unless a noted op made it

	handle  *Tensor // while it is held
	users   []*saved
	reads   int       // by ready recipes, and by whoever is fetching it
	readers []*recipe // ready or not, if it has a recipe itself
	awaited int       // by the steps of a recomputation under way
	lost    any       // why it is absent for good
}

// A recipe is an op that can be run again.
type recipe struct {
	op     op.Op
	number int
	in     []ingredient
	out    []*value
	work   float64

	group *group // while it is ready
	visit int
	bill  float64 // as of that visit
}

type ingredient struct {
	*value
	view array.View
}

func (v *value) wanted() bool { return v.reads > 0 || len(v.users) > 0 }
func (v *value) absent() bool { return v.handle == nil && v.wanted() }
func (r *recipe) ready() bool { return r.group != nil }

func (r *recipe) device() *pool.Device { return r.out[0].buffer.Device() }

func (c *cookbook) account(d *pool.Device) *account {
	if c.devices[d] == nil {
		c.devices[d] = new(account)
	}
	return c.devices[d]
}

func (c *cookbook) valueOf(s sighting) *value {
	if c.values[s.state] == nil {
		c.values[s.state] = &value{state: s.state, number: len(c.values), dtype: s.view.DType}
	}
	return c.values[s.state]
}

// catchUp turns the jottings into recipes, and takes over the saved values that have one.
func (j *journal) catchUp() {
	if j.cookbook == nil {
		j.cookbook = &cookbook{values: map[state]*value{}, held: map[*pool.Buffer]*value{}, devices: map[*pool.Device]*account{}}
	}
	rest := j.operands
	for _, n := range j.ran {
		j.addRecipe(n.op, rest[:n.in], rest[n.in:n.in+n.out])
		rest = rest[n.in+n.out:]
	}
	for _, s := range j.kept {
		if s.unlisted = true; !s.lent {
			j.link(s)
		}
	}
	j.ran, j.operands, j.kept = lists.Emptied(j.ran), lists.Emptied(j.operands), lists.Emptied(j.kept)
}

func (c *cookbook) addRecipe(o op.Op, in, out []sighting) {
	if c.recipes++; c.values[out[0].state] != nil { // as when Autocast uses a copy again
		return
	}
	specs := func(list []sighting) []array.Spec {
		return lists.Map(list, func(s sighting) array.Spec { return s.view.Spec })
	}
	r := &recipe{op: o, number: c.recipes, work: op.Work(o, specs(in), specs(out))}
	r.in = lists.Map(in, func(s sighting) ingredient { return ingredient{c.valueOf(s), s.view} })
	r.out = lists.Map(out, c.valueOf)
	for _, v := range r.in {
		if v.recipe != nil {
			v.readers = append(v.readers, r)
		}
	}
	for _, v := range r.out {
		v.recipe = r
	}
	first := r.work
	if _, wasWrite := o.(op.Insert); wasWrite { // which copied none of the rest
		first = op.Work(o, specs(in[1:]), specs(in[1:]))
	}
	const passes = 3 // a backward pass takes about twice the work of a forward one
	c.work += first
	c.account(r.device()).Usual += passes * first
}

// link has a value stand in for the handle of s, which remains only to tell its layout.
func (c *cookbook) link(s *saved) {
	was := s.tensor.now.Load()
	if was == nil || was.isParameter() { // which outer tapes know by its handle
		return
	}
	at := state{was.buffer, s.version}
	v := c.values[at]
	if v == nil || v.recipe == nil || v.handle != nil && v.state != at || v.handle == nil && !c.hold(v, at) {
		return
	}
	s.value, v.users = v, append(v.users, s)
	s.tensor.Free()
	c.settle(v.recipe)
}

func (c *contents) isParameter() bool {
	all := c.marks()
	return all != nil && slices.ContainsFunc(all.list, func(m mark) bool { return m.role == parameter && !m.tape.isClosed() })
}

// unlink undoes link, but for the handle.
func (c *cookbook) unlink(s *saved) {
	v := s.value
	for i, user := range slices.Backward(v.users) {
		if user == s {
			v.users = slices.Delete(v.users, i, i+1)
			break
		}
	}
	s.value = nil
	c.tidy(v)
}

// hold takes a count on a buffer, if that still has the value.
func (c *cookbook) hold(v *value, at state) bool {
	b := at.buffer
	if at.version%versionsPerWrite != 0 || c.held[b] != nil || !b.Retain() {
		return false
	}
	// A writer moves the version and then looks at Relied, so one of the two sees the other.
	if b.Relied.Add(1); b.Version() != at.version {
		b.Relied.Add(-1)
		b.Release()
		return false
	}
	whole := contents{View: array.View{Spec: array.Spec{DType: v.dtype}, Base: b.Data()}, buffer: b}.whole()
	v.state, v.handle, v.lost = at, newTensor(whole), nil
	c.values[at], c.held[b] = v, v
	return true
}

func (c *cookbook) letGo(v *value) {
	if v.handle != nil {
		delete(c.held, v.buffer)
		v.buffer.Relied.Add(-1)
		v.handle.Free()
		v.handle = nil
	}
}

// drop lets go of a held value, unless it could not be made again.
func (c *cookbook) drop(v *value) bool {
	if v.recipe == nil {
		return false
	}
	if !c.prepare(v.recipe) {
		c.settle(v.recipe)
		return false
	}
	c.letGo(v)
	for _, r := range v.readers {
		if r.ready() {
			r.group.join(v.recipe.group)
		}
	}
	return true
}

// prepare makes r ready: it holds each input that is still somewhere, and prepares the recipes
// of the others. If it reports false, some input is gone for good, and the caller settles r.
func (c *cookbook) prepare(r *recipe) (ok bool) {
	if r.ready() {
		return true
	}
	r.group, ok = &group{work: r.work}, true
	for _, v := range r.in {
		had := v.handle != nil || !v.wanted() && c.hold(v.value, v.state)
		if v.reads++; had {
			continue
		}
		if ok = ok && v.recipe != nil && v.lost == nil && c.prepare(v.recipe); ok {
			r.group.join(v.recipe.group)
		}
	}
	return ok
}

// settle undoes prepare, unless an output of r, which may be nil, is absent.
func (c *cookbook) settle(r *recipe) {
	if r == nil || !r.ready() || slices.ContainsFunc(r.out, (*value).absent) {
		return
	}
	r.group.root().work -= r.work
	r.group = nil
	for _, v := range r.in {
		v.reads--
		c.tidy(v.value)
	}
}

// tidy lets go of v, and of what would make it again, unless it is wanted.
func (c *cookbook) tidy(v *value) {
	if !v.wanted() {
		c.letGo(v)
		c.settle(v.recipe)
	}
}
