package cpu

import (
	"math"
	"math/bits"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/callctx"
)

// A Stream names an endless sequence of random bits. Any part of it can be
// computed alone, so a draw is the same on any number of threads, and can be
// repeated.
type Stream struct{ Seed, Number uint64 }

// Block returns the stream's i-th 128 bits, by Philox4x32-10 (Salmon, Moraes,
// Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).
func (s Stream) Block(i uint64) (a, b, c, d uint32) {
	a, b, c, d = uint32(i), uint32(i>>32), uint32(s.Number), uint32(s.Number>>32)
	k0, k1 := uint32(s.Seed), uint32(s.Seed>>32)
	for range 10 {
		p, q := 0xd2511f53*uint64(a), 0xcd9e8d57*uint64(c)
		a, b, c, d = uint32(q>>32)^b^k0, uint32(q), uint32(p>>32)^d^k1, uint32(p)
		k0, k1 = k0+0x9e3779b9, k1+0xbb67ae85
	}
	return a, b, c, d
}

func (s Stream) pair(i int) (uint64, uint64) {
	a, b, c, d := s.Block(uint64(i))
	return uint64(a)<<32 | uint64(b), uint64(c)<<32 | uint64(d)
}

// below returns the i-th draw from [0, n). It scales 128 bits, so its bias is
// under 2⁻⁶⁴.
func (s Stream) below(i int, n uint64) uint64 {
	high, low := s.pair(i)
	draw, fraction := bits.Mul64(high, n)
	more, _ := bits.Mul64(low, n)
	_, carry := bits.Add64(fraction, more, 0)
	return draw + carry
}

func unit32(v uint32) float32 { return float32(v>>8) / (1 << 24) }
func unit64(v uint64) float64 { return float64(v>>11) / (1 << 53) }

// The producers below fill whole blocks. That may pass the end of dst, but not
// of the chunk that it is cut from.

// Uniform fills the dense float view out with draws from [0, 1).
func Uniform(ctx *callctx.Context, out array.View, s Stream) {
	if out.DType == array.Float32 {
		generate(ctx, out, array.Float32, func(dst []float32, first int) {
			for i := 0; i < len(dst); i += 4 {
				a, b, c, d := s.Block(uint64(first+i) / 4)
				*(*[4]float32)(dst[i : i+4]) = [4]float32{unit32(a), unit32(b), unit32(c), unit32(d)}
			}
		})
		return
	}
	generate(ctx, out, array.Float64, func(dst []float64, first int) {
		for i := 0; i < len(dst); i += 2 {
			a, b := s.pair((first + i) / 2)
			*(*[2]float64)(dst[i : i+2]) = [2]float64{unit64(a), unit64(b)}
		}
	})
}

// Normal fills the dense float view out with standard normal draws.
func Normal(ctx *callctx.Context, out array.View, s Stream) {
	generate(ctx, out, array.Float64, func(dst []float64, first int) {
		for i := 0; i < len(dst); i += 2 {
			a, b := s.pair((first + i) / 2)
			radius := math.Sqrt(-2 * math.Log(1-unit64(a)))
			sin, cos := math.Sincos(2 * math.Pi * unit64(b))
			*(*[2]float64)(dst[i : i+2]) = [2]float64{radius * cos, radius * sin}
		}
	})
}

// Integers fills the dense view out with draws from [low, high).
func Integers(ctx *callctx.Context, out array.View, s Stream, low, high int64) {
	generate(ctx, out, array.Int64, func(dst []int64, first int) {
		for i := range dst {
			dst[i] = low + int64(s.below(first+i, uint64(high-low)))
		}
	})
}

// Permutation fills the dense Int64 view out with its own indexes, shuffled.
func Permutation(ctx *callctx.Context, out array.View, s Stream) {
	dst := array.Elements[int64](out)
	for i := range dst {
		if i%chunk == 0 {
			ctx.Check()
		}
		j := s.below(i, uint64(i)+1)
		dst[i] = dst[j]
		dst[j] = int64(i)
	}
}
