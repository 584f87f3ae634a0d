package cuda

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/conv"
)

// The functions here take dense views. Their arguments mirror kernels/conv.h.

type sweep struct {
	positions                     divisor
	weightStride, resultStride    int64
	taps                          smallDivisor
	size, origin, stride, step, _ int32
}

type convArgs struct {
	out, images, other, bias                 Ptr
	groups, channels, filters                int64
	filterStride, channelStride, groupStride int64
	resultPlane                              int64
	h, w                                     sweep
	tiling                                   tiling
	planes, bundles, groupFilters            divisor
	logLanes                                 int64
}

const (
	// maxConvLength bounds an image's sides and a filter's weights, which kernels count in 32 bits.
	maxConvLength = 1 << 30
	// fewFilters in a group would leave most of a tile empty.
	fewFilters = 8
	// bundle is how many taps a direct kernel takes for each read of the result's gradient.
	bundle = 9
)

var correlateKernels, weightGradKernels = convKernels("correlate"), convKernels("weight_grad")

func convKernels(name string) byMethod {
	pair := func(name string) byDType {
		return byDType{array.Float32: NewKernel("conv", name+"_f32"), array.Float64: NewKernel("conv_f64", name+"_f64")}
	}
	return byMethod{direct: pair(name + "_directly"), tiled: pair(name), wideTiled: {array.Float32: NewKernel("conv", "wide_"+name+"_f32")}}
}

func sweepOf(a conv.Axis, weightStride, resultStride int) sweep {
	return sweep{
		positions: divisorOf(a.Out()), weightStride: int64(weightStride), resultStride: int64(resultStride), taps: smallDivisorOf(a.Kernel),
		size: int32(a.Size), origin: int32(-a.Padding), stride: int32(a.Stride), step: int32(a.Dilation),
	}
}

