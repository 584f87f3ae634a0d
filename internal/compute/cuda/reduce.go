package cuda

import "github.com/gox-notebook/gox/internal/compute/array"

const accumulatorBytes = 32

// mostParts bounds how many parts share an output, whatever the layout.
func mostParts(outputs, count int) int {
	if count < 512 {
		return 1
	}
	return max(1, min(count/128, busyBlocks, busyBlocks*warp/max(outputs, 1)))
}

// ReduceWorkspace returns the bytes needed to reduce count elements into each output.
func ReduceWorkspace(outputs, count int) int64 {
	if parts := mostParts(outputs, count); parts > 1 {
		return room(outputs*parts, accumulatorBytes)
	}
	return 0
}

func newReduction(out, in *array.View) reduction {
	return reduction{out: Addr(out), in: Addr(in), outDtype: int64(out.DType), dtype: int64(in.DType)}
}

// divide returns how many lanes of a block share an output, how many parts, and the elements of each.
func divide(outputs, count int, across bool) (logLanes, parts, share int) {
	logLanes = min(ceilLog2(ceilDiv(count, 4)), ceilLog2(blockSize))
	if across {
		logLanes = min(logLanes, ceilLog2(blockSize)-ceilLog2(min(outputs, warp)))
	} else if logLanes > 5 && outputs<<logLanes > busyBlocks*blockSize {
		logLanes = max(5, min(logLanes, ceilLog2(ceilDiv(count, 16))))
	}
	parts = max(1, min(mostParts(outputs, count), busyBlocks*blockSize/(outputs<<logLanes), count>>logLanes/16))
	return logLanes, parts, ceilDiv(ceilDiv(count, parts), warp) * warp
}

// runReduction launches a kernel whose arguments include r. The strides are the
// input's, and then the output's.
func runReduction[Args any](s *Stream, k *kernel, args *Args, r *reduction, reduced, kept extents, work Workspace) {
	outputs, count := kept.count(), reduced.count()
	r.outputs, r.count = int64(outputs), int64(count)
	r.walk.set(reduced, kept)
	across := kept.gap() < reduced.gap()
	logLanes, parts, share := divide(outputs, count, across)
	r.across, r.parts, r.share = int32(flag(across)), int64(parts), int64(share)
	launch := func(logLanes, parts int) {
		width := min(blockSize>>logLanes, outputs)
		groups := ceilDiv(outputs, width)
		r.logLanes, r.groups = int32(logLanes), uint32(groups)
		launchBlocks(s, k, groups*parts, width<<logLanes, args)
	}
	if parts == 1 {
		launch(logLanes, 1)
		return
	}
	r.partials = work.take(outputs*parts, accumulatorBytes)
	launch(logLanes, parts)
	r.merging, r.across = 1, 0
	launch(min(ceilLog2(parts), ceilLog2(blockSize)), 1)
}

// A Reducer is a case of a kernel in kernels/reduce.cu.
type Reducer struct {
	floats, integers *kernel // with no kernel for integers, the one for floats reads them
	variant          bool
}

// The reducers.
var (
	Sum       = &Reducer{floats: sumFloatsKernel, integers: sumIntegersKernel}
	Mean      = &Reducer{floats: sumFloatsKernel}
	Prod      = &Reducer{floats: productFloatsKernel, integers: productIntegersKernel}
	Max       = &Reducer{floats: extremeFloatsKernel, integers: extremeIntegersKernel}
	Min       = &Reducer{floats: extremeFloatsKernel, integers: extremeIntegersKernel, variant: true}
	ArgMax    = &Reducer{floats: leaderFloatsKernel, integers: leaderIntegersKernel}
	ArgMin    = &Reducer{floats: leaderFloatsKernel, integers: leaderIntegersKernel, variant: true}
	Any       = &Reducer{floats: truthKernel}
	All       = &Reducer{floats: truthKernel, variant: true}
	Var       = &Reducer{floats: spreadKernel}
	Std       = &Reducer{floats: spreadKernel, variant: true}
	Norm      = &Reducer{floats: powerNormKernel}
	LogSumExp = &Reducer{floats: logSumExpKernel}
)

func (by *Reducer) run(s *Stream, r reduction, parameter float64, reduced, kept extents, work Workspace) {
	k, args := by.integers, reduceArgs{flag(by.variant), parameter, r}
	if k == nil || array.DType(r.dtype).IsFloat() {
		k = by.floats
	}
	runReduction(s, k, &args, &args.reduction, reduced, kept, work)
}

// Reduce reduces in over the axes to the dense view out. Var and Std take correction
// from the count, and power is Norm's.
func Reduce(s *Stream, by *Reducer, out, in array.View, axes array.AxisSet, correction int, power float64, work Workspace) {
	reduced, kept := make(extents, 0, usualRank), make(extents, 0, usualRank)
	for axis := in.Rank() - 1; axis >= 0; axis-- {
		if size, stride := in.Shape[axis], in.Strides[axis]; axes.Has(axis) {
			reduced = reduced.with(size, stride)
		} else {
			kept = kept.with(size, stride, kept.count())
		}
	}
	if by != ArgMax && by != ArgMin { // which number the elements
		reduced = reduced.inMemoryOrder()
	}
	parameter := 1.0
	switch count := float64(reduced.count()); by {
	case Mean:
		parameter = count
	case Var, Std:
		parameter = max(0, count-float64(correction))
	case Norm:
		if parameter = power; power == 2 && in.DType.Computed() == array.Float32 {
			by = &Reducer{floats: euclideanNormKernel}
		}
	}
	by.run(s, newReduction(&out, &in), parameter, reduced, kept.inMemoryOrder(), work)
}

// channelAxes returns the axes that reduce a dense batch of planes to its channels.
func channelAxes(batch, channels, plane int) (reduced, kept extents) {
	return extents(nil).with(plane, 1).with(batch, channels*plane), extents(nil).with(channels, plane, 1)
}
