package nhwc

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

func transformedLayer(t *testing.T, channels, side, padding int) Conv {
	c := square(2, channels, 32, 1, side, 3, 1, padding)
	c.PlanarX, c.PlanarY, c.Unpacked = true, true, true
	if !c.suitsWinograd() {
		t.Fatalf("%+v does not use Winograd", c)
	}
	return c
}

// checkEachResult holds each to the magnitudes of its own terms.
func checkEachResult(t *testing.T, what string, c Conv, o Operands) {
	t.Helper()
	magnitudes := func(x []float32) []float32 {
		x = slices.Clone(x)
		for i, v := range x {
			x[i] = max(v, -v)
		}
		return x
	}
	o.Y = isatest.NaNs[float32](c.pixels() * c.Out)
	c.Run(nil, o, isatest.NaNs[float32](c.Workspace()))
	want, scales := define(c, o), define(c, Operands{X: magnitudes(o.X), Weights: magnitudes(o.Weights)})
	for i, got := range o.Y {
		if !(math.Abs(float64(got)-want[i]) <= 2e-5*scales[i]) {
			t.Errorf("%s: result %d is %v, want %v", what, i, got, want[i])
			return
		}
	}
}

func TestOutliersReachOnlyWhatReadsThem(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(1, 1))
		for _, c := range []Conv{transformedLayer(t, 40, 22, 1), transformedLayer(t, 64, 14, 1), transformedLayer(t, 88, 18, 0)} {
			weights := isatest.Weights[float32](r, c.weights())
			for name, isMissing := range isatest.Markers(c.In, c.H.Size) {
				for _, marker := range []float64{-1e9, -9999} {
					x := isatest.Images[float32](c.Batch, c.In, c.H.Size, func(p isatest.Place) float64 {
						if isMissing(p) {
							return marker
						}
						return r.NormFloat64()
					})
					checkEachResult(t, name, c, Operands{X: x, Weights: weights})
				}
			}
			x := make([]float32, c.Batch*c.In*c.H.Size*c.W.Size)
			x[5*c.W.Size+5] = -1e9
			checkEachResult(t, "among zeros", c, Operands{X: x, Weights: weights})
		}
		c := transformedLayer(t, 40, 22, 1)
		for tap := range 9 {
			o := Operands{X: isatest.Images[float32](c.Batch, c.In, 22, isatest.Activations(r)["rectified values"]), Weights: isatest.Weights[float32](r, c.weights())}
			o.Weights[700*9+tap] = 1e9
			checkEachResult(t, "a weight", c, o)
		}
	})
}

func TestOrdinaryValuesAreNotOutliers(t *testing.T) {
	eachSet(t, func(t *testing.T) {
		r, c := rand.New(rand.NewPCG(1, 1)), transformedLayer(t, 40, 22, 1)
		o := Operands{Y: make([]float32, c.pixels()*c.Out), Weights: isatest.Weights[float32](r, c.weights())}
		for name, value := range isatest.Activations(r) {
			o.X = isatest.Images[float32](c.Batch, c.In, 22, value)
			if !c.newSchedule(true).run(nil, o, isatest.NaNs[float32](c.Workspace())) {
				t.Errorf("Winograd gave up on %s", name)
			}
		}
	})
}
