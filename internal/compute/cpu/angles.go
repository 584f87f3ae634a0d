package cpu

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Functions that are a few vector loops each. They take up to a chunk.

func tan[T array.Float](dst, x, _, _ []T, stage *staging) {
	cosines := staged[T](stage, 0, len(x))
	vec.Cos(cosines, x)
	vec.Sin(dst, x)
	vec.Div(dst, dst, cosines)
}

func atan[T array.Float](dst, x, _, _ []T, stage *staging) {
	ones := staged[T](stage, 0, len(x))
	vec.Fill(ones, 1)
	vec.Atan2(dst, x, ones)
}

func asin[T array.Float](dst, x, _, _ []T, stage *staging) { vec.Atan2(dst, x, otherSide(x, stage)) }
func acos[T array.Float](dst, x, _, _ []T, stage *staging) { vec.Atan2(dst, otherSide(x, stage), x) }

// otherSide returns √(1 - x²), from factors that lose nothing near ±1.
func otherSide[T array.Float](x []T, stage *staging) []T {
	side, sum := staged[T](stage, 0, len(x)), staged[T](stage, 1, len(x))
	vec.ScalarSub(side, 1, x)
	vec.AddScalar(sum, x, 1)
	vec.Mul(side, side, sum)
	vec.Sqrt(side, side)
	return side
}

func atanh[T array.Float](dst, x, _, _ []T, stage *staging) {
	below := staged[T](stage, 0, len(x))
	vec.Neg(below, x)
	vec.Log1p(below, below)
	vec.Log1p(dst, x)
	vec.Sub(dst, dst, below)
	vec.MulScalar(dst, dst, 0.5)
}
