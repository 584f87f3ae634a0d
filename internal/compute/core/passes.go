package core

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// A derivation is one call of Grad or its like: a recording, and backward passes over it.
// Whatever it has when it ends is freed.
type derivation struct {
	machine // of the caller, and so of any outer Grad
	tape    *tape
	params  []*Tensor
	infos   []Info
	leaves  []part

	roots      []part // what the function's results stand for
	unsetLayer string
	made       []*Tensor
}

func newDerivation(name string, params []*Tensor) *derivation {
	refuseUnderTrace(name, "gradients cannot be taken")
	d := &derivation{machine: machine{env: current()}, tape: newTape(name, len(params)), params: params, made: make([]*Tensor, 0, 1+len(params))}
	d.deferral = nil
	d.tape.locates = detectorOf(d.ctx) != nil
	for t := range d.tapes() {
		d.tape.outer = append(d.tape.outer, t)
	}
	d.tape.journal = joinJournal(d.tape.outer)
	return d
}

func (d *derivation) end() {
	for _, leaf := range d.leaves {
		leaf.Free(d)
	}
	FreeAll(d.made)
	d.tape.discard()
}

// hold returns t, which is freed at the end unless it is handed over first.
func (d *derivation) hold(t *Tensor) *Tensor {
	d.made = append(d.made, t)
	return t
}

// record calls f, and returns its results, which must be floats.
func (d *derivation) record(f func() []*Tensor) []*Tensor {
	t := d.tape
	d.leaves, d.infos = make([]part, 0, len(d.params)), make([]Info, len(d.params))
	for i, p := range d.params {
		if _, ok := p.Info(); !ok {
			p.Describe(t.name, "parameter "+strconv.Itoa(i)) // which panics
		}
		d.leaves = append(d.leaves, t.addParameter(i, p))
		d.infos[i] = p.MustInfo(t.name) // now, since it may have been deferred
	}
	results := func() []*Tensor {
		var recorder Recorder = t
		if t.outer != nil {
			recorder = &nest{slices.AppendSeq([]Recorder{t}, d.levels())}
		}
		defer callctx.Bind(d.ctx.WithRecorder(recorder)).Restore()
		if site := d.ctx.Site(); d.ctx.Profile() != nil {
			defer d.ctx.SetSite(site) // so that the backward pass does not count for f's last line
		}
		return f()
	}()
	d.roots = t.finish(results)
	if !t.used && len(d.params) > 0 && !slices.ContainsFunc(d.roots, func(p part) bool { return p.Variable != nil }) {
		panic(errs.Errorf(t.name, errs.ErrGrad,
			"the function used none of the parameters; compute the loss inside it, or in goroutines that it starts"))
	}
	for i, p := range d.params {
		if now, ok := p.Info(); ok && now.BufferID != d.infos[i].BufferID {
			panic(errs.Errorf(t.name, errs.ErrGrad, "parameter %d was loaded or moved while %s was following it", i, t.name))
		}
	}
	d.unsetLayer = t.prune()
	for _, result := range results {
		d.unsetLayer = cmp.Or(d.unsetLayer, t.unset[result.Serial()])
	}
	return results
}

// value returns a result of the function, in a buffer of its own size.
func (d *derivation) value(result *Tensor) *Tensor {
	if info := result.MustInfo(d.tape.name); info.BufferBytes == info.Bytes() && !d.tape.holdsParameter(info.BufferID) {
		return d.hold(d.apply(nil, op.Alias{}, result))
	}
	return d.hold(d.apply(nil, op.Clone{}, result))
}

// seed gives one of the results its gradient, which it takes over.
func (d *derivation) seed(result int, grad *Tensor) {
	if root := d.roots[result]; root.Variable != nil {
		root.Add(d, grad)
	} else {
		grad.Free()
	}
}

// pull makes a backward pass, and returns the parameters' gradients, which d holds.
// The last pass releases what was saved as it goes.
func (d *derivation) pull(last bool) []*Tensor {
	d.backward(last, func(int) {})
	first, collected := len(d.made), make(map[*variable]*Tensor, len(d.leaves))
	for i, leaf := range d.leaves {
		collected[leaf.Variable] = d.collect(i, collected[leaf.Variable])
	}
	return d.made[first:]
}

