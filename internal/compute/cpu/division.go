package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Division that rounds toward minus infinity, its remainder, and the gradient of the modulus.
var (
	FloorDiv    = Each(floatFloorDiv).Or(Ints(floorDiv[uint8], floorDiv[int32], floorDiv[int64]))
	Mod         = Floats(floatMods[float32], floatMods[float64]).Or(Ints(mod[uint8], mod[int32], mod[int64]))
	ModulusGrad = Each(func(g, a, b float64) float64 { return -g * floatFloorDiv(a, b) })
)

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

func floatMods[T array.Float](dst, a, b, _ []T, stage *Stage) {
	rests := Staged[T](stage, 0, len(dst))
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
