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

func (n RowNorm) run(s *Stream, k *kernel, a *layerArgs) {
	l := n.Layer()
	a.rows, a.width, a.logLanes, a.epsilon = int64(l.Rows), int64(l.Width), int64(logTeam(l.Rows, l.Width)), l.Epsilon
	a.uncentred, a.groupChannels, a.groups, a.plane = flag(n.Uncentred), int64(n.Channels/n.Groups), divisorOf(n.Groups), divisorOf(max(1, n.Plane))
	launchTeams(s, k, l.Rows, int(a.logLanes), a)
}

// Forward sets y, which may be x, to x normalised.
func (n RowNorm) Forward(s *Stream, y, x, weight, bias array.View) {
	n.run(s, layerNormKernels[y.DType], &layerArgs{out: Addr(&y), x: Addr(&x), weight: Addr(&weight), bias: Addr(&bias)})
}

// GradWorkspace returns the bytes that Grad needs.
func (n RowNorm) GradWorkspace() int64 {
	return room(n.Layer().Rows, statisticsBytes) + ReduceWorkspace(n.Channels, n.Size*n.Plane)
}

// Grad sets the gradients of Forward. dBias may be the zero View.
func (n RowNorm) Grad(s *Stream, dx, dWeight, dBias, dy, x, weight array.View, work Workspace) {
	l := n.Layer()
	args := layerArgs{out: Addr(&dx), x: Addr(&x), grad: Addr(&dy), weight: Addr(&weight), statistics: work.take(l.Rows, statisticsBytes)}
	n.run(s, layerNormGradKernels[dx.DType], &args)
	totals := normSumArgs{second: Addr(&dBias), grad: args.grad, table: args.statistics, width: divisorOf(max(1, l.Width)), reduction: newReduction(&dWeight, &x)}
	totals.sumChannels(s, layerSumsKernels[dx.DType], attr.BatchNorm{Size: n.Size, Channels: n.Channels, Plane: n.Plane}, work)
}
