package op

import (
	"iter"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Every op takes Float16 and BFloat16. Unless it is a HalfKernel, its kernel and its
// workspace rule see Float32 in their place: inputs are widened into the workspace, and
// outputs are rounded from there.

// A HalfKernel is given halves as they are, on the kinds of device for which it says so.
type HalfKernel interface {
	TakesHalves(kind pool.Kind) bool
}

// A halfReader is given some of its inputs as they are, and has the others widened.
type halfReader interface {
	readsHalves(kind pool.Kind, input int, s array.Spec) bool
}

// A Divisible op has its halves widened a piece at a time, rather than whole. Its kernel
// is called for each piece, on operands that are shorter along the free axes.
type Divisible interface {
	// FreeAxes returns, for each input and then each output, the axes along which positions
	// are computed apart from each other. Their sizes are the same in each operand that has
	// any. An input with none is seen whole by each piece, and such an output is their sum.
	FreeAxes(in, out []array.Spec) []array.AxisSet
}

// A positioned op is Divisible, and needs to know where a piece starts.
type positioned interface {
	// from returns the op for a piece that so many free positions precede, in row-major order.
	from(position int) Op
}

// PieceLen is the most elements that a piece has of any operand, unless one position has more.
// It is enough for every thread, and on the CPU few enough to stay in the cache. Only tests write it.
var PieceLen = [...]int{pool.KindCPU: 1 << 18, pool.KindGPU: 1 << 22}

func isHalf(s array.Spec) bool { return s.DType.IsHalf() }

// anyHalf is slices.ContainsFunc without a copy of each spec, since every op asks.
func anyHalf(specs []array.Spec) bool {
	for i := range specs {
		if specs[i].DType.IsHalf() {
			return true
		}
	}
	return false
}

func takesHalves(o Op, kind pool.Kind) bool {
	k, ok := o.(HalfKernel)
	return ok && k.TakesHalves(kind)
}

// half returns the dtype of the first operand that is a half, or 0.
func (r *Run) half() array.DType {
	for _, views := range [...][]array.View{r.In, r.Out} {
		for i := range views {
			if views[i].DType.IsHalf() {
				return views[i].DType
			}
		}
	}
	return 0
}

// A widening is the plan for running a kernel on float32 copies of its halves.
type widening struct {
	op     Op
	kind   pool.Kind
	inputs int
	specs  []array.Spec    // of the inputs, then the outputs
	free   []array.AxisSet // of each, or none if there is one piece
	sizes  []int           // of the free axes
	cut    int             // a piece has one position of the free axes before this,
	step   int             // at most so many of this, and all of the later ones
}

func newWidening(o Op, kind pool.Kind, in, out []array.Spec) *widening {
	w := &widening{op: o, kind: kind, inputs: len(in), specs: slices.Concat(in, out)}
	w.free = make([]array.AxisSet, len(w.specs))
	divisible, ok := o.(Divisible)
	most := PieceLen[kind]
	if !ok || !slices.ContainsFunc(w.specs, func(s array.Spec) bool { return s.Len() > most }) {
		return w
	}
	free, largest := divisible.FreeAxes(in, out), 0
	for i, s := range w.specs {
		if free[i] != 0 && s.Len() > largest {
			largest, w.sizes = s.Len(), lists.Map(axesIn(free[i]), func(axis int) int { return s.Shape[axis] })
		}
	}
	if largest <= most {
		w.sizes = nil
		return w
	}
	for w.free = free; w.cut < len(w.sizes)-1 && largest/w.sizes[w.cut] > most; w.cut++ {
		largest /= w.sizes[w.cut]
	}
	w.step = max(1, most/(largest/w.sizes[w.cut]))
	return w
}

// seen returns the dtype in which the kernel gets an operand.
func (w *widening) seen(operand int) array.DType {
	s := w.specs[operand]
	if reader, ok := w.op.(halfReader); ok && operand < w.inputs && reader.readsHalves(w.kind, operand, s) {
		return s.DType
	}
	return s.DType.Computed()
}

func axesIn(set array.AxisSet) []int {
	return lists.Filter(lists.Range(0, bits.Len(uint(set))), set.Has)
}

// pieces gives where each starts among the free positions, and its length along the axis that is cut.
func (w *widening) pieces() iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		if w.sizes == nil {
			yield(0, 0)
			return
		}
		size, inner := w.sizes[w.cut], array.Product(w.sizes[w.cut+1:])
		for row, rows := 0, array.Product(w.sizes[:w.cut+1]); row < rows; {
			length := min(w.step, size-row%size)
			if !yield(row*inner, length) {
				return
			}
			row += length
		}
	}
}

// shape returns that of a piece of an operand.
func (w *widening) shape(operand, length int) []int {
	if w.free[operand] == 0 {
		return w.specs[operand].Shape
	}
	shape := slices.Clone(w.specs[operand].Shape)
	for k, axis := range axesIn(w.free[operand]) {
		if k < w.cut {
			shape[axis] = 1
		} else if k == w.cut {
			shape[axis] = length
		}
	}
	return shape
}

