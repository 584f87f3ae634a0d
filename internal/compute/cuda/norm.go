package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// The functions here take dense views, with the zero View for an absent weight or
// bias.

const (
	channelBytes    = 40
	statisticsBytes = 24 // for each row
)

func (a *normSumArgs) sumChannels(s *Stream, k *kernel, b attr.BatchNorm, work Workspace) {
	reduced, kept := channelAxes(b.Size, b.Channels, b.Plane)
	runReduction(s, k, a, &a.reduction, reduced, kept, work)
}

// sumScaled is sumChannels for a sum of squares, which for float64 first finds each channel's unit.
func (a *normSumArgs) sumScaled(s *Stream, k *kernel, b attr.BatchNorm, work Workspace) {
	if b.Training && array.DType(a.reduction.dtype) == array.Float64 {
		units := *a
		units.sumChannels(s, batchUnitsKernel, b, work)
		a.measured = 1
	}
	a.sumChannels(s, k, b, work)
}

func (a *batchArgs) apply(s *Stream, b attr.BatchNorm, out *array.View) {
	width := 1
	if a.out = Addr(out); b.Plane%4 == 0 && (a.out|a.x|a.grad)%16 == 0 {
		width, a.quads = 4, 1
	}
	a.count, a.plane, a.channels = int64(out.Len()/width), divisorOf(b.Plane/width), divisorOf(b.Channels)
	launchThreads(s, batchApplyKernels[out.DType], ceilDiv(out.Len(), 4), a)
}

// BatchNormWorkspace returns the bytes that BatchNorm needs.
func BatchNormWorkspace(b attr.BatchNorm) int64 {
	if !b.Training {
		return 0
	}
	return BatchNormGradWorkspace(b)
}

// BatchNorm sets y, which may be x, to x normalised. In training it sets mean and
// variance to the batch's; otherwise it reads them.
func BatchNorm(s *Stream, b attr.BatchNorm, y, x, mean, variance, weight, bias array.View, work Workspace) {
	args := batchArgs{x: Addr(&x), mean: Addr(&mean), variance: Addr(&variance), weight: Addr(&weight), bias: Addr(&bias), epsilon: b.Epsilon}
	if b.Training {
		args.table = work.take(b.Channels, channelBytes)
		statistics := normSumArgs{second: args.variance, table: args.table, epsilon: b.Epsilon, reduction: newReduction(&mean, &x)}
		statistics.sumScaled(s, batchStatisticsKernel, b, work)
	}
	args.apply(s, b, &y)
}

// BatchNormGradWorkspace returns the bytes that BatchNormGrad needs.
func BatchNormGradWorkspace(b attr.BatchNorm) int64 {
	return room(b.Channels, channelBytes) + ReduceWorkspace(b.Channels, b.Size*b.Plane)
}

// BatchNormGrad sets the gradients of BatchNorm, given the mean and variance that it used.
func BatchNormGrad(s *Stream, b attr.BatchNorm, dx, dWeight, dBias, dy, x, mean, variance, weight array.View, work Workspace) {
	args := batchArgs{grad: Addr(&dy), weight: Addr(&weight), table: work.take(b.Channels, channelBytes)}
	totals := normSumArgs{
		second: Addr(&dBias), grad: args.grad, mean: Addr(&mean), variance: Addr(&variance),
		table: args.table, epsilon: b.Epsilon, reduction: newReduction(&dWeight, &x),
	}
	if b.Training {
		args.x, totals.variance = Addr(&x), 0
	}
	totals.sumScaled(s, batchSumsKernels[dx.DType], b, work)
	args.apply(s, b, &dx)
}

// A RowNorm is a layer, RMS or group normalisation.
type RowNorm struct {
	attr.GroupNorm
	Uncentred bool
}

// LayerNorm returns l as one group of channels whose planes have one element.
func LayerNorm(l attr.LayerNorm) RowNorm {
	return RowNorm{attr.GroupNorm{Size: l.Rows, Groups: 1, Channels: l.Width, Plane: 1, Epsilon: l.Epsilon}, l.Uncentred}
}

// run takes how many folds the kernel has beside those of the statistics.
func (n RowNorm) run(s *Stream, kernels *byDType, a *layerArgs, folds int, work Workspace) {
	l := n.Layer()
	a.width, a.epsilon = int64(l.Width), l.Epsilon
	a.uncentred, a.groupChannels, a.groups, a.plane = flag(n.Uncentred), int64(n.Channels/n.Groups), divisorOf(n.Groups), divisorOf(max(1, n.Plane))
	folds += int(1 + flag(!n.Uncentred) + flag(array.DType(a.x.dtype) == array.Float64))
	launchRows(s, kernels.reading(a.x, a.out, a.grad, a.weight, a.bias), a, &a.split, l.Rows, l.Width, logTeam(l.Rows, l.Width), folds, work)
}

// Workspace returns the bytes that Forward needs.
func (n RowNorm) Workspace() int64 { return RowsWorkspace(n.Layer().Rows, n.Layer().Width) }

// Forward sets y, which may be x, to x normalised.
func (n RowNorm) Forward(s *Stream, y, x, weight, bias array.View, work Workspace) {
	n.run(s, &layerNormKernels, &layerArgs{out: valuesOf(&y), x: valuesOf(&x), weight: valuesOf(&weight), bias: valuesOf(&bias)}, 0, work)
}

// GradWorkspace returns the bytes that Grad needs.
func (n RowNorm) GradWorkspace() int64 {
	return room(n.Layer().Rows, statisticsBytes) + max(n.Workspace(), ReduceWorkspace(n.Channels, n.Size*n.Plane))
}

// Grad sets the gradients of Forward. dBias may be the zero View.
func (n RowNorm) Grad(s *Stream, dx, dWeight, dBias, dy, x, weight array.View, work Workspace) {
	l := n.Layer()
	args := layerArgs{out: valuesOf(&dx), x: valuesOf(&x), grad: valuesOf(&dy), weight: valuesOf(&weight), statistics: work.take(l.Rows, statisticsBytes)}
	n.run(s, &layerNormGradKernels, &args, 1, work)
	totals := normSumArgs{
		second: Addr(&dBias), grad: args.grad.at, gradDtype: args.grad.dtype, table: args.statistics,
		width: divisorOf(max(1, l.Width)), reduction: newReduction(&dWeight, &x),
	}
	totals.sumChannels(s, layerSumsKernel, attr.BatchNorm{Size: n.Size, Channels: n.Channels, Plane: n.Plane}, work)
}
