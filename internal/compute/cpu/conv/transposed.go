package conv

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// transposed returns the convolution for package nhwc, and whether that is faster
// although it must transpose the images both ways and pack the weights.
func transposed[T vec.Float](s window.Conv) (nhwc.Conv, bool) {
	c := nhwc.ConvOf(s)
	c.PlanarX, c.PlanarY, c.Unpacked = true, true, true
	switch {
	case isa.Wide[T]() || !c.Pays() || s.InPlane() == 0:
		return c, false
	case c.Depthwise():
		return c, true
	case s.Out/s.Groups < 16: // too few to fill its lanes
		return c, false
	case s.Taps() == 1: // planes are a matrix already, unless they are short
		return c, s.Batch*s.OutPlane() <= 64
	}
	return c, s.In/s.Groups >= 4
}
