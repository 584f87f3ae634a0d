package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/op"
)

// Grad calls f and returns its result, which has one element, and the gradient
// of that for each parameter. Each returned tensor is dense and has a buffer of
// its own size.
func Grad(params []*Tensor, f func() *Tensor) (loss *Tensor, grads []*Tensor) {
	refuseUnderTrace("Grad", "gradients cannot be taken")
	outer := current()
	if r, ok := outer.recorder.(gradRecorder); ok {
		if r.open() != nil {
			panic(array.Errorf("Grad", array.ErrGrad, "Grad cannot be called inside Grad"))
		}
		outer.recorder = nil
	}
	t := &tape{handles: map[uint64]tracked{}, buffers: map[uint64]*history{}}
	defer t.discard()
	leaves, infos := make([]*variable, len(params)), make([]Info, len(params))
	for i, p := range params {
		leaves[i], infos[i] = t.addParameter(i, p), p.MustInfo("Grad")
	}

	var results []*Tensor // the loss, then the gradients
	done := false
	defer func() {
		for _, leaf := range leaves {
			leaf.grad.Free()
		}
		if !done {
			FreeAll(results)
		}
	}()

	result := func() *Tensor {
		defer callctx.Bind(outer.ctx.WithRecorder(t)).Restore()
		return f()
	}()
	root, info := t.finish(result)
	if root == nil && !t.used && len(params) > 0 {
		panic(array.Errorf("Grad", array.ErrGrad,
			"the function used none of the parameters; compute the loss inside it, or in goroutines that it starts"))
	}
	for i, p := range params {
		if now, ok := p.Info(); ok && now.BufferID != infos[i].BufferID {
			panic(array.Errorf("Grad", array.ErrGrad, "parameter %d was loaded or moved while Grad was following it", i))
		}
	}
	if info.BufferBytes == info.Bytes() && !t.buffers[info.BufferID].isParameter() {
		results = append(results, outer.apply(nil, op.Detach{}, result))
	} else {
		results = append(results, outer.apply(nil, op.Clone{}, result))
	}
	if root != nil {
		t.prune(root)
		root.grad = outer.apply(info.Device, op.Full{Spec: info.Spec, Value: array.IntScalar(1)})
		for _, n := range slices.Backward(t.nodes) {
			n.backward(outer)
		}
	}
	for i, leaf := range leaves {
		results = append(results, leaf.collect(outer, infos[i]))
	}
	done = true
	return results[0], results[1:]
}

func (h *history) isParameter() bool { return h != nil && len(h.parameters) > 0 }

func (t *tape) addParameter(i int, p *Tensor) *variable {
	if _, ok := p.Info(); !ok {
		panic(array.Errorf("Grad", array.ErrFreed, "parameter %d: %s", i, p.unusable("").Message))
	}
	o := p.pin("Grad")
	defer o.buffer.Release()
	if !o.DType.IsFloat() {
		panic(array.Errorf("Grad", array.ErrDType, "parameter %d is %v, want float32 or float64", i, o.DType))
	}
	if o.Repeats() {
		panic(array.Errorf("Grad", array.ErrGrad, "parameter %d is an expanded view of shape %v, whose positions share elements; Clone it first", i, o.Shape))
	}
	v := t.handles[o.serial].variable
	if v == nil {
		v = new(variable)
		t.track(&o, v)
		h := t.buffers[o.buffer.ID()]
		h.parameters = append(h.parameters, recordedWrite{op.WindowOf(&o.View), v, o.family})
	}
	return v
}

