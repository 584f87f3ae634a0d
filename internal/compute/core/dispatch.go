package core

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// A Recorder observes what is computed under a call context. Its methods may be
// called from several goroutines at once, and must not keep the slices.
type Recorder interface {
	callctx.Recorder
	// Record is called after each op. Its inputs are those after conversion,
	// which is done by ops that are recorded first.
	Record(o op.Op, in, out []Operand)
	// Watches reports whether the recorder cares that target is about to be
	// written with something computed from in. It panics to forbid the write.
	Watches(name string, target *Operand, in []Operand) bool
	// RecordWrite is called after a watched write. The specs of the two are equal.
	RecordWrite(target, source *Operand)
}

// Apply runs an op with at least one input, and returns its only output.
func Apply(o op.Op, in ...*Tensor) *Tensor { return current().serve(o, in) }

// Create runs an op with no inputs on a device, or on the default one if nil.
func Create(device *pool.Device, o op.Op) *Tensor { return current().apply(device, o) }

// ApplyAll runs an op and returns all of its outputs.
func ApplyAll(o op.Op, in ...*Tensor) []*Tensor {
	e := current()
	first, rest := e.dispatch(nil, o, in, e.half(), false)
	return slices.Insert(rest, 0, first)
}

// ApplyLast is Apply for a caller that has finished with the first input, which is
// freed. If nothing else holds its buffer, the result may take it over.
func ApplyLast(o op.Op, in ...*Tensor) *Tensor {
	e := current()
	return e.applyLast(o, in, e.half())
}

// An env is the call context as dispatch uses it. With more than four words, Go would
// keep it in memory rather than registers, which slows every small op.
type env struct {
	ctx      *callctx.Context
	recorder Recorder
	deferral *deferral // only enter heeds it
}

func current() env {
	ctx := callctx.Current()
	e := env{ctx: ctx}
	switch r := ctx.Recorder().(type) {
	case nil:
	case *deferral:
		if r.open.Load() {
			e.deferral = r
		}
	case Recorder:
		if isOpen(r) {
			e.recorder = r
		}
	}
	return e
}

// A latch is a recorder's lock. It closes for good when the recording is over, since
// a goroutine that was started meanwhile may go on.
type latch struct {
	mu     sync.Mutex
	closed atomic.Bool // set under the lock
}

func (l *latch) isClosed() bool { return l.closed.Load() }

// lock reports false, without the lock, once the latch is closed.
func (l *latch) lock() bool {
	l.mu.Lock()
	if l.isClosed() {
		l.mu.Unlock()
		return false
	}
	return true
}

func (e env) apply(device *pool.Device, o op.Op, in ...*Tensor) *Tensor {
	out, rest := e.dispatch(device, o, in, 0, false)
	return only(o, out, rest)
}

// serve is apply for an op that the caller asked for, and so is subject to Autocast.
func (e env) serve(o op.Op, in []*Tensor) *Tensor {
	out, rest := e.dispatch(nil, o, in, e.half(), false)
	return only(o, out, rest)
}

func only(o op.Op, out *Tensor, rest []*Tensor) *Tensor {
	if rest != nil {
		panic("core: " + o.Name() + " has several outputs; use ApplyAll")
	}
	return out
}

func (e env) applyLast(o op.Op, in []*Tensor, half array.DType) *Tensor {
	defer in[0].Free()
	out, _ := e.dispatch(nil, o, in, half, true)
	return out
}

// dispatch runs an op, and returns its first output and any others. If last, it frees the first input.
func (e env) dispatch(device *pool.Device, o op.Op, in []*Tensor, half array.DType, last bool) (out *Tensor, rest []*Tensor) {
	refuseAdapted(o, in)
	e, entry := e.enter(device, o, in, false)
	defer entry.leave()
	c := e.begin(o)
	defer c.end()
	c.half = half
	c.prepare(device, in)
	if last {
		in[0].Free()
	}
	c.convertInputs()
	if len(in) > 0 && (last || in[0].donatedTo == c.name) && c.canReuseInput(in[0], last) {
		c.reuseInput(last)
	}
	c.produce()
	out, rest = c.made[0], append(rest, c.made[1:]...)
	clear(c.made)
	return out, rest
}

