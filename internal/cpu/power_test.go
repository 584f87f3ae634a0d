package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/cpu/isa/isatest"
)

func TestFloat32PowersAreThoseOfPackageMath(t *testing.T) {
	inf := float32(math.Inf(1))
	positive := []float32{1, 2, 0.5, 3, 10, 1.0001, 0.37, 1e-40, 3e38, 123.456, inf, 4, 5, 6, 7, 9, 11}
	all := append([]float32{0, -1, -2, -3, -0.5, -0.37, 1e9, -1e9, -inf, float32(math.NaN()), float32(math.Copysign(0, -1))}, positive...)
	isatest.Each(t, func(t *testing.T) {
		stage := new(staging)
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
		floatPow(got, a, b, nil, new(staging))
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
