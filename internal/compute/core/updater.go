package core

import (
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// An Updater changes many tensors in place, as an optimiser's step does. On a GPU the changes
// share a few launches, and do not wait for the caller's late checks: if one of those fails,
// none of them happens. They have no gradient.
//
//	u := NewUpdater(tensors...)
//	defer u.End()
//	Commit(func() { u.Update(...); u.Flush() })
type Updater struct {
	gate   cuda.Gate
	batch  cuda.Batch
	stream *cuda.Stream // of the batch

	written, read []Operand                // counted, until the batch is launched
	touched       map[*pool.Buffer][]touch // by those
}

type touch struct {
	window op.Window
	writes bool
}

// NewUpdater takes the tensors that are to be read or changed, other than any that only
// updaters write. Some may be nil. It panics if one of them is known to be bad, or has to
// wait to find out, or if the caller has a late error to learn of.
func NewUpdater(tensors ...[]*Tensor) *Updater {
	u := new(Updater)
	if cuda.LateChecks() == 0 || callctx.Dry() != nil {
		return u
	}
	var all []*contents
	for _, t := range slices.Concat(tensors...) {
		if c := t.peek(); c != nil {
			all = append(all, c)
		}
	}
	if !anyOnGPU(slices.Concat(tensors...)) {
		return u
	}
	s := all[0].stream()
	if !canBatch() || slices.ContainsFunc(all, func(c *contents) bool { return c.stream() != s || !c.IsDense() }) {
		SettleOwn()
	} else {
		u.gate = gateOn(s)
	}
	made := false
	defer func() {
		if !made {
			u.End()
		}
	}()
	for _, c := range all {
		if d := c.doubt(); d != nil && !u.gate.Check.Covers(d) {
			await(d)
		}
	}
	made = true
	return u
}

// gateOn returns a gate on the caller's late checks on s. It waits for those on other GPUs, which s's kernels cannot see.
func gateOn(s *cuda.Stream) cuda.Gate {
	for _, other := range cuda.WatchedStreams() {
		if other != s {
			settle(other, cuda.Claim{Reader: reader()})
		}
	}
	if !s.Watched() {
		return cuda.Gate{}
	}
	return s.Hold(reader())
}

// canBatch reports false if something must see each op.
func canBatch() bool { return !Tracing() && !Detecting() }

// End drops whatever was not flushed.
func (u *Updater) End() {
	u.release()
	u.gate.Release()
	u.gate = cuda.Gate{}
}

func (u *Updater) release() {
	for _, o := range slices.Concat(u.written, u.read) {
		o.buffer.Release()
	}
	u.written, u.read, u.batch = u.written[:0], u.read[:0], cuda.Batch{}
	clear(u.touched)
}

// Flush queues the changes so far.
func (u *Updater) Flush() {
	if len(u.written) == 0 {
		return
	}
	defer u.release()
	// Write may run ops of its own, which must not fall within a profile's timing of this one.
	Write(u.written, func() {
		launch := func() { u.batch.Launch(u.stream, u.gate) }
		if u.written[0].modelled() {
			CountStep("Update", u.read, u.written)
		} else if p := profile.Of(callctx.Current()); p != nil {
			moved := lists.Sum(slices.Concat(u.written, u.written, u.read), func(o Operand) int64 { return o.Bytes() })
			p.Time(callctx.Current(), profile.Op{Name: "Update", Device: u.written[0].Device(), Moved: moved}, launch)
		} else {
			launch()
		}
	})
}

// enlist is for before an update is added to the batch. It writes so many of the operands.
func (u *Updater) enlist(operands []Operand, targets int) {
	stream := operands[0].stream()
	for i := range operands {
		o := &operands[i]
		earlier := u.touched[o.buffer]
		if stream != u.stream || slices.ContainsFunc(earlier, func(t touch) bool { return (t.writes || i < targets) && !t.window.Apart(op.WindowOf(&o.View)) }) {
			u.Flush()
		}
	}
	if u.stream = stream; u.touched == nil {
		u.touched = map[*pool.Buffer][]touch{}
	}
	for i := range operands {
		o := &operands[i]
		o.buffer.Retain()
		u.touched[o.buffer] = append(u.touched[o.buffer], touch{op.WindowOf(&o.View), i < targets})
	}
	u.written, u.read = append(u.written, operands[:targets]...), append(u.read, operands[targets:]...)
}

// batched calls add with the views of a target and its source, and reports true, if they suit a batch.
func (u *Updater) batched(name string, target, source *Tensor, suits func(to, from *array.View) bool, add func(to, from array.View)) bool {
	if !anyOnGPU([]*Tensor{target}) || !canBatch() {
		return false
	}
	to := target.pin(name)
	defer to.buffer.Release()
	from := source.pin(name)
	defer from.buffer.Release()
	if to.Device() != from.Device() || clashes(&to, &from) || !suits(&to.View, &from.View) || (&call{env: current(), name: name}).followed(&to) {
		u.Flush()
		return false
	}
	checkWritable(name, &to)
	u.enlist([]Operand{to, from}, 1)
	add(to.View, from.View)
	current().markWrite(&to, []Operand{from})
	return true
}

func denseFloats(to, from *array.View) bool { return to.DType.IsFloat() && cuda.Batches(to, from) }

// inPlace applies f to t and some numbers.
func (u *Updater) inPlace(name string, t *Tensor, add func(v, _ array.View), f *op.Func, numbers ...float64) {
	if !u.batched(name, t, t, denseFloats, add) {
		m := op.Map{Func: f}
		copy(m.Constants[1:], lists.Map(numbers, array.FloatScalar))
		ApplyInPlace(name, m, t)
	}
}

// Scale multiplies floats by a number.
func (u *Updater) Scale(name string, t *Tensor, factor float64) {
	u.inPlace(name, t, func(v, _ array.View) { u.batch.Scale(v, v, factor) }, op.Mul, factor)
}

// Divide divides floats by a number.
func (u *Updater) Divide(name string, t *Tensor, divisor float64) {
	u.inPlace(name, t, func(v, _ array.View) { u.batch.Divide(v, divisor) }, op.Div, divisor)
}

// Clamp limits floats.
func (u *Updater) Clamp(name string, t *Tensor, low, high float64) {
	u.inPlace(name, t, func(v, _ array.View) { u.batch.Clamp(v, low, high) }, op.Clamp, low, high)
}

// Zero clears floats.
func (u *Updater) Zero(name string, t *Tensor) {
	if !u.batched(name, t, t, denseFloats, func(v, _ array.View) { u.batch.Zero(v) }) {
		info := t.MustInfo(name)
		zero := Create(info.Device, op.Full{Spec: array.Spec{DType: info.DType}, Value: array.IntScalar(0)})
		defer zero.Free()
		Assign(name, t, zero)
	}
}

// Assign is [Assign]. Unless the two suit a batch, it is behind no gate.
func (u *Updater) Assign(name string, target, source *Tensor) {
	if !u.batched(name, target, source, cuda.Batches, u.batch.Copy) {
		Assign(name, target, source)
	}
}

// Negated returns a dense tensor that has t's floats with the other sign, for a later update by u.
func (u *Updater) Negated(name string, t *Tensor) *Tensor {
	if info := t.MustInfo(name); info.Device.Kind() != pool.KindGPU || !t.IsDense() || !canBatch() {
		return Apply(op.Neg.Op(), t)
	}
	negated, done := Empty(name, t.MustInfo(name).Device, t.Spec()), false
	defer func() {
		if !done {
			negated.Free()
		}
	}()
	done = u.batched(name, negated, t, denseFloats, func(to, from array.View) { u.batch.Scale(to, from, -1) })
	return negated
}

// A Copy is from a view of a planned pass's memory to one of Target's.
type Copy struct {
	Target   Operand
	To, From array.View
}

// Store makes all of the copies that end a planned pass or, if it met bad data, none.
func Store(copies []Copy, of Doubts) {
	var u Updater
	defer u.End()
	stream, doubt := copies[0].Target.stream(), of.joint()
	batches := stream != nil
	if batches {
		written := lists.Set(lists.Map(copies, func(c Copy) unsafe.Pointer { return c.To.Base }))
		batches = !slices.ContainsFunc(copies, func(c Copy) bool { return written[c.From.Base] || !cuda.Batches(&c.To, &c.From) })
	}
	if batches {
		u.gate = gateOn(stream)
	} else if stream != nil {
		SettleOwn()
	}
	if doubt != nil && !u.gate.Check.Covers(doubt) {
		await(doubt)
	}
	if !batches {
		run := op.Run{Stream: stream}
		Write(lists.Map(copies, func(c Copy) Operand { return c.Target }), func() {
			for _, c := range copies {
				run.Copy(c.To, c.From)
			}
		})
		return
	}
	for _, c := range copies {
		u.enlist([]Operand{c.Target}, 1)
		u.batch.Copy(c.To, c.From)
	}
	u.Flush()
}

// Update runs an op whose outputs are stored straight into its first inputs, one
// for one, as a fused optimiser step needs. Its kernel must allow that, for any
// layout that its rule accepts, and must not fail. It has no gradient, so it is
// an error on what a Grad follows.
func Update(o op.Op, in ...*Tensor) {
	u := NewUpdater(in)
	defer u.End()
	u.Update(nil, o, in...)
	u.Flush()
}

// UpdateWorkspace returns the bytes of workspace that Update would take.
func UpdateWorkspace(o op.Op, in ...*Tensor) int64 {
	c := current().begin(o)
	defer c.end()
	c.prepare(nil, in)
	return op.WorkspaceOf(o, c.device.Kind(), c.infer.In, c.infer.Out)
}

// Update is [Update] for a caller that cannot fail. Unless it is nil, work is on the
// inputs' device and has the bytes that UpdateWorkspace gave, or more.
func (u *Updater) Update(work *Tensor, o op.Op, in ...*Tensor) {
	c := current().begin(o)
	defer c.end()
	c.prepare(nil, in)
	targets := len(c.infer.Out)
	if t := c.tracer(); t != nil {
		t.recordUpdate(o, c.in, targets)
		return
	}
	for i, spec := range c.infer.Out {
		target := &c.in[i]
		checkWritable(c.name, target)
		if spec.DType != target.DType || c.infer.In[i].DType != target.DType || !slices.Equal(spec.Shape, target.Shape) {
			panic(errs.Errorf(c.name, errs.ErrShape, "cannot store %v of shape %v in %v of shape %v", spec.DType, spec.Shape, target.DType, target.Shape))
		}
		if c.followed(target) {
			panic(errs.Errorf(c.name, errs.ErrGrad, "it has no gradient, so it cannot be used on what %s follows", c.recorder.RecorderName()))
		}
	}
	c.recorder = nil
	if slices.ContainsFunc(c.in, func(o Operand) bool { return !o.IsDense() }) || !slices.EqualFunc(c.in, c.infer.In, hasDType) {
		u.Flush() // a conversion reads at once
	}

	// A target that the kernel cannot write directly is updated through a copy.
	originals := append(make([]Operand, 0, 4), c.in[:targets]...) // on the stack
	for i := range originals {
		originals[i].buffer.Retain()
		defer originals[i].buffer.Release()
	}
	for i := targets; i < len(c.in); i++ {
		if slices.ContainsFunc(originals, func(target Operand) bool { return clashes(&target, &c.in[i]) }) {
			u.Flush()
			c.convert(i, op.Clone{})
		}
	}
	c.convertInputs()
	if batcher, ok := o.(op.Batcher); ok && c.device.Kind() == pool.KindGPU && canBatch() {
		u.enlist(c.in, targets)
		batcher.Batch(&u.batch, lists.Map(c.in, func(o Operand) array.View { return o.View }))
		for i, original := range originals {
			if original.buffer != c.in[i].buffer {
				u.Flush()
				Write(originals[i:i+1], func() { copyContents(nil, &original.contents, &c.in[i].contents) })
			}
		}
		return
	}
	if work == nil {
		c.reserveWorkspace()
	} else {
		c.work = work.pin(c.name).buffer
		c.run.SetWork(c.work.Data(), c.work.Size())
	}
	Write(originals, func() {
		c.launch(nil, c.in[:targets])
		for i, original := range originals {
			if original.buffer != c.in[i].buffer {
				copyContents(nil, &original.contents, &c.in[i].contents)
			}
		}
	})
}

func hasDType(o Operand, s array.Spec) bool { return o.DType == s.DType }

// Undos put back what a caller keeps on the host, such as a count of steps, if its updates turn out not to have
// happened. The caller's lock guards them. The zero value has none.
type Undos struct{ list []undo }

type undo struct {
	check *cuda.Check
	do    func()
}

// mostUndos bounds the steps that may be in doubt, for a caller that never waits.
const mostUndos = 1024

// Add is for when u's updates are committed.
func (s *Undos) Add(u *Updater, do func()) {
	if u.gate.Check != nil {
		s.list = append(s.list, undo{u.gate.Check, do})
	}
}

// Resolve undoes what has failed, and panics with its error if nobody has had that. It waits for
// any doubt that does not also hold u's updates back, and for all if u is nil.
func (s *Undos) Resolve(u *Updater) {
	if len(s.list) == 0 {
		return
	}
	last := s.list[len(s.list)-1].check
	if u != nil && u.gate.Check.Covers(last) && len(s.list) < mostUndos {
		return // they share one watch, and u's steps would be undone first
	}
	failed := last.Await(func() uint64 { return 0 }) != nil
	if s.Known(); failed && last.Unheard() {
		await(last)
	}
}

// Known undoes what is known to have failed, and forgets what has passed.
func (s *Undos) Known() {
	if len(s.list) == 0 || !s.list[len(s.list)-1].check.Passed() && !s.list[len(s.list)-1].check.Failed() {
		return
	}
	for _, undo := range slices.Backward(s.list) {
		if undo.check.Failed() {
			undo.do()
		}
	}
	s.list = nil
}

// Norms returns the Euclidean norm of each tensor, with one wait, or nil unless they are dense
// halves or Float32 on one GPU. Only an infinity or NaN among its elements makes one not finite.
func Norms(name string, tensors []*Tensor) []float64 {
	if len(tensors) == 0 || !canBatch() {
		return nil
	}
	device := tensors[0].MustInfo(name).Device
	if device.Kind() != pool.KindGPU || slices.ContainsFunc(tensors, func(t *Tensor) bool {
		info := t.MustInfo(name)
		return info.Device != device || info.DType.Computed() != array.Float32 || !t.IsDense()
	}) {
		return nil
	}
	var all *Tensor
	Unrecorded(func() { all = current().apply(nil, lengths{name}, tensors...) })
	defer all.Free()
	return ToSlice[float64](name, all, array.Float64)
}

// lengths is the op of Norms.
type lengths struct{ name string }

func (o lengths) Name() string                        { return o.name }
func (lengths) Infer(s *op.Inference)                 { s.Result(array.Float64, []int{len(s.In)}) }
func (lengths) TakesHalves(pool.Kind) bool            { return true }
func (lengths) GPUWorkspace(in, _ []array.Spec) int64 { return cuda.LengthsWorkspace(in) }
func (lengths) GPU(r *op.Run)                         { cuda.Lengths(r.Stream, r.Out[0], r.In, r.GPUWork) }
