package cuda

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/window"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// The operands of a Convolution.
const (
	convInput = iota
	convWeight
	convResult
)

// A Convolution is for NVIDIA's libraries to compute: its input's gradient, its
// weight's or its result, each from the other two. All are dense, and of one dtype.
type Convolution struct {
	Computed int
	DType    array.DType
	Conv     window.Conv
	Depth    window.Axis // a third axis, before the others, or else a single point
}

func isPointwise(a window.Axis) bool {
	return a.Kernel == 1 && a.Stride == 1 && a.Padding == 0 && a.Extra == 0
}

func (c *Convolution) axes() ([3]window.Axis, int) {
	if c.Depth.Size == 1 && isPointwise(c.Depth) {
		return [3]window.Axis{c.Conv.H, c.Conv.W}, 2
	}
	return [3]window.Axis{c.Depth, c.Conv.H, c.Conv.W}, 3
}

func (c *Convolution) isDepthwise() bool { return c.Conv.Groups > 1 && c.Conv.In == c.Conv.Groups }

// The sizes and exceptions below follow what cuDNN 9's heuristic suggests for an H100.

// lengths returns the elements of an image, of the weight and of an image's result, as tensor
// cores have them: a group's channels come in eights, unless there are just four.
func (c *Convolution) lengths() [3]float64 {
	v := &c.Conv
	padded := func(channels, groups int) float64 {
		if c.isDepthwise() || channels == 4*groups && groups > 1 {
			groups = 1
		}
		return float64(ceilDiv(channels/groups, 8) * 8 * groups)
	}
	return [3]float64{
		padded(v.In, v.Groups) * float64(c.Depth.Size) * float64(v.InPlane()),
		padded(v.Out, v.Groups) * padded(v.In/v.Groups, 1) * float64(c.Depth.Kernel) * float64(v.Taps()),
		padded(v.Out, v.Groups) * float64(c.Depth.Out()) * float64(v.OutPlane()),
	}
}

// isRearranged reports whether cuDNN's best engines work on copies that have the channels last.
func (c *Convolution) isRearranged() bool {
	return c.DType == array.Float16 || c.DType == array.BFloat16 && !c.isDepthwise() || c.DType == array.Float32 && driver.TF32()
}

// ImageBytes is about the most that cuDNN is given to rearrange at once. Only tests write it.
var ImageBytes = 256 << 20

// images returns how many go in a call of cuDNN, or 0 if it is not to be called.
func (c *Convolution) images() int {
	v, n := &c.Conv, c.lengths()
	// A depthwise layer has gox's direct kernels, unless it would have to be widened for them.
	if v.Batch == 0 || c.isDepthwise() && !c.DType.IsHalf() {
		return 0
	}
	images := v.Batch
	if c.Computed != convWeight { // whose parts would each be rounded
		calls := math.Ceil(float64(images) * (n[convInput] + n[convResult]) * float64(c.DType.Size()) / float64(ImageBytes))
		images = ceilDiv(images, int(min(calls, float64(images))))
	}
	if max(float64(images)*max(n[convInput], n[convResult]), n[convWeight]) > math.MaxInt32 { // too many for most engines
		return 0
	}
	return images
}

// Workspace returns the bytes that ByLibrary needs, whether or not there is a library.
func (c *Convolution) Workspace() int64 {
	if g, ok := c.product(); ok {
		return c.sumsRoom(&g) + max(BLASWorkspace(g.DType, g.M, g.N, g.K), ReduceWorkspace(g.M*g.N, g.Batch))
	}
	images := float64(c.images())
	if images == 0 {
		return 0
	}
	// An engine may keep tables of offsets, the weight in another order, and the parts of a split sum.
	n, size, wide := c.lengths(), float64(c.DType.Size()), float64(c.DType.Computed().Size())
	bytes := 64<<10 + n[convWeight]*size
	if c.Computed == convWeight {
		parts := min(128, max(1, images*n[convResult]/float64(c.Conv.Out)/256))
		bytes += min(parts*n[convWeight]*wide, max(32<<20, n[convWeight]*wide))
	} else {
		bytes += min(4*images*n[c.Computed]*wide, 4<<20)
	}
	if c.isRearranged() {
		bytes += images * (n[convInput] + n[convResult]) * size
	}
	return libraryRoom(bytes)
}