// piece returns a part of v, which is that operand.
func (w *widening) piece(v array.View, operand, position, length int) array.View {
	if w.free[operand] == 0 {
		return v
	}
	for k, axis := range slices.Backward(axesIn(w.free[operand])) {
		v.Offset += position % w.sizes[k] * v.Strides[axis]
		position /= w.sizes[k]
	}
	v.Shape = w.shape(operand, length)
	return v
}

// isSummed reports whether each piece gives a term of an operand.
func (w *widening) isSummed(operand int) bool {
	return w.sizes != nil && operand >= w.inputs && w.free[operand] == 0
}

// room returns the bytes for the kernel's copy of an operand, or 0 if it can do without.
// One that is not widened is copied only if it is summed, or its pieces have gaps.
func (w *widening) room(operand int) int64 {
	s := w.specs[operand]
	piece := array.View{Spec: array.Spec{DType: s.DType.Computed(), Shape: w.shape(operand, w.step)}}
	if w.seen(operand) == s.DType && !w.isSummed(operand) {
		if w.free[operand] == 0 {
			return 0
		}
		if piece.Strides = array.DenseStrides(s.Shape); piece.IsDense() {
			return 0
		}
	}
	const alignment = 64
	return (piece.Bytes() + alignment - 1) / alignment * alignment
}

// kernelWorkspace returns what the kernel itself needs for a piece.
func (w *widening) kernelWorkspace(length int) int64 {
	specs := make([]array.Spec, len(w.specs))
	for i := range w.specs {
		specs[i] = array.Spec{DType: w.seen(i), Shape: w.shape(i, length)}
	}
	return kernelWorkspaceOf(w.op, w.kind, specs[:w.inputs], specs[w.inputs:])
}

func (w *widening) workspace() int64 {
	bytes := w.kernelWorkspace(w.step)
	if w.sizes != nil && w.sizes[w.cut]%w.step != 0 {
		bytes = max(bytes, w.kernelWorkspace(w.sizes[w.cut]%w.step))
	}
	if bytes < 0 || bytes > pool.MaxBuffer {
		return bytes // which dispatch refuses
	}
	for i := range w.specs {
		if bytes += w.room(i); w.isSummed(i) {
			bytes += w.room(i)
		}
	}
	return bytes
}

// launchWidened runs a kernel that does not take halves. An output that is also an input
// is that in the workspace too, so that the kernel can update it.
func (r *Run) launchWidened(o Op) {
	operands := slices.Concat(r.In, r.Out)
	specs := lists.Map(operands, func(v array.View) array.Spec { return v.Spec })
	if tiles := convTilingOf(o, r.kind(), specs[:len(r.In)]); tiles != nil {
		tiles.launch(*r)
		return
	}
	w, work := newWidening(o, r.kind(), specs[:len(r.In)], specs[len(r.In):]), r.Work
	take := func(operand int) (space unsafe.Pointer) {
		if bytes := w.room(operand); bytes > 0 {
			space, work = unsafe.Pointer(unsafe.SliceData(work)), work[bytes:]
		}
		return space
	}
	wide := func(space unsafe.Pointer, s array.Spec) array.View {
		return array.View{Spec: array.Spec{DType: s.DType.Computed(), Shape: s.Shape}, Strides: array.DenseStrides(s.Shape), Base: space}
	}
	copies, sums := make([]unsafe.Pointer, len(operands)), make([]array.View, len(operands))
	for i := range operands {
		if copies[i] = take(i); w.isSummed(i) {
			sums[i] = wide(take(i), specs[i])
			r.fill(sums[i], array.IntScalar(0))
		}
		if input := slices.IndexFunc(r.In, func(in array.View) bool { return in.Is(&operands[i]) }); i >= w.inputs && input >= 0 && w.free[input] == w.free[i] {
			copies[i] = copies[input]
		}
	}

	pieces, seen := make([]array.View, len(operands)), make([]array.View, len(operands))
	for position, length := range w.pieces() {
		r.Ctx.Check()
		for i, v := range operands {
			pieces[i] = w.piece(v, i, position, length)
			if seen[i] = pieces[i]; copies[i] != nil || w.seen(i) != v.DType {
				seen[i] = wide(copies[i], pieces[i].Spec)
			}
			if copies[i] != nil && i < w.inputs && (position == 0 || w.free[i] != 0) {
				r.Copy(seen[i], pieces[i])
			}
		}
		kernel, part := Run{Ctx: r.Ctx, Stream: r.Stream, Late: r.Late, In: slices.Clone(seen[:w.inputs]), Out: slices.Clone(seen[w.inputs:])}, o
		if p, ok := o.(positioned); ok {
			part = p.from(position)
		}
		kernel.SetWork(unsafe.Pointer(unsafe.SliceData(work)), int64(len(work)))
		kernel.launchKernel(part)
		for i := w.inputs; i < len(operands); i++ {
			if w.isSummed(i) {
				adding := Run{Ctx: r.Ctx, Stream: r.Stream, In: []array.View{sums[i], seen[i]}, Out: sums[i : i+1]}
				adding.Launch(Add.Op())
			} else if copies[i] != nil {
				r.Copy(pieces[i], seen[i])
			}
		}
	}
	for i, sum := range sums {
		if w.isSummed(i) {
			r.Copy(operands[i], sum)
		}
	}
}
