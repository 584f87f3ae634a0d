package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A write either happens whole or not at all: once its first element is stored
// nothing can fail, and an interrupt waits.

// Assign copies source into target's elements, broadcast and converted. They
// may overlap, and may be on different devices.
func Assign(name string, target, source *Tensor) {
	e, entry := current().enter(nil, nil, []*Tensor{target, source}, true)
	defer entry.leave()
	e.assign(name, target, source)
}

func (e env) assign(name string, target, source *Tensor) {
	e.ctx.Check()
	dst := target.pin(name)
	defer dst.buffer.Release()
	src := source.pin(name)
	defer func() { src.buffer.Release() }()
	checkWritable(name, &dst)
	if !array.BroadcastsTo(src.Shape, dst.Shape) {
		panic(errs.Errorf(name, errs.ErrShape, "cannot write shape %v into shape %v", src.Shape, dst.Shape))
	}

	var temporaries []*Tensor
	defer func() { FreeAll(temporaries) }()
	replaceSource := func(by op.Op) {
		source = e.apply(nil, by, source)
		temporaries = append(temporaries, source)
		src.repin(name, source)
	}
	watched := e.recorder != nil && e.recorder.Watches(name, &dst, []Operand{src})
	if from, to := src.buffer.Device(), dst.buffer.Device(); from != to && (watched || !canCopy(&dst.contents, &src.contents)) {
		replaceSource(op.Transfer{From: from, To: to})
	}
	if src.DType != dst.DType && watched {
		replaceSource(op.Cast{DType: dst.DType})
	}
	if clashes(&dst, &src) {
		replaceSource(op.Clone{})
	}
	if watched {
		replaceSource(op.Expand{Shape: dst.Shape})
	}
	if e.tracer() == nil {
		if dst.stream() == nil {
			src.certify()
		}
		e.admit(&dst, src.doubt())
		Write([]Operand{dst}, func() { copyContents(nil, &dst.contents, &src.contents) })
	}
	if watched {
		e.recorder.RecordWrite(&dst, &src)
	}
	e.markWrite(&dst, []Operand{src})
}

func checkWritable(name string, target *Operand) {
	if target.Repeats() {
		panic(errs.Errorf(name, errs.ErrValue, "cannot write to an expanded view of shape %v, whose positions share elements; Clone it first", target.Shape))
	}
	if id := target.buffer.ID(); id != 0 && id <= callctx.Current().Fence() {
		panic(errs.Errorf(name, errs.ErrValue, "a replica of DataParallel cannot change a tensor (shape %v) that it did not make, since it sees only part of the batch; "+
			"keep running statistics in a BatchNorm layer, or make the change outside the module", target.Shape))
	}
}

// clashes reports whether writing target element by element could change an
// element of source before it is read.
func clashes(target, source *Operand) bool {
	return target.buffer == source.buffer && !target.SameLayout(&source.View) &&
		!op.WindowOf(&target.View).Apart(op.WindowOf(&source.View))
}

// versionsPerWrite is how far a write moves a buffer's version. It moves before
// and after, so that a reader which overlaps the write at all can tell.
const versionsPerWrite = 2

// Write calls store, which writes to the targets.
func Write(targets []Operand, store func()) {
	for i := range targets {
		refuseReal(targets[i].buffer)
		if b := targets[i].buffer; b.Awaited() != 0 {
			computeReaders(b)
		}
	}
	mark := func() {
		for i := range targets {
			targets[i].buffer.MarkWritten()
		}
	}
	mark()
	defer mark()
	for i := range targets {
		beforeChange(targets[i].buffer)
	}
	store()
}

// reuse is called before an op's result takes the place of an input that nothing else holds.
func reuse(b *pool.Buffer) {
	b.MarkReused()
	beforeChange(b)
}