// ByLibrary sets the operand that is computed, starting from a bias for each of its channels unless that
// is the zero View. It reports false if no library does so. The operand is then undefined.
func (c *Convolution) ByLibrary(s *Stream, operands [3]array.View, bias array.View, work Workspace) bool {
	work = work.first(c.Workspace())
	if g, ok := c.product(); ok && c.byProduct(s, g, operands, bias, work) {
		return true
	}
	shape, ok := c.shape()
	images := c.images()
	if !ok || images == 0 || !s.uses(dnnFamily) {
		return false
	}
	// An engine that makes its result in a copy rounds it there, before the bias. So it is
	// given a result that it can write to directly, or else no room for a copy.
	rounds := bias.DType != 0 && c.DType.IsHalf()
	var staging array.View
	if shape.ChannelsLast = rounds && c.fitsTensorCores(bias.Len()); shape.ChannelsLast {
		n := images * (operands[c.Computed].Len() / c.Conv.Batch)
		staging = vectorAt(work.take(n, c.DType.Size()), c.DType, n)
	} else if rounds {
		work.Bytes = libraryAlignment
	}
	for first := 0; first < c.Conv.Batch; first += images {
		count, part := min(images, c.Conv.Batch-first), operands
		for _, i := range [...]int{convInput, convResult} {
			part[i].Offset += first * (part[i].Len() / c.Conv.Batch)
			shape.Shapes[i][0] = int64(count)
		}
		var out array.View
		if bias.DType != 0 {
			out = c.byChannel(part[c.Computed], count, bias.Len())
			part[c.Computed] = out
		}
		if shape.ChannelsLast {
			staging.Shape, staging.Strides = out.Shape, []int{out.Strides[0], 1, bias.Len()}
			part[c.Computed] = staging
		}
		call := work.call([4]Ptr{Addr(&part[0]), Addr(&part[1]), Addr(&part[2])}, bias.DType != 0)
		if !s.took(ask(s, func() (bool, error) {
			if call.Adds {
				fillChannels(s, part[c.Computed], bias)
			}
			return s.gpu.Convolve(&shape, &call)
		})) {
			return false
		}
		if shape.ChannelsLast {
			Copy(s, out, staging)
		}
	}
	return true
}

// fitsTensorCores reports whether cuDNN takes so many channels as they are, if they come last.
func (c *Convolution) fitsTensorCores(channels int) bool {
	each := channels / c.Conv.Groups
	return each%8 == 0 && (c.Conv.Groups == 1 || !c.isDepthwise() && each >= 16 && each&(each-1) == 0)
}

// byChannel views the first so many images of a batch as [image channel pixel].
func (c *Convolution) byChannel(v array.View, images, channels int) array.View {
	v.Shape = []int{images, channels, v.Len() / c.Conv.Batch / channels}
	v.Strides = array.DenseStrides(v.Shape)
	return v
}

func fillChannels(s *Stream, out, bias array.View) {
	bias.Shape, bias.Strides = []int{bias.Len(), 1}, []int{1, 1}
	Copy(s, out, bias)
}

