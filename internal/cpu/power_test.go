package cpu

import (
	"fmt"
	"math"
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
