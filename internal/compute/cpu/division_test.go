package cpu

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

func TestFloatModIsExact(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		checkMods[float32](t)
		checkMods[float64](t)
	})
}

func checkMods[T array.Float](t *testing.T) {
	r, stage := rand.New(rand.NewPCG(1, 2)), new(Stage)
	special := []float64{0, 1, 3, 0.1, math.Inf(1), math.NaN(), 5e-324, 1e-44, math.MaxFloat32, math.MaxFloat64}
	draw := func() T {
		if r.IntN(4) == 0 {
			return T(math.Copysign(special[r.IntN(len(special))], r.NormFloat64()))
		}
		return T(math.Ldexp(r.NormFloat64(), r.IntN(60)-30))
	}
	a, b, got := make([]T, chunk-3), make([]T, chunk-3), make([]T, chunk-3)
	for range 20 {
		for i := range a {
			if a[i], b[i] = draw(), draw(); i%3 == 0 { // where the quotient may round to a whole number
				a[i] = b[i] * T(r.Int64()>>r.IntN(64))
			}
		}
		floatMods(got, a, b, nil, stage)
		for i, g := range got {
			want := math.Mod(float64(a[i]), float64(b[i]))
			if want != 0 && (want < 0) != (b[i] < 0) {
				want += float64(b[i])
			}
			if w := T(want); (g == g || w == w) && math.Float64bits(float64(g)) != math.Float64bits(float64(w)) {
				t.Fatalf("%v mod %v is %v, want %v", a[i], b[i], g, w)
			}
		}
	}
}
