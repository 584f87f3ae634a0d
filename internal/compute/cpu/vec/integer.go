package vec

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Integer is an element type whose arithmetic wraps round.
type Integer interface{ uint8 | int32 | int64 }

// wholeLines returns how many elements of x the assembly takes, and their size.
func wholeLines[T Number](x []T) (count, size int) {
	size = int(unsafe.Sizeof(T(0)))
	return len(x) &^ (64/size - 1), size
}

// inLines runs the assembly, and returns how many elements it has set.
func inLines[T Integer](dst, a, b []T, vector func(dst, a, b *byte, count, size int) bool) int {
	if n, size := wholeLines(dst); n > 0 && vector(isa.Start(dst), isa.Start(a), isa.Start(b), n, size) {
		return n
	}
	return 0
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
