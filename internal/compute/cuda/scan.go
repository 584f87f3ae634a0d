package cuda

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// scanParts bounds the parts of a line. Each adds up the totals of those before it.
func scanParts(lines, count, lanes int) int {
	return max(1, min(count/(64*lanes), 128*lanes, busyBlocks*blockSize/2/(lines*lanes)))
}

// ScanWorkspace returns the bytes needed to scan lines of count elements.
func ScanWorkspace(lines, count int) int64 {
	if parts := max(scanParts(lines, count, 1), scanParts(lines, count, warp)); parts > 1 {
		return room(lines*parts, 8)
	}
	return 0
}

func (a *scanArgs) run(s *Stream, steps, lines extents, work Workspace) {
	k, count, logLanes := scanIntegersKernel, steps.count(), 0
	if array.DType(a.dtype).IsFloat() {
		k = scanFloatsKernel
	}
	if steps.gap() <= lines.gap() || lines.count() < warp {
		logLanes = min(ceilLog2(ceilDiv(count, 4)), ceilLog2(warp))
	}
	parts := scanParts(lines.count(), count, 1<<logLanes)
	a.lines, a.logLanes = divisorOf(lines.count()), int64(logLanes)
	a.count, a.parts, a.share = int64(count), int64(parts), int64(ceilDiv(count, parts))
	a.walk.set(steps, lines)
	if parts > 1 {
		a.totals, a.totalling = work.take(lines.count()*parts, 8), 1
		launchTeams(s, k, lines.count()*parts, logLanes, a)
		a.totalling = 0
	}
	launchTeams(s, k, lines.count()*parts, logLanes, a)
}

// linesOf returns an axis, and the others, with the strides of in and then of out.
func linesOf(out, in *array.View, axis int) (along extent, lines extents) {
	for other := in.Rank() - 1; other >= 0; other-- {
		if other != axis {
			lines = lines.with(in.Shape[other], in.Strides[other], out.Strides[other])
		}
	}
	return extent{in.Shape[axis], strides{in.Strides[axis], out.Strides[axis]}}, lines
}

// Scan writes running sums or products along an axis, from its end if reverse.
func Scan(s *Stream, out, in array.View, axis int, reverse, multiply bool, work Workspace) {
	if reverse {
		out, in = reversed(out, 1<<axis), reversed(in, 1<<axis)
	}
	if multiply && in.DType.IsFloat() {
		new(productArgs).run(s, &out, &in, axis, work)
		return
	}
	along, lines := linesOf(&out, &in, axis)
	args := scanArgs{out: Addr(&out), in: Addr(&in), outDtype: int64(out.DType), dtype: int64(in.DType), multiply: flag(multiply)}
	args.run(s, extents{along}, lines, work)
}

// rowMajor returns a view's axes in the order in which its elements are numbered.
func rowMajor(v *array.View) (axes extents) {
	for axis := v.Rank() - 1; axis >= 0; axis-- {
		axes = axes.with(v.Shape[axis], v.Strides[axis])
	}
	return axes
}

// PositionsWorkspace returns the bytes that Positions needs for a mask of n elements.
func PositionsWorkspace(n int) int64 {
	return room(1, 8) + max(ScanWorkspace(1, n), ReduceWorkspace(1, n))
}

// Positions fills out with the row-major positions of the true elements of mask.
// It waits for the stream, and reports whether there were exactly that many.
func Positions(s *Stream, out, mask array.View, work Workspace) bool {
	total, axes := work.take(1, 8), rowMajor(&mask)
	args := scanArgs{out: Addr(&out), in: Addr(&mask), dtype: int64(mask.DType), positions: int64(out.Len())}
	args.run(s, axes, nil, work)
	Sum.run(s, reduction{out: total, in: args.in, outDtype: int64(array.Int64), dtype: args.dtype}, 1, axes, nil, work)
	var found int64
	s.Download(bytesOf(&found), total)
	return found == args.positions
}

// ProductGrad writes the gradient of the running products of x. All views are dense.
func ProductGrad(s *Stream, out, x, products, grad array.View, axis int, work Workspace) {
	for _, v := range []*array.View{&out, &x, &products, &grad} {
		*v = reversed(*v, 1<<axis)
	}
	args := productArgs{products: Addr(&products), grad: Addr(&grad)}
	args.run(s, &out, &x, axis, work)
}

// productParts balances the steps within a part against the leaps over them, unless lines are many or short.
func productParts(lines, count int) int {
	if count < longLine {
		return 1
	}
	return max(1, min(int(math.Sqrt(float64(count))), busyBlocks*blockSize/8/max(lines, 1)))
}

const leapBytes = 48

// ProductWorkspace returns the bytes that a running product of floats, or its gradient, needs.
func ProductWorkspace(lines, count int) int64 {
	if parts := productParts(lines, count); parts > 1 {
		return room(lines*parts, leapBytes)
	}
	return 0
}

func (a *productArgs) run(s *Stream, out, x *array.View, axis int, work Workspace) {
	const summing, leaping, writing = 0, 1, 2 // as Stage in kernels/scan.cu
	along, others := linesOf(out, x, axis)
	lines := others.count()
	parts := productParts(lines, along.size)
	a.out, a.x, a.outDtype, a.dtype = Addr(out), Addr(x), int64(out.DType), int64(x.DType)
	a.lines, a.count, a.parts, a.share = divisorOf(lines), int64(along.size), int64(parts), int64(ceilDiv(along.size, parts))
	a.walk.set(extents{along}, others)
	if parts > 1 {
		a.leaps, a.stage = work.take(lines*parts, leapBytes), summing
		launchThreads(s, productsKernel, lines*parts, a)
		a.stage = leaping
		launchThreads(s, productsKernel, lines, a)
	}
	a.stage = writing
	launchThreads(s, productsKernel, lines*parts, a)
}
