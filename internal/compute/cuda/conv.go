package cuda

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// The functions here take dense views.

const (
	// maxConvLength bounds an image's sides and a filter's weights, which kernels count in 32 bits.
	maxConvLength = 1 << 30
	// fewFilters in a group would leave most of a tile empty.
	fewFilters = 8
	// bundle is how many taps a direct kernel takes for each read of the result's gradient.
	bundle = 9
)

var (
	correlateMethods  = byMethod{direct: correlateDirectlyKernels, tiled: correlateKernels, wideTiled: wideCorrelateKernels}
	weightGradMethods = byMethod{direct: weightGradDirectlyKernels, tiled: weightGradKernels, wideTiled: wideWeightGradKernels}
)

func sweepOf(a window.Sweep, weightStride, resultStride int) sweep {
	return sweep{
		positions: divisorOf(a.Positions), weightStride: int64(weightStride), resultStride: int64(resultStride), taps: smallDivisorOf(a.Taps),
		size: int32(a.Size), origin: int32(a.Origin), stride: int32(a.Stride), step: int32(a.Step),
	}
}

// forwardArgs describes the patches of the input and the layout of the weights.
func forwardArgs(c window.Conv, images, other, bias Ptr) convArgs {
	channels, filters, taps := c.In/c.Groups, c.Out/c.Groups, c.H.Kernel*c.W.Kernel
	if max(c.H.Size, c.W.Size, max(channels, filters)*taps) > maxConvLength {
		panic(errs.Errorf("Conv2D", errs.ErrShape, "on a GPU, an image's height and width, and a group's channels times the kernel's area, may be at most %d", maxConvLength))
	}
	return convArgs{
		images: images, other: other, bias: bias,
		groups: int64(c.Groups), channels: int64(channels), filters: int64(filters),
		filterStride: int64(channels * taps), channelStride: int64(taps), groupStride: int64(filters * channels * taps),
		resultPlane: int64(c.H.Out() * c.W.Out()), h: sweepOf(c.H.Sweep(), c.W.Kernel, c.W.Out()), w: sweepOf(c.W.Sweep(), 1, 1),
		planes: divisorOf(c.Out), groupFilters: divisorOf(filters),
	}
}

// correlation plans the products of filters and patches.
func correlation(p Products, mostParts int) productPlan {
	if p.M < fewFilters {
		return productPlan{Products: p, parts: 1}
	}
	return p.inTiles(mostParts)
}

func (a *convArgs) correlate(s *Stream, plan productPlan, out Ptr, work Workspace) {
	a.tiling, a.out = plan.begin(out, &work)
	if k := correlateMethods[plan.method][plan.DType]; plan.method == direct {
		launchThreads(s, k, plan.outputs(), a)
	} else {
		launchBlocks(s, k, plan.blocks(), blockSize, a)
	}
	plan.finish(s, out, a.out, work)
}

func forwardProducts(dtype array.DType, c window.Conv) Products {
	return Products{dtype, c.Groups, c.Out / c.Groups, c.Batch * c.H.Out() * c.W.Out(), c.In / c.Groups * c.H.Kernel * c.W.Kernel}
}

// ConvWorkspace returns the bytes that Conv needs.
func ConvWorkspace(dtype array.DType, c window.Conv) int64 {
	return correlation(forwardProducts(dtype, c), busyBlocks).workspace()
}

// Conv sets y to the convolution of x with weight, plus bias unless that is the zero View.
func Conv(s *Stream, c window.Conv, y, x, weight, bias array.View, work Workspace) {
	args := forwardArgs(c, Addr(&x), Addr(&weight), Addr(&bias))
	args.correlate(s, correlation(forwardProducts(y.DType, c), busyBlocks), Addr(&y), work)
}

// inputGradPlan is for a phase with so many positions in an image, and taps. Only
// one that writes the whole gradient can be cut into parts.
func inputGradPlan(dtype array.DType, c window.Conv, positions, taps int) productPlan {
	p := Products{dtype, c.Groups, c.In / c.Groups, c.Batch * positions, c.Out / c.Groups * taps}
	if c.H.Stride > 1 || c.W.Stride > 1 {
		return correlation(p, 1)
	}
	return correlation(p, busyBlocks)
}

// ConvInputGradWorkspace returns the bytes that ConvInputGrad needs.
func ConvInputGradWorkspace(dtype array.DType, c window.Conv) int64 {
	return inputGradPlan(dtype, c, c.H.Size*c.W.Size, c.H.Kernel*c.W.Kernel).workspace()
}

// ConvInputGrad sets dx to the gradient of Conv's input.
func ConvInputGrad(s *Stream, c window.Conv, dx, dy, weight array.View, work Workspace) {
	args := forwardArgs(c, Addr(&dy), 0, 0)
	args.channels, args.filters = args.filters, args.channels
	args.channelStride, args.filterStride = args.filterStride, args.channelStride
	args.resultPlane, args.planes, args.groupFilters = int64(c.H.Size*c.W.Size), divisorOf(c.In), divisorOf(c.In/c.Groups)
	rows, allRows := c.H.Phases()
	columns, allColumns := c.W.Phases()
	if !allRows || !allColumns {
		Fill(s, dx, array.IntScalar(0))
	}
	size := dx.DType.Size()
	for _, h := range rows {
		for _, w := range columns {
			args.h, args.w = sweepOf(h.Sweep, h.TapInterval*c.W.Kernel, c.H.Stride*c.W.Size), sweepOf(w.Sweep, w.TapInterval, c.W.Stride)
			args.other = Addr(&weight) + Ptr((h.FirstTap*c.W.Kernel+w.FirstTap)*size)
			plan := inputGradPlan(dx.DType, c, h.Positions*w.Positions, h.Taps*w.Taps)
			args.correlate(s, plan, Addr(&dx)+Ptr((h.Start*c.W.Size+w.Start)*size), work)
		}
	}
}

func weightGradPlan(dtype array.DType, c window.Conv) productPlan {
	p := forwardProducts(dtype, c)
	if p.N, p.K = p.K, p.N; p.M >= fewFilters {
		return p.inTiles(busyBlocks)
	}
	return productPlan{Products: p, parts: max(1, min(p.K/(16*blockSize), 2*busyBlocks/(c.Out*ceilDiv(p.N, bundle))))}
}

// ConvWeightGradWorkspace returns the bytes that ConvWeightGrad needs.
func ConvWeightGradWorkspace(dtype array.DType, c window.Conv) int64 {
	return weightGradPlan(dtype, c).workspace()
}

// ConvWeightGrad sets dWeight to the gradient of Conv's weight.
func ConvWeightGrad(s *Stream, c window.Conv, dWeight, dy, x array.View, work Workspace) {
	plan, args := weightGradPlan(dWeight.DType, c), forwardArgs(c, Addr(&x), Addr(&dy), 0)
	args.tiling, args.out = plan.begin(Addr(&dWeight), &work)
	if k := weightGradMethods[plan.method][plan.DType]; plan.method == direct {
		bundles, logLanes := ceilDiv(plan.N, bundle), min(ceilLog2(ceilDiv(plan.K, 16)), ceilLog2(blockSize))
		args.bundles, args.logLanes = divisorOf(bundles), int64(logLanes)
		launchTeams(s, k, bundles*c.Out*plan.parts, logLanes, &args)
	} else {
		launchBlocks(s, k, plan.blocks(), blockSize, &args)
	}
	plan.finish(s, Addr(&dWeight), args.out, work)
}
