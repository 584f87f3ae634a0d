package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// The functions here take dense views.

func poolAxisOf(a window.Axis) poolAxis {
	return poolAxis{
		divisorOf(a.Size), divisorOf(a.Out()), divisorOf(a.Stride), divisorOf(a.Dilation),
		int64(a.Kernel), int64(a.Padding), flag(a.Adaptive > 0),
	}
}

// launchPooling has a thread for each element of out.
func launchPooling(s *Stream, kernels byDType, p window.Pool, out, in *array.View, winners Ptr) {
	args := poolArgs{Addr(out), Addr(in), winners, int64(out.Len()), flag(p.CountPadding), int64(in.DType), poolAxisOf(p.H), poolAxisOf(p.W)}
	launchThreads(s, kernels[in.DType], out.Len(), &args)
}

func isGlobal(p window.Pool) bool {
	whole := func(a window.Axis) bool {
		return a.Adaptive == 1 || a.Adaptive == 0 && a.Kernel == a.Size && a.Padding == 0 && a.Dilation == 1
	}
	return whole(p.H) && whole(p.W)
}

// PoolWorkspace returns the bytes that Pool needs.
func PoolWorkspace(p window.Pool, maximum bool) int64 {
	if maximum || !isGlobal(p) {
		return 0
	}
	return ReduceWorkspace(p.Planes, p.InPlane())
}

// Pool sets y to the maximum or the mean of each window of x.
func Pool(s *Stream, p window.Pool, maximum bool, y, x array.View, work Workspace) {
	switch {
	case maximum:
		launchPooling(s, maxPoolKernels, p, &y, &x, 0)
	case isGlobal(p):
		reduced, kept := channelAxes(1, p.Planes, p.InPlane())
		Sum.run(s, newReduction(&y, &x), float64(reduced.count()), reduced, kept, work)
	default:
		launchPooling(s, averagePoolKernels, p, &y, &x, 0)
	}
}

// PoolGradWorkspace returns the bytes that PoolGrad needs: where each maximum is.
func PoolGradWorkspace(p window.Pool, maximum bool) int64 {
	return flag(maximum) * room(p.Planes*p.H.Out()*p.W.Out(), 8)
}

// PoolGrad sets dx to the gradient of Pool. It reads x only for a maximum.
func PoolGrad(s *Stream, p window.Pool, maximum bool, dx, dy, x array.View, work Workspace) {
	if !maximum {
		launchPooling(s, averagePoolGradKernels, p, &dx, &dy, 0)
		return
	}
	winners := work.take(dy.Len(), 8)
	launchPooling(s, maxPoolKernels, p, &dy, &x, winners) // which writes only the winners
	launchPooling(s, maxPoolGradKernels, p, &dx, &dy, winners)
}

// PoolWinners sets winners to where in its plane each window of x has its maximum, or to -1.
func PoolWinners(s *Stream, p window.Pool, winners, x array.View) {
	launchPooling(s, maxPoolKernels, p, &winners, &x, Addr(&winners))
}
