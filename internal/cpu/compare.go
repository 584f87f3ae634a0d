package cpu

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// Comparisons, logic and selection.
var (
	Eq = Floats(Loop2(vec.Equal[float32]), Loop2(vec.Equal[float64])).
		withIntegers(Loop2(eq[uint8]), Loop2(eq[int32]), Loop2(eq[int64])).withBoolAsByte()
	Lt = Floats(Loop2(vec.Less[float32]), Loop2(vec.Less[float64])).
		withIntegers(Loop2(lt[uint8]), Loop2(lt[int32]), Loop2(lt[int64])).withBoolAsByte()
	Le = Floats(Loop2(vec.LessOrEqual[float32]), Loop2(vec.LessOrEqual[float64])).
		withIntegers(Loop2(le[uint8]), Loop2(le[int32]), Loop2(le[int64])).withBoolAsByte()
	Ne = Eq.negated().with(array.Float32, Loop2(vec.NotEqual[float32])).with(array.Float64, Loop2(vec.NotEqual[float64]))
	Gt = Lt.swapped()
	Ge = Le.swapped()

	And = Loops{array.Bool: bitwise(func(a, b uint64) uint64 { return a & b })}
	Or  = Loops{array.Bool: bitwise(func(a, b uint64) uint64 { return a | b })}
	Xor = Loops{array.Bool: bitwise(func(a, b uint64) uint64 { return a ^ b })}
	Not = Loops{array.Bool: Loop1(not)}

	IsNaN    = classify(math.IsNaN).with(array.Float32, Loop1(isNaN[float32])).with(array.Float64, Loop1(isNaN[float64]))
	IsInf    = classify(func(x float64) bool { return math.IsInf(x, 0) })
	IsFinite = classify(func(x float64) bool { return math.Abs(x) <= math.MaxFloat64 })

	// Where takes a Bool operand and then the two to choose from.
	Where = Floats(Loop3(vec.Where[int32]), Loop3(vec.Where[int64])).
		withIntegers(Loop3(vec.Where[uint8]), Loop3(vec.Where[int32]), Loop3(vec.Where[int64])).withBoolAsByte()
)

func eq[T array.Integer](dst []uint8, a, b []T) {
	dst, b = dst[:len(a)], b[:len(a)]
	for i, v := range a {
		dst[i] = truth(v == b[i])
	}
}

func lt[T array.Integer](dst []uint8, a, b []T) {
	dst, b = dst[:len(a)], b[:len(a)]
	for i, v := range a {
		dst[i] = truth(v < b[i])
	}
}

func le[T array.Integer](dst []uint8, a, b []T) {
	dst, b = dst[:len(a)], b[:len(a)]
	for i, v := range a {
		dst[i] = truth(v <= b[i])
	}
}

// bitwise returns the loop of a function of Bools, which it takes eight at a time.
func bitwise(f func(a, b uint64) uint64) Loop {
	return Loop2(func(dst, a, b []uint8) {
		whole := len(dst) &^ 7
		for i := 0; i < whole; i += 8 {
			binary.LittleEndian.PutUint64(dst[i:], f(binary.LittleEndian.Uint64(a[i:]), binary.LittleEndian.Uint64(b[i:])))
		}
		for i := whole; i < len(dst); i++ {
			dst[i] = uint8(f(uint64(a[i]), uint64(b[i])))
		}
	})
}

func not(dst, x []uint8) {
	for ; len(x) >= 8; dst, x = dst[8:], x[8:] {
		binary.LittleEndian.PutUint64(dst, binary.LittleEndian.Uint64(x)^0x0101010101010101)
	}
	for i, v := range x {
		dst[i] = v ^ 1
	}
}

func isNaN[T array.Float](dst []uint8, x []T) { vec.NotEqual(dst, x, x) }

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
