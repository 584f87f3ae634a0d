package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Arithmetic. Integers wrap round, and division rounds toward minus infinity.
var (
	Add = Floats(Loop2(vec.Add[float32]), Loop2(vec.Add[float64])).
		withIntegers(Loop2(vec.AddIntegers[uint8]), Loop2(vec.AddIntegers[int32]), Loop2(vec.AddIntegers[int64])).withBool(Or[array.Bool])
	Sub = Floats(Loop2(vec.Sub[float32]), Loop2(vec.Sub[float64])).
		withIntegers(Loop2(vec.SubIntegers[uint8]), Loop2(vec.SubIntegers[int32]), Loop2(vec.SubIntegers[int64]))
	Mul = Floats(Loop2(vec.Mul[float32]), Loop2(vec.Mul[float64])).
		withIntegers(Loop2(vec.MulIntegers[uint8]), Loop2(vec.MulIntegers[int32]), Loop2(vec.MulIntegers[int64])).withBoolAsByte()
	Div = Floats(Loop2(vec.Div[float32]), Loop2(vec.Div[float64]))
	Pow = Floats(inSteps(floatPow[float32]), inSteps(floatPow[float64])).
		withIntegers(Loop2(integerPow[uint8]), Loop2(integerPow[int32]), Loop2(integerPow[int64]))
	FloorDiv = Each2(floatFloorDiv).withIntegers(Loop2(floorDiv[uint8]), Loop2(floorDiv[int32]), Loop2(floorDiv[int64]))
	Mod      = Floats(inSteps(floatMods[float32]), inSteps(floatMods[float64])).
			withIntegers(Loop2(mod[uint8]), Loop2(mod[int32]), Loop2(mod[int64]))
	Maximum = Floats(Loop2(vec.Max[float32]), Loop2(vec.Max[float64])).
		withIntegers(Loop2(vec.MaxIntegers[uint8]), Loop2(vec.MaxIntegers[int32]), Loop2(vec.MaxIntegers[int64])).withBoolAsByte()
	Minimum = Floats(Loop2(vec.Min[float32]), Loop2(vec.Min[float64])).
		withIntegers(Loop2(vec.MinIntegers[uint8]), Loop2(vec.MinIntegers[int32]), Loop2(vec.MinIntegers[int64])).withBoolAsByte()
	Clamp = Floats(Loop3(vec.Clamp[float32]), Loop3(vec.Clamp[float64])).
		withIntegers(Loop3(clamp[uint8]), Loop3(clamp[int32]), Loop3(clamp[int64]))

	Neg = Floats(Loop1(vec.Neg[float32]), Loop1(vec.Neg[float64])).
		withIntegers(Loop1(neg[uint8]), Loop1(neg[int32]), Loop1(neg[int64]))
	Abs = Floats(Loop1(vec.Abs[float32]), Loop1(vec.Abs[float64])).
		withIntegers(Loop1(same[uint8]), Loop1(abs[int32]), Loop1(abs[int64]))
	Sign = Floats(Loop1(vec.Sign[float32]), Loop1(vec.Sign[float64])).
		withIntegers(Loop1(sign[uint8]), Loop1(sign[int32]), Loop1(sign[int64])).withBoolAsByte()

	Floor = Floats(Loop1(vec.Floor[float32]), Loop1(vec.Floor[float64])).withWholeNumbers()
	Ceil  = Floats(Loop1(vec.Ceil[float32]), Loop1(vec.Ceil[float64])).withWholeNumbers()
	Round = Floats(Loop1(vec.Round[float32]), Loop1(vec.Round[float64])).withWholeNumbers()
	Trunc = Floats(Loop1(vec.Trunc[float32]), Loop1(vec.Trunc[float64])).withWholeNumbers()
)

func (l Loops) withWholeNumbers() Loops {
	return l.withIntegers(Loop1(same[uint8]), Loop1(same[int32]), Loop1(same[int64]))
}

func clamp[T array.Integer](dst, x, low, high []T) {
	stage := stagings.Get().(*staging) // dst may be high
	for lo := 0; lo < len(dst); lo += chunk {
		raised := staged[T](stage, 0, min(chunk, len(dst)-lo))
		vec.MaxIntegers(raised, x[lo:], low[lo:])
		vec.MinIntegers(dst[lo:][:len(raised)], raised, high[lo:])
	}
	stagings.Put(stage)
}

func neg[T array.Integer](dst, x []T) {
	for i, v := range x {
		dst[i] = -v
	}
}

func abs[T int32 | int64](dst, x []T) {
	for i, v := range x {
		dst[i] = max(v, -v)
	}
}

func sign[T array.Integer](dst, x []T) {
	for i, v := range x {
		dst[i] = T(truth(v > 0)) - T(truth(v < 0))
	}
}

func divMod[T array.Integer](op string, a, b T) (quotient, rest T) {
	if b == 0 {
		panic(errs.Errorf(op, errs.ErrValue, "integer division by zero"))
	}
	quotient, rest = a/b, a%b
	step := T(truth(rest != 0) & truth(rest^b < 0)) // no branch to mispredict
	return quotient - step, rest + step*b
}

