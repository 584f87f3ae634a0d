package vec

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// The loops here have operands of different types, and exact results. Assembly
// takes whole groups of elements, and Go the rest.
const group = 16

func start[T any](s []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(s))) }

// converted returns how many elements of dst the assembly has set.
func converted[R, T any](dst []R, x []T, vector func(dst, x *byte, count int) bool) int {
	if n := len(dst) &^ (group - 1); n > 0 && vector(start(dst), start(x[:n]), n) {
		return n
	}
	return 0
}

// Widen sets dst[i] = x[i].
func Widen[T Float](dst []float64, x []T) {
	if same, ok := any(x).([]float64); ok {
		copy(dst, same[:len(dst)])
		return
	}
	for i := converted(dst, x, widenVector); i < len(dst); i++ {
		dst[i] = float64(x[i])
	}
}

// AddWidened sets dst[i] += x[i].
func AddWidened[T Float](dst []float64, x []T) {
	if same, ok := any(x).([]float64); ok {
		Add(dst, dst, same)
		return
	}
	for i := converted(dst, x, addWidenedVector); i < len(dst); i++ {
		dst[i] += float64(x[i])
	}
}

// Narrow sets dst[i] = x[i], rounded.
func Narrow[T Float](dst []T, x []float64) {
	if same, ok := any(dst).([]float64); ok {
		copy(same, x[:len(dst)])
		return
	}
	for i := converted(dst, x, narrowVector); i < len(dst); i++ {
		dst[i] = T(x[i])
	}
}

func flagOf(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

func compared[T Float](dst []uint8, a, b []T, vector func(dst, a, b *byte, count int, wide bool) bool) int {
	if n := len(dst) &^ (group - 1); n > 0 && vector(start(dst), start(a[:n]), start(b[:n]), n, isa.Wide[T]()) {
		return n
	}
	return 0
}

// Equal sets dst[i] = 1 where a[i] == b[i], and 0 elsewhere.
func Equal[T Float](dst []uint8, a, b []T) {
	for i := compared(dst, a, b, equalVector); i < len(dst); i++ {
		dst[i] = flagOf(a[i] == b[i])
	}
}

// NotEqual is Equal for !=.
func NotEqual[T Float](dst []uint8, a, b []T) {
	for i := compared(dst, a, b, notEqualVector); i < len(dst); i++ {
		dst[i] = flagOf(a[i] != b[i])
	}
}

// Less is Equal for <.
func Less[T Float](dst []uint8, a, b []T) {
	for i := compared(dst, a, b, lessVector); i < len(dst); i++ {
		dst[i] = flagOf(a[i] < b[i])
	}
}

// LessOrEqual is Equal for <=.
func LessOrEqual[T Float](dst []uint8, a, b []T) {
	for i := compared(dst, a, b, lessOrEqualVector); i < len(dst); i++ {
		dst[i] = flagOf(a[i] <= b[i])
	}
}

// Where sets dst[i] = a[i] where condition[i] is 1, and b[i] where it is 0.
func Where[T uint8 | int32 | int64](dst []T, condition []uint8, a, b []T) {
	condition, a, b = condition[:len(dst)], a[:len(dst)], b[:len(dst)]
	n, size := len(dst)&^(group-1), unsafe.Sizeof(T(0))
	if size == 1 || !whereVector(start(dst), start(condition), start(a), start(b), n, size == 8) {
		n = 0
	}
	for i := n; i < len(dst); i++ {
		mask := -T(condition[i]) // no branch to mispredict
		dst[i] = a[i]&mask | b[i]&^mask
	}
}

func bitwise(dst, a, b []uint8, vector func(dst, a, b *byte, length int, wide bool) bool) int {
	if n := len(dst) &^ 7; n > 0 && vector(start(dst), start(a[:n]), start(b[:n]), n, true) {
		return n
	}
	return 0
}

// And sets dst[i] = a[i] & b[i].
func And(dst, a, b []uint8) {
	for i := bitwise(dst, a, b, andVector); i < len(dst); i++ {
		dst[i] = a[i] & b[i]
	}
}

// Or sets dst[i] = a[i] | b[i].
func Or(dst, a, b []uint8) {
	for i := bitwise(dst, a, b, orVector); i < len(dst); i++ {
		dst[i] = a[i] | b[i]
	}
}

// Xor sets dst[i] = a[i] ^ b[i].
func Xor(dst, a, b []uint8) {
	for i := bitwise(dst, a, b, xorVector); i < len(dst); i++ {
		dst[i] = a[i] ^ b[i]
	}
}