// A call is one op on its way through dispatch. Whatever it has when it ends is
// released. Calls are reused, so that a small op allocates little.
type call struct {
	env
	op     op.Op
	name   string
	half   array.DType // to which Autocast converts, or 0
	device *pool.Device
	infer  op.Inference
	run    op.Run
	at     whereabouts

	in   []Operand // counted
	out  []Operand // counted
	made []*Tensor
	work *pool.Buffer
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (e env) begin(o op.Op) *call {
	e.ctx.Check()
	c := calls.Get().(*call)
	c.env, c.op, c.name = e, o, o.Name()
	return c
}

func (c *call) end() {
	for i := range c.in {
		c.in[i].buffer.Release()
	}
	for i := range c.out {
		c.out[i].buffer.Release()
	}
	FreeAll(c.made)
	if c.work != nil {
		c.work.Release()
	}
	c.in, c.out, c.made = lists.Emptied(c.in), lists.Emptied(c.out), lists.Emptied(c.made)
	c.run = op.Run{In: lists.Emptied(c.run.In), Out: lists.Emptied(c.run.Out)}
	c.env, c.op, c.work, c.half, c.at = env{}, nil, nil, 0, whereabouts{}
	calls.Put(c)
}

// prepare pins the inputs and applies the shape rule.
func (c *call) prepare(device *pool.Device, in []*Tensor) {
	c.device, c.infer.In = device, c.infer.In[:0]
	for i, t := range in {
		c.in = append(c.in, t.pin(c.name))
		c.infer.In = append(c.infer.In, c.in[i].Spec)
		if i == 0 {
			c.device = c.in[0].buffer.Device()
		}
		c.checkDevice(&c.in[i])
	}
	if c.at = whereaboutsOf(c.in); c.device == nil {
		c.device = pool.Default()
	}
	if c.half != 0 {
		op.Autocast(c.op, c.half, c.infer.In)
	}
	c.infer.Infer(c.op)
}

func (c *call) checkDevice(o *Operand) {
	if other := o.buffer.Device(); other != c.device {
		panic(errs.Errorf(c.name, errs.ErrDevice, "the tensors are on %v and %v; move one with To", c.device, other))
	}
}

func (c *call) convertInputs() {
	for i := range c.in {
		if dtype := c.infer.In[i].DType; dtype != c.in[i].DType {
			c.shareCast(i, op.Cast{DType: dtype})
		} else if c.infer.NeedsDense(i) && !c.in[i].IsDense() {
			c.convert(i, op.Clone{})
		}
	}
}

// convert replaces an input by the result of an op on it.
func (c *call) convert(i int, by op.Op) {
	sub := c.begin(by)
	defer sub.end()
	sub.name, sub.device, sub.at = c.name, c.device, c.at
	c.in[i].buffer.Retain()
	sub.in, sub.infer.In = append(sub.in, c.in[i]), append(sub.infer.In[:0], c.in[i].Spec)
	sub.infer.Infer(by)
	sub.produce()
	c.in[i].repin(c.name, sub.made[0])
}

// canReuseInput reports whether the result can take over the buffer of the first input,
// t, which was freed or else donated: nothing but the op can see it.
func (c *call) canReuseInput(t *Tensor, freed bool) bool {
	_, elementwise := c.op.(op.Map)
	in, counts := &c.in[0], int64(1)
	if in.tensor != t || !freed && !elementwise {
		return false
	}
	for i := range c.in {
		if elementwise && c.in[i].tensor == t && (i > 0 || !freed) { // each pin, and a donor's own
			counts++
		}
	}
	if in.buffer.Counts() != counts || !in.isWhole() || !slices.Equal(in.Shape, c.infer.Out[0].Shape) || !c.canOverwrite(in) {
		return false
	}
	return !needsFirst(c.recorder, c.op, c.in)
}

// reuseInput makes the first input's buffer the output. Nobody can tell a donor from a
// fresh handle, so that serves again too.
func (c *call) reuseInput(freed bool) {
	in := &c.in[0]
	reuse(in.buffer)
	if in.buffer.Retain(); freed {
		c.add(in.contents)
	} else {
		in.tensor.donatedTo, c.made, c.out = "", append(c.made, in.tensor), append(c.out, Operand{in.contents, in.serial, in.buffer.Version(), in.tensor})
	}
}

// produce makes the outputs, unless there is one, fills them and tells the recorder.
func (c *call) produce() {
	viewer, isView := c.op.(op.Viewer)
	if isView {
		c.view(viewer)
	} else if c.tracer() != nil {
		c.addHollow()
	} else if transfer, ok := c.op.(op.Transfer); ok {
		c.allocateOutputs(transfer.To)
		if c.out[0].stream() == nil {
			c.in[0].certify()
		}
		c.out[0].setDoubt(doubtOf(c.in))
		c.transfer()
	} else if c.allocateOutputs(c.device); c.device.Kind() == pool.KindCPU {
		c.reserveWorkspace()
		c.launch(c.ctx, c.out)
	} else {
		doubts := DoubtsOf(c.ctx, c.in)
		c.reserveWorkspace()
		c.run.Late = doubts.Late
		c.launch(c.ctx, c.out)
		doubts.Pass(c.out...)
	}
	for i := 0; i < len(c.out) && !isView; i++ {
		c.out[i].buffer.Made = pool.Whereabouts(c.at)
	}
	if c.recorder != nil {
		c.recorder.Record(c.op, c.in, c.out)
	}
	if !isView {
		c.derive(c.out, c.in)
	}
}

func (c *call) allocateOutputs(device *pool.Device) {
	for _, spec := range c.infer.Out[len(c.out):] {
		c.add(c.at.allocate(c.ctx, c.name, device, spec, c.denseStrides(spec.Shape)))
	}
}

func (c *call) add(out contents) {
	version := out.buffer.Version()
	t := out.share()
	c.made, c.out = append(c.made, t), append(c.out, Operand{out, t.handle.Serial(), version, t})
}

func (c *call) view(viewer op.Viewer) {
	spec := c.infer.Out[0]
	strides, offset, ok := viewer.View(c.in[0].View, spec.Shape)
	if !ok {
		c.convert(0, op.Clone{})
		strides, offset, _ = viewer.View(c.in[0].View, spec.Shape)
	}
	if spec.Len() == 0 {
		offset = 0 // it could lie beyond the buffer
	}
	in := &c.in[0]
	family := in.family
	if _, detached := viewer.(op.Detach); detached {
		family = lastFamily.Add(1)
	}
	in.buffer.Retain()
	c.add(contents{array.View{Spec: spec, Strides: strides, Offset: offset, Base: in.Base}, in.buffer, family})
}

// denseStrides borrows an input's strides where it can, to save an allocation.
func (c *call) denseStrides(shape []int) []int {
	if len(c.in) > 0 && array.AreDenseStrides(c.in[0].Strides, shape) {
		return c.in[0].Strides
	}
	return array.DenseStrides(shape)
}

// allocate returns fresh dense contents, with one count.
func allocate(ctx *callctx.Context, name string, device *pool.Device, spec array.Spec, strides []int) contents {
	return whereabouts{}.allocate(ctx, name, device, spec, strides)
}

func (at whereabouts) allocate(ctx *callctx.Context, name string, device *pool.Device, spec array.Spec, strides []int) contents {
	buffer, err := device.Alloc(spec.Bytes(), ctx.Site())
	if err != nil {
		panic(at.explain(outOfMemory(err, name, append([]int{}, spec.Shape...))))
	}
	return contents{View: array.View{Spec: spec, Strides: strides, Base: buffer.Data()}, buffer: buffer}
}

func outOfMemory(err *pool.OutOfMemoryError, name string, shape []int) *storage.OutOfMemoryError {
	err.Op, err.Shape = name, shape
	return (*storage.OutOfMemoryError)(err)
}

func (c *call) hasWork() bool {
	return slices.ContainsFunc(c.infer.Out, func(s array.Spec) bool { return s.Len() > 0 })
}

func (c *call) reserveWorkspace() {
	if !c.hasWork() {
		return
	}
	if bytes := op.WorkspaceOf(c.op, c.device.Kind(), c.infer.In, c.infer.Out); bytes != 0 {
		if bytes < 0 || bytes > pool.MaxBuffer {
			panic(errs.Errorf(c.name, errs.ErrShape, "the inputs are too large: the size of the workspace overflows"))
		}
		var err *pool.OutOfMemoryError
		if c.work, err = c.device.Alloc(bytes, c.ctx.Site()); err != nil {
			panic(c.at.explain(outOfMemory(err, c.name, nil)))
		}
		c.work.HasWorkspace(bytes)
		c.run.SetWork(c.work.Data(), bytes)
	}
}

// launch runs the device's kernel, which ctx may interrupt.
func (c *call) launch(ctx *callctx.Context, out []Operand) {
	op.CheckKernel(c.name, c.op, c.device.Kind())
	if !c.hasWork() {
		return
	}
	if c.device.Modelled() {
		CountStep(c.name, c.in, out)
		return
	}
	c.run.Ctx, c.run.Stream = ctx, op.StreamOf(c.device)
	for i := range c.in {
		c.run.In = append(c.run.In, c.in[i].View)
	}
	for i := range out {
		c.run.Out = append(c.run.Out, out[i].View)
	}
	if c.run.Stream != nil {
		c.vet(out)
	}
	if d := detectorOf(c.ctx); d != nil {
		c.launchDetecting(d, out)
	} else {
		Launch(c.ctx, c.device, &c.run, c.op)
	}
}

// vet is for a GPU. See op.Vetter.
func (c *call) vet(out []Operand) {
	if v, ok := c.op.(op.Vetter); ok && v.Vetted() >= 0 {
		in := &c.in[v.Vetted()]
		in.Vet(v, in.View)
	}
	for i := range out { // a result that takes an input's place keeps its version
		out[i].buffer.Vetted.Store(0)
	}
}