func floorDiv[T array.Integer](dst, a, b []T) {
	for i, v := range a {
		dst[i], _ = divMod("FloorDiv", v, b[i])
	}
}

func mod[T array.Integer](dst, a, b []T) {
	for i, v := range a {
		_, dst[i] = divMod("Mod", v, b[i])
	}
}

// remainder is math.Mod, and is as exact, but takes one step if the quotient is moderate.
func remainder(a, b float64) float64 {
	quotient := math.Trunc(math.Abs(a / b))
	if !(quotient < 1<<50) || math.IsInf(b, 0) {
		return math.Mod(a, b)
	}
	r := math.FMA(-quotient, math.Abs(b), math.Abs(a))
	if r < 0 { // the division rounded up to a whole number
		r = math.FMA(1-quotient, math.Abs(b), math.Abs(a))
	}
	return math.Copysign(r, a)
}

func floatMod(a, b float64) float64 {
	r := remainder(a, b)
	return [2]float64{r, r + b}[truth(r != 0)&(truth(r < 0)^truth(b < 0))] // no branch to mispredict
}

func floatMods[T array.Float](dst, a, b, _ []T, stage *staging) {
	rests := staged[T](stage, 0, len(dst))
	vec.TryMod(rests, a, b)
	if least := vec.ReduceMin(rests); least != least {
		for i, r := range rests {
			if r != r {
				rests[i] = T(floatMod(float64(a[i]), float64(b[i])))
			}
		}
	}
	copy(dst, rests)
}

// floatFloorDiv starts from the exact remainder, so that it agrees with floatMod
// where a/b rounds up to a whole number.
func floatFloorDiv(a, b float64) float64 {
	if b == 0 {
		return a / b
	}
	r := remainder(a, b)
	quotient := math.Round((a - r) / b)
	if r != 0 && (r < 0) != (b < 0) {
		quotient--
	}
	return quotient
}

// Gradients of arithmetic. Each takes the result's gradient, then the operands.
var (
	DivisorGrad  = Floats(inSteps(divisorGrad[float32]), inSteps(divisorGrad[float64]))
	BaseGrad     = Floats(inSteps(baseGrad[float32]), inSteps(baseGrad[float64]))
	ExponentGrad = Each3(func(g, a, b float64) float64 {
		if a == 0 && b >= 0 {
			return 0
		}
		return g * pow(a, b) * logE(a)
	})
	ModulusGrad = Each3(func(g, a, b float64) float64 { return -g * floatFloorDiv(a, b) })
	AbsGrad     = Floats(inSteps(absGrad[float32]), inSteps(absGrad[float64]))

	// GreaterGrad goes to the first of two operands unless it is less, and is shared in a tie.
	GreaterGrad   = Floats(Loop3(vec.GreaterGrad[float32]), Loop3(vec.GreaterGrad[float64]))
	ClampGrad     = Floats(Loop4(vec.ClampGrad[float32]), Loop4(vec.ClampGrad[float64]))
	ClampLowGrad  = clampGrad(func(x, low, high float64) bool { return x < low && low < high })
	ClampHighGrad = clampGrad(func(x, low, high float64) bool { return x > high || high < low })
)

func keepIf[T array.Number](keep bool, v T) T {
	if keep {
		return v
	}
	return 0
}

func divisorGrad[T array.Float](dst, g, a, b []T, stage *staging) {
	slope := staged[T](stage, 0, len(a))
	vec.Div(slope, a, b)
	vec.Div(slope, slope, b)
	vec.Neg(slope, slope)
	timesSlope(dst, g, slope, func(i int) float64 { return -float64(a[i]) / float64(b[i]) / float64(b[i]) })
}

// timesSlope sets dst to g*slope. A slope that is not finite is taken again in float64,
// since its product with a small gradient, or a zero one, may be.
func timesSlope[T array.Float](dst, g, slope []T, wide func(i int) float64) {
	if span := vec.ReduceMax(slope) - vec.ReduceMin(slope); span-span == 0 {
		vec.Mul(dst, g, slope)
		return
	}
	for i, v := range slope {
		if v-v == 0 {
			dst[i] = g[i] * v
		} else {
			dst[i] = T(float64(g[i]) * wide(i))
		}
	}
}

func absGrad[T array.Float](dst, g, x, _ []T, stage *staging) {
	slope := staged[T](stage, 0, len(x))
	vec.Sign(slope, x)
	vec.Mul(dst, g, slope)
}

func clampGrad(chosen func(x, low, high float64) bool) Loops {
	return Floats(chosenGrad[float32](chosen), chosenGrad[float64](chosen))
}

func chosenGrad[T array.Float](chosen func(x, low, high float64) bool) Loop {
	return Loop4(func(dst, g, x, low, high []T) {
		for i, v := range g {
			dst[i] = keepIf(chosen(float64(x[i]), float64(low[i]), float64(high[i])), v)
		}
	})
}
