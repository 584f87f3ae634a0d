package nn

import (
	"cmp"

	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
)

// Conv2D is a convolution of [batch channels height width], or of one image.
type Conv2D struct {
	Weight *tensor.Tensor // [out in/groups height width]
	Bias   *tensor.Tensor // [out], or nil

	sliding op.Sliding
	groups  int
}

const convOptions = "Stride Padding Dilation Groups"

// NewConv2D returns a layer with values drawn uniformly from ±1/√n, where n is the
// number of inputs to one output. Options: [Stride], [Padding], [Dilation],
// [Groups], [KernelWidth], [NoBias], [InitNormal].
func NewConv2D(in, out, kernel int, options ...Option) *Conv2D {
	s := settle("NewConv2D", convOptions+" KernelWidth NoBias InitNormal", options)
	s.positive("numbers of channels", in, out)
	if in%s.groups != 0 || out%s.groups != 0 {
		fail(s.op, tensor.ErrValue, "%d input and %d output channels cannot both be split into %d groups", in, out, s.groups)
	}
	size := s.kernel(kernel)
	weight, bias := s.weightAndBias(out, in/s.groups, size[0], size[1])
	return &Conv2D{weight, bias, s.sliding, s.groups}
}

// Forward convolves x.
func (c *Conv2D) Forward(x *tensor.Tensor) *tensor.Tensor {
	mustExist(c)
	o := op.Conv2D{Sliding: c.sliding, Groups: cmp.Or(c.groups, 1)}
	o.Stride, o.Dilation = cmp.Or(o.Stride, op.Pair{1, 1}), cmp.Or(o.Dilation, op.Pair{1, 1})
	return observed(c, apply(o, plus([]*tensor.Tensor{x, c.Weight}, c.Bias)...))
}

// Convolve does what [Conv2D] does. bias may be nil.
// Options: [Stride], [Padding], [Dilation], [Groups].
func Convolve(x, weight, bias *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := settle("Convolve", convOptions, options)
	return (&Conv2D{weight, bias, s.sliding, s.groups}).Forward(x)
}

// Pool2D reduces windows of [batch channels height width], or of one image.
type Pool2D struct{ op op.Pool2D }

// Forward pools x.
func (p *Pool2D) Forward(x *tensor.Tensor) *tensor.Tensor {
	mustExist(p)
	return observed(p, apply(p.op, x))
}

func newPool(isMax bool, allowed string, kernel int, options []Option) *Pool2D {
	o := op.Pool2D{Max: isMax}
	s := settle(o.Name(), "Stride Padding KernelWidth CeilMode "+allowed, options)
	o.Size, o.Sliding, o.Ceil, o.CountPadding = s.kernel(kernel), s.sliding, s.ceil, !s.excludePadding
	o.Stride = cmp.Or(o.Stride, o.Size)
	o.Check()
	return &Pool2D{o}
}

func newAdaptivePool(isMax bool, size []int) *Pool2D {
	o := op.Pool2D{Max: isMax, Adaptive: true}
	o.Size = (&settings{op: o.Name()}).pair("output size", size, 1)
	return &Pool2D{o}
}

// NewMaxPool2D returns a layer that takes the maximum of each window.
// Options: [Stride], [Padding], [Dilation], [KernelWidth], [CeilMode].
func NewMaxPool2D(kernel int, options ...Option) *Pool2D {
	return newPool(true, "Dilation", kernel, options)
}

// NewAvgPool2D returns a layer that takes the mean of each window.
// Options: [Stride], [Padding], [KernelWidth], [CeilMode], [ExcludePadding].
func NewAvgPool2D(kernel int, options ...Option) *Pool2D {
	return newPool(false, "ExcludePadding", kernel, options)
}

// NewAdaptiveMaxPool2D returns a layer whose windows are chosen to give a result of
// this size: one number, or a height and a width.
func NewAdaptiveMaxPool2D(size ...int) *Pool2D { return newAdaptivePool(true, size) }

// NewAdaptiveAvgPool2D is [NewAdaptiveMaxPool2D] for means.
func NewAdaptiveAvgPool2D(size ...int) *Pool2D { return newAdaptivePool(false, size) }

// MaxPool applies [NewMaxPool2D]'s layer to x.
func MaxPool(x *tensor.Tensor, kernel int, options ...Option) *tensor.Tensor {
	return NewMaxPool2D(kernel, options...).Forward(x)
}

// AvgPool applies [NewAvgPool2D]'s layer to x.
func AvgPool(x *tensor.Tensor, kernel int, options ...Option) *tensor.Tensor {
	return NewAvgPool2D(kernel, options...).Forward(x)
}

// AdaptiveMaxPool applies [NewAdaptiveMaxPool2D]'s layer to x.
func AdaptiveMaxPool(x *tensor.Tensor, size ...int) *tensor.Tensor {
	return NewAdaptiveMaxPool2D(size...).Forward(x)
}

// AdaptiveAvgPool applies [NewAdaptiveAvgPool2D]'s layer to x.
func AdaptiveAvgPool(x *tensor.Tensor, size ...int) *tensor.Tensor {
	return NewAdaptiveAvgPool2D(size...).Forward(x)
}
