package core

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Grad calls f and returns its result, which has one element, and the gradient
// of that for each parameter. Each returned tensor is dense and has a buffer of
// its own size.
func Grad(name string, params []*Tensor, f func() *Tensor) (loss *Tensor, grads []*Tensor) {
	return GradEach(name, params, f, nil)
}

// A Delivery is for a caller that works on gradients while the backward pass goes on.
type Delivery struct {
	Weight float64 // by which the gradients are multiplied
	// Ready is lent each gradient as soon as it is whole, and may change it until Done returns.
	Ready func(param int, grad *Tensor)
	Done  func(loss *Tensor)
}

// GradEach is Grad with a delivery, which may be nil.
func GradEach(name string, params []*Tensor, f func() *Tensor, to *Delivery) (loss *Tensor, grads []*Tensor) {
	if anyOnGPU(params) {
		defer CheckLate()()
	}
	d := newDerivation(name, params)
	defer d.end()
	var info Info
	var result *Tensor
	since := pool.LastSerial()
	defer func() {
		if result.IsTransferred(since) {
			result.Free()
		}
	}()
	loss = d.value(d.record(func() []*Tensor {
		result = f()
		if info = result.Describe(name, "the function's result"); info.Len() != 1 {
			panic(errs.Errorf(name, errs.ErrShape, "the function returned shape %v, want one element; reduce it with Sum or Mean", info.Shape))
		}
		return []*Tensor{result}
	})[0])
	if to == nil {
		d.seed(0, d.one(info, info.Shape...))
		grads = d.pull(true)
	} else {
		d.device = info.Device
		d.seed(0, d.apply(d.device, op.Full{Spec: info.Spec, Value: array.FloatScalar(to.Weight)}))
		grads = d.deliver(to.Ready)
		to.Done(loss)
	}
	d.handOver(grads)
	return loss, grads
}

func (t *tape) addParameter(i int, p *Tensor) part {
	o := p.pin(t.name)
	defer o.buffer.Release()
	if !o.DType.IsFloat() {
		panic(errs.Errorf(t.name, errs.ErrDType, "parameter %d is %v, want "+array.FloatNames, i, o.DType))
	}
	if o.Repeats() {
		panic(errs.Errorf(t.name, errs.ErrGrad, "parameter %d is an expanded view of shape %v, whose positions share elements; Clone it first", i, o.Shape))
	}
	leaf, again := t.leaves[o.handleID()]
	if again {
		return leaf
	}
	// Its gradient has none of the gaps that it may have in its buffer.
	leaf = autodiff.NewPart(o.window().Packed())
	t.leaves[o.handleID()] = leaf
	t.parameters[o.buffer.ID()] = append(t.parameters[o.buffer.ID()], listed{o.contents, leaf})
	o.buffer.IsParameter()
	t.markParameter(&o)
	t.noteParameter(&o)
	return leaf
}

