package nhwc

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

func TestWinogradsErrorBound(t *testing.T) {
	c := square(32, 0, 32, 1, 6, 3, 1, 0) // an image is one tile
	c.PlanarX, c.PlanarY, c.Unpacked = true, true, true
	r := rand.New(rand.NewPCG(1, 1))
	draws := map[string]func() float64{
		"normal": r.NormFloat64, "positive": r.Float64, "offset": func() float64 { return 100 + r.Float64() },
		"signs": func() float64 { return math.Copysign(1.1, r.NormFloat64()) },
		"spiky": func() float64 { return math.Exp(6 * r.NormFloat64()) },
	}
	fill := func(n int, draw func() float64) []float32 {
		x := make([]float32, n)
		for i := range x {
			x[i] = float32(draw())
		}
		return x
	}
	largest := func(x []float32) float64 { return float64(max(slices.Max(x), -slices.Min(x))) }
	eachSet(t, func(t *testing.T) {
		for _, name := range slices.Sorted(maps.Keys(draws)) {
			draw := draws[name]
			for _, c.In = range []int{24, 200} {
				if !c.suitsWinograd() {
					t.Fatalf("%+v does not use Winograd", c)
				}
				o := Operands{Y: make([]float32, c.pixels()*c.Out), X: fill(c.Batch*c.In*36, draw), Weights: fill(c.weights(), draw)}
				c.Run(nil, o, make([]float32, c.Workspace()))
				want, worst := define(c, o), 0.0
				for tile := range c.Batch * c.Out {
					scale := 0.0
					for k := range c.In {
						scale += largest(o.X[(tile/c.Out*c.In+k)*36:][:36]) * largest(o.Weights[(tile%c.Out*c.In+k)*9:][:9])
					}
					for i := 16 * tile; i < 16*(tile+1); i++ {
						worst = max(worst, math.Abs(float64(o.Y[i])-want[i])/scale/isatest.Epsilon[float32]())
					}
				}
				if !(worst <= 64) {
					t.Errorf("with %d channels of %s values, the error is %.1f epsilons", c.In, name, worst)
				}
			}
		}
	})
}

func TestWinogradDoesNotOverflowEarly(t *testing.T) {
	c := square(1, 32, 32, 1, 32, 3, 1, 1)
	c.Unpacked = true
	o := Operands{Y: make([]float32, 32*32*32), X: slices.Repeat([]float32{3e38}, 32*32*32), Weights: slices.Repeat([]float32{1e-3}, c.weights())}
	eachSet(t, func(t *testing.T) {
		c.Run(nil, o, make([]float32, c.Workspace()))
		isatest.Near(t, "the result", o.Y, define(c, o), 64)
	})
}
