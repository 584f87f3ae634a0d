package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Functions of floats.
var (
	Sqrt    = Floats(Loop1(vec.Sqrt[float32]), Loop1(vec.Sqrt[float64]))
	Exp     = Floats(Loop1(vec.Exp[float32]), Loop1(vec.Exp[float64]))
	Log     = Floats(Loop1(vec.Log[float32]), Loop1(vec.Log[float64]))
	Tanh    = Floats(Loop1(vec.Tanh[float32]), Loop1(vec.Tanh[float64]))
	Erf     = Floats(Loop1(vec.Erf[float32]), Loop1(vec.Erf[float64]))
	Sigmoid = Floats(Loop1(vec.Sigmoid[float32]), Loop1(vec.Sigmoid[float64]))
	ReLU    = Floats(Loop1(vec.ReLU[float32]), Loop1(vec.ReLU[float64])).
		withIntegers(Loop1(same[uint8]), Loop1(relu[int32]), Loop1(relu[int64]))

	Reciprocal = Floats(Loop1(reciprocal[float32]), Loop1(reciprocal[float64]))
	Rsqrt      = Floats(Loop1(rsqrt[float32]), Loop1(rsqrt[float64]))
	GELU       = Floats(Loop1(vec.GELU[float32]), Loop1(vec.GELU[float64]))
	SiLU       = Floats(Loop1(vec.SiLU[float32]), Loop1(vec.SiLU[float64]))
	LeakyReLU  = Floats(Loop2(leakyReLU[float32]), Loop2(leakyReLU[float64]))
	Softplus   = Floats(inSteps(softplus[float32]), inSteps(softplus[float64]))
	ELU        = Floats(inSteps(elu[float32]), inSteps(elu[float64]))

	Expm1 = Floats(Loop1(vec.Expm1[float32]), Loop1(vec.Expm1[float64]))
	Log1p = Floats(Loop1(vec.Log1p[float32]), Loop1(vec.Log1p[float64]))
	Log2  = Each1(log2).with(array.Float32, scaledLog(math.Log2E))
	Log10 = Each1(log10).with(array.Float32, scaledLog(math.Log10E))
	Sin   = Floats(Loop1(vec.Sin[float32]), Loop1(vec.Sin[float64]))
	Cos   = Floats(Loop1(vec.Cos[float32]), Loop1(vec.Cos[float64]))
	Tan   = Floats(inSteps(tan[float32]), inSteps(tan[float64]))
	Asin  = Floats(inSteps(asin[float32]), inSteps(asin[float64]))
	Acos  = Floats(inSteps(acos[float32]), inSteps(acos[float64]))
	Atan  = Floats(inSteps(atan[float32]), inSteps(atan[float64]))
	Sinh  = Floats(Loop1(vec.Sinh[float32]), Loop1(vec.Sinh[float64]))
	Cosh  = Floats(Loop1(vec.Cosh[float32]), Loop1(vec.Cosh[float64]))
	Asinh = Each1(math.Asinh)
	Acosh = Each1(math.Acosh)
	Atanh = Floats(inSteps(atanh[float32]), inSteps(atanh[float64]))
	Atan2 = Floats(Loop2(vec.Atan2[float32]), Loop2(vec.Atan2[float64]))
)

