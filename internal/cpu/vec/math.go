package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/cpu/isa"
)

// Error bounds are in ulps, the spacing of T at the true result. They hold over
// the whole range, denormals included, and infinities and NaN are as in package math.

// Exp sets dst[i] = e^x[i], to 1.5 ulps.
func Exp[T Float](dst, x []T) {
	x = x[:len(dst)]
	if isa.AVX2 {
		expAVX2(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]())
		return
	}
	for i, v := range x {
		dst[i] = T(exp(float64(v)))
	}
}

// Log sets dst[i] to the natural logarithm of x[i], to 1.5 ulps.
func Log[T Float](dst, x []T) {
	x = x[:len(dst)]
	if isa.AVX2 {
		logAVX2(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]())
		return
	}
	for i, v := range x {
		dst[i] = T(log(float64(v)))
	}
}

// Tanh sets dst[i] = tanh(x[i]), to 3 ulps.
func Tanh[T Float](dst, x []T) {
	x = x[:len(dst)]
	if isa.AVX2 {
		tanhAVX2(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Tanh(float64(v)))
	}
}

// Sigmoid sets dst[i] = 1 / (1 + e^-x[i]), to 3 ulps.
func Sigmoid[T Float](dst, x []T) {
	x = x[:len(dst)]
	if isa.AVX2 {
		sigmoidAVX2(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]())
		return
	}
	for i, v := range x {
		e := exp(-math.Abs(float64(v)))
		if v < 0 {
			dst[i] = T(e / (1 + e))
		} else {
			dst[i] = T(1 / (1 + e))
		}
	}
}

// Erf sets dst[i] = erf(x[i]), to 1.5 ulps.
func Erf[T Float](dst, x []T) {
	x = x[:len(dst)]
	if isa.AVX2 && !isa.Wide[T]() {
		erfAVX2(isa.Start(dst), isa.Start(x), bytesIn(dst))
		return
	}
	for i, v := range x {
		dst[i] = T(math.Erf(float64(v)))
	}
}

// exp is math.Exp, whose amd64 assembly overflows a little too early.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// log is math.Log, whose amd64 assembly misreads denormals.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}
