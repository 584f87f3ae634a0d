package vec

import (
	"flag"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gox-notebook/gox/internal/cpu/isa"
	"github.com/gox-notebook/gox/internal/cpu/isa/isatest"
)

var stride = flag.Uint64("stride", 20011, "distance between the float32 bit patterns tested; 1 tests them all")

type function[T Float] struct {
	name string
	run  func(dst, x []T)
	want func(float64) float64
	ulps float64
}

func functions[T Float]() []function[T] {
	sigmoid := func(x float64) float64 {
		if x < -40 {
			return math.Exp(x)
		}
		return 1 / (1 + math.Exp(-x))
	}
	return []function[T]{
		{"Exp", Exp[T], exp, 1.5}, {"Log", Log[T], log, 1.5}, {"Tanh", Tanh[T], math.Tanh, 3},
		{"Sigmoid", Sigmoid[T], sigmoid, 3}, {"Erf", Erf[T], math.Erf, 1.5},
	}
}

// ulpsOff returns the error of got in units of T's spacing at want. It is
// infinite if a NaN, an infinity or the sign of a zero is wrong.
func ulpsOff[T Float](got T, want float64) float64 {
	if rounded := float64(T(want)); want == 0 || math.IsNaN(want) || math.IsInf(rounded, 0) || got != got {
		if isatest.Same(float64(got), rounded) {
			return 0
		}
		return math.Inf(1)
	}
	smallest := math.SmallestNonzeroFloat32
	if isa.Wide[T]() {
		smallest = math.SmallestNonzeroFloat64
	}
	return math.Abs(float64(got)-want) / max(math.Ldexp(isatest.Epsilon[T](), math.Ilogb(want)), smallest)
}

// checkErrors allows slack ulps for the error of the reference itself.
func checkErrors[T Float](t *testing.T, x []T, slack float64) {
	got := make([]T, len(x))
	for _, f := range functions[T]() {
		f.run(got, x)
		for i, v := range x {
			want := f.want(float64(v))
			if off := ulpsOff(got[i], want); off > f.ulps+slack {
				t.Fatalf("%s(%v) is %v, want %v: off by %.2f ulps", f.name, v, got[i], want, off)
			}
		}
	}
}

func TestFloat32ErrorBounds(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		var x []float32
		for _, v := range append([]float64{88.72283, 88.72284, -103.97207, -103.97209, -87.33655}, specials...) {
			x = append(x, float32(v))
		}
		for bits := uint64(0); bits < 1<<32; bits += *stride {
			if x = append(x, math.Float32frombits(uint32(bits))); len(x) == 4096 {
				checkErrors(t, x, 0)
				x = x[:0]
			}
		}
		checkErrors(t, x, 0)
	})
}

func TestFloat64ErrorBounds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	x := append([]float64{709.5, 709.78, 709.79, -745.1, -745.2, -708.4}, specials...)
	for range 20000 {
		x = append(x, math.Float64frombits(r.Uint64()), r.NormFloat64(), 30*r.NormFloat64(), 1500*r.Float64()-750)
	}
	isatest.Each(t, func(t *testing.T) { checkErrors(t, x, 1) })
}

// The values are Python's, from its decimal module, where package math is no guide.
func TestEndsOfTheFloat64Range(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		got := []float64{709.75, 5e-324, 0x1p-1030}
		Exp(got[:1], got[:1])
		Log(got[1:], got[1:])
		isatest.Near(t, "the result", got, []float64{1.7398368732641605e+308, -744.4400719213812, -713.9415959767437}, 1.5)
	})
}
