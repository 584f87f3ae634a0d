package cpu

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Powers, and the gradients of their bases and exponents.
var (
	Pow          = Floats(floatPow[float32], floatPow[float64]).Or(Ints(integerPow[uint8], integerPow[int32], integerPow[int64]))
	BaseGrad     = Floats(baseGrad[float32], baseGrad[float64])
	ExponentGrad = Each(func(g, a, b float64) float64 {
		if a == 0 && b >= 0 {
			return 0
		}
		return g * pow(a, b) * logE(a)
	})
)

// uniform reports whether x is one number throughout, as a constant operand is.
func uniform[T array.Float](x []T) bool { return vec.ReduceMin(x) == vec.ReduceMax(x) }

// floatPow takes up to a chunk. The commonest exponents are done by multiplying.
func floatPow[T array.Float](dst, a, b, _ []T, stage *Stage) {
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
		squares := Staged[T](stage, 0, len(a))
		vec.Mul(squares, a, a)
		vec.Mul(dst, squares, a)
		return
	case exponent == -1:
		vec.ScalarDiv(dst, 1, a)
		return
	}
	_, single := any(a).([]float32)
	var sizes []float64
	switch {
	case isUniform && b[0] == 0.5 && vec.ReduceMin(a) > 0:
		vec.Sqrt(dst, a)
		return
	case single:
		sizes = singleSizes(a, b, stage)
		if isUniform && b[0] != 0.5 && (vec.ReduceMin(a) > 0 || remainder(float64(b[0]), 2) == 0) && !math.IsNaN(vec.Sum(sizes)) {
			vec.Convert(dst, sizes)
			return
		}
	case !isUniform || isFraction(b[0]):
		sizes = doubleSizes(any(a).([]float64), any(b).([]float64), stage)
	}
	for i, v := range a {
		switch exponent := b[i]; {
		case exponent == 2:
			dst[i] = v * v
		case exponent == 3:
			dst[i] = v * v * v
		case exponent == -1:
			dst[i] = 1 / v
		case exponent == 0.5 && v > 0:
			dst[i] = T(math.Sqrt(float64(v)))
		case v > 0 && (single || isFraction(exponent)) && sizes[i] == sizes[i]:
			dst[i] = T(sizes[i])
		case single && v < 0 && exponent == T(int16(exponent)) && sizes[i] == sizes[i]:
			dst[i] = T(sizes[i]) * T(1-2*(int16(exponent)&1))
		default:
			dst[i] = T(pow(float64(v), float64(exponent)))
		}
	}
}

// isFraction reports whether an exponent suits doubleSizes. Whole ones are left to
// multiplication, which is exact where it can be.
func isFraction[T array.Float](exponent T) bool {
	return exponent > -4 && exponent < 4 && exponent != T(int32(exponent))
}

// singleSizes returns |a|^b. A float64 holds its logarithm to far below a float32's last bit.
func singleSizes[T array.Float](a, b []T, stage *Stage) []float64 {
	sizes, exponents := Staged[float64](stage, 0, len(a)), Staged[float64](stage, 1, len(a))
	vec.Convert(sizes, a)
	vec.Convert(exponents, b)
	vec.Abs(sizes, sizes)
	vec.Log(sizes, sizes)
	vec.Mul(sizes, sizes, exponents)
	vec.Exp(sizes, sizes)
	return sizes
}

// doubleSizes returns a^b, or NaN near the ends of the range. It corrects the power
// by what the logarithm, and its product with b, lost to rounding.
func doubleSizes(a, b []float64, stage *Stage) []float64 {
	sizes, logs, lost := Staged[float64](stage, 0, len(a)), Staged[float64](stage, 1, len(a)), Staged[float64](stage, 3, len(a))
	vec.Log(logs, a)
	vec.Exp(lost, logs)
	vec.Sub(sizes, a, lost)
	vec.Div(lost, sizes, lost)
	vec.Mul(sizes, logs, b)
	for i, product := range sizes {
		if lost[i] = math.FMA(logs[i], b[i], -product) + lost[i]*b[i]; !(math.Abs(logs[i]) < 700 && math.Abs(product) < 700) {
			lost[i] = math.NaN()
		}
	}
	vec.Exp(sizes, sizes)
	vec.AddProduct(sizes, sizes, lost)
	return sizes
}

// baseGrad is g * b * a^(b-1), and 0 where b is. It takes up to a chunk.
func baseGrad[T array.Float](dst, g, a, b []T, stage *Stage) {
	slope := Staged[T](stage, 2, len(a))
	vec.SubScalar(slope, b, 1)
	floatPow(slope, a, slope, nil, stage)
	vec.Mul(slope, slope, b)
	wide := func(i int) float64 { return float64(b[i]) * pow(float64(a[i]), float64(b[i])-1) }
	if uniform(b) && b[0] != 0 || !slices.Contains(b, 0) {
		TimesSlope(dst, g, slope, wide)
		return
	}
	TimesSlope(slope, g, slope, wide)
	for i, v := range slope {
		dst[i] = KeepIf(b[i] != 0, v)
	}
}

func integerPow[T array.Integer](dst, a, b []T) {
	for i, base := range a {
		if b[i] < 0 {
			panic(errs.Errorf("Pow", errs.ErrValue, "an integer cannot be raised to the negative power %d; convert it to a float first", b[i]))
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
