package cuda

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// Softmax writes the softmax of in along an axis, or its logarithm. Both views
// are dense floats, and may be the same.
func Softmax(s *Stream, out, in array.View, axis int, log bool, work Workspace) {
	runSoftmax(s, &softmaxKernels, softmaxArgs{out: valuesOf(&out), in: valuesOf(&in), logarithm: flag(log)}, in.Shape, axis, 2, work)
}

// SoftmaxGrad writes the gradient of the input that Softmax made y from. dx may be dy.
func SoftmaxGrad(s *Stream, dx, dy, y array.View, axis int, log bool, work Workspace) {
	runSoftmax(s, &softmaxGradKernels, softmaxArgs{out: valuesOf(&dx), in: valuesOf(&y), grad: valuesOf(&dy), logarithm: flag(log)}, y.Shape, axis, 1, work)
}

func runSoftmax(s *Stream, kernels *byDType, args softmaxArgs, shape []int, axis, folds int, work Workspace) {
	n, inner := shape[axis], array.Product(shape[axis+1:])
	rows := array.Product(shape) / n
	logLanes := logTeam(rows, n)
	if inner >= warp { // neighbouring rows share memory sectors, so a block must have at least 8
		logLanes = min(logLanes, ceilLog2(warp), ceilLog2(busyBlocks*blockSize/2/rows))
	}
	args.count, args.inner = int64(n), divisorOf(inner)
	launchRows(s, kernels.reading(args.in), &args, &args.split, rows, n, logLanes, folds, work)
}

// A ClassLoss is one use of a loss, or of its gradient. Its views are dense.
type ClassLoss struct {
	attr.ClassLoss
	Labels, Scores array.View // the gradient needs the scores only if they are logits
	Weights        array.View // or none
}

// ClassLossWorkspace returns the bytes that a loss or its gradient needs.
func ClassLossWorkspace(of attr.ClassLoss, labels, classes int) int64 {
	if !of.Mean {
		return RowsWorkspace(labels, classes)
	}
	return room(1, 8) + max(ReduceWorkspace(1, labels), RowsWorkspace(labels, classes))
}

// CheckLabels refuses the first label that is neither one of so many classes nor ignored.
func CheckLabels(s *Stream, late *Late, of attr.ClassLoss, classes int, labels *array.View) {
	within(0, int64(classes)-1).excusing(of.Ignore).require(s, late, labels, func(f fault) *errs.Error {
		return of.BadLabel(f.Int(), f.position, classes)
	})
}

// Forward writes a loss for each of the labels, which have been checked.
func (c *ClassLoss) Forward(s *Stream, losses array.View, work Workspace) {
	c.run(s, &classLossKernels, &losses, rowValues{}, c.Scores.Shape[c.Scores.Rank()-1], c.Smoothing > 0, work)
}

// Grad writes the gradient of the scores, for labels that have been checked.
func (c *ClassLoss) Grad(s *Stream, dScores, dLosses array.View, work Workspace) {
	c.run(s, &classLossGradKernels, &dScores, valuesOf(&dLosses), dScores.Shape[dScores.Rank()-1], c.Smoothing > 0 && c.Weights.DType != 0, work)
}

// run takes whether the smoothing needs a fold.
func (c *ClassLoss) run(s *Stream, kernels *byDType, out *array.View, grad rowValues, classes int, smooths bool, work Workspace) {
	rows := c.Labels.Len()
	args := lossArgs{
		out: valuesOf(out), scores: valuesOf(&c.Scores), grad: grad, logits: flag(c.Logits), smoothing: c.Smoothing,
		labels: labels{Addr(&c.Labels), Addr(&c.Weights), int64(c.Weights.DType), int64(classes), c.Ignore},
	}
	if c.Mean {
		args.divisor = work.take(1, 8)
		total := labelWeightArgs{args.labels, reduction{out: args.divisor, in: args.labels.labels}}
		runReduction(s, labelWeightKernel, &total, &total.reduction, extents{{rows, strides{1}}}, nil, work)
	}
	folds := int(2*flag(c.Logits) + flag(smooths))
	launchRows(s, kernels.reading(args.out, args.scores, grad), &args, &args.split, rows, classes, logTeam(rows, classes), folds, work)
}
