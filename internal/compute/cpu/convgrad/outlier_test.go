package convgrad

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/compute/window"
)

func transformedLayer[T isa.Float](t *testing.T, side, padding int) window.Conv {
	s := square(2, 44, 46, 1, side, 3, 1, padding)
	if len(inputMethods[T](s)) != 2 || len(weightMethods[T](s)) != 2 {
		t.Fatalf("%+v does not use Winograd's algorithm", s)
	}
	return s
}

// checkEachResult holds each to the magnitudes of its own terms.
func (o operands[T]) checkEachResult(t *testing.T, what string, s window.Conv) {
	t.Helper()
	magnitudes := func(x []T) []T {
		x = slices.Clone(x)
		for i, v := range x {
			x[i] = max(v, -v)
		}
		return x
	}
	dx, dw := isatest.NaNs[T](len(o.x)), isatest.NaNs[T](len(o.w))
	Input(nil, s, dx, o.dy, o.w, isatest.NaNs[T](InputWorkspace[T](s)))
	Weight(nil, s, dw, o.dy, o.x, isatest.NaNs[T](WeightWorkspace[T](s)))
	wantDx, wantDw := o.expected(s)
	dxScales, dwScales := operands[T]{magnitudes(o.x), magnitudes(o.w), magnitudes(o.dy)}.expected(s)
	want, scales := append(wantDx, wantDw...), append(dxScales, dwScales...)
	for i, got := range append(dx, dw...) {
		if !(math.Abs(float64(got)-want[i]) <= 256*isatest.Epsilon[T]()*scales[i]) {
			t.Errorf("%s, padding %d: result %d, of %d in dx, is %v, want %v", what, s.H.Padding, i, len(dx), got, want[i])
			return
		}
	}
}

func outliers[T isa.Float](t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	marked := func(channels, side int, name string) []T {
		isMissing := isatest.Markers(channels, side)[name]
		return isatest.Images[T](2, channels, side, func(p isatest.Place) float64 {
			if isMissing(p) {
				return -1e9
			}
			return r.NormFloat64()
		})
	}
	rectified := isatest.Activations(r)["rectified values"]
	for _, s := range []window.Conv{transformedLayer[T](t, 35, 1), transformedLayer[T](t, 23, 3)} {
		plain := operands[T]{
			isatest.Images[T](2, s.In, s.H.Size, rectified), isatest.Weights[T](r, s.In*s.Out*9), isatest.Images[T](2, s.Out, s.H.Out(), rectified),
		}
		for name := range isatest.Markers(0, 0) {
			operands[T]{marked(s.In, s.H.Size, name), plain.w, plain.dy}.checkEachResult(t, name+" of x", s)
			operands[T]{plain.x, plain.w, marked(s.Out, s.H.Out(), name)}.checkEachResult(t, name+" of dy", s)
		}
		alone := make([]T, len(plain.dy))
		alone[5*s.W.Out()+5] = -1e9
		operands[T]{plain.x, plain.w, alone}.checkEachResult(t, "among zeros", s)
		plain.w[700*9] = 1e9
		plain.checkEachResult(t, "a weight", s)
	}
}

func TestOutliersReachOnlyWhatReadsThem(t *testing.T) {
	eachVectorSet(t, outliers[float32], outliers[float64])
}

func ordinary[T isa.Float](t *testing.T) {
	r, s := rand.New(rand.NewPCG(1, 1)), transformedLayer[T](t, 35, 1)
	o, input, weight := randomOperands[T](r, s), inputMethods[T](s)[0], weightMethods[T](s)[0]
	for name, value := range isatest.Activations(r) {
		o.x, o.dy = isatest.Images[T](2, s.In, 35, value), isatest.Images[T](2, s.Out, 35, value)
		if !input.run(nil, make([]T, len(o.x)), o.dy, o.w, isatest.NaNs[T](input.workspace)) {
			t.Errorf("the input's gradient gave up on %s", name)
		}
		if !weight.run(nil, make([]T, len(o.w)), o.dy, o.x, isatest.NaNs[T](weight.workspace)) {
			t.Errorf("the weights' gradient gave up on %s", name)
		}
	}
}

func TestOrdinaryValuesAreNotOutliers(t *testing.T) {
	eachVectorSet(t, ordinary[float32], ordinary[float64])
}