// finish stops the recording and returns the loss's variable, if it has one.
func (t *tape) finish(loss *Tensor) (*variable, Info) {
	if _, ok := loss.Info(); !ok {
		panic(array.Errorf("Grad", array.ErrFreed, "the function's result: %s", loss.unusable("").Message))
	}
	o := loss.pin("Grad")
	defer o.buffer.Release()
	if o.Len() != 1 {
		panic(array.Errorf("Grad", array.ErrShape, "the function returned shape %v, want one element; reduce it with Sum or Mean", o.Shape))
	}
	if !o.DType.IsFloat() {
		panic(array.Errorf("Grad", array.ErrDType, "the function returned %v, want float32 or float64", o.DType))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	return t.variableOf(&o), loss.MustInfo("Grad")
}

// prune releases, before the pass begins, the nodes that the loss does not use.
func (t *tape) prune(root *variable) {
	root.useful = true
	for _, n := range slices.Backward(t.nodes) {
		if !slices.ContainsFunc(n.results, func(v *variable) bool { return v != nil && v.useful }) {
			n.release()
		}
		for _, v := range n.sources {
			if v != nil {
				v.useful = true
			}
		}
	}
}

// A builder runs a gradient's ops at once, and owns their results.
type builder struct {
	env
	n    *node
	made []*Tensor
}

func tensorsOf(values []op.Value) []*Tensor {
	tensors := make([]*Tensor, len(values))
	for i, v := range values {
		tensors[i] = v.(*Tensor)
	}
	return tensors
}

func (b *builder) ApplyLast(o op.Op, in ...op.Value) op.Value {
	out := b.applyLast(o, tensorsOf(in))
	b.made = append(b.made, out)
	return out
}

func (b *builder) Apply(o op.Op, in ...op.Value) []op.Value {
	out := b.applyAll(b.n.device, o, tensorsOf(in))
	b.made = append(b.made, out...)
	values := make([]op.Value, len(out))
	for i, t := range out {
		values[i] = t
	}
	return values
}

// backward passes the gradients of the node's results on to its sources, and
// releases the node.
func (n *node) backward(e env) {
	defer n.release()
	if !slices.ContainsFunc(n.results, func(v *variable) bool { return v != nil && v.grad != nil }) {
		return
	}
	if n.gradient == nil {
		panic(array.Errorf(n.name, array.ErrGrad, "it has no gradient; Detach its input to treat it as a constant"))
	}
	sources, grads := n.sources, n.inputGrads(e)
	defer FreeAll(grads)
	n.release() // first, so that a gradient which was only passed on has one holder
	for i, g := range grads {
		if g != nil {
			sources[i].accumulate(e, g)
			g.Free()
		}
	}
}

// inputGrads returns a handle on each source's gradient, or nil for zero.
func (n *node) inputGrads(e env) []*Tensor {
	build := &builder{env: e, n: n}
	defer func() { FreeAll(build.made) }()
	b := &op.Backward{
		In: n.in, Out: n.out, Builder: build,
		SavedIn: n.restore(e, n.savedIn, len(n.in)), SavedOut: n.restore(e, n.savedOut, len(n.out)),
		OutGrads: make([]op.Value, len(n.out)), Needed: make([]bool, len(n.in)), InGrads: make([]op.Value, len(n.in)),
	}
	for i, v := range n.results {
		if v != nil && v.grad != nil {
			b.OutGrads[i] = v.grad
		}
	}
	for i, v := range n.sources {
		b.Needed[i] = v != nil
	}
	n.gradient.Backward(b)
	// Again, for a write by another goroutine while the values were being read.
	n.checkUnchanged(n.savedIn)
	n.checkUnchanged(n.savedOut)

	grads := make([]*Tensor, len(n.in))
	for i, g := range b.InGrads {
		if g != nil && b.Needed[i] {
			grads[i] = g.(*Tensor).contents().share()
		}
	}
	return grads
}

// contents is for handles that only this goroutine knows, and has not freed.
func (t *Tensor) contents() *contents { return t.now.Load() }

func (n *node) restore(e env, list []*saved, count int) []op.Value {
	values := make([]op.Value, count)
	for i, s := range list {
		if s == nil {
			continue
		}
		if s.tensor == nil {
			s.later.segment.replay(e)
		}
		values[i] = s.tensor
	}
	n.checkUnchanged(list)
	return values
}

func (n *node) checkUnchanged(list []*saved) {
	for _, s := range list {
		if s != nil && s.tensor.contents().buffer.Version() != s.version {
			panic(changedInPlace(n.name, s.tensor.Spec()))
		}
	}
}

func changedInPlace(user string, spec array.Spec) *array.Error {
	return array.Errorf("Grad", array.ErrGrad,
		"the gradient of %s needs a tensor (%v, shape %v) that was changed in place after %s ran; change a Clone of it instead",
		user, spec.DType, spec.Shape, user)
}

// exclusive reports whether t is dense, and the only holder of the whole of its buffer.
func (t *Tensor) exclusive() bool {
	c := t.contents()
	return c.buffer.Counts() == 1 && c.IsDense() && c.Bytes() == c.buffer.Size()
}

// accumulate adds g, which it may overwrite, to the variable's gradient.
func (v *variable) accumulate(e env, g *Tensor) {
	old := v.grad
	switch {
	case old == nil:
		v.grad = g.contents().share()
	case old.exclusive():
		e.applyInPlace("Grad", op.Add.Op(), []*Tensor{old, g})
		return
	case g.exclusive():
		e.applyInPlace("Grad", op.Add.Op(), []*Tensor{g, old})
		v.grad = g.contents().share()
	default:
		v.grad = e.apply(nil, op.Add.Op(), old, g)
	}
	old.Free()
}

// collect returns a parameter's gradient in a buffer that no other result shares.
func (v *variable) collect(e env, param Info) *Tensor {
	if v.grad == nil {
		return e.apply(param.Device, op.Full{Spec: param.Spec, Value: array.IntScalar(0)})
	}
	if v.grad.exclusive() {
		return v.grad.contents().share()
	}
	own := e.apply(nil, op.Clone{}, v.grad)
	// A parameter that is listed again copies from this one.
	v.grad.Free()
	v.grad = own.contents().share()
	return own
}

// Unrecorded calls f with no recorder bound, so that what it computes is a
// constant to Grad. f must not write to a tensor that Grad follows. A Trace
// goes on, since it has no values to compute with.
func Unrecorded(f func()) {
	if ctx := callctx.Current(); ctx.Recorder() != nil && !Tracing() {
		defer callctx.Bind(ctx.WithRecorder(nil)).Restore()
	}
	f()
}
