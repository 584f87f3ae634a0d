package tensor

import "github.com/gox-notebook/gox/internal/compute/op"

// Neg returns -t.
func (t *Tensor) Neg() *Tensor { return t.with(op.Neg) }

// Abs returns the absolute value.
func (t *Tensor) Abs() *Tensor { return t.with(op.Abs) }

// Sign returns -1, 0 or 1.
func (t *Tensor) Sign() *Tensor { return t.with(op.Sign) }

// Floor returns t rounded down.
func (t *Tensor) Floor() *Tensor { return t.with(op.Floor) }

// Ceil returns t rounded up.
func (t *Tensor) Ceil() *Tensor { return t.with(op.Ceil) }

// Round returns t rounded to the nearest whole number, and halves to even.
func (t *Tensor) Round() *Tensor { return t.with(op.Round) }

// Trunc returns t rounded toward zero.
func (t *Tensor) Trunc() *Tensor { return t.with(op.Trunc) }

// Not returns whether t is zero, as Bool.
func (t *Tensor) Not() *Tensor { return t.with(op.Not) }

// IsNaN returns whether t is NaN, as Bool.
func (t *Tensor) IsNaN() *Tensor { return t.with(op.IsNaN) }

// IsInf returns whether t is infinite, as Bool.
func (t *Tensor) IsInf() *Tensor { return t.with(op.IsInf) }

// IsFinite returns whether t is neither NaN nor infinite, as Bool.
func (t *Tensor) IsFinite() *Tensor { return t.with(op.IsFinite) }

// Sqrt returns the square root. Like the other functions of real numbers, it
// gives Float32 for integers.
func (t *Tensor) Sqrt() *Tensor { return t.with(op.Sqrt) }

// Rsqrt returns 1 / Sqrt(t).
func (t *Tensor) Rsqrt() *Tensor { return t.with(op.Rsqrt) }

// Reciprocal returns 1 / t.
func (t *Tensor) Reciprocal() *Tensor { return t.with(op.Reciprocal) }

// Exp returns e to the power t.
func (t *Tensor) Exp() *Tensor { return t.with(op.Exp) }

// Expm1 returns Exp(t) - 1, accurately near 0.
func (t *Tensor) Expm1() *Tensor { return t.with(op.Expm1) }

// Log returns the natural logarithm.
func (t *Tensor) Log() *Tensor { return t.with(op.Log) }

// Log1p returns Log(1 + t), accurately near 0.
func (t *Tensor) Log1p() *Tensor { return t.with(op.Log1p) }

// Log2 returns the logarithm to base 2.
func (t *Tensor) Log2() *Tensor { return t.with(op.Log2) }

// Log10 returns the logarithm to base 10.
func (t *Tensor) Log10() *Tensor { return t.with(op.Log10) }

// Sin returns the sine of t radians.
func (t *Tensor) Sin() *Tensor { return t.with(op.Sin) }

// Cos returns the cosine of t radians.
func (t *Tensor) Cos() *Tensor { return t.with(op.Cos) }

// Tan returns the tangent of t radians.
func (t *Tensor) Tan() *Tensor { return t.with(op.Tan) }

// Asin returns the inverse sine.
func (t *Tensor) Asin() *Tensor { return t.with(op.Asin) }

// Acos returns the inverse cosine.
func (t *Tensor) Acos() *Tensor { return t.with(op.Acos) }

// Atan returns the inverse tangent.
func (t *Tensor) Atan() *Tensor { return t.with(op.Atan) }

// Sinh returns the hyperbolic sine.
func (t *Tensor) Sinh() *Tensor { return t.with(op.Sinh) }

// Cosh returns the hyperbolic cosine.
func (t *Tensor) Cosh() *Tensor { return t.with(op.Cosh) }

// Tanh returns the hyperbolic tangent.
func (t *Tensor) Tanh() *Tensor { return t.with(op.Tanh) }

// Asinh returns the inverse hyperbolic sine.
func (t *Tensor) Asinh() *Tensor { return t.with(op.Asinh) }

// Acosh returns the inverse hyperbolic cosine.
func (t *Tensor) Acosh() *Tensor { return t.with(op.Acosh) }

// Atanh returns the inverse hyperbolic tangent.
func (t *Tensor) Atanh() *Tensor { return t.with(op.Atanh) }

// Erf returns the error function.
func (t *Tensor) Erf() *Tensor { return t.with(op.Erf) }

// ReLU returns max(t, 0).
func (t *Tensor) ReLU() *Tensor { return t.with(op.ReLU) }

// Sigmoid returns 1 / (1 + Exp(-t)).
func (t *Tensor) Sigmoid() *Tensor { return t.with(op.Sigmoid) }

// GELU returns t times the standard normal distribution function of t.
func (t *Tensor) GELU() *Tensor { return t.with(op.GELU) }

// SiLU returns t * Sigmoid(t).
func (t *Tensor) SiLU() *Tensor { return t.with(op.SiLU) }

// Softplus returns Log(1 + Exp(t)).
func (t *Tensor) Softplus() *Tensor { return t.with(op.Softplus) }

// Square returns t * t.
func (t *Tensor) Square() *Tensor { return t.with(op.Mul, t) }

// LeakyReLU returns t where it is positive, and slope * t elsewhere.
func (t *Tensor) LeakyReLU(slope float64) *Tensor { return t.with(op.LeakyReLU, slope) }

// ELU returns t where it is positive, and alpha * Expm1(t) elsewhere.
func (t *Tensor) ELU(alpha float64) *Tensor { return t.with(op.ELU, alpha) }

// Softmax returns Exp(t), scaled to sum to 1 along an axis.
func (t *Tensor) Softmax(axis int) *Tensor { return t.apply(op.Softmax{Axis: axis}) }

// LogSoftmax returns the logarithm of Softmax, without its underflow.
func (t *Tensor) LogSoftmax(axis int) *Tensor { return t.apply(op.Softmax{Axis: axis, Log: true}) }
