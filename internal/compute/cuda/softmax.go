package cuda

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// Softmax writes the softmax of in along an axis, or its logarithm. Both views
// are dense floats, and may be the same.
func Softmax(s *Stream, out, in array.View, axis int, log bool) {
	runSoftmax(s, softmaxKernels, &out, &in, 0, axis, log)
}

// SoftmaxGrad writes the gradient of the input that Softmax made y from. dx may be dy.
func SoftmaxGrad(s *Stream, dx, dy, y array.View, axis int, log bool) {
	runSoftmax(s, softmaxGradKernels, &dx, &y, Addr(&dy), axis, log)
}

func runSoftmax(s *Stream, kernels byDType, out, in *array.View, grad Ptr, axis int, log bool) {
	n, inner := in.Shape[axis], array.Product(in.Shape[axis+1:])
	rows := in.Len() / n
	logLanes := logTeam(rows, n)
	if inner >= warp { // neighbouring rows share memory sectors, so a block must have at least 8
		logLanes = min(logLanes, ceilLog2(warp), ceilLog2(busyBlocks*blockSize/2/rows))
	}
	args := softmaxArgs{Addr(out), Addr(in), grad, int64(rows), int64(n), int64(logLanes), flag(log), divisorOf(inner)}
	launchTeams(s, kernels[in.DType], rows, logLanes, &args)
}

// A ClassLoss is one use of a loss, or of its gradient. Its views are dense.
type ClassLoss struct {
	attr.ClassLoss
	Labels, Scores array.View // the gradient needs the scores only if they are logits
	Weights        array.View // or none
}

// ClassLossWorkspace returns the bytes that a loss or its gradient needs.
func ClassLossWorkspace(of attr.ClassLoss, labels int) int64 {
	if !of.Mean {
		return 0
	}
	return room(1, 8) + ReduceWorkspace(1, labels)
}

// CheckLabels refuses the first label that is neither one of so many classes nor ignored.
func CheckLabels(s *Stream, late *Late, of attr.ClassLoss, classes int, labels *array.View) {
	within(0, int64(classes)-1).excusing(of.Ignore).require(s, late, labels, func(f fault) *errs.Error {
		return of.BadLabel(f.Int(), f.position, classes)
	})
}

// Forward writes a loss for each of the labels, which have been checked.
func (c *ClassLoss) Forward(s *Stream, losses array.View, work Workspace) {
	c.run(s, classLossKernels, &losses, 0, c.Scores.Shape[c.Scores.Rank()-1], work)
}

// Grad writes the gradient of the scores, for labels that have been checked.
func (c *ClassLoss) Grad(s *Stream, dScores, dLosses array.View, work Workspace) {
	c.run(s, classLossGradKernels, &dScores, Addr(&dLosses), dScores.Shape[dScores.Rank()-1], work)
}

func (c *ClassLoss) run(s *Stream, kernels byDType, out *array.View, grad Ptr, classes int, work Workspace) {
	rows := c.Labels.Len()
	args := lossArgs{
		out: Addr(out), scores: Addr(&c.Scores), grad: grad,
		labels: labels{Addr(&c.Labels), Addr(&c.Weights), int64(out.DType), int64(classes), c.Ignore},
		rows:   int64(rows), logLanes: int64(logTeam(rows, classes)), logits: flag(c.Logits), smoothing: c.Smoothing,
	}
	if c.Mean {
		args.divisor = work.take(1, 8)
		total := labelWeightArgs{args.labels, reduction{out: args.divisor, in: args.labels.labels}}
		runReduction(s, labelWeightKernel, &total, &total.reduction, extents{{rows, strides{1}}}, nil, work)
	}
	launchTeams(s, kernels[out.DType], rows, int(args.logLanes), &args)
}
