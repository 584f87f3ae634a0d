package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Sums are kept in float64 whatever T is, and long ones are added pairwise, so
// their error grows with the logarithm of the length.
const pairwiseAbove = 2048

// half returns where to split a long sum, keeping the first part whole vectors.
func half(n int) int { return n / 2 &^ 63 }

// summed returns how many of n elements the assembly of a sum takes.
func summed(n int) int { return n &^ 7 }

// Sum returns the sum of x.
func Sum[T Float](x []T) float64 {
	if len(x) > pairwiseAbove {
		h := half(len(x))
		return Sum(x[:h]) + Sum(x[h:])
	}
	sum, mean, n := 0.0, 0.0, summed(len(x))
	if n > 0 && !sumVector(isa.Addr(&sum), isa.Start(x), isa.Addr(&mean), n*isa.Size[T](), isa.Wide[T]()) {
		n = 0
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
	sum, n := 0.0, summed(len(a))
	if n > 0 && !dotDeviationsVector(isa.Addr(&sum), isa.Start(a), isa.Start(x), isa.Addr(&mean), n*isa.Size[T](), isa.Wide[T]()) {
		n = 0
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
	sum, n := 0.0, summed(len(x))
	if n > 0 && !sumSquaredDeviationsVector(isa.Addr(&sum), isa.Start(x), isa.Addr(&mean), n*isa.Size[T](), isa.Wide[T]()) {
		n = 0
	}
	for _, v := range x[n:] {
		d := float64(v) - mean
		sum += d * d
	}
	return sum
}

// LeastInteger returns the least of x, which is not empty.
func LeastInteger[T Integer](x []T) T {
	best, found := x[0], [8]T{}
	if n, size := wholeLines(x); n > 0 && leastIntegerVector(isa.Start(found[:]), isa.Start(x), n, size) {
		best, x = found[0], x[n:]
	}
	for ; len(x) >= 4; x = x[4:] {
		best = min(best, min(min(x[0], x[1]), min(x[2], x[3])))
	}
	for _, v := range x {
		best = min(best, v)
	}
	return best
}

// GreatestInteger returns the greatest of x, which is not empty.
func GreatestInteger[T Integer](x []T) T {
	best, found := x[0], [8]T{}
	if n, size := wholeLines(x); n > 0 && greatestIntegerVector(isa.Start(found[:]), isa.Start(x), n, size) {
		best, x = found[0], x[n:]
	}
	for ; len(x) >= 4; x = x[4:] {
		best = max(best, max(max(x[0], x[1]), max(x[2], x[3])))
	}
	for _, v := range x {
		best = max(best, v)
	}
	return best
}

// leastBytes is the shortest that the assembly of a minimum takes.
const leastBytes = 64

// ReduceMin returns the least element, NaN if there is one, or +Inf if x is empty.
func ReduceMin[T Float](x []T) T {
	least, noFlip := T(math.Inf(1)), T(0)
	if bytesIn(x) < leastBytes || !leastVector(isa.Addr(&least), isa.Start(x), isa.Addr(&noFlip), bytesIn(x), isa.Wide[T]()) {
		for _, v := range x {
			least = min(least, v)
		}
	}
	return least
}

// ReduceMax returns the greatest element, NaN if there is one, or -Inf if x is empty.
func ReduceMax[T Float](x []T) T {
	// A minimum that propagates NaN is the cheaper one, so this negates.
	least, sign := T(math.Inf(1)), T(math.Copysign(0, -1))
	if bytesIn(x) < leastBytes || !leastVector(isa.Addr(&least), isa.Start(x), isa.Addr(&sign), bytesIn(x), isa.Wide[T]()) {
		for _, v := range x {
			least = min(least, -v)
		}
	}
	return -least
}
