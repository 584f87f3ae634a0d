package symbol

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/graph"
	"github.com/gox-notebook/gox/internal/graph/plan"
	"github.com/gox-notebook/gox/tensor"
)

// An Executor runs a graph for inputs of fixed shapes, and keeps its arena and its
// gradients from pass to pass. Its calls take turns.
type Executor struct {
	binding `nn:"-"`
	own     *weights `nn:"-"` // shared with those made by Reshape
	shared  *arena   `nn:"-"`

	// The arena's lock guards the rest, and own.
	freed    bool
	local    map[string]*tensor.Tensor `nn:"-"` // what depends on its shapes: labels, and gradients of inputs
	fed      map[int]*tensor.Tensor    `nn:"-"` // the inputs of the last Forward that Backward needs
	labelled bool                      // the last Forward was given labels
	unmeant  map[string]core.Stamp     // of labels, while they hold zeros or an earlier batch's
	stamps   []core.Stamp              // of the arguments, as Forward saw them
	draws    ir.Draws
}

type weights struct {
	args, grads map[string]*tensor.Tensor
	made        map[string]bool
	unmeant     map[string]core.Stamp // as an executor's, for the labels that Args gave
	packed      packedWeights
	users       int
}

type arena struct {
	mu    sync.Mutex
	arena *tensor.Tensor
	users int
	// holder identifies the executor whose Forward the arena holds. It is not a
	// pointer to it, which would keep that alive.
	holder *plan.Program
}

func newExecutor(b binding, own *weights, shared *arena) *Executor {
	own.users++
	shared.users++
	return &Executor{
		binding: b, own: own, shared: shared, stamps: make([]core.Stamp, len(b.arguments)),
		local: map[string]*tensor.Tensor{}, fed: map[int]*tensor.Tensor{}, unmeant: map[string]core.Stamp{},
	}
}

// lock returns the unlock.
func (e *Executor) lock(op string) func() {
	if e == nil || e.shared == nil {
		fail(op, tensor.ErrValue, "the executor is nil or zero; make one with Bind")
	}
	e.shared.mu.Lock()
	if e.freed {
		e.shared.mu.Unlock()
		fail(op, tensor.ErrFreed, "the executor was freed")
	}
	return e.shared.mu.Unlock
}

// Plan returns the memory that the executor takes, whether or not it has yet.
func (e *Executor) Plan() Plan {
	defer e.lock("Plan")()
	p := planOf(e.program)
	bytes := func(i int) int64 { return e.arguments[i].Spec.Bytes() }
	p.Parameters = lists.Sum(slices.Concat(e.weights, e.keptLabels()), bytes)
	p.Gradients = lists.Sum(e.differentiated, bytes)
	return p
}

// String gives the outputs and the plan.
func (e *Executor) String() string {
	if err := tensor.Try(func() { e.lock("String")() }); err != nil {
		return "a freed executor"
	}
	return fmt.Sprintf("executor of %v on %v\n%v", e.symbol, e.device, e.Plan())
}

func (e *Executor) keptLabels() []int {
	return slices.DeleteFunc(slices.Clone(e.labels), func(i int) bool { return e.program.Reads[i] == plan.Reads{} })
}

// argsFor returns where a weight or a label is kept. A label that Args gave is with the
// weights, if it has this executor's shape.
func (e *Executor) argsFor(i int) map[string]*tensor.Tensor {
	a := e.arguments[i]
	if given, ok := inner(e.own.args[a.Called]).Info(); isLabel(a.Variable) && (!ok || !slices.Equal(given.Shape, a.Spec.Shape)) {
		return e.local
	}
	return e.own.args
}

// gradsFor returns where a gradient is kept. That of an input has this executor's shape.
func (e *Executor) gradsFor(i int) map[string]*tensor.Tensor {
	if slices.Contains(e.inputs, i) {
		return e.local
	}
	return e.own.grads
}

func (e *Executor) arg(i int) *tensor.Tensor  { return e.argsFor(i)[e.arguments[i].Called] }
func (e *Executor) grad(i int) *tensor.Tensor { return e.gradsFor(i)[e.arguments[i].Called] }

// provide makes whichever of the given arguments and gradients do not exist yet. They
// are kept if the pass is committed.
func (e *Executor) provide(p *pass, args, grads []int) {
	allocate := func(indexes []int, home func(int) map[string]*tensor.Tensor) (made []int) {
		for _, i := range indexes {
			if a, tensors := e.arguments[i], home(i); tensors[a.Called] == nil {
				tensors[a.Called], made = p.make(a.Spec), append(made, i)
				p.undo = append(p.undo, func() { delete(tensors, a.Called) })
			}
		}
		return made
	}
	args, grads = allocate(args, e.argsFor), allocate(grads, e.gradsFor)
	core.Unrecorded(func() {
		for _, i := range args {
			if initialise(e.arg(i), e.arguments[i]); !isLabel(e.arguments[i].Variable) {
				e.own.made[e.arguments[i].Called] = true
			} else if !e.invents {
				e.markUnmeant(i)
			}
		}
		for _, i := range grads {
			fill(e.grad(i), 0)
		}
	})
}

