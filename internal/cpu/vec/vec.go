// Package vec has the loops over contiguous floats.
package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/cpu/isa"
)

// Float is an element type that the kernels support.
type Float interface{ float32 | float64 }

// InstructionSet names the instructions in use, such as "AVX2+FMA".
func InstructionSet() string { return isa.Name() }

// Add sets dst[i] = a[i] + b[i].
func Add[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// AddScalar sets dst[i] = a[i] + s.
func AddScalar[T Float](dst, a []T, s T) {
	for i := range dst {
		dst[i] = a[i] + s
	}
}

// Sub sets dst[i] = a[i] - b[i].
func Sub[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

// SubScalar sets dst[i] = a[i] - s.
func SubScalar[T Float](dst, a []T, s T) {
	for i := range dst {
		dst[i] = a[i] - s
	}
}

// ScalarSub sets dst[i] = s - b[i].
func ScalarSub[T Float](dst []T, s T, b []T) {
	for i := range dst {
		dst[i] = s - b[i]
	}
}

// Mul sets dst[i] = a[i] * b[i].
func Mul[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// MulScalar sets dst[i] = a[i] * s.
func MulScalar[T Float](dst, a []T, s T) {
	for i := range dst {
		dst[i] = a[i] * s
	}
}

// Div sets dst[i] = a[i] / b[i].
func Div[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] / b[i]
	}
}

// DivScalar sets dst[i] = a[i] / s.
func DivScalar[T Float](dst, a []T, s T) {
	for i := range dst {
		dst[i] = a[i] / s
	}
}

// ScalarDiv sets dst[i] = s / b[i].
func ScalarDiv[T Float](dst []T, s T, b []T) {
	for i := range dst {
		dst[i] = s / b[i]
	}
}

// Min sets dst[i] = min(a[i], b[i]).
func Min[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = min(a[i], b[i])
	}
}

// MinScalar sets dst[i] = min(a[i], s).
func MinScalar[T Float](dst, a []T, s T) {
	for i := range dst {
		dst[i] = min(a[i], s)
	}
}

// Max sets dst[i] = max(a[i], b[i]).
func Max[T Float](dst, a, b []T) {
	for i := range dst {
		dst[i] = max(a[i], b[i])
	}
}

// MaxScalar sets dst[i] = max(a[i], s).
func MaxScalar[T Float](dst, a []T, s T) {
	for i := range dst {
		dst[i] = max(a[i], s)
	}
}

// Neg sets dst[i] = -x[i].
func Neg[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = -x[i]
	}
}

// ReLU sets dst[i] = max(x[i], 0).
func ReLU[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = max(x[i], 0)
	}
}

// Abs sets dst[i] = T(math.Abs(float64(x[i]))).
func Abs[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Abs(float64(x[i])))
	}
}

// Sqrt sets dst[i] = T(math.Sqrt(float64(x[i]))).
func Sqrt[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Sqrt(float64(x[i])))
	}
}

// Exp sets dst[i] = T(math.Exp(float64(x[i]))).
func Exp[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Exp(float64(x[i])))
	}
}

// Log sets dst[i] = T(math.Log(float64(x[i]))).
func Log[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Log(float64(x[i])))
	}
}

// Tanh sets dst[i] = T(math.Tanh(float64(x[i]))).
func Tanh[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Tanh(float64(x[i])))
	}
}

// Erf sets dst[i] = T(math.Erf(float64(x[i]))).
func Erf[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(math.Erf(float64(x[i])))
	}
}

// Sigmoid sets dst[i] = T(1 / (1 + math.Exp(-float64(x[i])))).
func Sigmoid[T Float](dst, x []T) {
	for i := range dst {
		dst[i] = T(1 / (1 + math.Exp(-float64(x[i]))))
	}
}

// Fill sets dst[i] = v.
func Fill[T Float](dst []T, v T) {
	for i := range dst {
		dst[i] = v
	}
}

// Axpy sets dst[i] = dst[i] + alpha*x[i].
func Axpy[T Float](dst []T, alpha T, x []T) {
	for i := range dst {
		dst[i] = dst[i] + alpha*x[i]
	}
}

// Affine sets dst[i] = x[i]*scale + shift.
func Affine[T Float](dst, x []T, scale, shift T) {
	for i := range dst {
		dst[i] = x[i]*scale + shift
	}
}

// ReLUGrad sets dst[i] = 0 where x[i] <= 0, and grad[i] elsewhere.
func ReLUGrad[T Float](dst, grad, x []T) {
	for i := range dst {
		if x[i] <= 0 {
			dst[i] = 0
		} else {
			dst[i] = grad[i]
		}
	}
}

// Sum returns the sum of x.
func Sum[T Float](x []T) float64 {
	s := 0.0
	for _, v := range x {
		s += float64(v)
	}
	return s
}

// Dot returns the sum of a[i] * b[i].
func Dot[T Float](a, b []T) float64 {
	s := 0.0
	for i, v := range a {
		s += float64(v) * float64(b[i])
	}
	return s
}

// SumSquaredDeviations returns the sum of (x[i] - mean)².
func SumSquaredDeviations[T Float](x []T, mean float64) float64 {
	s := 0.0
	for _, v := range x {
		s += (float64(v) - mean) * (float64(v) - mean)
	}
	return s
}

// ReduceMax returns the greatest element, NaN if there is one, or -Inf if x is empty.
func ReduceMax[T Float](x []T) T {
	m := T(math.Inf(-1))
	for _, v := range x {
		m = max(m, v)
	}
	return m
}

// ReduceMin returns the least element, NaN if there is one, or +Inf if x is empty.
func ReduceMin[T Float](x []T) T {
	m := T(math.Inf(1))
	for _, v := range x {
		m = min(m, v)
	}
	return m
}
