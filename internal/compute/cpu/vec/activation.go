package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Sigmoid sets dst[i] = 1 / (1 + e^-x[i]), to 3 ulps.
func Sigmoid[T Float](dst, x []T) { unary(dst, x, sigmoidVector, sigmoid) }

// SiLU sets dst[i] = x[i] * sigmoid(x[i]).
func SiLU[T Float](dst, x []T) {
	unary(dst, x, siluVector, func(x float64) float64 { return x * sigmoid(x) })
}

// GELU sets dst[i] to x[i] times the standard normal distribution function of it.
func GELU[T Float](dst, x []T) {
	unary(dst, x, geluVector, func(x float64) float64 { return x * normalCDF(x) })
}

// TanhGrad multiplies grad by the slope of Tanh where its result is y.
func TanhGrad[T Float](dst, grad, y []T) {
	gradient(dst, grad, y, tanhGradVector, func(y float64) float64 { return 1 - y*y })
}

// SigmoidGrad multiplies grad by the slope of Sigmoid where its result is y.
func SigmoidGrad[T Float](dst, grad, y []T) {
	gradient(dst, grad, y, sigmoidGradVector, func(y float64) float64 { return (1 - y) * y })
}

// SiLUGrad multiplies grad by the slope of SiLU at x.
func SiLUGrad[T Float](dst, grad, x []T) {
	gradient(dst, grad, x, siluGradVector, func(x float64) float64 {
		s := sigmoid(x)
		return s * (1 + x*(1-s))
	})
}

// GELUGrad multiplies grad by the slope of GELU at x.
func GELUGrad[T Float](dst, grad, x []T) {
	gradient(dst, grad, x, geluGradVector, func(x float64) float64 {
		return normalCDF(x) + x*math.Exp(-x*x/2)/(math.Sqrt2*math.SqrtPi)
	})
}

// LeakyReLUGrad sets dst[i] = grad[i] where x[i] > 0, and grad[i]*slope[i] elsewhere.
func LeakyReLUGrad[T Float](dst, grad, x, slope []T) {
	grad, x, slope = grad[:len(dst)], x[:len(dst)], slope[:len(dst)]
	if leakyReLUGradVector(isa.Start(dst), isa.Start(grad), isa.Start(x), isa.Start(slope), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, g := range grad {
		dst[i] = [2]T{g * slope[i], g}[flagOf(x[i] > 0)]
	}
}

func gradient[T Float](dst, grad, x []T, vector func(dst, grad, x *byte, length int, wide bool) bool, slope func(float64) float64) {
	grad, x = grad[:len(dst)], x[:len(dst)]
	if vector(isa.Start(dst), isa.Start(grad), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i, v := range x {
		dst[i] = T(float64(grad[i]) * slope(float64(v)))
	}
}

func sigmoid(x float64) float64 {
	e := exp(-math.Abs(x))
	if x < 0 {
		return e / (1 + e)
	}
	return 1 / (1 + e)
}

func normalCDF(x float64) float64 { return 0.5 + 0.5*math.Erf(x/math.Sqrt2) }
