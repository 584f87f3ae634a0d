package conv

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// ChannelsLast returns the same convolution as package nhwc describes it.
func (s Shape) ChannelsLast() nhwc.Conv {
	axis := func(a Axis) nhwc.Axis {
		return nhwc.Axis{Size: a.Size, Out: a.Out(), Stride: a.Stride, Padding: a.Padding, Dilation: a.Dilation}
	}
	return nhwc.Conv{
		Filters: nhwc.Filters{In: s.In, Out: s.Out, Groups: s.Groups, Rows: s.H.Kernel, Cols: s.W.Kernel},
		Batch:   s.Batch, H: axis(s.H), W: axis(s.W),
	}
}

// transposed returns the convolution for package nhwc, and whether that is faster
// although it must transpose the images both ways and pack the weights.
func transposed[T vec.Float](s Shape) (nhwc.Conv, bool) {
	c := s.ChannelsLast()
	c.PlanarX, c.PlanarY, c.Unpacked = true, true, true
	switch {
	case isa.Wide[T]() || !c.Pays() || s.H.Size*s.W.Size == 0:
		return c, false
	case c.Depthwise():
		return c, true
	case s.Out/s.Groups < 16: // too few to fill its lanes
		return c, false
	case s.H.Kernel*s.W.Kernel == 1: // planes are a matrix already, unless they are short
		return c, s.Batch*s.outPlane() <= 64
	}
	return c, s.In/s.Groups >= 4
}
