package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Add sets dst[i] = a[i] + b[i].
func Add[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if addVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// AddScalar sets dst[i] = a[i] + s.
func AddScalar[T Float](dst, a []T, s T) {
	a = a[:len(dst)]
	if addScalarVector(isa.Start(dst), isa.Start(a), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] + s
	}
}

// Sub sets dst[i] = a[i] - b[i].
func Sub[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if subVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

// SubScalar sets dst[i] = a[i] - s.
func SubScalar[T Float](dst, a []T, s T) {
	a = a[:len(dst)]
	if subScalarVector(isa.Start(dst), isa.Start(a), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] - s
	}
}

// ScalarSub sets dst[i] = s - b[i].
func ScalarSub[T Float](dst []T, s T, b []T) {
	b = b[:len(dst)]
	if scalarSubVector(isa.Start(dst), isa.Start(b), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = s - b[i]
	}
}

// Mul sets dst[i] = a[i] * b[i].
func Mul[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if mulVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// MulScalar sets dst[i] = a[i] * s.
func MulScalar[T Float](dst, a []T, s T) {
	a = a[:len(dst)]
	if mulScalarVector(isa.Start(dst), isa.Start(a), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] * s
	}
}

// Div sets dst[i] = a[i] / b[i].
func Div[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if divVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] / b[i]
	}
}

// DivScalar sets dst[i] = a[i] / s.
func DivScalar[T Float](dst, a []T, s T) {
	a = a[:len(dst)]
	if divScalarVector(isa.Start(dst), isa.Start(a), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = a[i] / s
	}
}

// ScalarDiv sets dst[i] = s / b[i].
func ScalarDiv[T Float](dst []T, s T, b []T) {
	b = b[:len(dst)]
	if scalarDivVector(isa.Start(dst), isa.Start(b), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = s / b[i]
	}
}

// Min sets dst[i] = min(a[i], b[i]).
func Min[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if minVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = min(a[i], b[i])
	}
}

// MinScalar sets dst[i] = min(a[i], s).
func MinScalar[T Float](dst, a []T, s T) {
	a = a[:len(dst)]
	if minScalarVector(isa.Start(dst), isa.Start(a), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = min(a[i], s)
	}
}

// Max sets dst[i] = max(a[i], b[i]).
func Max[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if maxVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = max(a[i], b[i])
	}
}

// MaxScalar sets dst[i] = max(a[i], s).
func MaxScalar[T Float](dst, a []T, s T) {
	a = a[:len(dst)]
	if maxScalarVector(isa.Start(dst), isa.Start(a), isa.Addr(&s), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = max(a[i], s)
	}
}

// Fill sets dst[i] = v.
func Fill[T Float](dst []T, v T) {
	if fillVector(isa.Start(dst), isa.Addr(&v), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = v
	}
}

// Neg sets dst[i] = -x[i].
func Neg[T Float](dst, x []T) {
	x = x[:len(dst)]
	if negVector(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = -x[i]
	}
}

// Abs sets dst[i] = |x[i]|.
func Abs[T Float](dst, x []T) {
	x = x[:len(dst)]
	if absVector(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = T(math.Abs(float64(x[i])))
	}
}

// Sqrt sets dst[i] = √x[i], correctly rounded.
func Sqrt[T Float](dst, x []T) {
	x = x[:len(dst)]
	if sqrtVector(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = T(math.Sqrt(float64(x[i])))
	}
}

// ReLU sets dst[i] = 0 where x[i] < 0, and x[i] elsewhere.
func ReLU[T Float](dst, x []T) {
	x = x[:len(dst)]
	if reluVector(isa.Start(dst), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		if x[i] < 0 {
			dst[i] = 0
		} else {
			dst[i] = x[i]
		}
	}
}

// ReLUGrad sets dst[i] = 0 where x[i] <= 0, and grad[i] elsewhere.
func ReLUGrad[T Float](dst, grad, x []T) {
	grad, x = grad[:len(dst)], x[:len(dst)]
	if reluGradVector(isa.Start(dst), isa.Start(grad), isa.Start(x), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		if x[i] <= 0 {
			dst[i] = 0
		} else {
			dst[i] = grad[i]
		}
	}
}

// Axpy sets dst[i] += alpha*x[i].
func Axpy[T Float](dst []T, alpha T, x []T) {
	x = x[:len(dst)]
	if axpyVector(isa.Start(dst), isa.Start(x), isa.Addr(&alpha), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] += alpha * x[i]
	}
}

// AddProduct sets dst[i] += a[i]*b[i].
func AddProduct[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if addProductVector(isa.Start(dst), isa.Start(a), isa.Start(b), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] += a[i] * b[i]
	}
}

// Affine sets dst[i] = x[i]*scale + shift.
func Affine[T Float](dst, x []T, scale, shift T) {
	x = x[:len(dst)]
	if affineVector(isa.Start(dst), isa.Start(x), isa.Addr(&scale), isa.Addr(&shift), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = x[i]*scale + shift
	}
}

// Normalize sets dst[i] = (x[i]-mean)*scale + shift.
func Normalize[T Float](dst, x []T, mean, scale, shift T) {
	x = x[:len(dst)]
	if normalizeVector(isa.Start(dst), isa.Start(x), isa.Addr(&mean), isa.Addr(&scale), isa.Addr(&shift), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = (x[i]-mean)*scale + shift
	}
}

// NormalizeGrad sets dst[i] = (x[i]-mean)*scale + shift + grad[i]*gain.
func NormalizeGrad[T Float](dst, grad, x []T, gain, mean, scale, shift T) {
	grad, x = grad[:len(dst)], x[:len(dst)]
	if normalizeGradVector(isa.Start(dst), isa.Start(grad), isa.Start(x), isa.Addr(&gain), isa.Addr(&mean), isa.Addr(&scale), isa.Addr(&shift), bytesIn(dst), isa.Wide[T]()) {
		return
	}
	for i := range dst {
		dst[i] = (x[i]-mean)*scale + shift + grad[i]*gain
	}
}
