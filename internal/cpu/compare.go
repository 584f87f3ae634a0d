package cpu

import (
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/array"
)

// Comparisons, logic and selection.
var (
	Eq = Floats(Loop2(eq[float32]), Loop2(eq[float64])).
		withIntegers(Loop2(eq[uint8]), Loop2(eq[int32]), Loop2(eq[int64])).withBoolAsByte()
	Lt = Floats(Loop2(lt[float32]), Loop2(lt[float64])).
		withIntegers(Loop2(lt[uint8]), Loop2(lt[int32]), Loop2(lt[int64])).withBoolAsByte()
	Le = Floats(Loop2(le[float32]), Loop2(le[float64])).
		withIntegers(Loop2(le[uint8]), Loop2(le[int32]), Loop2(le[int64])).withBoolAsByte()
	Ne = Eq.negated()
	Gt = Lt.swapped()
	Ge = Le.swapped()

	And = Loops{array.Bool: Loop2(mul[uint8])}
	Or  = Loops{array.Bool: Loop2(maximum[uint8])}
	Xor = Loops{array.Bool: Ne[array.Bool]}
	Not = Loops{array.Bool: Loop1(not)}

	IsNaN    = classify(math.IsNaN)
	IsInf    = classify(func(x float64) bool { return math.IsInf(x, 0) })
	IsFinite = classify(func(x float64) bool { return math.Abs(x) <= math.MaxFloat64 })

	// Where takes a Bool operand and then the two to choose from.
	Where = Floats(Loop3(where[int32]), Loop3(where[int64])).
		withIntegers(Loop3(where[uint8]), Loop3(where[int32]), Loop3(where[int64])).withBoolAsByte()
)

func eq[T array.Number](dst []uint8, a, b []T) {
	for i, v := range a {
		dst[i] = truth(v == b[i])
	}
}

func lt[T array.Number](dst []uint8, a, b []T) {
	for i, v := range a {
		dst[i] = truth(v < b[i])
	}
}

func le[T array.Number](dst []uint8, a, b []T) {
	for i, v := range a {
		dst[i] = truth(v <= b[i])
	}
}

func not(dst, x []uint8) {
	for i, v := range x {
		dst[i] = v ^ 1
	}
}

func where[T array.Integer](dst []T, condition []uint8, a, b []T) {
	for i, c := range condition {
		mask := -T(c) // no branch to mispredict
		dst[i] = a[i]&mask | b[i]&^mask
	}
}

func (l Loops) negated() Loops {
	for dtype, loop := range l {
		if loop != nil {
			l[dtype] = func(n int, out unsafe.Pointer, in Pointers) {
				loop(n, out, in)
				not(sliceAt[uint8](out, n), sliceAt[uint8](out, n))
			}
		}
	}
	return l
}

func (l Loops) swapped() Loops {
	for dtype, loop := range l {
		if loop != nil {
			l[dtype] = func(n int, out unsafe.Pointer, in Pointers) { loop(n, out, Pointers{in[1], in[0]}) }
		}
	}
	return l
}

func classify(is func(float64) bool) Loops {
	return Floats(classifier[float32](is), classifier[float64](is)).
		withIntegers(classifier[uint8](is), classifier[int32](is), classifier[int64](is)).withBoolAsByte()
}

func classifier[T array.Number](is func(float64) bool) Loop {
	return Loop1(func(dst []uint8, x []T) {
		for i, v := range x {
			dst[i] = truth(is(float64(v)))
		}
	})
}
