package cpu

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Comparisons and negation.
var (
	Eq = Floats(vec.Equal[float32], vec.Equal[float64]).Or(Ints(vec.EqualBytes, vec.EqualIntegers[int32], vec.EqualIntegers[int64])).WithBool()
	Lt = Floats(vec.Less[float32], vec.Less[float64]).Or(Ints(vec.LessBytes, vec.LessIntegers[int32], vec.LessIntegers[int64])).WithBool()
	Le = Floats(vec.LessOrEqual[float32], vec.LessOrEqual[float64]).Or(Ints(vec.LessOrEqualBytes, vec.LessOrEqualIntegers[int32], vec.LessOrEqualIntegers[int64])).WithBool()
	Ne = Floats(vec.NotEqual[float32], vec.NotEqual[float64]).Or(Ints(notEqualBytes, vec.NotEqualIntegers[int32], vec.NotEqualIntegers[int64])).WithBool()
	Gt = Lt.swapped()
	Ge = Le.swapped()

	Not = Bools(not)

	IsNaN    = Floats(isNaN[float32], isNaN[float64]).withVerdict(0)
	IsInf    = Floats(against(float32(math.Inf(1)), vec.Equal), against(float64(math.Inf(1)), vec.Equal)).withVerdict(0)
	IsFinite = Floats(against(float32(math.Inf(1)), vec.Less), against(float64(math.Inf(1)), vec.Less)).withVerdict(1)
)

func not(dst, x []uint8) {
	for ; len(x) >= 8; dst, x = dst[8:], x[8:] {
		binary.LittleEndian.PutUint64(dst, binary.LittleEndian.Uint64(x)^0x0101010101010101)
	}
	for i, v := range x {
		dst[i] = v ^ 1
	}
}

func isNaN[T array.Float](dst []uint8, x []T) { vec.NotEqual(dst, x, x) }

func notEqualBytes(dst, a, b []uint8) {
	vec.EqualBytes(dst, a, b)
	not(dst, dst)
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
	var loop Loop = func(n int, out unsafe.Pointer, _ Pointers) { fill(sliceAt[uint8](out, n), verdict) }
	return l.Or(Ints(loop, loop, loop)).WithBool()
}

// against returns the loop that compares |x| with a bound.
func against[T array.Float](bound T, compare func(dst []uint8, a, b []T)) Loop {
	return loop1(func(dst []uint8, x []T) {
		stage := stages.Get().(*Stage)
		bounds := Staged[T](stage, 0, min(chunk, len(x)))
		vec.Fill(bounds, bound)
		for lo := 0; lo < len(x); lo += chunk {
			sizes := Staged[T](stage, 1, min(chunk, len(x)-lo))
			vec.Abs(sizes, x[lo:])
			compare(dst[lo:][:len(sizes)], sizes, bounds)
		}
		stages.Put(stage)
	})
}