// Their gradients. Each takes the result's gradient g, then the operand x or the
// result y.
var (
	ReLUGrad      = Floats(Loop2(vec.ReLUGrad[float32]), Loop2(vec.ReLUGrad[float64]))
	TanhGrad      = Floats(Loop2(vec.TanhGrad[float32]), Loop2(vec.TanhGrad[float64]))
	SigmoidGrad   = Floats(Loop2(vec.SigmoidGrad[float32]), Loop2(vec.SigmoidGrad[float64]))
	GELUGrad      = Floats(Loop2(vec.GELUGrad[float32]), Loop2(vec.GELUGrad[float64]))
	SiLUGrad      = Floats(Loop2(vec.SiLUGrad[float32]), Loop2(vec.SiLUGrad[float64]))
	LeakyReLUGrad = Floats(Loop3(vec.LeakyReLUGrad[float32]), Loop3(vec.LeakyReLUGrad[float64]))
	SoftplusGrad  = Floats(times(vec.Sigmoid[float32]), times(vec.Sigmoid[float64]))
	ELUGrad       = Floats(inSteps(eluGrad[float32]), inSteps(eluGrad[float64]))

	SqrtGrad       = Floats(inSteps(sqrtGrad[float32]), inSteps(sqrtGrad[float64]))
	RsqrtGrad      = Floats(Loop2(rsqrtGrad[float32]), Loop2(rsqrtGrad[float64]))
	ReciprocalGrad = Floats(Loop2(reciprocalGrad[float32]), Loop2(reciprocalGrad[float64]))
	ErfGrad        = Floats(times(erfSlope[float32]), times(erfSlope[float64]))
	ExpGrad        = Floats(Loop2(expGrad[float32]), Loop2(expGrad[float64]))
	Expm1Grad      = Each2(func(g, y float64) float64 { return g * unlessMasked(g, y+1) })
	Log1pGrad      = Each2(func(g, x float64) float64 { return g / (x + 1) })
	Log2Grad       = Each2(func(g, x float64) float64 { return g / (x * math.Ln2) })
	Log10Grad      = Each2(func(g, x float64) float64 { return g / (x * math.Ln10) })
	SinGrad        = Floats(times(vec.Cos[float32]), times(vec.Cos[float64]))
	CosGrad        = Floats(times(cosSlope[float32]), times(cosSlope[float64]))
	TanGrad        = Each2(func(g, y float64) float64 { return g * (1 + y*y) })
	AsinGrad       = Each2(func(g, x float64) float64 { return g / math.Sqrt(1-x*x) })
	AcosGrad       = Each2(func(g, x float64) float64 { return -g / math.Sqrt(1-x*x) })
	AtanGrad       = Each2(func(g, x float64) float64 { return g / (1 + x*x) })
	SinhGrad       = Floats(timesSteep(vec.Cosh[float32], math.Cosh), times(vec.Cosh[float64]))
	CoshGrad       = Floats(timesSteep(vec.Sinh[float32], math.Sinh), times(vec.Sinh[float64]))
	AsinhGrad      = Each2(func(g, x float64) float64 { return g / math.Sqrt(x*x+1) })
	AcoshGrad      = Each2(func(g, x float64) float64 { return g / math.Sqrt(x*x-1) })
	AtanhGrad      = Each2(func(g, x float64) float64 { return g / (1 - x*x) })
	Atan2RiseGrad  = Each3(func(g, rise, run float64) float64 { return g * angleSlope(run, rise) })
	Atan2RunGrad   = Each3(func(g, rise, run float64) float64 { return -g * angleSlope(rise, run) })
)

// angleSlope is a/(a² + b²), also where the squares do not fit, and 0 at the origin.
func angleSlope(a, b float64) float64 {
	if squares := a*a + b*b; squares > 1e-300 && squares < 1e300 {
		return a / squares
	}
	radius := math.Hypot(a, b)
	return keepIf(radius != 0, a/radius/radius)
}

func relu[T array.Integer](dst, x []T) {
	for i, v := range x {
		dst[i] = max(v, 0)
	}
}

func reciprocal[T array.Float](dst, x []T) { vec.ScalarDiv(dst, 1, x) }

func rsqrt[T array.Float](dst, x []T) {
	vec.Sqrt(dst, x)
	reciprocal(dst, dst)
}

// scaledLog works in float64, so that the powers of its base come out whole.
func scaledLog(scale float64) Loop {
	return inSteps(func(dst, x, _, _ []float32, stage *staging) {
		logs := staged[float64](stage, 0, len(x))
		vec.Widen(logs, x)
		vec.Log(logs, logs)
		vec.MulScalar(logs, logs, scale)
		vec.Narrow(dst, logs)
	})
}