// ApplyInPlace runs an op with one output and stores that in its first input,
// whose shape it must have. The dtype may narrow, but not from float to integer.
func ApplyInPlace(name string, o op.Op, in ...*Tensor) {
	e, entry := current().enter(nil, o, in, true)
	defer entry.leave()
	c := e.begin(o)
	defer c.end()
	c.name = name
	c.prepare(nil, in)
	target, result := c.in[0], c.infer.Out[0]
	checkWritable(name, &target)
	if !slices.Equal(result.Shape, target.Shape) {
		panic(errs.Errorf(name, errs.ErrShape, "the result has shape %v, but the tensor has shape %v", result.Shape, target.Shape))
	}
	if result.DType.Kind() > target.DType.Kind() {
		panic(errs.Errorf(name, errs.ErrDType, "the result is %v, but the tensor is %v", result.DType, target.DType))
	}
	if m, ok := o.(op.Map); ok && e.recorder == nil && m.RoundsTo(target.DType, result.DType) {
		c.infer.Out[0].DType = target.DType
	}
	watched := e.recorder != nil && e.recorder.Watches(name, &target, c.in)
	if !watched && c.canOverwrite(&target) {
		c.recorder = nil
		c.convertInputs()
		c.reserveWorkspace()
		e.admit(&target, doubtOf(c.in))
		Write(c.in[:1], func() { c.launch(nil, c.in[:1]) })
		e.markWrite(&target, c.in)
		return
	}

	// What the gradient saves must outlast the write.
	var saves op.Saved
	for t := range e.tapes() {
		saves |= savedFor(t.ruleOf(o), len(in), func(int) bool { return watched && target.DType.IsFloat() })
	}
	for i := range c.in {
		if saves.HasInput(i) && c.in[i].buffer == target.buffer {
			c.convert(i, op.Clone{})
		}
	}
	c.convertInputs()
	c.produce()
	e.assign(name, in[0], c.made[0])
}

// canOverwrite reports whether the kernel can be given its first input as its output.
func (c *call) canOverwrite(target *Operand) bool {
	o, ok := c.op.(op.Overwriter)
	if !ok || !o.MayOverwrite(c.infer.In) || c.infer.Out[0].DType != target.DType ||
		c.infer.In[0].DType != target.DType || c.infer.NeedsDense(0) && !target.IsDense() {
		return false
	}
	for i := range c.in {
		if clashes(target, &c.in[i]) {
			return false
		}
	}
	return true
}

// followed reports whether the recorder would have to record a write to target.
// A Checkpoint alone does not: it notices the new version, and holds the buffer.
func (c *call) followed(target *Operand) bool {
	inGrad := false
	for t := range c.tapes() {
		if inGrad = true; t.Watches(c.name, target, c.in) {
			return true
		}
	}
	return !inGrad && c.recorder != nil && c.recorder.Watches(c.name, target, c.in)
}

// Writable returns a handle on t for use in Commit. It panics if a write to t would
// be refused, or would have to be recorded.
func Writable(name string, t *Tensor) *Tensor {
	target := t.pin(name)
	defer target.buffer.Release()
	checkWritable(name, &target)
	if Tracing() { // which records the write itself
		return Apply(op.Alias{}, t)
	}
	mustNotBeFollowed(name, &target)
	return target.share()
}

func mustNotBeFollowed(name string, target *Operand) {
	if c := (call{env: current(), name: name}); c.followed(target) {
		panic(errs.Errorf(name, errs.ErrGrad, "cannot change a tensor (shape %v) that %s follows", target.Shape, c.recorder.RecorderName()))
	}
}

// Commit calls f, which makes several writes that cannot fail, as one step: an
// interrupt comes before it or after it.
func Commit(f func()) {
	ctx := callctx.Current()
	ctx.Check()
	ctx, reportNaN := holdNaN(ctx)
	if ctx != nil {
		defer callctx.Bind(ctx.Uninterruptible()).Restore()
	}
	f()
	reportNaN()
}
