package isatest

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// NaNs returns n NaNs, for outputs and workspace whose contents must not matter.
func NaNs[T isa.Float](n int) []T { return slices.Repeat([]T{T(math.NaN())}, n) }

// Epsilon returns the distance from 1 to the next T.
func Epsilon[T isa.Float]() float64 {
	if isa.Wide[T]() {
		return 0x1p-52
	}
	return 0x1p-23
}

// Same reports whether a and b are both NaN, or equal with the same sign.
func Same[T isa.Float](a, b T) bool {
	return a == b && math.Signbit(float64(a)) == math.Signbit(float64(b)) || a != a && b != b
}

// A Failer is a *testing.T or a *rapid.T.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Identical fails unless each element of got is the Same as want's.
func Identical[T isa.Float](t Failer, what string, got, want []T) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d elements, want %d", what, len(got), len(want))
	}
	for i := range got {
		if !Same(got[i], want[i]) {
			t.Fatalf("%s[%d] is %v, want exactly %v", what, i, got[i], want[i])
		}
	}
}

// Near fails unless each element of got is within so many epsilons of want's,
// relative to it if it is above 1. NaN and infinities must match.
func Near[T isa.Float](t Failer, what string, got []T, want []float64, epsilons float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d elements, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		g := float64(got[i])
		if Same(g, w) || !math.IsInf(w, 0) && math.Abs(g-w) <= epsilons*Epsilon[T]()*max(1, math.Abs(w)) {
			continue
		}
		t.Fatalf("%s[%d] is %v, want %v", what, i, g, w)
	}
}

// A Cleaner is a *testing.T or a *rapid.T.
type Cleaner interface {
	Failer
	Cleanup(func())
}

// Fence returns a Fenced copy of x.
func Fence[T isa.Float](t Cleaner, x []T) []T {
	fenced := Fenced[T](t, len(x))
	copy(fenced, x)
	return fenced
}
