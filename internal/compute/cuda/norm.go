package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// The functions here take dense views, with the zero View for an absent weight or
// bias.

const (
	lineBytes       = 32 // for each channel
	statisticsBytes = 16 // for each row
)

func (a *normSumArgs) sumChannels(s *Stream, k *kernel, b attr.BatchNorm, work Workspace) {
	reduced, kept := channelAxes(b.Size, b.Channels, b.Plane)
	runReduction(s, k, a, &a.reduction, reduced, kept, work)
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
		args.lines = work.take(b.Channels, lineBytes)
		statistics := normSumArgs{second: args.variance, table: args.lines, epsilon: b.Epsilon, reduction: newReduction(&mean, &x)}
		statistics.sumChannels(s, batchStatisticsKernel, b, work)
	}
	args.apply(s, b, &y)
}

// BatchNormGradWorkspace returns the bytes that BatchNormGrad needs.
func BatchNormGradWorkspace(b attr.BatchNorm) int64 {
	return room(b.Channels, lineBytes) + ReduceWorkspace(b.Channels, b.Size*b.Plane)
}

// BatchNormGrad sets the gradients of BatchNorm, given the mean and variance that it used.
func BatchNormGrad(s *Stream, b attr.BatchNorm, dx, dWeight, dBias, dy, x, mean, variance, weight array.View, work Workspace) {
	lines := work.take(b.Channels, lineBytes)
	totals := normSumArgs{Addr(&dBias), Addr(&dy), Addr(&mean), Addr(&variance), Addr(&weight), lines, b.Epsilon, newReduction(&dWeight, &x)}
	args := batchArgs{grad: Addr(&dy), lines: lines}
	if b.Training {
		args.x, totals.variance = Addr(&x), 0
	}
	totals.sumChannels(s, batchSumsKernels[dx.DType], b, work)
	args.apply(s, b, &dx)
}

// UpdateRunning moves the running statistics towards those of a batch with count
// values in each channel, and adds 1 to batches if that is a view.
func UpdateRunning(s *Stream, count int, momentum float64, runningMean, runningVariance, batches, mean, variance array.View) {
	args := runningArgs{
		Addr(&runningMean), Addr(&runningVariance), Addr(&batches), Addr(&mean), Addr(&variance),
		int64(mean.DType), int64(mean.Len()), momentum, float64(count) / float64(count-1),
	}
	if count == 0 {
		args.channels = 0
	}
	launchThreads(s, updateRunningKernel, max(1, mean.Len()), &args)
}

func (a *layerArgs) run(s *Stream, k *kernel, l attr.LayerNorm) {
	a.rows, a.width, a.logLanes, a.epsilon = int64(l.Rows), int64(l.Width), int64(logTeam(l.Rows, l.Width)), l.Epsilon
	launchTeams(s, k, l.Rows, int(a.logLanes), a)
}

// LayerNorm sets y, which may be x, to x normalised.
func LayerNorm(s *Stream, l attr.LayerNorm, y, x, weight, bias array.View) {
	args := layerArgs{out: Addr(&y), x: Addr(&x), weight: Addr(&weight), bias: Addr(&bias)}
	args.run(s, layerNormKernels[y.DType], l)
}

// LayerNormGradWorkspace returns the bytes that LayerNormGrad needs.
func LayerNormGradWorkspace(l attr.LayerNorm) int64 {
	return room(l.Rows, statisticsBytes) + ReduceWorkspace(l.Width, l.Rows)
}

// LayerNormGrad sets the gradients of LayerNorm.
func LayerNormGrad(s *Stream, l attr.LayerNorm, dx, dWeight, dBias, dy, x, weight array.View, work Workspace) {
	args := layerArgs{out: Addr(&dx), x: Addr(&x), grad: Addr(&dy), weight: Addr(&weight), statistics: work.take(l.Rows, statisticsBytes)}
	args.run(s, layerNormGradKernels[dx.DType], l)
	totals := normSumArgs{second: Addr(&dBias), grad: args.grad, table: args.statistics, reduction: newReduction(&dWeight, &x)}
	totals.sumChannels(s, layerSumsKernels[dx.DType], attr.BatchNorm{Size: l.Rows, Channels: l.Width, Plane: 1}, work)
}
