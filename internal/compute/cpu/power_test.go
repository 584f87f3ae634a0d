package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

func TestFloat32PowersAreThoseOfPackageMath(t *testing.T) {
	inf := float32(math.Inf(1))
	positive := []float32{1, 2, 0.5, 3, 10, 1.0001, 0.37, 1e-40, 3e38, 123.456, inf, 4, 5, 6, 7, 9, 11}
	all := append([]float32{0, -1, -2, -3, -0.5, -0.37, 1e9, -1e9, -inf, float32(math.NaN()), float32(math.Copysign(0, -1))}, positive...)
	isatest.Each(t, func(t *testing.T) {
		stage := new(Stage)
		check := func(a, b []float32) {
			got := slices.Clone(a)
			floatPow(got, got, b, nil, stage)
			for i, g := range got {
				exact := math.Pow(float64(a[i]), float64(b[i]))
				want := float32(exact * (1 + 1e-12))
				if want != g { // a power such as 11⁷ lies half way between two floats
					want = float32(exact * (1 - 1e-12))
				}
				if b[i] == 3 {
					want = a[i] * a[i] * a[i]
				}
				isatest.Identical(t, fmt.Sprint(a[i], " to the ", b[i]), []float32{g}, []float32{want})
			}
		}
		for _, v := range all {
			same := slices.Repeat([]float32{v}, len(all))
			check(all, same)
			check(positive, same[:len(positive)])
			check(all[:8], same[:8])
			check(same, all)
		}
	})
}

// The powers are mpmath's, at 60 digits. Package math is no guide to the last bits.
func TestFloat64Powers(t *testing.T) {
	a := []float64{1e150, 1e-70, 3.7, 12345.678, 0, math.Inf(1), -2, 10, 9}
	b := []float64{1.7, -3.9, 0.3, 2.5, 1.5, 1.5, 1.5, 5, 0.5}
	want := []float64{9.999999999999846e+254, 9.999999999999857e+272, 1.480677637101274, 16935084336.7375, 0, math.Inf(1), math.NaN(), 1e5, 3}
	isatest.Each(t, func(t *testing.T) {
		got := make([]float64, len(a))
		floatPow(got, a, b, nil, new(Stage))
		isatest.Near(t, "the powers", got, want, 6)
		isatest.Identical(t, "the exact powers", got[4:], want[4:])
	})
}

func TestRemainderIsExact(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		b := r.NormFloat64()
		for _, a := range []float64{b * float64(r.IntN(99)-50), r.NormFloat64() * 1e14, math.Float64frombits(r.Uint64())} {
			if got, want := remainder(a, b), math.Mod(a, b); !isatest.Same(got, want) {
				t.Fatalf("%v mod %v is %v, want %v", a, b, got, want)
			}
		}
	}
}

// The values are mpmath's, at 60 digits.
func TestPowersKeepTheirDigits(t *testing.T) {
	a := []float64{8.4e-322, 6e-323, 1.0000021260322114, 1.000000001, 0.999, -1.01, 10, 10, 1e-3, 2, 7.5}
	b := []float64{-0.5172913455260515, 0.0985, -286, 2.1e9, 12345.678, 1001, 308, -300, 50.5, -1074, -4.25}
	want := []float64{
		1.229462333841005e+166, 1.8223724507081362e-32, 0.9993921402555384, 8.166171322904342, 4.321729203048349e-06,
		-21168.747194191983, 1e+308, 1e-300, 3.1622776601683826e-152, 5e-324, 0.000190980765857613,
	}
	isatest.Each(t, func(t *testing.T) {
		got := make([]float64, len(a))
		floatPow(got, a, b, nil, new(Stage))
		isatest.Near(t, "the powers", got, want, 2)
	})
}

func TestPowersAtTheEdgesAreThoseOfPackageMath(t *testing.T) {
	edges := []float64{0, 1, 4, 1 << 62, 0x1p900, math.Inf(1), math.NaN()}
	for _, x := range edges {
		for _, y := range append(edges, 0.5, 2, 3, 1025, 1<<53-1) {
			for _, signs := range [][2]float64{{1, 1}, {1, -1}, {-1, 1}, {-1, -1}} {
				x, y := x*signs[0], y*signs[1]
				if got, want := pow(x, y), math.Pow(x, y); !isatest.Same(got, want) {
					t.Errorf("%v to the %v is %v, want %v", x, y, got, want)
				}
			}
		}
	}
}

func TestLogarithms(t *testing.T) {
	for n := -307; n <= 308; n++ {
		power, err := strconv.ParseFloat(fmt.Sprint("1e", n), 64)
		if got := log10(power); got != float64(n) || err != nil {
			t.Errorf("log10(1e%d) is %v, %v", n, got, err)
		}
	}
	for n := -1074; n <= 1023; n++ {
		if got := log2(math.Ldexp(1, n)); got != float64(n) {
			t.Errorf("log2(2^%d) is %v", n, got)
		}
	}
	isatest.Near(t, "mpmath's values", []float64{log2(1.000000000000001), log10(5e-324), logE(5e-324)}, []float64{1.601713251907458e-15, -323.3062153431158, -744.4400719213812}, 2)
	for _, log := range []func(float64) float64{logE, log2, log10} {
		isatest.Identical(t, "the edges", []float64{log(0), log(1), log(-1), log(math.Inf(1)), log(math.Inf(-1)), log(math.NaN())},
			[]float64{math.Inf(-1), 0, math.NaN(), math.Inf(1), math.NaN(), math.NaN()})
	}
}
