package cpu

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Comparisons, logic and selection.
var (
	Eq = Floats(Loop2(vec.Equal[float32]), Loop2(vec.Equal[float64])).
		withIntegers(Loop2(vec.EqualBytes), Loop2(eq[int32]), Loop2(eq[int64])).withBoolAsByte()
	Lt = Floats(Loop2(vec.Less[float32]), Loop2(vec.Less[float64])).
		withIntegers(Loop2(vec.LessBytes), Loop2(lt[int32]), Loop2(lt[int64])).withBoolAsByte()
	Le = Floats(Loop2(vec.LessOrEqual[float32]), Loop2(vec.LessOrEqual[float64])).
		withIntegers(Loop2(vec.LessOrEqualBytes), Loop2(le[int32]), Loop2(le[int64])).withBoolAsByte()
	Ne = Eq.negated().with(array.Float32, Loop2(vec.NotEqual[float32])).with(array.Float64, Loop2(vec.NotEqual[float64]))
	Gt = Lt.swapped()
	Ge = Le.swapped()

	And = Loops{array.Bool: Loop2(vec.And)}
	Or  = Loops{array.Bool: Loop2(vec.Or)}
	Xor = Loops{array.Bool: Loop2(vec.Xor)}
	Not = Loops{array.Bool: Loop1(not)}

	IsNaN    = Floats(Loop1(isNaN[float32]), Loop1(isNaN[float64])).withVerdict(0)
	IsInf    = Floats(against(float32(math.Inf(1)), vec.Equal), against(float64(math.Inf(1)), vec.Equal)).withVerdict(0)
	IsFinite = Floats(against(float32(math.Inf(1)), vec.Less), against(float64(math.Inf(1)), vec.Less)).withVerdict(1)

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

// withVerdict adds loops that give every integer the same answer.
func (l Loops) withVerdict(verdict uint8) Loops {
	loop := func(n int, out unsafe.Pointer, _ Pointers) { fill(sliceAt[uint8](out, n), verdict) }
	return l.withIntegers(loop, loop, loop).withBoolAsByte()
}

// against returns the loop that compares |x| with a bound.
func against[T array.Float](bound T, compare func(dst []uint8, a, b []T)) Loop {
	return Loop1(func(dst []uint8, x []T) {
		stage := stagings.Get().(*staging)
		bounds := staged[T](stage, 0, min(chunk, len(x)))
		vec.Fill(bounds, bound)
		for lo := 0; lo < len(x); lo += chunk {
			sizes := staged[T](stage, 1, min(chunk, len(x)-lo))
			vec.Abs(sizes, x[lo:])
			compare(dst[lo:][:len(sizes)], sizes, bounds)
		}
		stagings.Put(stage)
	})
}
