package op

import "github.com/gox-notebook/gox/internal/compute/cpu"

// Arithmetic.
var (
	Add      = define("Add", 2, promoted, cpu.Add, passes, passes)
	Sub      = define("Sub", 2, promoted, cpu.Sub, passes, by(Neg, grad))
	Mul      = define("Mul", 2, promoted, cpu.Mul)
	Div      = define("Div", 2, floating, cpu.Div)
	Pow      = define("Pow", 2, partially, cpu.Pow, fused("BaseGrad", cpu.BaseGrad, first, second), fused("ExponentGrad", cpu.ExponentGrad, first, second))
	FloorDiv = define("FloorDiv", 2, partially, cpu.FloorDiv, constant, constant)
	Mod      = define("Mod", 2, partially, cpu.Mod, passes, fused("ModulusGrad", cpu.ModulusGrad, first, second))
	Maximum  = define("Maximum", 2, promoted, cpu.Maximum, by(greaterGrad, grad, first, second), by(greaterGrad, grad, second, first))
	Minimum  = define("Minimum", 2, promoted, cpu.Minimum, by(greaterGrad, grad, second, first), by(greaterGrad, grad, first, second))
	Clamp    = define("Clamp", 3, promoted, cpu.Clamp,
		fused("ClampGrad", cpu.ClampGrad, first, second, third),
		fused("ClampLowGrad", cpu.ClampLowGrad, first, second, third),
		fused("ClampHighGrad", cpu.ClampHighGrad, first, second, third))

	Neg   = define("Neg", 1, promoted, cpu.Neg)
	Abs   = define("Abs", 1, promoted, cpu.Abs, fused("AbsGrad", cpu.AbsGrad, first))
	Sign  = define("Sign", 1, promoted, cpu.Sign, constant)
	Floor = define("Floor", 1, promoted, cpu.Floor, constant)
	Ceil  = define("Ceil", 1, promoted, cpu.Ceil, constant)
	Round = define("Round", 1, promoted, cpu.Round, constant)
	Trunc = define("Trunc", 1, promoted, cpu.Trunc, constant)

	greaterGrad = define("GreaterGrad", 3, floating, cpu.GreaterGrad)
)

// Comparisons, logic and selection.
var (
	Eq       = define("Eq", 2, comparing, cpu.Eq)
	Ne       = define("Ne", 2, comparing, cpu.Ne)
	Lt       = define("Lt", 2, comparing, cpu.Lt)
	Le       = define("Le", 2, comparing, cpu.Le)
	Gt       = define("Gt", 2, comparing, cpu.Gt)
	Ge       = define("Ge", 2, comparing, cpu.Ge)
	IsNaN    = define("IsNaN", 1, comparing, cpu.IsNaN)
	IsInf    = define("IsInf", 1, comparing, cpu.IsInf)
	IsFinite = define("IsFinite", 1, comparing, cpu.IsFinite)
	And      = define("And", 2, logical, cpu.And)
	Or       = define("Or", 2, logical, cpu.Or)
	Xor      = define("Xor", 2, logical, cpu.Xor)
	Not      = define("Not", 1, logical, cpu.Not)
	Where    = define("Where", 3, selecting, cpu.Where)
)

// Functions of floats.
var (
	Sqrt       = smooth("Sqrt", cpu.Sqrt, cpu.SqrtGrad, result)
	Rsqrt      = smooth("Rsqrt", cpu.Rsqrt, cpu.RsqrtGrad, result)
	Reciprocal = smooth("Reciprocal", cpu.Reciprocal, cpu.ReciprocalGrad, result)
	Exp        = smooth("Exp", cpu.Exp, cpu.ExpGrad, result)
	Expm1      = smooth("Expm1", cpu.Expm1, cpu.Expm1Grad, result)
	Log        = define("Log", 1, floating, cpu.Log, by(Div, grad, first))
	Log1p      = smooth("Log1p", cpu.Log1p, cpu.Log1pGrad, first)
	Log2       = smooth("Log2", cpu.Log2, cpu.Log2Grad, first)
	Log10      = smooth("Log10", cpu.Log10, cpu.Log10Grad, first)
	Sin        = smooth("Sin", cpu.Sin, cpu.SinGrad, first)
	Cos        = smooth("Cos", cpu.Cos, cpu.CosGrad, first)
	Tan        = smooth("Tan", cpu.Tan, cpu.TanGrad, result)
	Asin       = smooth("Asin", cpu.Asin, cpu.AsinGrad, first)
	Acos       = smooth("Acos", cpu.Acos, cpu.AcosGrad, first)
	Atan       = smooth("Atan", cpu.Atan, cpu.AtanGrad, first)
	Sinh       = smooth("Sinh", cpu.Sinh, cpu.SinhGrad, first)
	Cosh       = smooth("Cosh", cpu.Cosh, cpu.CoshGrad, first)
	Tanh       = smooth("Tanh", cpu.Tanh, cpu.TanhGrad, result)
	Asinh      = smooth("Asinh", cpu.Asinh, cpu.AsinhGrad, first)
	Acosh      = smooth("Acosh", cpu.Acosh, cpu.AcoshGrad, first)
	Atanh      = smooth("Atanh", cpu.Atanh, cpu.AtanhGrad, first)
	Erf        = smooth("Erf", cpu.Erf, cpu.ErfGrad, first)
	Atan2      = define("Atan2", 2, floating, cpu.Atan2,
		fused("Atan2RiseGrad", cpu.Atan2RiseGrad, first, second), fused("Atan2RunGrad", cpu.Atan2RunGrad, first, second))
)

// Activations. The second operand of LeakyReLU and ELU is a constant.
var (
	ReLU      = define("ReLU", 1, promoted, cpu.ReLU, fused("ReLUGrad", cpu.ReLUGrad, result))
	Sigmoid   = smooth("Sigmoid", cpu.Sigmoid, cpu.SigmoidGrad, result)
	GELU      = smooth("GELU", cpu.GELU, cpu.GELUGrad, first)
	SiLU      = smooth("SiLU", cpu.SiLU, cpu.SiLUGrad, first)
	Softplus  = smooth("Softplus", cpu.Softplus, cpu.SoftplusGrad, first)
	LeakyReLU = define("LeakyReLU", 2, floating, cpu.LeakyReLU, fused("LeakyReLUGrad", cpu.LeakyReLUGrad, first, second))
	ELU       = define("ELU", 2, floating, cpu.ELU, fused("ELUGrad", cpu.ELUGrad, first, second))
)

// smooth defines a function of one float whose gradient reads one term.
func smooth(name string, loops, gradient cpu.Loops, reads term) *Func {
	return define(name, 1, floating, loops, fused(name+"Grad", gradient, reads))
}

// These gradients name their own function, which an initialiser cannot.
func init() {
	Neg.partials = []partial{by(Neg, grad)}
	Mul.partials = []partial{by(Mul, grad, second), by(Mul, grad, first)}
	Div.partials = []partial{by(Div, grad, second), fused("DivisorGrad", cpu.DivisorGrad, first, second)}
	Where.partials = []partial{constant, by(Where, first, grad, zero), by(Where, first, zero, grad)}
}

// PReLU is LeakyReLU with a slope that has a gradient.
var PReLU = define("PReLU", 2, floating, cpu.LeakyReLU,
	fused("PReLUGrad", cpu.LeakyReLUGrad, first, second), fused("PReLUSlopeGrad", cpu.SlopeGrad, first))
