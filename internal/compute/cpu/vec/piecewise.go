package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Floor rounds down.
func Floor[T Float](dst, x []T) { unary(dst, x, floorVector, math.Floor) }

// Ceil rounds up.
func Ceil[T Float](dst, x []T) { unary(dst, x, ceilVector, math.Ceil) }

// Round rounds to the nearest whole number, and halves to even.
func Round[T Float](dst, x []T) { unary(dst, x, roundVector, math.RoundToEven) }

// Trunc rounds toward zero.
func Trunc[T Float](dst, x []T) { unary(dst, x, truncVector, math.Trunc) }

// Sign sets dst[i] to -1, 0 or 1. NaN gives 0, as in PyTorch.
func Sign[T Float](dst, x []T) {
	unary(dst, x, signVector, func(x float64) float64 { return float64(flagOf(x > 0)) - float64(flagOf(x < 0)) })
}

// Clamp sets dst[i] = min(max(x[i], low[i]), high[i]).
func Clamp[T Float](dst, x, low, high []T) {
	x, low, high = x[:len(dst)], low[:len(dst)], high[:len(dst)]
	if clampVector(isa.Start(dst), isa.Start(x), isa.Start(low), isa.Start(high), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, v := range x {
		dst[i] = min(max(v, low[i]), high[i])
	}
}

// ClampGrad sets dst[i] = grad[i] where x[i] is from low[i] to high[i], and 0 elsewhere.
func ClampGrad[T Float](dst, grad, x, low, high []T) {
	grad, x, low, high = grad[:len(dst)], x[:len(dst)], low[:len(dst)], high[:len(dst)]
	if clampGradVector(isa.Start(dst), isa.Start(grad), isa.Start(x), isa.Start(low), isa.Start(high), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, g := range grad {
		dst[i] = [2]T{0, g}[flagOf(x[i] >= low[i] && x[i] <= high[i])]
	}
}

// GreaterGrad sets dst[i] = 0 where a[i] < b[i], half of grad[i] in a tie, and
// grad[i] elsewhere.
func GreaterGrad[T Float](dst, grad, a, b []T) {
	grad, a, b = grad[:len(dst)], a[:len(dst)], b[:len(dst)]
	if greaterGradVector(isa.Start(dst), isa.Start(grad), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, g := range grad {
		if a[i] == b[i] {
			g /= 2
		} else if a[i] < b[i] {
			g = 0
		}
		dst[i] = g
	}
}

// NoteMatches sets dst[i] = note where x[i] is wanted[i] or NaN.
func NoteMatches[T Float](dst, x, wanted []T, note T) {
	x, wanted = x[:len(dst)], wanted[:len(dst)]
	if noteMatchesVector(isa.Start(dst), isa.Start(x), isa.Start(wanted), isa.Addr(&note), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, v := range x {
		if v == wanted[i] || v != v {
			dst[i] = note
		}
	}
}

// TryMod sets dst[i] to a[i] modulo b[i], exactly and with the sign of b[i], or to NaN
// where that takes more than one step: for a large quotient, or with no assembly.
func TryMod[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if !tryModVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		Fill(dst, T(math.NaN()))
	}
}
