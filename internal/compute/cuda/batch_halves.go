package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// These are BatchNorm and BatchNormGrad for operands of which some are halves, and the rest Float32.

func halfOperandOf(v *array.View) halfOperand { return halfOperand{Addr(v), int64(v.DType)} }

// newHalfBatch chooses the widest packs that the batches allow. The gradient may be the zero View.
func newHalfBatch(b attr.BatchNorm, out, x, grad, mean, variance, weight *array.View) halfBatchArgs {
	width := 8
	for _, v := range [...]*array.View{out, x, grad} {
		for width > 1 && (b.Plane%width != 0 || Addr(v)%Ptr(2*width) != 0 || v.DType == array.Float32) {
			width = max(1, width-4)
		}
	}
	return halfBatchArgs{
		out: halfOperandOf(out), x: halfOperandOf(x), grad: halfOperandOf(grad),
		mean: halfOperandOf(mean), variance: halfOperandOf(variance), weight: halfOperandOf(weight),
		width: int64(width), training: flag(b.Training), epsilon: b.Epsilon,
		packs: int64(out.Len() / width), plane: divisorOf(b.Plane / width), channels: divisorOf(b.Channels),
	}
}

// sum fills the table of channels.
func (a *halfBatchArgs) sum(s *Stream, k *kernel, b attr.BatchNorm, work Workspace) {
	a.table = work.take(b.Channels, channelBytes)
	reduced, kept := channelAxes(b.Size, b.Channels, b.Plane/int(a.width))
	args := halfSumArgs{batch: *a}
	runReduction(s, k, &args, &args.reduction, reduced, kept, work)
}

// HalfBatchNorm is BatchNorm for halves.
func HalfBatchNorm(s *Stream, b attr.BatchNorm, y, x, mean, variance, weight, bias array.View, work Workspace) {
	args := newHalfBatch(b, &y, &x, &array.View{}, &mean, &variance, &weight)
	if args.bias = halfOperandOf(&bias); b.Training {
		args.sum(s, halfBatchStatisticsKernel, b, work)
	}
	launchThreads(s, halfBatchApplyKernel, int(args.packs), &args)
}

// HalfBatchNormGrad is BatchNormGrad for halves.
func HalfBatchNormGrad(s *Stream, b attr.BatchNorm, dx, dWeight, dBias, dy, x, mean, variance, weight array.View, work Workspace) {
	args := newHalfBatch(b, &dx, &x, &dy, &mean, &variance, &weight)
	args.weightGrad, args.biasGrad = halfOperandOf(&dWeight), halfOperandOf(&dBias)
	args.sum(s, halfBatchSumsKernel, b, work)
	launchThreads(s, halfBatchApplyKernel, int(args.packs), &args)
}