func refuseRecording(op string) {
	if core.Recorded() {
		fail(op, tensor.ErrGrad, "Grad and Trace cannot follow an executor; use its Model")
	}
	if core.Detecting() {
		fail(op, tensor.ErrValue, "DetectNaN cannot look inside an executor; use its Model")
	}
}

// Forward takes the inputs, in the order that [Model.Run] does, and then optionally
// the labels, and returns every output.
func (e *Executor) Forward(inputs ...*tensor.Tensor) (outputs []*tensor.Tensor) {
	defer e.lock("Forward")()
	refuseRecording("Forward")
	if e.training && e.device.Kind() == pool.KindGPU {
		defer core.CheckLate()()
	}
	p := newPass("Forward", e.device)
	defer p.end()
	labels := e.takeInputs(p, inputs)

	// What the old arena holds is spoiled either way, so it can go first.
	e.shared.holder = nil
	e.dropInputs()
	arena := e.shared.arena
	if arena == nil || bytesOf(arena) < e.program.Arena() {
		arena.Free()
		e.shared.arena = nil
		arena = p.makeArena(e.program.Arena())
	}
	p.Arena, outputs = p.pin(arena), p.makeOutputs(e.program)
	kept := slices.Concat(e.weights, e.keptLabels())
	e.provide(p, kept, e.differentiated)
	e.setLabels(labels)
	for _, i := range kept {
		e.takeArgument(p, i, e.arg(i))
	}
	e.own.packed.lend(p, e.program)
	e.draws = e.program.NewDraws()
	e.program.Forward(&p.Memory, e.draws)
	for i, reads := range e.program.Reads {
		if reads.Backward {
			e.stamps[i] = p.given[i].Stamp()
		}
		if reads.Backward && slices.Contains(e.inputs, i) {
			e.fed[i] = (*tensor.Tensor)(core.Share(p.name, inner(inputs[slices.Index(e.inputs, i)])))
		}
	}
	p.commit()
	e.shared.arena, e.shared.holder = arena, e.program
	return outputs
}

// takeInputs returns the labels among the inputs.
func (e *Executor) takeInputs(p *pass, inputs []*tensor.Tensor) []*tensor.Tensor {
	if n := len(e.inputs); len(inputs) != n && len(inputs) != n+len(e.labels) {
		want := strings.Join(e.names(e.inputs), ", ")
		if e.labels != nil {
			want += ", and then optionally " + strings.Join(e.names(e.labels), ", ")
		}
		fail(p.name, tensor.ErrValue, "got %d inputs, want %s", len(inputs), want)
	}
	labels := inputs[len(e.inputs):]
	for k, t := range labels {
		a := e.arguments[e.labels[k]]
		if got := describe(p.name, a.Called, t); got.Len() != a.Spec.Len() || got.Rank() > 0 && a.Spec.Rank() > 0 && got.Shape[0] != a.Spec.Shape[0] {
			fail(p.name, tensor.ErrShape, "%s has shape %v, want %v", a.Called, got.Shape, a.Spec.Shape)
		}
	}
	p.expect(len(e.arguments))
	for k, i := range e.inputs {
		e.takeArgument(p, i, inputs[k])
	}
	return labels
}

func (e *Executor) takeArgument(p *pass, i int, t *tensor.Tensor) {
	a := e.arguments[i]
	checked := p.check(a.Called, t, a.Spec)
	if e.program.Reads[i].Stored && !checked.IsDense() {
		fail(p.name, tensor.ErrValue, "%s is updated in place, so it cannot be a strided view; Clone it", a.Called)
	}
	p.take(i, checked)
}

// setLabels copies them, since they are small and may be of any dtype.
func (e *Executor) setLabels(labels []*tensor.Tensor) {
	if e.labelled = len(labels) > 0; !e.labelled {
		return
	}
	for _, i := range e.keptLabels() {
		a := e.arguments[i]
		shaped := core.Apply(op.Reshape{Shape: a.Spec.Shape}, inner(labels[slices.Index(e.labels, i)]))
		defer shaped.Free()
		core.Assign("Forward", inner(e.arg(i)), shaped)
		e.markUnmeant(i)
	}
}

