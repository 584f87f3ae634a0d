package op

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Roots, exponentials and logarithms.
var (
	// Sqrt returns the square root. Like the other functions of real numbers, it
	// gives Float32 for integers.
	Sqrt = unary(floating, cpu.Floats(vec.Sqrt[float32], vec.Sqrt[float64]), gpu{Floats: "sqrt(p)"},
		fused(cpu.Floats(sqrtGrad[float32], sqrtGrad[float64]), gpu{Doubles: "p / (2 * q)"}, result))

	// Rsqrt returns 1 / Sqrt(t).
	Rsqrt = unary(floating, cpu.Floats(rsqrt[float32], rsqrt[float64]), gpu{Floats: "1 / sqrt(p)"},
		fused(cpu.Floats(vec.RsqrtGrad[float32], vec.RsqrtGrad[float64]), gpu{Doubles: "-0.5 * p * q * q * q"}, result))

	// Reciprocal returns 1 / t.
	Reciprocal = unary(floating, cpu.Floats(reciprocal[float32], reciprocal[float64]), gpu{Floats: "1 / p"},
		fused(cpu.Floats(vec.ReciprocalGrad[float32], vec.ReciprocalGrad[float64]), gpu{Doubles: "-p * q * q"}, result))

	// Exp returns e to the power t.
	Exp = unary(floating, cpu.Floats(vec.Exp[float32], vec.Exp[float64]), gpu{Floats: "exp(p)"},
		fused(cpu.Floats(expGrad[float32], expGrad[float64]), gpu{Floats: "p == 0 && isinf(q) ? 0 : p * q"}, result))

	// Expm1 returns Exp(t) - 1, accurately near 0.
	Expm1 = unary(floating, cpu.Floats(vec.Expm1[float32], vec.Expm1[float64]), gpu{Doubles: "expm1(p)"},
		fused(cpu.Each(func(g, y float64) float64 { return g * unlessMasked(g, y+1) }), gpu{Doubles: "p == 0 && isinf(q) ? 0 : p * (q + 1)"}, result))

	// Log returns the natural logarithm.
	Log = unary(floating, cpu.Floats(vec.Log[float32], vec.Log[float64]), gpu{Floats: "log(p)"}, by(Div, grad, first))

	// Log1p returns Log(1 + t), accurately near 0.
	Log1p = unary(floating, cpu.Floats(vec.Log1p[float32], vec.Log1p[float64]), gpu{Doubles: "log1p(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / (x + 1) }), gpu{Doubles: "p / (q + 1)"}, first))

	// Log2 returns the logarithm to base 2.
	Log2 = unary(floating, cpu.Log2, gpu{Doubles: "log2(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / (x * math.Ln2) }), gpu{Doubles: "p / (q * 0.69314718055994530942)"}, first))

	// Log10 returns the logarithm to base 10.
	Log10 = unary(floating, cpu.Log10, gpu{Doubles: "log10(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / (x * math.Ln10) }), gpu{Doubles: "p / (q * 2.30258509299404568402)"}, first))

	// Erf returns the error function.
	Erf = unary(floating, cpu.Floats(vec.Erf[float32], vec.Erf[float64]), gpu{Floats: "erf(p)"},
		fused(cpu.Floats(times(erfSlope[float32]), times(erfSlope[float64])), gpu{Doubles: "p * 1.12837916709551257390 * exp(-q * q)"}, first))
)

// times returns the kernel for g * slope(x).
func times[T array.Float](slope func(dst, x []T)) func(dst, g, x, _ []T, stage *cpu.Stage) {
	return func(dst, g, x, _ []T, stage *cpu.Stage) {
		factor := cpu.Staged[T](stage, 0, len(x))
		slope(factor, x)
		vec.Mul(dst, g, factor)
	}
}

// timesSteep is times for a slope that may overflow a float32.
func timesSteep(slope func(dst, x []float32), wide func(float64) float64) func(dst, g, x, _ []float32, stage *cpu.Stage) {
	return func(dst, g, x, _ []float32, stage *cpu.Stage) {
		factor := cpu.Staged[float32](stage, 0, len(x))
		slope(factor, x)
		cpu.TimesSlope(dst, g, factor, func(i int) float64 { return wide(float64(x[i])) })
	}
}

func reciprocal[T array.Float](dst, x []T) { vec.ScalarDiv(dst, 1, x) }

func rsqrt[T array.Float](dst, x []T) {
	vec.Sqrt(dst, x)
	reciprocal(dst, dst)
}

func sqrtGrad[T array.Float](dst, g, y, _ []T, stage *cpu.Stage) {
	twice := cpu.Staged[T](stage, 0, len(y))
	vec.Add(twice, y, y)
	vec.Div(dst, g, twice)
}

// unlessMasked drops a slope that has overflowed where the loss does not use the result.
func unlessMasked(g, slope float64) float64 {
	return cpu.KeepIf(g != 0 || !math.IsInf(slope, 0), slope)
}

func expGrad[T array.Float](dst, g, y []T) {
	cpu.TimesSlope(dst, g, y, func(i int) float64 { return unlessMasked(float64(g[i]), float64(y[i])) })
}

func erfSlope[T array.Float](dst, x []T) {
	vec.Neg(dst, x)
	vec.Mul(dst, dst, x)
	vec.Exp(dst, dst)
	vec.MulScalar(dst, dst, 2/math.SqrtPi)
}
