package vec

import (
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

// fenced is isatest.Fenced for any element type.
func fenced[T any](t *rapid.T, n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	words := isatest.Fenced[float64](t, size/8+1)
	return unsafe.Slice((*T)(unsafe.Add(unsafe.Pointer(&words[0]), min(8*len(words)-size, 8*len(words)-1))), n)
}

func each[T comparable](t *rapid.T, name string, got []T, want func(i int) T) {
	for i, g := range got {
		if w := want(i); g != w && (g == g || w == w) {
			t.Fatalf("%s[%d] is %v, want %v", name, i, g, w)
		}
	}
}

func mixed[T Float](t *rapid.T) {
	r, n := isatest.Source(t), rapid.IntRange(0, 70).Draw(t, "length")
	a, b, flags := isatest.Fence(t, awkward[T](r, n)), isatest.Fence(t, awkward[T](r, n)), fenced[uint8](t, n)
	Equal(flags, a, b)
	each(t, "Equal", flags, func(i int) uint8 { return flagOf(a[i] == b[i]) })
	NotEqual(flags, a, b)
	each(t, "NotEqual", flags, func(i int) uint8 { return flagOf(a[i] != b[i]) })
	LessOrEqual(flags, a, b)
	each(t, "LessOrEqual", flags, func(i int) uint8 { return flagOf(a[i] <= b[i]) })
	Less(flags, a, b)
	each(t, "Less", flags, func(i int) uint8 { return flagOf(a[i] < b[i]) })
	others, both := fenced[uint8](t, n), fenced[uint8](t, n)
	Less(others, a, isatest.Uniform[T](r, n))
	And(both, flags, others)
	each(t, "And", both, func(i int) uint8 { return flags[i] & others[i] })
	Or(both, flags, others)
	each(t, "Or", both, func(i int) uint8 { return flags[i] | others[i] })
	Xor(both, flags, others)
	each(t, "Xor", both, func(i int) uint8 { return flags[i] ^ others[i] })
	selections[int32](t, flags)
	selections[int64](t, flags)

	wide, narrow := isatest.Fenced[float64](t, n), isatest.Fenced[T](t, n)
	Convert(wide, a)
	AddWidened(wide, b)
	each(t, "the widened sum", wide, func(i int) float64 { return float64(a[i]) + float64(b[i]) })
	Convert(narrow, wide)
	each(t, "Narrow", narrow, func(i int) T { return T(wide[i]) })
}

func selections[T int32 | int64](t *rapid.T, flags []uint8) {
	dst, a, b := fenced[T](t, len(flags)), fenced[T](t, len(flags)), fenced[T](t, len(flags))
	for i := range a {
		a[i], b[i] = T(i+1), -T(i+1)
	}
	Where(dst, flags, a, b)
	each(t, "Where", dst, func(i int) T { return [2]T{b[i], a[i]}[flags[i]] })
}

func TestMixedLoops(t *testing.T) { isatest.Check(t, mixed[float32], mixed[float64]) }

func philoxBlocks(t *rapid.T) {
	r, n := isatest.Source(t), rapid.IntRange(0, 70).Draw(t, "length")
	seed, number, from := r.Uint64(), r.Uint64(), r.Uint64()<<32-9
	first, second := fenced[uint64](t, n), fenced[uint64](t, n)
	Philox(first, second, seed, number, from)
	for i := range first {
		a, b, c, d := PhiloxBlock(seed, number, from+uint64(i))
		if first[i] != uint64(a)<<32|uint64(b) || second[i] != uint64(c)<<32|uint64(d) {
			t.Fatalf("block %d is %x %x, want %x %x %x %x", i, first[i], second[i], a, b, c, d)
		}
	}
}

func TestIntegerLoops(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		t.Run("uint8", rapid.MakeCheck(integers[uint8]))
		t.Run("int32", rapid.MakeCheck(integers[int32]))
		t.Run("int64", rapid.MakeCheck(integers[int64]))
		t.Run("Philox", rapid.MakeCheck(philoxBlocks))
	})
}
