package cpu

import "github.com/gox-notebook/gox/internal/compute/array"

// SlopeGrad is the gradient of LeakyReLU's slope, from that of its result and x.
var SlopeGrad = Floats(Loop2(slopeGrad[float32]), Loop2(slopeGrad[float64]))

func slopeGrad[T array.Float](dst, g, x []T) {
	for i, v := range g {
		dst[i] = v * min(x[i], 0)
	}
}
