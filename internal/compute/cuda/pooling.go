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
	args := poolArgs{Addr(out), Addr(in), winners, int64(out.Len()), flag(p.CountPadding), poolAxisOf(p.H), poolAxisOf(p.W)}
	launchThreads(s, kernels[out.DType], out.Len(), &args)
}

// MaxPool sets y to the maximum of each window of x.
func MaxPool(s *Stream, p window.Pool, y, x array.View) {
	launchPooling(s, maxPoolKernels, p, &y, &x, 0)
}

// MaxPoolGradWorkspace returns the bytes that MaxPoolGrad needs.
func MaxPoolGradWorkspace(p window.Pool) int64 { return room(p.Planes*p.H.Out()*p.W.Out(), 8) }

// MaxPoolGrad sets dx to the gradient of MaxPool.
func MaxPoolGrad(s *Stream, p window.Pool, dx, dy, x array.View, work Workspace) {
	winners := work.take(dy.Len(), 8)
	launchPooling(s, maxPoolKernels, p, &dy, &x, winners) // which writes only the winners
	launchPooling(s, maxPoolGradKernels, p, &dx, &dy, winners)
}

func isGlobal(p window.Pool) bool {
	whole := func(a window.Axis) bool {
		return a.Adaptive == 1 || a.Adaptive == 0 && a.Kernel == a.Size && a.Padding == 0 && a.Dilation == 1
	}
	return whole(p.H) && whole(p.W)
}

// AveragePoolWorkspace returns the bytes that AveragePool needs.
func AveragePoolWorkspace(p window.Pool) int64 {
	if !isGlobal(p) {
		return 0
	}
	return ReduceWorkspace(p.Planes, p.H.Size*p.W.Size)
}

// AveragePool sets y to the mean of each window of x.
func AveragePool(s *Stream, p window.Pool, y, x array.View, work Workspace) {
	if !isGlobal(p) {
		launchPooling(s, averagePoolKernels, p, &y, &x, 0)
		return
	}
	reduced, kept := channelAxes(1, p.Planes, p.H.Size*p.W.Size)
	Sum.run(s, newReduction(&y, &x), float64(reduced.count()), reduced, kept, work)
}

// AveragePoolGrad sets dx to the gradient of AveragePool.
func AveragePoolGrad(s *Stream, p window.Pool, dx, dy array.View) {
	launchPooling(s, averagePoolGradKernels, p, &dx, &dy, 0)
}