// finish stops the recording, and returns what the results stand for.
func (t *tape) finish(results []*Tensor) []part {
	operands := make([]Operand, 0, 1) // on the stack
	defer func() {
		for i := range operands {
			operands[i].buffer.Release()
		}
	}()
	for _, result := range results {
		if dtype := result.Describe(t.name, "the function's result").DType; !dtype.IsFloat() {
			panic(errs.Errorf(t.name, errs.ErrDType, "the function returned %v, want "+array.FloatNames, dtype))
		}
		operands = append(operands, result.pin(t.name))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.closed.Store(true)
	roots := make([]part, len(results))
	for i := range roots {
		roots[i] = t.read(&operands[i])
		t.use(roots[i])
	}
	return roots
}

// prune releases, before the pass begins, the nodes that the loss does not use. It
// returns a layer among the rest whose mode was never set, if there is one.
func (t *tape) prune() (unsetLayer string) {
	for _, n := range slices.Backward(t.nodes) {
		if !slices.ContainsFunc(n.Results, func(p part) bool { return p.Variable != nil && p.Used }) {
			n.release()
		}
		for _, p := range n.Sources {
			t.use(p)
		}
		unsetLayer = cmp.Or(n.unsetLayer, unsetLayer)
	}
	return unsetLayer
}

// use notes that the loss depends on p.
func (t *tape) use(p part) {
	if p.Variable == nil {
		return
	}
	if spec, ok := t.lost[p.Variable]; ok && spec.role == hidden {
		panic(errs.Errorf(t.name, errs.ErrGrad,
			"the loss depends on a tensor (%v, shape %v) that Grad cannot follow: the forward function of a CustomGrad made it on the way, or the backward function did "+
				"after reading values into Go; for a second derivative, have the backward function apply ops to its own arguments", spec.DType, spec.Shape))
	} else if ok {
		panic(errs.Errorf(t.name, errs.ErrGrad,
			"the loss depends on a tensor (%v, shape %v) that was computed from the parameters, or changed, by a goroutine that the function did not start, "+
				"which Grad cannot follow; start the goroutine inside the function, or Detach the tensor to treat it as a constant", spec.DType, spec.Shape))
	}
	p.Used = true
}

// Values implements autodiff.Saved.
func (n *node) Values() (in, out []op.Value) {
	all := make([]op.Value, len(n.In)+len(n.Out))
	in, out = all[:len(n.In):len(n.In)], all[len(n.In):]
	n.restore(in, n.savedIn)
	n.restore(out, n.savedOut)
	return in, out
}

// Done implements autodiff.Saved.
func (n *node) Done() {
	n.check()
	n.release()
}

// check looks again, for a write by another goroutine while the values were being read.
func (n *node) check() {
	checkUnchanged(n.Name, n.savedIn)
	checkUnchanged(n.Name, n.savedOut)
}

func (n *node) restore(values []op.Value, list []*saved) {
	borrow(list)
	for i, s := range list {
		if s == nil {
			continue
		}
		if s.tensor == nil {
			s.later.segment.recompute()
		}
		values[i] = s.tensor
	}
	checkUnchanged(n.Name, list)
}

func checkUnchanged(user string, list []*saved) {
	for _, s := range list {
		if s == nil {
			continue
		}
		// A rule may have used up a saved output.
		if c := s.tensor.now.Load(); c != nil && c.buffer.Version() != s.version {
			spec := s.tensor.Spec()
			panic(errs.Errorf("Grad", errs.ErrGrad,
				"the gradient of %s needs a tensor (%v, shape %v) that was changed in place after %s ran; change a Clone of it instead",
				user, spec.DType, spec.Shape, user))
		}
	}
}

// GradientsAhead is for an op that can save work by finding its gradients along with its
// result. It reports which of the tensors, some of which may be nil, will need one. Gradients
// are large, so only the first caller under a Grad is told of any, and none under a Checkpoint
// or a Grad inside another.
func GradientsAhead(name string, tensors ...*Tensor) []bool {
	needed := make([]bool, len(tensors))
	t, ok := current().recorder.(*tape)
	if !ok || !t.lock() {
		return needed
	}
	defer t.mu.Unlock()
	for i, x := range tensors {
		if x != nil && !t.ranAhead {
			o := x.pin(name)
			needed[i] = t.read(&o).Variable != nil
			o.buffer.Release()
		}
	}
	t.ranAhead = t.ranAhead || slices.Contains(needed, true)
	return needed
}

// unrecorded is bound while what is computed is meant as a constant.
type unrecorded struct{}

func (unrecorded) RecorderName() string { return "Unrecorded" }

// Apart returns ctx for work that is no part of the caller's computation, such as loading
// data. Its results are constants, and neither Autocast nor the search for a NaN reaches it.
func Apart(ctx *callctx.Context) *callctx.Context {
	return ctx.WithRecorder(unrecorded{}).WithAutocast(0).WithDetector(nil)
}

// Unrecorded calls f so that what it computes is a constant to every Grad. f must
// not write to a tensor that Grad follows. A Trace goes on, since it has no values
// to compute with.
func Unrecorded(f func()) {
	if !Tracing() {
		defer callctx.Bind(callctx.Current().WithRecorder(unrecorded{})).Restore()
	}
	f()
}