// unmeantOf returns where a label's mark is kept.
func (e *Executor) unmeantOf(i int) map[string]core.Stamp {
	if e.arg(i) == e.own.args[e.arguments[i].Called] {
		return e.own.unmeant
	}
	return e.unmeant
}

// markUnmeant has no later batch use a label until the user writes to it.
func (e *Executor) markUnmeant(i int) {
	label := core.Pin("Forward", inner(e.arg(i)))
	defer label.Unpin()
	e.unmeantOf(i)[e.arguments[i].Called] = label.Stamp()
}

func (e *Executor) dropInputs() {
	for _, t := range e.fed {
		t.Free()
	}
	clear(e.fed)
}

// Backward sets the gradients for the last Forward. It takes a gradient for each
// output, or none for ones. A loss such as SoftmaxOutput needs none, so its is nil.
func (e *Executor) Backward(outputGrads ...*tensor.Tensor) {
	defer e.lock("Backward")()
	refuseRecording("Backward")
	switch {
	case !e.training:
		fail("Backward", tensor.ErrGrad, "the executor was bound without symbol.WithGrad")
	case e.shared.holder != e.program:
		fail("Backward", tensor.ErrGrad, "it needs a Forward of its own just before it, with no other pass in its arena between them")
	}
	if e.device.Kind() == pool.KindGPU {
		defer core.CheckLate()()
	}
	p := newPass("Backward", e.device)
	defer p.end()
	e.takeSeeds(p, outputGrads)
	p.Arena = p.pin(e.shared.arena)
	p.expect(len(e.arguments))
	for i, a := range e.arguments {
		if !e.program.Reads[i].Backward {
			continue
		}
		checked := p.check(a.Called, cmp.Or(e.fed[i], e.arg(i)), a.Spec)
		switch changed := checked.Stamp() != e.stamps[i]; {
		case !isLabel(a.Variable) && changed:
			fail(p.name, tensor.ErrGrad, "%s was changed after Forward, and the gradients need it as it was", a.Called)
		case isLabel(a.Variable) && !e.labelled && checked.Stamp() == e.unmeantOf(i)[a.Called]:
			fail(p.name, tensor.ErrValue, "it needs the label %s; pass it to Forward after the inputs, or bind with symbol.AllowMissing() for zeros", a.Called)
		}
		p.take(i, checked)
	}
	for _, i := range e.differentiated {
		a := e.arguments[i]
		p.Gradients = append(p.Gradients, p.check("the gradient of "+a.Called, e.grad(i), a.Spec))
	}
	e.shared.holder = nil
	e.dropInputs()
	e.program.Backward(&p.Memory, e.draws)
	unsetLayer := ""
	for _, i := range slices.Concat(e.inputs, e.differentiated) {
		unsetLayer = cmp.Or(unsetLayer, e.arguments[i].UnsetLayer)
	}
	core.MarkUnset(innerAll(lists.Map(e.differentiated, e.grad)), unsetLayer, "Trace")
}

func (e *Executor) takeSeeds(p *pass, grads []*tensor.Tensor) {
	outputs := e.symbol.Outputs()
	if len(grads) != 0 && len(grads) != len(outputs) {
		fail(p.name, tensor.ErrValue, "got %d gradients, want none, or one for each of %s", len(grads), strings.Join(outputs, ", "))
	}
	p.Seeds = make([]core.Operand, len(outputs))
	empty := slices.ContainsFunc(e.arguments, func(a graph.Argument) bool { return a.Spec.Len() == 0 })
	for i, t := range grads {
		if t != nil && !e.program.Seeded[i] && !empty {
			fail(p.name, tensor.ErrValue, "%s takes no gradient: it is a loss, or depends on nothing that is trained; pass nil", outputs[i])
		} else if t != nil {
			p.Seeds[i] = p.check("the gradient of "+outputs[i], t, e.program.Outputs[i])
		}
	}
}

// Free releases what the executor made, unless another still shares it. It is
// optional, and may be called again or on nil.
func (e *Executor) Free() {
	if e == nil || e.shared == nil {
		return
	}
	e.shared.mu.Lock()
	defer e.shared.mu.Unlock()
	if e.freed {
		return
	}
	e.dropInputs()
	e.program.FreeGraphs()
	owned := slices.Collect(maps.Values(e.local))
	if e.own.users--; e.own.users == 0 {
		for name := range e.own.made {
			owned = append(owned, e.own.args[name])
		}
		owned = slices.AppendSeq(owned, maps.Values(e.own.grads))
		e.own.packed.keep(nil)
	}
	if e.shared.users--; e.shared.users == 0 {
		owned = append(owned, e.shared.arena)
	}
	core.FreeAll(innerAll(owned))
	e.freed, e.own, e.local = true, nil, nil
}
