package core

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A Refiller writes streams into tensors that exist, with no copy of any. Unlike
// other writes, one of these can fail half way. The caller then calls Spoil.
type Refiller struct {
	Name    string
	host    []byte
	staging map[*pool.Device]*Tensor // on a GPU, for a target that is not dense
	targets []*Tensor
}

// Target returns the handle, which r frees, by which to fill t or, if reversed, t with its
// axes in the opposite order. It panics for whatever would keep Fill from writing.
func (r *Refiller) Target(t *Tensor, reversed bool) *Tensor {
	refuseUnderTrace(r.Name, "a tensor cannot be loaded")
	o := t.hold(r.Name)
	defer o.buffer.Release()
	checkWritable(r.Name, &o)
	mustNotBeFollowed(r.Name, &o)
	if reversed {
		o.Shape, o.Strides = slices.Clone(o.Shape), slices.Clone(o.Strides)
		slices.Reverse(o.Shape)
		slices.Reverse(o.Strides)
	}
	if device := o.Device(); device.Kind() == pool.KindGPU && !o.IsDense() && r.staging[device] == nil {
		if r.staging == nil {
			r.staging = map[*pool.Device]*Tensor{}
		}
		r.staging[device] = Empty(r.Name, device, array.Spec{DType: array.Uint8, Shape: []int{chunkBytes}})
	}
	r.targets = append(r.targets, o.share())
	return r.targets[len(r.targets)-1]
}

// Free releases the targets and the staging buffers.
func (r *Refiller) Free() {
	FreeAll(r.targets)
	for _, t := range r.staging {
		t.Free()
	}
}

// Fill calls fill as Produce does, for the elements of a target, or of a blank like one.
func (r *Refiller) Fill(target *Tensor, fill func(chunk []byte) error) (err error) {
	dst := target.hold(r.Name)
	defer dst.buffer.Release()
	Write([]Operand{dst}, func() {
		if dst.modelled() {
			return
		}
		for _, piece := range dst.Pieces(chunkBytes / dst.DType.Size()) {
			callctx.Current().Check()
			if err = r.fillPiece(&dst, piece, fill); err != nil {
				return
			}
		}
	})
	if err == nil && dst.Bytes() == dst.buffer.Size() {
		dst.setDoubt(nil)
	}
	current().markWrite(&dst, nil)
	return err
}

func (r *Refiller) fillPiece(dst *Operand, piece array.View, fill func(chunk []byte) error) error {
	stream := dst.stream()
	direct := stream == nil && piece.IsDense()
	var chunk []byte
	if direct {
		chunk = hostBytes(piece.Pointer(0), piece.Bytes())
	} else {
		if len(r.host) < int(piece.Bytes()) {
			r.host = alignedBytes(int(piece.Bytes()))
		}
		chunk = r.host[:piece.Bytes()]
	}
	if err := fill(chunk); err != nil {
		return err
	}
	normalizeBools(piece.DType, chunk)
	run := op.Run{Stream: stream}
	switch {
	case direct:
	case stream == nil:
		run.Copy(piece, array.ViewOf(chunk, piece.Spec))
	case piece.IsDense():
		stream.Upload(cuda.Addr(&piece), chunk)
	default:
		staging := r.staging[dst.Device()].pin(r.Name)
		defer staging.buffer.Release()
		staged := array.View{Spec: piece.Spec, Strides: array.DenseStrides(piece.Shape), Base: staging.Base}
		stream.Upload(cuda.Addr(&staged), chunk)
		run.Copy(piece, staged)
	}
	return nil
}

// Blanks returns the same views as the tensors are of the buffer that they share, but of
// a new one, whose elements are undefined.
func Blanks(name string, tensors []*Tensor) []*Tensor {
	views := make([]contents, len(tensors))
	for i, t := range tensors {
		o := t.hold(name)
		defer o.buffer.Release()
		views[i] = o.contents
	}
	blank := Empty(name, views[0].buffer.Device(), views[0].whole().Spec)
	defer blank.Free()
	return lists.Map(views, func(view contents) *Tensor { return view.over(blank) })
}

// MayOverlap reports whether two tensors could have an element in common.
func MayOverlap(a, b *Tensor) bool {
	x, y := a.now.Load(), b.now.Load()
	return x != nil && y != nil && x.buffer == y.buffer && !op.WindowOf(&x.View).Apart(op.WindowOf(&y.View))
}

// Spoil makes every use of t's buffer, but for a Refiller's, an error that gives the
// reason. An empty reason makes it usable again.
func (t *Tensor) Spoil(reason string) {
	if c := t.now.Load(); c != nil && (reason != "" || c.marks() != nil) {
		c.changeMarks(func(m *marks) { m.spoiled = reason })
	}
}
