package cpu

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// uniform reports whether x is one number throughout, as a constant operand is.
func uniform[T array.Float](x []T) bool { return vec.ReduceMin(x) == vec.ReduceMax(x) }

// floatPow takes up to a chunk. The commonest exponents are done by multiplying.
func floatPow[T array.Float](dst, a, b, _ []T, stage *staging) {
	isUniform := uniform(b)
	switch exponent := b[0]; {
	case !isUniform:
	case exponent == 1:
		copy(dst, a)
		return
	case exponent == 2:
		vec.Mul(dst, a, a)
		return
	case exponent == 3:
		squares := staged[T](stage, 0, len(a))
		vec.Mul(squares, a, a)
		vec.Mul(dst, squares, a)
		return
	case exponent == -1:
		vec.ScalarDiv(dst, 1, a)
		return
	}
	// A float64 holds the logarithm of a float32's power to far below its last bit.
	var sizes []float64
	if _, single := any(a).([]float32); single {
		exponents := staged[float64](stage, 1, len(a))
		sizes = staged[float64](stage, 0, len(a))
		vec.Widen(sizes, a)
		vec.Widen(exponents, b)
		vec.Abs(sizes, sizes)
		vec.Log(sizes, sizes)
		vec.Mul(sizes, sizes, exponents)
		vec.Exp(sizes, sizes)
		if isUniform && (vec.ReduceMin(a) > 0 || math.Mod(float64(b[0]), 2) == 0) && !math.IsNaN(vec.Sum(sizes)) {
			vec.Narrow(dst, sizes)
			return
		}
	}
	for i, v := range a {
		switch exponent := b[i]; {
		case exponent == 2:
			dst[i] = v * v
		case exponent == 3:
			dst[i] = v * v * v
		case exponent == -1:
			dst[i] = 1 / v
		case sizes != nil && v > 0 && sizes[i] == sizes[i]:
			dst[i] = T(sizes[i])
		case sizes != nil && v < 0 && exponent == T(int16(exponent)) && sizes[i] == sizes[i]:
			dst[i] = T(sizes[i]) * T(1-2*(int16(exponent)&1))
		default:
			dst[i] = T(math.Pow(float64(v), float64(exponent)))
		}
	}
}

// baseGrad is g * b * a^(b-1), and 0 where b is. It takes up to a chunk.
func baseGrad[T array.Float](dst, g, a, b []T, stage *staging) {
	slope := staged[T](stage, 2, len(a))
	vec.SubScalar(slope, b, 1)
	floatPow(slope, a, slope, nil, stage)
	vec.Mul(slope, slope, b)
	if uniform(b) && b[0] != 0 || !slices.Contains(b, 0) {
		vec.Mul(dst, g, slope)
		return
	}
	for i, v := range g {
		dst[i] = keepIf(b[i] != 0, v*slope[i])
	}
}

func integerPow[T array.Integer](dst, a, b []T) {
	for i, base := range a {
		if b[i] < 0 {
			panic(array.Errorf("Pow", array.ErrValue, "an integer cannot be raised to the negative power %d; convert it to a float first", b[i]))
		}
		result := T(1)
		for exponent := b[i]; exponent > 0; exponent >>= 1 {
			if exponent&1 != 0 {
				result *= base
			}
			base *= base
		}
		dst[i] = result
	}
}