// shape describes c to cuDNN, but for the batch. It reports false if no padding gives its result's size.
func (c *Convolution) shape() (driver.Conv, bool) {
	v := &c.Conv
	axes, count := c.axes()
	shape := driver.Conv{
		Element: elements[c.DType], Computed: int32(c.Computed), Axes: int64(count),
		Shapes: [3][5]int64{{0, int64(v.In)}, {int64(v.Out), int64(v.In / v.Groups)}, {0, int64(v.Out)}},
	}
	for i, a := range axes[:count] {
		out := a.Out()
		// More engines take the same padding at both ends, and none takes less than nothing.
		extras := [...]int{0, max(a.Extra, -a.Padding)}
		k := slices.IndexFunc(extras[:], func(extra int) bool {
			a.Extra = extra
			return a.Out() == out
		})
		if k < 0 {
			return shape, false
		}
		shape.Shapes[convInput][2+i], shape.Shapes[convWeight][2+i], shape.Shapes[convResult][2+i] = int64(a.Size), int64(a.Kernel), int64(out)
		shape.Before[i], shape.After[i], shape.Stride[i], shape.Dilation[i] = int64(a.Padding), int64(a.Padding+extras[k]), int64(a.Stride), int64(a.Dilation)
	}
	return shape, true
}

// product returns c as a matrix product for each image, without its addresses, if its kernel is
// one pixel and that is the better way: with aligned rows, tensor cores read the images where they lie.
func (c *Convolution) product() (Gemm, bool) {
	v := &c.Conv
	in, out, plane, row := v.In, v.Out, c.Depth.Size*v.InPlane(), 16/c.DType.Size()
	if v.Groups > 1 || !isPointwise(c.Depth) || !isPointwise(v.H) || !isPointwise(v.W) || v.Batch == 0 || plane < 128 || plane%row != 0 || in%row != 0 {
		return Gemm{}, false
	}
	x, weight, y := Matrix{0, plane, 1, in * plane}, Matrix{0, in, 1, 0}, Matrix{0, plane, 1, out * plane}
	switch c.Computed {
	case convInput:
		return Gemm{DType: c.DType, Batch: v.Batch, M: in, N: plane, K: out, A: weight.transposed(), B: y, C: x}, true
	case convWeight: // if each image's share is much smaller than the image
		weight.Batch = out * in
		return Gemm{DType: c.DType, Batch: v.Batch, M: out, N: in, K: plane, A: y, B: x.transposed(), C: weight}, v.Batch == 1 || 4*out*in <= (out+in)*plane
	}
	return Gemm{DType: c.DType, Batch: v.Batch, M: out, N: plane, K: in, A: weight, B: x, C: y}, true
}

// sumsRoom returns the bytes for each image's share of the weight's gradient.
func (c *Convolution) sumsRoom(g *Gemm) int64 {
	if c.Computed != convWeight || g.Batch == 1 {
		return 0
	}
	return room(g.Batch*g.M*g.N, c.DType.Computed().Size())
}

func (c *Convolution) byProduct(s *Stream, g Gemm, operands [3]array.View, bias array.View, work Workspace) bool {
	factors := [...][2]int{convInput: {convWeight, convResult}, convWeight: {convResult, convInput}, convResult: {convWeight, convInput}}[c.Computed]
	out := &operands[c.Computed]
	g.A.Ptr, g.B.Ptr, g.C.Ptr = Addr(&operands[factors[0]]), Addr(&operands[factors[1]]), Addr(out)
	var start func()
	if bias.DType != 0 {
		start = func() { fillChannels(s, c.byChannel(*out, g.Batch, bias.Len()), bias) }
	}
	if c.sumsRoom(&g) == 0 {
		return s.blas(&g, 0, start, work)
	}
	wide := c.DType.Computed()
	g.C.Ptr, g.mixture = work.take(g.Batch*g.M*g.N, wide.Size()), [4]array.DType{c.DType, c.DType, 0, wide}
	if !s.BLAS(&g, work) {
		return false
	}
	reduced, kept := channelAxes(g.Batch, g.M*g.N, 1)
	Sum.run(s, reduction{out: Addr(out), in: g.C.Ptr, outDtype: int64(c.DType), dtype: int64(wide)}, 1, reduced, kept, work)
	return true
}
