package core

import (
	"cmp"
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
	t := newTape(len(params))
	defer t.discard()
	leaves, infos := make([]part, len(params)), make([]Info, len(params))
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
	root := t.finish(result)
	info, unsetLayer := result.MustInfo("Grad"), t.unset[result.Serial()]
	if root.variable == nil && !t.used && len(params) > 0 {
		panic(array.Errorf("Grad", array.ErrGrad,
			"the function used none of the parameters; compute the loss inside it, or in goroutines that it starts"))
	}
	for i, p := range params {
		if now, ok := p.Info(); ok && now.BufferID != infos[i].BufferID {
			panic(array.Errorf("Grad", array.ErrGrad, "parameter %d was loaded or moved while Grad was following it", i))
		}
	}
	if info.BufferBytes == info.Bytes() && !t.holdsParameter(info.BufferID) {
		results = append(results, outer.apply(nil, op.Alias{}, result))
	} else {
		results = append(results, outer.apply(nil, op.Clone{}, result))
	}
	if root.variable != nil {
		unsetLayer = cmp.Or(t.prune(), unsetLayer)
		root.add(outer, outer.apply(info.Device, op.Full{Spec: info.Spec, Value: array.IntScalar(1)}))
		for _, n := range slices.Backward(t.nodes) {
			n.backward(outer)
		}
	}
	collected := make(map[*variable]*Tensor, len(leaves))
	for i, leaf := range leaves {
		if first := collected[leaf.variable]; first != nil { // it is listed again
			results = append(results, outer.apply(nil, op.Clone{}, first))
		} else {
			collected[leaf.variable] = leaf.collect(outer, infos[i])
			results = append(results, collected[leaf.variable])
		}
	}
	markUnset(results[1:], unsetLayer)
	done = true
	return results[0], results[1:]
}

func (t *tape) addParameter(i int, p *Tensor) part {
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
	leaf, again := t.leaves[o.handleID()]
	if again {
		return leaf
	}
	// Its gradient has none of the gaps that it may have in its buffer.
	leaf = part{&variable{extent: extent{end: o.Len()}}, o.window().Packed()}
	t.leaves[o.handleID()] = leaf
	t.parameters[o.buffer.ID()] = append(t.parameters[o.buffer.ID()], listed{o.contents, leaf})
	t.markParameter(&o)
	t.noteParameter(&o)
	return leaf
}

// finish stops the recording, and returns what the loss stands for.
func (t *tape) finish(loss *Tensor) part {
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
	defer t.closed.Store(true)
	root := t.read(&o)
	root.use()
	return root
}

// prune releases, before the pass begins, the nodes that the loss does not use. It
// returns a layer among the rest whose mode was never set, if there is one.
func (t *tape) prune() (unsetLayer string) {
	for _, n := range slices.Backward(t.nodes) {
		if !slices.ContainsFunc(n.results, func(p part) bool { return p.variable != nil && p.useful }) {
			n.release()
		}
		for _, p := range n.sources {
			p.use()
		}
		unsetLayer = cmp.Or(n.unsetLayer, unsetLayer)
	}
	return unsetLayer
}

// use notes that the loss depends on p.
func (p part) use() {
	if p.variable == nil {
		return
	}
	if p.lost != nil {
		panic(array.Errorf("Grad", array.ErrGrad,
			"the loss depends on a tensor (%v, shape %v) that was computed from the parameters, or changed, by a goroutine that the function did not start, "+
				"which Grad cannot follow; start the goroutine inside the function, or Detach the tensor to treat it as a constant", p.lost.DType, p.lost.Shape))
	}
	p.useful = true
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

func (b *builder) Place(input int) (op.Window, int, bool) {
	p := b.n.sources[input]
	return p.within(p.window), p.end - p.start, p.grad != nil || !p.window.SameElements(p.span())
}

func (b *builder) Accumulate(input int, shape []int, o op.Op, index, values op.Value) {
	p := b.n.sources[input]
	if p.grad == nil {
		p.at = p.span()
		p.grad = b.apply(b.n.device, op.Full{Spec: array.Spec{DType: b.n.in[input].DType, Shape: p.at.Shape}, Value: array.IntScalar(0)})
	}
	total := b.apply(nil, op.Reshape{Shape: shape}, p.flatten(b.env))
	defer total.Free()
	b.applyInPlace("Grad", o, []*Tensor{total, index.(*Tensor), values.(*Tensor)})
}

// backward passes the gradients of the node's results on to its sources, and
// releases the node.
func (n *node) backward(e env) {
	defer n.release()
	outGrads := make([]*Tensor, len(n.results))
	defer FreeAll(outGrads)
	for i, p := range n.results {
		outGrads[i] = p.take(e)
	}
	if !slices.ContainsFunc(outGrads, func(g *Tensor) bool { return g != nil }) {
		return
	}
	if n.gradient == nil {
		panic(array.Errorf(n.name, array.ErrGrad, "it has no gradient; Detach its input to treat it as a constant"))
	}
	sources, grads := n.sources, n.inputGrads(e, outGrads)
	defer FreeAll(grads)
	FreeAll(outGrads) // first, so that a gradient which was only passed on has one holder
	n.release()
	for i, g := range grads {
		if g != nil {
			grads[i] = nil
			sources[i].add(e, g)
		}
	}
}

// inputGrads returns a handle on each source's gradient, or nil for zero.
func (n *node) inputGrads(e env, outGrads []*Tensor) []*Tensor {
	build := &builder{env: e, n: n}
	defer func() { FreeAll(build.made) }()
	b := &op.Backward{
		In: n.in, Out: n.out, Builder: build,
		SavedIn: n.restore(e, n.savedIn, len(n.in)), SavedOut: n.restore(e, n.savedOut, len(n.out)),
		OutGrads: make([]op.Value, len(n.out)), Needed: make([]bool, len(n.in)), InGrads: make([]op.Value, len(n.in)),
	}
	for i, g := range outGrads {
		if g != nil {
			b.OutGrads[i] = g
		}
	}
	for i, p := range n.sources {
		b.Needed[i] = p.variable != nil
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
func (t *Tensor) contents() *contents {
	if c := t.now.Load(); c != nil {
		return c
	}
	panic(t.unusable("Grad")) // %reset has
}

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

// unrecorded is bound while what is computed is meant as a constant.
type unrecorded struct{}

func (unrecorded) RecorderName() string { return "Unrecorded" }

// Unrecorded calls f so that what it computes is a constant to every Grad. f must
// not write to a tensor that Grad follows. A Trace goes on, since it has no values
// to compute with.
func Unrecorded(f func()) {
	if !Tracing() {
		defer callctx.Bind(callctx.Current().WithRecorder(unrecorded{})).Restore()
	}
	f()
}
