package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// ApplyLast is Apply for a caller that has finished with the first input, which is
// freed. If nothing else holds its buffer, the result may take it over.
func ApplyLast(o op.Op, in ...*Tensor) *Tensor {
	e, entry := current().enter(nil, o, in, false)
	defer entry.leave()
	return e.applyLast(o, in)
}

func (e env) applyLast(o op.Op, in []*Tensor) *Tensor {
	defer in[0].Free()
	c := e.begin(o)
	defer c.end()
	c.prepare(nil, in)
	in[0].Free()
	spent := &c.in[0]
	alone := spent.buffer.Counts() == 1 && spent.IsDense() && spent.Bytes() == spent.buffer.Size()
	if alone && slices.Equal(c.infer.Out[0].Shape, spent.Shape) && c.canOverwrite(spent) && c.recorderLetsGo() {
		c.convertInputs()
		c.reserveWorkspace()
		c.launch(c.ctx, c.in[:1])
		spent.buffer.Retain()
		c.add(spent.contents)
		if c.recorder != nil {
			c.recorder.Record(c.op, c.in, c.out)
		}
		c.derive(c.out, c.in)
	} else {
		c.convertInputs()
		c.produce()
	}
	result := c.made[0]
	c.made[0] = nil
	return result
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

// IsDense reports whether t's elements are consecutive and in row-major order.
func (t *Tensor) IsDense() bool {
	c := t.now.Load()
	return c != nil && c.IsDense()
}

// A Kin is shared by views that Grad treats as the same elements.
type Kin struct{ buffer, family uint64 }

// Kin returns t's, and whether t has each element of its buffer exactly once.
func (t *Tensor) Kin(name string) (kin Kin, whole bool) {
	o := t.pin(name)
	defer o.buffer.Release()
	return o.kin(), o.Bytes() == o.buffer.Size() && !o.Repeats()
}

// CloneTogether copies the one buffer that the tensors share, and returns the same
// views of the copy.
func CloneTogether(name string, tensors []*Tensor) []*Tensor {
	views := make([]contents, len(tensors))
	for i, t := range tensors {
		o := t.pin(name)
		defer o.buffer.Release()
		views[i] = o.contents
	}
	whole := views[0].whole().share()
	defer whole.Free()
	clone := env{ctx: callctx.Current()}.apply(nil, op.Clone{}, whole)
	defer clone.Free()
	clones := make([]*Tensor, len(views))
	for i, view := range views {
		clones[i] = view.over(clone)
	}
	return clones
}

// whole returns all of c's buffer, as a vector.
func (c contents) whole() contents {
	c.Shape, c.Strides, c.Offset = []int{int(c.buffer.Size()) / c.DType.Size()}, []int{1}, 0
	return c
}

// over returns a handle with c's layout on a copy of its whole buffer.
func (c contents) over(whole *Tensor) *Tensor {
	view := *whole.contents()
	view.Shape, view.Strides, view.Offset, view.family = c.Shape, c.Strides, c.Offset, c.family
	return view.share()
}

// Commit calls f, which makes several writes that cannot fail, as one step: an
// interrupt comes before it or after it.
func Commit(f func()) {
	ctx := callctx.Current()
	ctx.Check()
	if ctx != nil {
		defer callctx.Bind(ctx.Uninterruptible()).Restore()
	}
	f()
}

// Convert gives each tensor the device and dtype that want returns for it, keeping
// its handle. Those that shared a buffer still do. If it panics, none has changed.
func Convert(name string, tensors []*Tensor, want func(Info) (*pool.Device, array.DType)) {
	sharers := map[uint64]int{}
	for _, t := range tensors {
		sharers[t.MustInfo(name).BufferID]++
	}
	results, wholes := make([]*Tensor, len(tensors)), map[uint64]*Tensor{}
	defer func() {
		FreeAll(results)
		for _, whole := range wholes {
			whole.Free()
		}
	}()
	for i, t := range tensors {
		info := t.MustInfo(name)
		device, dtype := want(info)
		if device == info.Device && dtype == info.DType {
			continue
		}
		old := t.pin(name)
		defer old.buffer.Release()
		mustNotBeFollowed(name, &old)
		if sharers[info.BufferID] == 1 {
			results[i] = converted(old.contents, device, dtype)
			continue
		}
		if wholes[info.BufferID] == nil {
			wholes[info.BufferID] = converted(old.whole(), device, dtype)
		}
		results[i] = old.over(wholes[info.BufferID])
	}
	for i, t := range tensors {
		if results[i] != nil {
			Replace(name, t, results[i])
		}
	}
}

func converted(c contents, device *pool.Device, dtype array.DType) *Tensor {
	e, source := env{ctx: callctx.Current()}, c.share()
	defer source.Free()
	if dtype != c.DType {
		source = e.apply(nil, op.Cast{DType: dtype}, source)
		defer source.Free()
	}
	if from := c.buffer.Device(); from != device {
		return e.apply(nil, op.Transfer{From: from, To: device}, source)
	}
	return source.contents().share()
}
