package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Error bounds are in ulps, the spacing of T at the true result. They hold over
// the whole range, denormals included, and infinities and NaN are as in package math.

// Exp sets dst[i] = e^x[i], to 1.5 ulps.
func Exp[T Float](dst, x []T) { unary(dst, x, expVector, exp) }

// ExpShifted is Exp of x[i] - shift.
func ExpShifted[T Float](dst, x []T, shift T) {
	x = x[:len(dst)]
	if expShiftedVector(isa.Start(dst), isa.Start(x), isa.Addr(&shift), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, v := range x {
		dst[i] = T(exp(float64(v - shift)))
	}
}

// Expm1 sets dst[i] = e^x[i] - 1, to 2.5 ulps.
func Expm1[T Float](dst, x []T) { unary(dst, x, expm1Vector, math.Expm1) }

// Log sets dst[i] to the natural logarithm of x[i], to 1.5 ulps.
func Log[T Float](dst, x []T) { unary(dst, x, logVector, log) }

// Log1p sets dst[i] = log(1 + x[i]), to 2.5 ulps.
func Log1p[T Float](dst, x []T) { unary(dst, x, log1pVector, math.Log1p) }

// Tanh sets dst[i] = tanh(x[i]), to 3 ulps.
func Tanh[T Float](dst, x []T) { unary(dst, x, tanhVector, math.Tanh) }

// Sinh sets dst[i] = sinh(x[i]), to 3 ulps.
func Sinh[T Float](dst, x []T) { unary(dst, x, sinhVector, sinh) }

// Cosh sets dst[i] = cosh(x[i]), to 3 ulps.
func Cosh[T Float](dst, x []T) { unary(dst, x, coshVector, cosh) }

// Atan2 sets dst[i] to the angle of the point (run[i], rise[i]), to 3 ulps.
func Atan2[T Float](dst, rise, run []T) {
	rise, run = rise[:len(dst)], run[:len(dst)]
	if atan2Vector(isa.Start(dst), isa.Start(rise), isa.Start(run), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, v := range rise {
		dst[i] = T(atan2(float64(v), float64(run[i])))
	}
}

// Erf sets dst[i] = erf(x[i]), to 1.5 ulps.
func Erf[T Float](dst, x []T) { unary(dst, x, erfVector, math.Erf) }

// Sin sets dst[i] = sin(x[i]), to 2.5 ulps. In float64 those are ulps of 1/2,
// as they are for package math.
func Sin[T Float](dst, x []T) { periodic(dst, x, sinVector, math.Sin) }

// Cos sets dst[i] = cos(x[i]), as exactly as Sin.
func Cos[T Float](dst, x []T) { periodic(dst, x, cosVector, math.Cos) }

type unaryVector func(dst, x *byte, length int, wide bool) bool

func unary[T Float](dst, x []T, vector unaryVector, scalar func(float64) float64) {
	x = x[:len(dst)]
	if vector(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, v := range x {
		dst[i] = T(scalar(float64(v)))
	}
}

// periodic sees to the huge arguments, which the assembly passes through unchanged.
func periodic[T Float](dst, x []T, vector unaryVector, scalar func(float64) float64) {
	unary(dst, x, vector, scalar)
	if ReduceMin(dst) >= -2 && ReduceMax(dst) <= 2 {
		return
	}
	for i, v := range dst {
		if v < -2 || v > 2 {
			dst[i] = T(scalar(float64(v)))
		}
	}
}

// exp is math.Exp, whose amd64 assembly overflows, and whose arm64 assembly
// underflows, a little too early.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	if x < -744 {
		return math.Exp(x+64) * math.Exp(-64)
	}
	return math.Exp(x)
}

// cosh is math.Cosh, which overflows too early.
func cosh(x float64) float64 {
	if math.Abs(x) > 700 {
		root := math.Exp(math.Abs(x) / 2)
		return root / 2 * root
	}
	return math.Cosh(x)
}

// sinh is math.Sinh, which overflows too early.
func sinh(x float64) float64 {
	if math.Abs(x) > 700 {
		return math.Copysign(cosh(x), x)
	}
	return math.Sinh(x)
}

// atan2 is math.Atan2, which loses the sign if the quotient underflows.
func atan2(rise, run float64) float64 { return math.Copysign(math.Atan2(rise, run), rise) }

// log is math.Log, whose amd64 assembly misreads denormals.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}
