package cpu

import (
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/cpu/vec"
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
	GELU       = Floats(gated(normalCDF[float32]), gated(normalCDF[float64]))
	SiLU       = Floats(gated(vec.Sigmoid[float32]), gated(vec.Sigmoid[float64]))
	LeakyReLU  = Floats(Loop2(leakyReLU[float32]), Loop2(leakyReLU[float64]))
	Softplus   = Each1(func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) })
	ELU        = Each2(func(x, alpha float64) float64 {
		if x > 0 {
			return x
		}
		return alpha * math.Expm1(x)
	})

	Expm1 = Each1(math.Expm1)
	Log1p = Each1(math.Log1p)
	Log2  = Each1(math.Log2)
	Log10 = Each1(math.Log10)
	Sin   = Each1(math.Sin)
	Cos   = Each1(math.Cos)
	Tan   = Each1(math.Tan)
	Asin  = Each1(math.Asin)
	Acos  = Each1(math.Acos)
	Atan  = Each1(math.Atan)
	Sinh  = Each1(math.Sinh)
	Cosh  = Each1(math.Cosh)
	Asinh = Each1(math.Asinh)
	Acosh = Each1(math.Acosh)
	Atanh = Each1(math.Atanh)
	Atan2 = Each2(math.Atan2)
)

// Their gradients. Each takes the result's gradient g, then the operand x or the
// result y.
var (
	ReLUGrad      = Floats(Loop2(vec.ReLUGrad[float32]), Loop2(vec.ReLUGrad[float64]))
	TanhGrad      = Floats(Loop2(tanhGrad[float32]), Loop2(tanhGrad[float64]))
	SigmoidGrad   = Floats(Loop2(sigmoidGrad[float32]), Loop2(sigmoidGrad[float64]))
	GELUGrad      = Floats(Loop2(viaStaging(geluGrad[float32])), Loop2(viaStaging(geluGrad[float64])))
	SiLUGrad      = Floats(Loop2(viaStaging(siluGrad[float32])), Loop2(viaStaging(siluGrad[float64])))
	LeakyReLUGrad = Floats(Loop3(leakyReLUGrad[float32]), Loop3(leakyReLUGrad[float64]))
	SoftplusGrad  = Each2(func(g, x float64) float64 { return g / (1 + math.Exp(-x)) })
	ELUGrad       = Each3(func(g, x, alpha float64) float64 {
		if x > 0 {
			return g
		}
		return g * alpha * math.Exp(x)
	})

	SqrtGrad       = Each2(func(g, y float64) float64 { return g / (2 * y) })
	RsqrtGrad      = Each2(func(g, y float64) float64 { return -0.5 * g * y * y * y })
	ReciprocalGrad = Each2(func(g, y float64) float64 { return -g * y * y })
	ErfGrad        = Each2(func(g, x float64) float64 { return g * 2 / math.SqrtPi * math.Exp(-x*x) })
	Expm1Grad      = Each2(func(g, y float64) float64 { return g * (y + 1) })
	Log1pGrad      = Each2(func(g, x float64) float64 { return g / (x + 1) })
	Log2Grad       = Each2(func(g, x float64) float64 { return g / (x * math.Ln2) })
	Log10Grad      = Each2(func(g, x float64) float64 { return g / (x * math.Ln10) })
	SinGrad        = Each2(func(g, x float64) float64 { return g * math.Cos(x) })
	CosGrad        = Each2(func(g, x float64) float64 { return -g * math.Sin(x) })
	TanGrad        = Each2(func(g, y float64) float64 { return g * (1 + y*y) })
	AsinGrad       = Each2(func(g, x float64) float64 { return g / math.Sqrt(1-x*x) })
	AcosGrad       = Each2(func(g, x float64) float64 { return -g / math.Sqrt(1-x*x) })
	AtanGrad       = Each2(func(g, x float64) float64 { return g / (1 + x*x) })
	SinhGrad       = Each2(func(g, x float64) float64 { return g * math.Cosh(x) })
	CoshGrad       = Each2(func(g, x float64) float64 { return g * math.Sinh(x) })
	AsinhGrad      = Each2(func(g, x float64) float64 { return g / math.Sqrt(x*x+1) })
	AcoshGrad      = Each2(func(g, x float64) float64 { return g / math.Sqrt(x*x-1) })
	AtanhGrad      = Each2(func(g, x float64) float64 { return g / (1 - x*x) })
	Atan2RiseGrad  = Each3(func(g, rise, run float64) float64 { return g * run / (rise*rise + run*run) })
	Atan2RunGrad   = Each3(func(g, rise, run float64) float64 { return -g * rise / (rise*rise + run*run) })
)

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

func normalCDF[T array.Float](dst, x []T) {
	vec.MulScalar(dst, x, 1/math.Sqrt2)
	vec.Erf(dst, dst)
	vec.Affine(dst, dst, 0.5, 0.5)
}

// gated returns the loop for x * gate(x).
func gated[T array.Float](gate func(dst, x []T)) Loop {
	loop := Loop2(viaStaging(func(dst, x, _, temporary []T) {
		gate(temporary, x)
		vec.Mul(dst, x, temporary)
	}))
	return func(n int, out unsafe.Pointer, in Pointers) { loop(n, out, Pointers{in[0], in[0]}) }
}

func leakyReLU[T array.Float](dst, x, slope []T) { leakyReLUGrad(dst, x, x, slope) }

func leakyReLUGrad[T array.Float](dst, g, x, slope []T) {
	for i, v := range g {
		dst[i] = v * [2]T{slope[i], 1}[truth(x[i] > 0)]
	}
}

func tanhGrad[T array.Float](dst, g, y []T) {
	for i, v := range y {
		dst[i] = g[i] * (1 - v*v)
	}
}

func sigmoidGrad[T array.Float](dst, g, y []T) {
	for i, v := range y {
		dst[i] = g[i] * (1 - v) * v
	}
}

func geluGrad[T array.Float](dst, g, x, slope []T) {
	stage := stagings.Get().(*staging)
	density := staged[T](stage, 0, len(x))
	vec.Mul(density, x, x)
	vec.MulScalar(density, density, -0.5)
	vec.Exp(density, density)
	vec.Mul(density, density, x)
	normalCDF(slope, x)
	vec.Axpy(slope, 1/(math.Sqrt2*math.SqrtPi), density)
	vec.Mul(dst, g, slope)
	stagings.Put(stage)
}

func siluGrad[T array.Float](dst, g, x, gate []T) {
	vec.Sigmoid(gate, x)
	for i, s := range gate {
		dst[i] = g[i] * s * (1 + x[i]*(1-s))
	}
}