// backward calls after with the number of each node that it has passed.
func (d *derivation) backward(last bool, after func(node int)) {
	pass := autodiff.NewPass(d, d.tape.outer != nil)
	d.tape.journal.beginPass()
	var at whereabouts
	defer func() {
		if at.Weight != 0 {
			if failure := recover(); failure != nil {
				panic(at.explain(failure))
			}
		}
	}()
	for i, n := range slices.Backward(d.tape.nodes) {
		if d.device, at = n.device, n.at; n.place == "" {
			d.step(pass, n, last)
		} else {
			d.stepDetecting(pass, n, last)
		}
		at = whereabouts{}
		after(i)
	}
}

// collect returns a parameter's gradient, which d holds. same is that of an earlier listing of it, or nil.
func (d *derivation) collect(param int, same *Tensor) *Tensor {
	if same != nil {
		return d.hold(d.apply(nil, op.Clone{}, same))
	}
	d.device = d.infos[param].Device
	return d.hold(d.own(d.leaves[param].Collect(d, d.infos[param].Spec)))
}

// deliver is the last pull, but collects each gradient once no node is left to add to it.
func (d *derivation) deliver(ready func(param int, grad *Tensor)) []*Tensor {
	unused := len(d.tape.nodes)
	firstUse := make(map[*variable]int, len(d.leaves))
	for _, leaf := range d.leaves {
		firstUse[leaf.Variable] = unused
	}
	for i, n := range slices.Backward(d.tape.nodes) {
		for _, p := range n.Sources {
			if _, isLeaf := firstUse[p.Variable]; isLeaf {
				firstUse[p.Variable] = i
			}
		}
	}
	due := map[int][]int{}
	for i, leaf := range d.leaves {
		due[firstUse[leaf.Variable]] = append(due[firstUse[leaf.Variable]], i)
	}
	grads, collected := make([]*Tensor, len(d.leaves)), make(map[*variable]*Tensor, len(d.leaves))
	after := func(node int) {
		for _, i := range due[node] {
			grads[i] = d.collect(i, collected[d.leaves[i].Variable])
			collected[d.leaves[i].Variable] = grads[i]
		}
		for _, i := range due[node] { // only now, since one may be a copy of another
			ready(i, grads[i])
		}
	}
	after(unused)
	d.backward(true, after)
	return grads
}

func (d *derivation) step(pass *autodiff.Pass, n *node, last bool) {
	if last {
		pass.Through(n.Step, n)
		n.release()
		return
	}
	loan := &loan{node: n, to: d}
	defer loan.free()
	pass.Through(n.Step, loan)
	n.forget()
}

// A loan is what a node saved, for a pass that is not the last. A rule may free what it is given.
type loan struct {
	*node
	to   op.Machine
	lent []op.Value
}

func (l *loan) Values() (in, out []op.Value) {
	in, out = l.node.Values()
	for _, values := range [][]op.Value{in, out} {
		for i, v := range values {
			if v != nil {
				values[i] = l.to.Share(v)
				l.lent = append(l.lent, values[i])
			}
		}
	}
	return in, out
}

func (l *loan) Done() { l.check() }

func (l *loan) free() {
	for _, v := range l.lent {
		l.to.Free(v)
	}
	giveBack(l.savedIn)
	giveBack(l.savedOut)
}

// handOver gives the caller all that d holds, of which grads are the derivatives.
func (d *derivation) handOver(grads []*Tensor) {
	MarkUnset(grads, d.unsetLayer, d.tape.name)
	for i := 0; i < len(grads) && d.unsetLayer != ""; i++ {
		NoteUnsetMode(grads[i], d.unsetLayer, false) // for any outer Grad
	}
	d.made = nil
}

// one returns the number 1 in a result's dtype, and on its device.
func (d *derivation) one(of Info, shape ...int) *Tensor {
	d.device = of.Device
	return d.apply(of.Device, op.Full{Spec: array.Spec{DType: of.DType, Shape: shape}, Value: array.IntScalar(1)})
}