func leakyReLU[T array.Float](dst, x, slope []T) { vec.LeakyReLUGrad(dst, x, x, slope) }

// softplus is max(x, 0) + log(1 + e^-|x|), which does not overflow.
func softplus[T array.Float](dst, x, _, _ []T, stage *staging) {
	excess := staged[T](stage, 0, len(x))
	vec.Abs(excess, x)
	vec.Neg(excess, excess)
	vec.Exp(excess, excess)
	vec.Log1p(excess, excess)
	vec.ReLU(dst, x)
	vec.Add(dst, dst, excess)
}

func elu[T array.Float](dst, x, alpha, _ []T, stage *staging) {
	below, unscaled := staged[T](stage, 0, len(x)), staged[T](stage, 1, len(x))
	vec.MinScalar(below, x, 0)
	vec.Expm1(below, below)
	vec.ReLU(unscaled, x)
	vec.Add(unscaled, unscaled, below)
	vec.LeakyReLUGrad(dst, unscaled, x, alpha) // which keeps an infinite alpha from a positive x
}

func eluGrad[T array.Float](dst, g, x, alpha []T, stage *staging) {
	slope := staged[T](stage, 0, len(x))
	vec.Exp(slope, x)
	vec.Mul(slope, slope, alpha)
	vec.LeakyReLUGrad(dst, g, x, slope)
}

func sqrtGrad[T array.Float](dst, g, y, _ []T, stage *staging) {
	twice := staged[T](stage, 0, len(y))
	vec.Add(twice, y, y)
	vec.Div(dst, g, twice)
}

// times returns the loop for g * slope(x).
func times[T array.Float](slope func(dst, x []T)) Loop {
	return inSteps(func(dst, g, x, _ []T, stage *staging) {
		factor := staged[T](stage, 0, len(x))
		slope(factor, x)
		vec.Mul(dst, g, factor)
	})
}

// timesSteep is times for a slope that may overflow a float32.
func timesSteep(slope func(dst, x []float32), wide func(float64) float64) Loop {
	return inSteps(func(dst, g, x, _ []float32, stage *staging) {
		factor := staged[float32](stage, 0, len(x))
		slope(factor, x)
		timesSlope(dst, g, factor, func(i int) float64 { return wide(float64(x[i])) })
	})
}

// unlessMasked drops a slope that has overflowed where the loss does not use the result.
func unlessMasked(g, slope float64) float64 { return keepIf(g != 0 || !math.IsInf(slope, 0), slope) }

func expGrad[T array.Float](dst, g, y []T) {
	timesSlope(dst, g, y, func(i int) float64 { return unlessMasked(float64(g[i]), float64(y[i])) })
}

func reciprocalGrad[T array.Float](dst, g, y []T) {
	for i, v := range y {
		dst[i] = -g[i] * v * v
	}
}

func rsqrtGrad[T array.Float](dst, g, y []T) {
	for i, v := range y {
		dst[i] = -0.5 * g[i] * v * v * v
	}
}

func erfSlope[T array.Float](dst, x []T) {
	vec.Neg(dst, x)
	vec.Mul(dst, dst, x)
	vec.Exp(dst, dst)
	vec.MulScalar(dst, dst, 2/math.SqrtPi)
}

func cosSlope[T array.Float](dst, x []T) {
	vec.Sin(dst, x)
	vec.Neg(dst, dst)
}

// SlopeGrad is the gradient of LeakyReLU's slope, from that of its result and x.
var SlopeGrad = Floats(Loop2(slopeGrad[float32]), Loop2(slopeGrad[float64]))

func slopeGrad[T array.Float](dst, g, x []T) {
	for i, v := range g {
		dst[i] = v * min(x[i], 0)
	}
}
