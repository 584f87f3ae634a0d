package core

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// locked calls f with the lock. A handle that %reset has freed may make it panic.
func (j *journal) locked(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

// restore gives s, for which v stood in, a tensor again.
func (j *journal) restore(s *saved, v *value) {
	var old, restored *Tensor
	j.locked(func() { v.reads++ })
	defer j.locked(func() {
		v.reads--
		j.tidy(v)
	})
	defer j.fetch(v).Free()
	j.locked(func() {
		if old = s.tensor; s.value != nil {
			j.handBack(s)
		}
		restored = s.tensor
	})
	// To the Grads around this one, it stands for what the old one did.
	for _, t := range s.tape.outer {
		if t.lock() {
			if was := t.variables[old.first.kin()]; was != nil {
				t.variables[restored.first.kin()] = was
			}
			if layer := t.unset[old.Serial()]; layer != "" {
				t.unset[restored.Serial()] = layer
			}
			t.mu.Unlock()
		}
	}
}

// handBack undoes link. The value is held.
func (c *cookbook) handBack(s *saved) {
	view, v := s.tensor.first, s.value
	view.buffer, view.Base = v.buffer, v.buffer.Data()
	s.tensor, s.version = view.share(), v.version
	c.unlink(s)
}

// fetch returns a new handle on all of v, which the caller keeps wanted.
func (j *journal) fetch(v *value) (whole *Tensor) {
	for {
		var steps []*recipe
		j.locked(func() {
			switch {
			case v.handle != nil:
				whole = v.handle.contents().share()
			case v.lost != nil:
				panic(v.lost)
			default:
				steps = j.stepsTo(v)
			}
		})
		if whole != nil {
			return whole
		}
		j.follow(steps)
	}
}

// stepsTo returns the recipes that lead to an absent value, in the order in which they first ran.
func (c *cookbook) stepsTo(v *value) []*recipe {
	c.visit++
	steps := []*recipe{v.recipe}
	for i := 0; i < len(steps); i++ {
		for _, in := range steps[i].in {
			if in.awaited++; in.handle == nil && in.lost == nil && in.recipe.visit != c.visit {
				in.recipe.visit, steps = c.visit, append(steps, in.recipe)
			}
		}
	}
	slices.SortFunc(steps, func(a, b *recipe) int { return a.number - b.number })
	return steps
}

// follow runs the steps. Unlike ir.Evaluate it owns nothing between two of them, so that
// what they make can be dropped in its turn.
func (j *journal) follow(steps []*recipe) {
	pass := func() {
		for _, in := range steps[0].in {
			in.awaited--
		}
		steps = steps[1:]
	}
	defer j.locked(func() {
		for len(steps) > 0 {
			pass()
		}
	})
	for len(steps) > 0 {
		j.run(steps[0])
		j.locked(pass)
	}
}

// run holds those of r's outputs that are absent.
func (j *journal) run(r *recipe) {
	var needed bool
	j.locked(func() {
		if needed = r.ready(); needed { // or else another goroutine has run it
			for _, v := range r.in {
				v.reads++
			}
		}
	})
	if !needed {
		return
	}
	var device *pool.Device
	in, from := make([]*Tensor, len(r.in)), make([]*pool.Buffer, len(r.in))
	defer j.locked(func() {
		FreeAll(in)
		for _, v := range r.in {
			v.reads--
			j.tidy(v.value)
		}
	})
	for i, v := range r.in {
		in[i] = j.fetch(v.value)
		whole := in[i]
		in[i], from[i] = contents{View: v.view}.over(whole), whole.first.buffer
		whole.Free()
	}
	j.locked(func() { device = r.device() })
	first, rest := unobserved().dispatch(device, r.op, in, 0, false)
	out := slices.Insert(rest, 0, first)
	defer FreeAll(out)
	j.locked(func() {
		a := j.account(device)
		j.spent, a.Work = j.spent+r.work, a.Work+r.work
		for i, v := range r.in {
			if v.handle == nil || v.buffer != from[i] { // it was being written to
				return
			}
		}
		for i, v := range r.out {
			if b := out[i].contents().buffer; v.absent() {
				atomic.StorePointer(&b.Marks, unsafe.Pointer((&contents{buffer: v.buffer}).marks()))
				j.hold(v, state{b, b.Version()})
				a.Bytes += b.Size()
			}
		}
		j.settle(r)
	})
}

// unobserved is the env of ops that have been recorded and checked before.
func unobserved() env {
	ctx := callctx.Current()
	if ctx.Detector() != nil {
		ctx = ctx.WithDetector(nil)
	}
	return env{ctx: ctx}
}

// beforeChange is called once b's version has moved, and before its elements do.
func beforeChange(b *pool.Buffer) {
	if b.Relied.Load() > 0 {
		for _, j := range openJournals() {
			j.rescue(b)
		}
	}
}

// rescue keeps a write to b from reaching any recipe. It never fails: the writer is not to blame.
func (j *journal) rescue(b *pool.Buffer) {
	var v *value
	var old contents
	j.locked(func() {
		if j.cookbook == nil || j.held[b] == nil {
			return
		}
		held := j.held[b]
		for len(held.users) > 0 { // for their gradients to refuse, as with memory enough
			j.handBack(held.users[len(held.users)-1])
		}
		if held.handle != nil && !j.drop(held) {
			v, old = held, held.handle.first
		}
	})
	if v == nil {
		return
	}
	var copied *Tensor
	defer func() {
		failure := recover()
		defer copied.Free()
		j.locked(func() {
			if v.handle == nil || v.buffer != b {
				return
			}
			if j.letGo(v); failure != nil {
				v.lost = failure
			} else if to := copied.first.buffer; !j.hold(v, state{to, to.Version()}) {
				v.lost = evicted("Grad", old.Spec)
			}
		})
	}()
	source := old.share()
	defer source.Free()
	Peek(func() { copied = env{ctx: unobserved().ctx.Uninterruptible()}.apply(nil, op.Clone{}, source) })
}
