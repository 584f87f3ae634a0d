package vec

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

// edgy returns integers of every magnitude, many of them next to a tie in rounding to a float.
func edgy[T Integer](t *rapid.T, n int) []T {
	r, x := isatest.Source(t), fenced[T](t, n)
	for i := range x {
		v := int64(r.Uint64()) >> (r.Uint64() % 64)
		if r.Uint64()%2 == 0 {
			v = int64(r.Uint64())>>39<<(r.Uint64()%40) + int64(r.Uint64()%3) - 1
		}
		x[i] = T(v)
	}
	return x
}

func integers[T Integer](t *rapid.T) {
	n := rapid.IntRange(0, 200).Draw(t, "length")
	a, b, dst := edgy[T](t, n), edgy[T](t, n), fenced[T](t, n)
	AddIntegers(dst, a, b)
	each(t, "AddIntegers", dst, func(i int) T { return a[i] + b[i] })
	SubIntegers(dst, a, b)
	each(t, "SubIntegers", dst, func(i int) T { return a[i] - b[i] })
	MulIntegers(dst, a, b)
	each(t, "MulIntegers", dst, func(i int) T { return a[i] * b[i] })
	MinIntegers(dst, a, b)
	each(t, "MinIntegers", dst, func(i int) T { return min(a[i], b[i]) })
	MaxIntegers(dst, a, b)
	each(t, "MaxIntegers", dst, func(i int) T { return max(a[i], b[i]) })
	Reverse(dst, a)
	each(t, "Reverse", dst, func(i int) T { return a[n-1-i] })
	if n > 0 {
		for i := range dst {
			dst[i] = a[i]%4 + 100
		}
		dst[rapid.IntRange(0, n-1).Draw(t, "outlier")] = b[0]
		for _, x := range [][]T{a, dst} {
			each(t, "the extremes", []T{LeastInteger(x), GreatestInteger(x)}, func(i int) T { return []T{slices.Min(x), slices.Max(x)}[i] })
		}
	}
	if flags, ok := any(dst).([]uint8); ok {
		a, b := any(a).([]uint8), any(b).([]uint8)
		EqualBytes(flags, a, b)
		each(t, "EqualBytes", flags, func(i int) uint8 { return flagOf(a[i] == b[i]) })
		LessBytes(flags, a, b)
		each(t, "LessBytes", flags, func(i int) uint8 { return flagOf(a[i] < b[i]) })
		LessOrEqualBytes(flags, a, b)
		each(t, "LessOrEqualBytes", flags, func(i int) uint8 { return flagOf(a[i] <= b[i]) })
	}
	converts(t, a, func(v T) uint8 { return uint8(v) })
	converts(t, a, func(v T) int32 { return int32(v) })
	converts(t, a, func(v T) int64 { return int64(v) })
	converts(t, a, func(v T) float32 { return float32(v) })
	converts(t, a, func(v T) float64 { return float64(v) })
}

func pixels[T Integer](t *rapid.T) {
	n, strides := rapid.IntRange(1, 150).Draw(t, "pixels"), rapid.IntRange(-6, 6)
	p := Pixels{Stride: strides.Draw(t, "stride"), Channels: rapid.IntRange(1, 5).Draw(t, "channels"), ChannelStride: strides.Draw(t, "channel stride")}
	along, across := (n-1)*p.Stride, (p.Channels-1)*p.ChannelStride
	p.First = -min(0, along) - min(0, across)
	x, dst := edgy[T](t, p.First+max(0, along)+max(0, across)+1), fenced[T](t, n*p.Channels)
	CopyPixels(dst, x, p)
	each(t, "CopyPixels", dst, func(i int) T { return x[p.First+i/p.Channels*p.Stride+i%p.Channels*p.ChannelStride] })
}

func TestCopyPixels(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		t.Run("uint8", rapid.MakeCheck(pixels[uint8]))
		t.Run("int32", rapid.MakeCheck(pixels[int32]))
		t.Run("int64", rapid.MakeCheck(pixels[int64]))
	})
}

func converts[R, T Number](t *rapid.T, x []T, want func(T) R) {
	dst := fenced[R](t, len(x))
	Convert(dst, x)
	each(t, "Convert", dst, func(i int) R { return want(x[i]) })
}

func saturated[T Float](v T) int64 {
	switch {
	case v != v:
		return 0
	case v >= 1<<63:
		return math.MaxInt64
	}
	return int64(max(v, -1<<63))
}

func floatConversions[T Float](t *rapid.T) {
	r, n := isatest.Source(t), rapid.IntRange(0, 200).Draw(t, "length")
	x := isatest.Fence(t, awkward[T](r, n))
	for i := range x {
		if r.Uint64()%4 == 0 {
			x[i] = T(math.Copysign(1, float64(x[i])))
		}
		x[i] = T(math.Ldexp(float64(x[i]), int(r.Uint64()%66)))
	}
	converts(t, x, func(v T) uint8 { return uint8(saturated(v)) })
	converts(t, x, func(v T) int32 { return int32(min(max(saturated(v), math.MinInt32), math.MaxInt32)) })
	converts(t, x, saturated[T])
	converts(t, x, func(v T) float32 { return float32(v) })
	converts(t, x, func(v T) float64 { return float64(v) })
}

func TestFloatConversions(t *testing.T) {
	isatest.Check(t, floatConversions[float32], floatConversions[float64])
}