// forwardArgs describes the patches of the input and the layout of the weights.
func forwardArgs(c conv.Shape, images, other, bias Ptr) convArgs {
	channels, filters, taps := c.In/c.Groups, c.Out/c.Groups, c.H.Kernel*c.W.Kernel
	if max(c.H.Size, c.W.Size, max(channels, filters)*taps) > maxConvLength {
		panic(errs.Errorf("Conv2D", errs.ErrShape, "on a GPU, an image's height and width, and a group's channels times the kernel's area, may be at most %d", maxConvLength))
	}
	return convArgs{
		images: images, other: other, bias: bias,
		groups: int64(c.Groups), channels: int64(channels), filters: int64(filters),
		filterStride: int64(channels * taps), channelStride: int64(taps), groupStride: int64(filters * channels * taps),
		resultPlane: int64(c.H.Out() * c.W.Out()), h: sweepOf(c.H, c.W.Kernel, c.W.Out()), w: sweepOf(c.W, 1, 1),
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
	if k := correlateKernels[plan.method][plan.DType]; plan.method == direct {
		launchThreads(s, k, plan.outputs(), a)
	} else {
		Launch(s, k, Dim{X: plan.blocks()}, Dim{X: blockSize}, a)
	}
	plan.finish(s, out, a.out, work)
}

func forwardProducts(dtype array.DType, c conv.Shape) Products {
	return Products{dtype, c.Groups, c.Out / c.Groups, c.Batch * c.H.Out() * c.W.Out(), c.In / c.Groups * c.H.Kernel * c.W.Kernel}
}

// ConvWorkspace returns the bytes that Conv needs.
func ConvWorkspace(dtype array.DType, c conv.Shape) int64 {
	return correlation(forwardProducts(dtype, c), busyBlocks).workspace()
}

// Conv sets y to the convolution of x with weight, plus bias unless that is the zero View.
func Conv(s *Stream, c conv.Shape, y, x, weight, bias array.View, work Workspace) {
	args := forwardArgs(c, Addr(&x), Addr(&weight), Addr(&bias))
	args.correlate(s, correlation(forwardProducts(y.DType, c), busyBlocks), Addr(&y), work)
}

// A phase is the input's coordinates first, first+stride, ... along an axis. The
// same taps reach them all, so their gradient is a correlation of stride 1.
type phase struct {
	sweep
	first, firstTap int
}

// phasesOf returns the phases that any tap reaches, and whether that is all of them.
func phasesOf(a conv.Axis, weightStride, inputStride int) (phases []phase, all bool) {
	common := a.Stride
	for rest := a.Dilation; rest != 0; {
		common, rest = rest, common%rest
	}
	period := a.Stride / common
	for tap := range min(period, a.Kernel) {
		reach := tap*a.Dilation - a.Padding
		if first := (reach%a.Stride + a.Stride) % a.Stride; first < a.Size {
			phases = append(phases, phase{sweep{
				positions: divisorOf(ceilDiv(a.Size-first, a.Stride)), taps: smallDivisorOf(ceilDiv(a.Kernel-tap, period)),
				weightStride: int64(period * weightStride), resultStride: int64(a.Stride * inputStride),
				size: int32(a.Out()), origin: int32((first - reach) / a.Stride), stride: 1, step: int32(-a.Dilation / common),
			}, first, tap})
		}
	}
	return phases, len(phases) == min(a.Stride, a.Size)
}

// inputGradPlan is for a phase with so many positions in an image, and taps. Only
// one that writes the whole gradient can be cut into parts.
func inputGradPlan(dtype array.DType, c conv.Shape, positions, taps int) productPlan {
	p := Products{dtype, c.Groups, c.In / c.Groups, c.Batch * positions, c.Out / c.Groups * taps}
	if c.H.Stride > 1 || c.W.Stride > 1 {
		return correlation(p, 1)
	}
	return correlation(p, busyBlocks)
}

// ConvInputGradWorkspace returns the bytes that ConvInputGrad needs.
func ConvInputGradWorkspace(dtype array.DType, c conv.Shape) int64 {
	return inputGradPlan(dtype, c, c.H.Size*c.W.Size, c.H.Kernel*c.W.Kernel).workspace()
}

// ConvInputGrad sets dx to the gradient of Conv's input.
func ConvInputGrad(s *Stream, c conv.Shape, dx, dy, weight array.View, work Workspace) {
	args := forwardArgs(c, Addr(&dy), 0, 0)
	args.channels, args.filters = args.filters, args.channels
	args.channelStride, args.filterStride = args.filterStride, args.channelStride
	args.resultPlane, args.planes, args.groupFilters = int64(c.H.Size*c.W.Size), divisorOf(c.In), divisorOf(c.In/c.Groups)
	rows, allRows := phasesOf(c.H, c.W.Kernel, c.W.Size)
	columns, allColumns := phasesOf(c.W, 1, 1)
	if !allRows || !allColumns {
		Fill(s, dx, array.IntScalar(0))
	}
	size := dx.DType.Size()
	for _, h := range rows {
		for _, w := range columns {
			args.h, args.w, args.other = h.sweep, w.sweep, Addr(&weight)+Ptr((h.firstTap*c.W.Kernel+w.firstTap)*size)
			plan := inputGradPlan(dx.DType, c, int(h.positions.value*w.positions.value), int(h.taps.value*w.taps.value))
			args.correlate(s, plan, Addr(&dx)+Ptr((h.first*c.W.Size+w.first)*size), work)
		}
	}
}

func weightGradPlan(dtype array.DType, c conv.Shape) productPlan {
	p := forwardProducts(dtype, c)
	if p.N, p.K = p.K, p.N; p.M >= fewFilters {
		return p.inTiles(busyBlocks)
	}
	return productPlan{Products: p, parts: max(1, min(p.K/(16*blockSize), 2*busyBlocks/(c.Out*ceilDiv(p.N, bundle))))}
}

// ConvWeightGradWorkspace returns the bytes that ConvWeightGrad needs.
func ConvWeightGradWorkspace(dtype array.DType, c conv.Shape) int64 {
	return weightGradPlan(dtype, c).workspace()
}

// ConvWeightGrad sets dWeight to the gradient of Conv's weight.
func ConvWeightGrad(s *Stream, c conv.Shape, dWeight, dy, x array.View, work Workspace) {
	plan, args := weightGradPlan(dWeight.DType, c), forwardArgs(c, Addr(&x), Addr(&dy), 0)
	args.tiling, args.out = plan.begin(Addr(&dWeight), &work)
	if k := weightGradKernels[plan.method][plan.DType]; plan.method == direct {
		bundles, logLanes := ceilDiv(plan.N, bundle), min(ceilLog2(ceilDiv(plan.K, 16)), ceilLog2(blockSize))
		args.bundles, args.logLanes = divisorOf(bundles), int64(logLanes)
		launchTeams(s, k, bundles*c.Out*plan.parts, logLanes, &args)
	} else {
		Launch(s, k, Dim{X: plan.blocks()}, Dim{X: blockSize}, &args)
	}
	plan.finish(s, Addr(&dWeight), args.out, work)
}

// ConvBiasGradWorkspace returns the bytes that ConvBiasGrad needs.
func ConvBiasGradWorkspace(c conv.Shape) int64 {
	return ReduceWorkspace(c.Out, c.Batch*c.H.Out()*c.W.Out())
}

// ConvBiasGrad sets dBias to the sum of each channel of dy.
func ConvBiasGrad(s *Stream, c conv.Shape, dBias, dy array.View, work Workspace) {
	reduced, kept := channelAxes(c.Batch, c.Out, c.H.Out()*c.W.Out())
	sums.run(s, newReduction(&dBias, &dy), 1, reduced, kept, work)
}
