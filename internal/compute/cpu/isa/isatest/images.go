package isatest

import (
	"math"
	"math/rand/v2"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// A Place is where an element is in a batch of square images.
type Place struct{ Image, Channel, Row, Col int }

// Images returns a batch in PyTorch's layout, with each element as value says.
func Images[T isa.Float](batch, channels, side int, value func(Place) float64) []T {
	x := make([]T, batch*channels*side*side)
	for i := range x {
		x[i] = T(value(Place{i / side / side / channels, i / side / side % channels, i / side % side, i % side}))
	}
	return x
}

// Activations returns kinds of image that networks make, forwards and backwards.
func Activations(r *rand.Rand) map[string]func(Place) float64 {
	rectified := func(Place) float64 { return max(0, r.NormFloat64()) }
	return map[string]func(Place) float64{
		"normal values":     func(Place) float64 { return r.NormFloat64() },
		"rectified values":  rectified,
		"mostly zeros":      func(Place) float64 { return max(0, r.NormFloat64()-1) },
		"long tails":        func(Place) float64 { return r.NormFloat64() * math.Exp(r.NormFloat64()) },
		"tiny values":       func(Place) float64 { return 1e-12 * r.NormFloat64() },
		"unequal images":    func(p Place) float64 { return r.NormFloat64() * math.Pow(1e-6, float64(p.Image%2)) },
		"unequal channels":  func(p Place) float64 { return r.NormFloat64() * float64(p.Channel%8*(p.Channel%8)) },
		"a wide range":      func(p Place) float64 { return r.NormFloat64() * math.Pow(0.05, float64((p.Row+p.Col)%12)) },
		"a blank surround":  func(p Place) float64 { return rectified(p) * float64(min(1, p.Row/6, p.Col/7)) },
		"a brighter object": func(p Place) float64 { return rectified(p) * float64(1+30*min(1, p.Row/6, p.Col/7)) },
	}
}

// Markers returns ways in which data may be missing from images of a side above 12.
func Markers(channels, side int) map[string]func(Place) bool {
	return map[string]func(Place) bool{
		"one element":       func(p Place) bool { return p == Place{0, 0, 3, 3} },
		"the last channel":  func(p Place) bool { return p == Place{1, channels - 1, 8, 7} },
		"the first pixel":   func(p Place) bool { return p.Image+p.Row+p.Col == 0 },
		"the last pixel":    func(p Place) bool { return p.Image == 1 && min(p.Row, p.Col) == side-1 },
		"an edge":           func(p Place) bool { return p.Col == 0 },
		"a block":           func(p Place) bool { return p.Channel == 2 && min(p.Row, p.Col) > 5 },
		"all but an island": func(p Place) bool { return p.Image == 0 || max(p.Row, p.Col) > 4 },
		"every tile":        func(p Place) bool { return p.Channel == 5 && p.Row%4 == 1 && p.Col%4 == 1 },
	}
}

// Weights returns n of either sign and like size, so that rounding which the taps of a
// kernel share is small beside each.
func Weights[T isa.Float](r *rand.Rand, n int) []T {
	weights := Uniform[T](r, n)
	for i, v := range weights {
		weights[i] = v + T(math.Copysign(1, float64(v)))
	}
	return weights
}
