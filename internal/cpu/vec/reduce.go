package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/cpu/isa"
)

// Sums are kept in float64 whatever T is, and long ones are added pairwise, so
// their error grows with the logarithm of the length.
const pairwiseAbove = 2048

// half returns where to split a long sum, keeping the first part whole vectors.
func half(n int) int { return n / 2 &^ 63 }

// vectorPart returns how many of n elements the assembly takes, in steps of
// step, a power of two.
func vectorPart(n, step int) int {
	if !isa.AVX2 {
		return 0
	}
	return n &^ (step - 1)
}

// Sum returns the sum of x.
func Sum[T Float](x []T) float64 {
	if len(x) > pairwiseAbove {
		h := half(len(x))
		return Sum(x[:h]) + Sum(x[h:])
	}
	sum, n := 0.0, vectorPart(len(x), 4)
	if n > 0 {
		sum = sumAVX2(isa.Start(x), n*isa.Size[T](), 0, isa.Wide[T]())
	}
	for _, v := range x[n:] {
		sum += float64(v)
	}
	return sum
}

// Dot returns the sum of a[i] * b[i] over a.
func Dot[T Float](a, b []T) float64 { return DotDeviations(a, b, 0) }

// DotDeviations returns the sum of a[i] * (x[i] - mean) over a.
func DotDeviations[T Float](a, x []T, mean float64) float64 {
	x = x[:len(a)]
	if len(a) > pairwiseAbove {
		h := half(len(a))
		return DotDeviations(a[:h], x[:h], mean) + DotDeviations(a[h:], x[h:], mean)
	}
	sum, n := 0.0, vectorPart(len(a), 4)
	if n > 0 {
		sum = dotDeviationsAVX2(isa.Start(a), isa.Start(x), n*isa.Size[T](), mean, isa.Wide[T]())
	}
	for i := n; i < len(a); i++ {
		sum += float64(a[i]) * (float64(x[i]) - mean)
	}
	return sum
}

// SumSquaredDeviations returns the sum of (x[i] - mean)².
func SumSquaredDeviations[T Float](x []T, mean float64) float64 {
	if len(x) > pairwiseAbove {
		h := half(len(x))
		return SumSquaredDeviations(x[:h], mean) + SumSquaredDeviations(x[h:], mean)
	}
	sum, n := 0.0, vectorPart(len(x), 4)
	if n > 0 {
		sum = sumSquaredDeviationsAVX2(isa.Start(x), n*isa.Size[T](), mean, isa.Wide[T]())
	}
	for _, v := range x[n:] {
		d := float64(v) - mean
		sum += d * d
	}
	return sum
}

// ReduceMin returns the least element, NaN if there is one, or +Inf if x is empty.
func ReduceMin[T Float](x []T) T {
	least, n := T(math.Inf(1)), vectorPart(len(x), 8)
	if n > 0 {
		var noFlip T
		leastAVX2(isa.Addr(&least), isa.Start(x), isa.Addr(&noFlip), n*isa.Size[T](), isa.Wide[T]())
	}
	for _, v := range x[n:] {
		least = min(least, v)
	}
	return least
}

// ReduceMax returns the greatest element, NaN if there is one, or -Inf if x is empty.
func ReduceMax[T Float](x []T) T {
	// A minimum that propagates NaN is the cheaper one, so this negates.
	least, n := T(math.Inf(1)), vectorPart(len(x), 8)
	if n > 0 {
		sign := T(math.Copysign(0, -1))
		leastAVX2(isa.Addr(&least), isa.Start(x), isa.Addr(&sign), n*isa.Size[T](), isa.Wide[T]())
	}
	for _, v := range x[n:] {
		least = min(least, -v)
	}
	return -least
}
