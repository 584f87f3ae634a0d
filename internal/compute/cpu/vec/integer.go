package vec

import "unsafe"

// Integer is an element type whose arithmetic wraps round.
type Integer interface{ uint8 | int32 | int64 }

// wholeLines returns how many elements of x the assembly takes, and their size.
func wholeLines[T Number](x []T) (count, size int) {
	size = int(unsafe.Sizeof(T(0)))
	return len(x) &^ (64/size - 1), size
}

// rest runs the assembly, and returns what it leaves of each operand.
func rest[T Integer](dst, a, b []T, vector func(dst, a, b *byte, count, size int) bool) (_, _, _ []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if n, size := wholeLines(dst); n > 0 && vector(start(dst), start(a), start(b), n, size) {
		return dst[n:], a[n:], b[n:]
	}
	return dst, a, b
}

// AddIntegers sets dst[i] = a[i] + b[i].
func AddIntegers[T Integer](dst, a, b []T) {
	dst, a, b = rest(dst, a, b, addIntegersVector)
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// SubIntegers sets dst[i] = a[i] - b[i].
func SubIntegers[T Integer](dst, a, b []T) {
	dst, a, b = rest(dst, a, b, subIntegersVector)
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

// MulIntegers sets dst[i] = a[i] * b[i].
func MulIntegers[T Integer](dst, a, b []T) {
	dst, a, b = rest(dst, a, b, mulIntegersVector)
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// MinIntegers sets dst[i] = min(a[i], b[i]).
func MinIntegers[T Integer](dst, a, b []T) {
	dst, a, b = rest(dst, a, b, minIntegersVector)
	for i := range dst {
		dst[i] = min(a[i], b[i])
	}
}

// MaxIntegers sets dst[i] = max(a[i], b[i]).
func MaxIntegers[T Integer](dst, a, b []T) {
	dst, a, b = rest(dst, a, b, maxIntegersVector)
	for i := range dst {
		dst[i] = max(a[i], b[i])
	}
}

// EqualBytes sets dst[i] = 1 where a[i] == b[i], and 0 elsewhere.
func EqualBytes(dst, a, b []uint8) {
	dst, a, b = rest(dst, a, b, equalBytesVector)
	for i := range dst {
		dst[i] = flagOf(a[i] == b[i])
	}
}

// LessBytes sets dst[i] = 1 where a[i] < b[i], and 0 elsewhere.
func LessBytes(dst, a, b []uint8) {
	dst, a, b = rest(dst, a, b, lessBytesVector)
	for i := range dst {
		dst[i] = flagOf(a[i] < b[i])
	}
}

// LessOrEqualBytes sets dst[i] = 1 where a[i] <= b[i], and 0 elsewhere.
func LessOrEqualBytes(dst, a, b []uint8) {
	dst, a, b = rest(dst, a, b, lessOrEqualBytesVector)
	for i := range dst {
		dst[i] = flagOf(a[i] <= b[i])
	}
}

// LeastInteger returns the least of x, which is not empty.
func LeastInteger[T Integer](x []T) T {
	best, found := x[0], [8]T{}
	if n, size := wholeLines(x); n > 0 && leastIntegerVector(start(found[:]), start(x), n, size) {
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
	if n, size := wholeLines(x); n > 0 && greatestIntegerVector(start(found[:]), start(x), n, size) {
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
