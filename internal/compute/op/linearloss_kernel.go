package op

import (
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A head is one run of a LinearCrossEntropy or of its gradient, by other kernels, on any
// device. It makes the logits of a chunk of rows, turns them into their gradient in place,
// and multiplies that out before it goes on. So a loss with its gradients takes three products.
type head struct {
	LinearCrossEntropy
	kind                 pool.Kind
	dtype                array.DType
	rows, width, classes int
	rank                 int  // of the adapter, or 0
	chunk, block         int  // the most rows and classes in a product
	converts             bool // the weight, a block at a time

	r     *Run
	parts [headParts]unsafe.Pointer
	work  []byte // of the kernels that it calls
}

// The parts of a head's workspace.
const (
	logitsPart  = iota
	factorsPart // the gradient of each of a chunk's losses
	lossesPart  // that are to be summed
	weightPart  // a converted block
	productPart // on a GPU, whose products neither add to a result nor leave gaps in it
	headParts
)

// chunkRows is enough that a chunk's products take much longer than reading the weight.
const chunkRows = 128

// evenStep returns the length of as few parts of n as are no longer than most.
func evenStep(n, most int) int {
	parts := max(1, (n+most-1)/most)
	return max(1, (n+parts-1)/parts)
}

func newHead(o LinearCrossEntropy, kind pool.Kind, in []array.Spec) *head {
	h := &head{LinearCrossEntropy: o, kind: kind, dtype: in[1].DType, rows: in[0].Len(), classes: in[2].Shape[0], width: in[2].Shape[1]}
	if o.Adapted {
		h.rank = in[o.low()+1].Shape[1]
	}
	h.chunk, h.block = evenStep(h.rows, max(chunkRows, PieceLen[kind]/h.classes)), h.classes
	if h.converts = in[2].DType != h.dtype; h.converts || kind == pool.KindGPU {
		h.block = evenStep(h.classes, max(1, 4*PieceLen[kind]/max(h.width, h.chunk)))
	}
	return h
}

func (h *head) spec(shape ...int) array.Spec { return array.Spec{DType: h.dtype, Shape: shape} }

func (h *head) partBytes() (bytes [headParts]int64) {
	elements := [headParts]int{logitsPart: h.chunk * h.classes, factorsPart: h.chunk}
	if h.Summed {
		elements[lossesPart] = h.rows
	}
	if h.converts {
		elements[weightPart] = h.block * h.width
	}
	if h.kind == pool.KindGPU {
		elements[productPart] = max(h.chunk*h.block, max(h.chunk, h.block)*max(h.width, h.rank))
	}
	for part, n := range elements {
		bytes[part] = (h.spec(n).Bytes() + 63) &^ 63
	}
	return bytes
}

func (h *head) workspace() int64 {
	bytes := WorkspaceOf(Reduce{Kind: Sum}, h.kind, []array.Spec{h.spec(h.rows)}, []array.Spec{h.spec()})
	for _, rows := range []int{h.chunk, (max(1, h.rows)-1)%h.chunk + 1} {
		bytes = max(bytes, WorkspaceOf(h.classLoss(), h.kind, []array.Spec{{DType: array.Int64, Shape: []int{rows}}, h.spec(rows, h.classes)}, []array.Spec{h.spec(rows)}))
		for _, classes := range []int{h.block, (h.classes-1)%h.block + 1} {
			products := [][3]int{{rows, h.width, classes}, {rows, classes, h.width}, {classes, rows, h.width}, {1, rows, classes}}
			if h.Adapted {
				products = append(products, [][3]int{{rows, h.rank, classes}, {rows, classes, h.rank}, {classes, rows, h.rank}}...)
			}
			for _, p := range products {
				bytes = max(bytes, WorkspaceOf(MatMul{}, h.kind, []array.Spec{h.spec(p[0], p[1]), h.spec(p[1], p[2])}, []array.Spec{h.spec(p[0], p[2])}))
			}
		}
	}
	for _, part := range h.partBytes() {
		bytes += part
	}
	return bytes
}

// run sets the loss and the gradients that are asked for. Without a loss it is given the
// gradient of that, and the labels have been checked.
func (o LinearCrossEntropy) run(r *Run, loss, lossGrad array.View, wanted LinearGrads, out []array.View) {
	h := newHead(o, r.kind(), lists.Map(r.In, func(v array.View) array.Spec { return v.Spec }))
	h.r, h.work = r, r.Work
	for part, bytes := range h.partBytes() {
		h.parts[part], h.work = unsafe.Pointer(unsafe.SliceData(h.work)), h.work[bytes:]
	}
	grads := make([]array.View, len(r.In)) // by input
	for k, input := range o.chosen(wanted) {
		if grads[input] = out[k]; h.rows == 0 && out[k].Len() > 0 {
			r.fill(out[k], array.IntScalar(0))
		}
	}
	losses := loss
	if loss.DType != 0 {
		if h.checkLabels(); o.Summed {
			losses = h.part(lossesPart, h.rows)
		}
	}
	for lo := 0; lo < h.rows; lo += h.chunk {
		r.Ctx.Check()
		h.runChunk(lo, min(h.chunk, h.rows-lo), losses, lossGrad, grads)
	}
	if loss.DType != 0 && o.Summed {
		h.launch(Reduce{Kind: Sum}, loss, losses)
	}
}

func (h *head) checkLabels() {
	if r, of := h.r, h.classLoss().ClassLoss; r.Stream != nil {
		cuda.CheckLabels(r.Stream, r.Late, of, h.classes, &r.In[0])
	} else {
		cpu.CheckLabels(r.Ctx, of, h.classes, array.Elements[int64](r.In[0]))
	}
}

func (h *head) runChunk(first, rows int, losses, lossGrad array.View, grads []array.View) {
	r, loss := h.r, h.classLoss()
	x, logits := denseAt(r.In[1], first*h.width, rows, h.width), h.part(logitsPart, rows, h.classes)
	if h.Bias {
		r.Copy(logits, r.In[3])
	}
	var low, up, dBias, dLow, dUp array.View
	if h.Bias {
		dBias = grads[3]
	}
	if at := h.low(); h.Adapted {
		low, up, dLow, dUp = denseAt(r.In[at], first*h.rank, rows, h.rank), r.In[at+1], grads[at], grads[at+1]
	}
	h.eachBlock(true, func(lo, hi int, weight array.View) {
		if h.multiply(within(logits, 1, lo, hi), x, transposed(weight), h.Bias); h.Adapted {
			h.multiply(within(logits, 1, lo, hi), low, transposed(within(up, 0, lo, hi)), true)
		}
	})
	in := []array.View{denseAt(r.In[0], first, rows), logits}
	if h.Weighted {
		in = append(in, r.In[h.inputs()-1])
	}
	if loss.checked = true; losses.DType != 0 {
		h.launch(loss, denseAt(losses, first, rows), in...)
	}
	if !slices.ContainsFunc(grads, func(v array.View) bool { return v.DType != 0 }) {
		return
	}

	factors := h.part(factorsPart, rows)
	switch {
	case lossGrad.DType == 0:
		r.fill(factors, array.IntScalar(1))
	case h.Summed:
		r.Copy(factors, lossGrad)
	default:
		r.Copy(factors, denseAt(lossGrad, first, rows))
	}
	h.launch(ClassLossGrad{Of: loss, Shape: logits.Shape}, logits, append(in, factors)...)
	if dBias.DType != 0 {
		r.fill(factors, array.IntScalar(1))
	}
	h.eachBlock(grads[1].DType != 0, func(lo, hi int, weight array.View) {
		dLogits := within(logits, 1, lo, hi)
		through := func(x, weight, dx, dWeight array.View) {
			if width := x.Shape[1]; dx.DType != 0 {
				h.multiply(denseAt(dx, first*width, rows, width), dLogits, weight, lo > 0)
			}
			if dWeight.DType != 0 {
				h.multiply(within(dWeight, 0, lo, hi), transposed(dLogits), x, first > 0)
			}
		}
		if through(x, weight, grads[1], grads[2]); h.Adapted {
			through(low, within(up, 0, lo, hi), dLow, dUp)
		}
		if dBias.DType != 0 {
			h.multiply(denseAt(dBias, lo, 1, hi-lo), denseAt(factors, 0, 1, rows), dLogits, first > 0)
		}
	})
}

// eachBlock visits ranges of the classes, with their weights, which it converts if they are read.
func (h *head) eachBlock(read bool, visit func(lo, hi int, weight array.View)) {
	for lo := 0; lo < h.classes; lo += h.block {
		hi := min(lo+h.block, h.classes)
		weight := within(h.r.In[2], 0, lo, hi)
		if h.converts && read {
			converted := h.part(weightPart, hi-lo, h.width)
			h.r.Copy(converted, weight)
			weight = converted
		}
		visit(lo, hi, weight)
	}
}

func (h *head) multiply(dst, a, b array.View, add bool) {
	h.r.multiplyInto(dst, a, b, add, h.parts[productPart], h.work)
}

func (h *head) launch(o Op, out array.View, in ...array.View) { h.r.launchIn(h.work, o, out, in...) }

// multiplyInto sets dst to a·b, or adds that to it. A GPU needs room for the product.
func (r *Run) multiplyInto(dst, a, b array.View, add bool, room unsafe.Pointer, work []byte) {
	if r.Stream == nil {
		cpu.MatMulInto(r.Ctx, dst, a, b, add, work)
		return
	}
	product := array.View{Spec: dst.Spec, Strides: array.DenseStrides(dst.Shape), Base: room}
	if r.launchIn(work, MatMul{}, product, a, b); add {
		r.launchIn(work, Add.Op(), dst, dst, product)
	} else {
		r.Copy(dst, product)
	}
}

// launchIn runs another op's kernel, on part of r's workspace.
func (r *Run) launchIn(work []byte, o Op, out array.View, in ...array.View) {
	inner := Run{Ctx: r.Ctx, Stream: r.Stream, In: in, Out: []array.View{out}}
	inner.SetWork(unsafe.Pointer(unsafe.SliceData(work)), int64(len(work)))
	inner.Launch(o)
}

func (h *head) part(part int, shape ...int) array.View {
	return array.View{Spec: h.spec(shape...), Strides: array.DenseStrides(shape), Base: h.parts[part]}
}

// denseAt returns elements of a dense view, from the given one on, in a shape.
func denseAt(v array.View, first int, shape ...int) array.View {
	v.Shape, v.Strides, v.Offset = shape, array.DenseStrides(shape), v.Offset+first
	return v
}

// within returns some of a matrix's rows or columns.
func within(v array.View, axis, lo, hi int) array.View {
	v.Shape, v.Offset = []int{v.Shape[0], v.Shape[1]}, v.Offset+lo*v.Strides[axis]
	v.Shape[axis] = hi - lo
	return v
}
