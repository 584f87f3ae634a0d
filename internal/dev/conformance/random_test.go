package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/tensor"
)

func init() { checks["random"] = checkRandom }

func checkRandom(t *testing.T, on tensor.Maker) {
	const n = 70_001 // enough for several threads, and not a whole number of blocks
	uniform := func(x float64) float64 { return x }
	normal := func(x float64) float64 { return (1 + math.Erf(x/math.Sqrt2)) / 2 }
	for name, c := range map[string]struct {
		draw func() *tensor.Tensor
		cdf  func(float64) float64
	}{
		"Rand":          {func() *tensor.Tensor { return on.Rand(n) }, uniform},
		"Rand float64":  {func() *tensor.Tensor { return on.Of(tensor.Float64).Rand(n) }, uniform},
		"Randn":         {func() *tensor.Tensor { return on.Randn(n) }, normal},
		"Randn float64": {func() *tensor.Tensor { return on.Of(tensor.Float64).Randn(n) }, normal},
		"RandInt":       {func() *tensor.Tensor { return on.RandInt(-3<<61, 3<<61, n) }, func(x float64) float64 { return x/(3<<62) + 0.5 }},
		"RandPerm":      {func() *tensor.Tensor { return on.RandPerm(n) }, func(x float64) float64 { return x / n }},
	} {
		var first, again []float64
		tensor.Seed(7)
		isatest.OnThreads(1, func() { first = c.draw().Float64s() })
		if slices.Equal(first, c.draw().Float64s()) {
			t.Errorf("%s: two draws are the same", name)
		}
		tensor.Seed(7)
		isatest.OnThreads(3, func() { again = c.draw().Float64s() })
		if !slices.Equal(first, again) {
			t.Errorf("%s: the draw depends on the thread count", name)
		}

		// Both bounds are passed by chance about once in a thousand seeds.
		correlation := 0.0
		for i := 1; i < n; i++ {
			correlation += 12 * (c.cdf(first[i]) - 0.5) * (c.cdf(first[i-1]) - 0.5) / n
		}
		distance := 0.0 // Kolmogorov and Smirnov's
		for i, x := range slices.Sorted(slices.Values(first)) {
			distance = max(distance, math.Abs(c.cdf(x)-float64(i)/n))
		}
		if !(distance < 1.95/math.Sqrt(n) && math.Abs(correlation) < 3.3/math.Sqrt(n)) {
			t.Errorf("%s: distance %v from the distribution, correlation %v between neighbours", name, distance, correlation)
		}
	}

	if got := slices.Sorted(slices.Values(on.RandPerm(1000).Int64s())); !slices.Equal(got, on.Arange(1000).Int64s()) {
		t.Error("RandPerm is not a permutation")
	}
	if dice := on.Of(tensor.Uint8).RandInt(1, 7, 1000); dice.Min().Item() != 1 || dice.Max().Item() != 6 {
		t.Errorf("dice run from %v to %v", dice.Min(), dice.Max())
	}
}
