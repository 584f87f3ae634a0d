package op

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Circular and hyperbolic functions.
var (
	// Sin returns the sine of t radians.
	Sin = unary(floating, cpu.Floats(vec.Sin[float32], vec.Sin[float64]), gpu{Doubles: "sin(p)"},
		fused(cpu.Floats(times(vec.Cos[float32]), times(vec.Cos[float64])), gpu{Doubles: "p * cos(q)"}, first))

	// Cos returns the cosine of t radians.
	Cos = unary(floating, cpu.Floats(vec.Cos[float32], vec.Cos[float64]), gpu{Doubles: "cos(p)"},
		fused(cpu.Floats(times(cosSlope[float32]), times(cosSlope[float64])), gpu{Doubles: "-p * sin(q)"}, first))

	// Tan returns the tangent of t radians.
	Tan = unary(floating, cpu.Floats(tan[float32], tan[float64]), gpu{Doubles: "tan(p)"},
		fused(cpu.Each(func(g, y float64) float64 { return g * (1 + y*y) }), gpu{Doubles: "p * (1 + q * q)"}, result))

	// Asin returns the inverse sine.
	Asin = unary(floating, cpu.Floats(asin[float32], asin[float64]), gpu{Doubles: "asin(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / math.Sqrt(1-x*x) }), gpu{Doubles: "p / sqrt(1 - q * q)"}, first))

	// Acos returns the inverse cosine.
	Acos = unary(floating, cpu.Floats(acos[float32], acos[float64]), gpu{Doubles: "acos(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return -g / math.Sqrt(1-x*x) }), gpu{Doubles: "-p / sqrt(1 - q * q)"}, first))

	// Atan returns the inverse tangent.
	Atan = unary(floating, cpu.Floats(atan[float32], atan[float64]), gpu{Doubles: "atan(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / (1 + x*x) }), gpu{Doubles: "p / (1 + q * q)"}, first))

	// Atan2 returns the angle of the point (u, t).
	Atan2 = binary(floating, cpu.Floats(vec.Atan2[float32], vec.Atan2[float64]), gpu{Doubles: "atan2(p, q)"},
		fusedAs("Atan2RiseGrad", cpu.Each(func(g, rise, run float64) float64 { return g * angleSlope(run, rise) }),
			gpu{Doubles: "p * angle_slope(r, q)"}, first, second),
		fusedAs("Atan2RunGrad", cpu.Each(func(g, rise, run float64) float64 { return -g * angleSlope(rise, run) }),
			gpu{Doubles: "-p * angle_slope(q, r)"}, first, second))

	// Sinh returns the hyperbolic sine.
	Sinh = unary(floating, cpu.Floats(vec.Sinh[float32], vec.Sinh[float64]), gpu{Doubles: "sinh(p)"},
		fused(cpu.Floats(timesSteep(vec.Cosh[float32], math.Cosh), times(vec.Cosh[float64])), gpu{Doubles: "p * cosh(q)"}, first))

	// Cosh returns the hyperbolic cosine.
	Cosh = unary(floating, cpu.Floats(vec.Cosh[float32], vec.Cosh[float64]), gpu{Doubles: "cosh(p)"},
		fused(cpu.Floats(timesSteep(vec.Sinh[float32], math.Sinh), times(vec.Sinh[float64])), gpu{Doubles: "p * sinh(q)"}, first))

	// Tanh returns the hyperbolic tangent.
	Tanh = unary(floating, cpu.Floats(vec.Tanh[float32], vec.Tanh[float64]), gpu{Floats: "tanh(p)"},
		fused(cpu.Floats(vec.TanhGrad[float32], vec.TanhGrad[float64]), gpu{Floats: "p * (1 - q * q)"}, result))

	// Asinh returns the inverse hyperbolic sine.
	Asinh = unary(floating, cpu.Each(math.Asinh), gpu{Doubles: "asinh(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / math.Sqrt(x*x+1) }), gpu{Doubles: "p / sqrt(q * q + 1)"}, first))

	// Acosh returns the inverse hyperbolic cosine.
	Acosh = unary(floating, cpu.Each(math.Acosh), gpu{Doubles: "acosh(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / math.Sqrt(x*x-1) }), gpu{Doubles: "p / sqrt(q * q - 1)"}, first))

	// Atanh returns the inverse hyperbolic tangent.
	Atanh = unary(floating, cpu.Floats(atanh[float32], atanh[float64]), gpu{Doubles: "atanh(p)"},
		fused(cpu.Each(func(g, x float64) float64 { return g / (1 - x*x) }), gpu{Doubles: "p / (1 - q * q)"}, first))
)

func tan[T array.Float](dst, x, _, _ []T, stage *cpu.Stage) {
	cosines := cpu.Staged[T](stage, 0, len(x))
	vec.Cos(cosines, x)
	vec.Sin(dst, x)
	vec.Div(dst, dst, cosines)
}

func atan[T array.Float](dst, x, _, _ []T, stage *cpu.Stage) {
	ones := cpu.Staged[T](stage, 0, len(x))
	vec.Fill(ones, 1)
	vec.Atan2(dst, x, ones)
}

func asin[T array.Float](dst, x, _, _ []T, stage *cpu.Stage) { vec.Atan2(dst, x, otherSide(x, stage)) }
func acos[T array.Float](dst, x, _, _ []T, stage *cpu.Stage) { vec.Atan2(dst, otherSide(x, stage), x) }

// otherSide returns √(1 - x²), from factors that lose nothing near ±1.
func otherSide[T array.Float](x []T, stage *cpu.Stage) []T {
	side, sum := cpu.Staged[T](stage, 0, len(x)), cpu.Staged[T](stage, 1, len(x))
	vec.ScalarSub(side, 1, x)
	vec.AddScalar(sum, x, 1)
	vec.Mul(side, side, sum)
	vec.Sqrt(side, side)
	return side
}

func atanh[T array.Float](dst, x, _, _ []T, stage *cpu.Stage) {
	below := cpu.Staged[T](stage, 0, len(x))
	vec.Neg(below, x)
	vec.Log1p(below, below)
	vec.Log1p(dst, x)
	vec.Sub(dst, dst, below)
	vec.MulScalar(dst, dst, 0.5)
}

// angleSlope is a/(a² + b²), also where the squares do not fit, and 0 at the origin.
func angleSlope(a, b float64) float64 {
	if squares := a*a + b*b; squares > 1e-300 && squares < 1e300 {
		return a / squares
	}
	radius := math.Hypot(a, b)
	return cpu.KeepIf(radius != 0, a/radius/radius)
}

func cosSlope[T array.Float](dst, x []T) {
	vec.Sin(dst, x)
	vec.Neg(dst, dst)
}
