package cpu

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

func integerProd[T array.Integer](r Reduction) {
	fold(r.Ctx, r.Out, r.In, r.Axes, folder[T, int64]{
		start: 1,
		row:   func(acc int64, x []T, _ int) int64 { return acc * productOf[int64](x) },
		columns: func(acc []int64, b band[T]) {
			wide := Staged[int64](b.stage, 0, b.width)
			for i := range b.height {
				vec.Convert(wide, b.row(i))
				vec.MulIntegers(acc, acc, wide)
			}
		},
		merge: func(a, b int64) int64 { return a * b },
	}, identity[int64])
}

func productOf[A int64 | float64, T array.Number](x []T) A {
	acc := A(1)
	for ; len(x) >= 4; x = x[4:] {
		acc *= A(x[0]) * A(x[1]) * (A(x[2]) * A(x[3]))
	}
	for _, v := range x {
		acc *= A(v)
	}
	return acc
}

// A product is fraction·2^exponent, so that nothing overflows or underflows on the way.
type product struct {
	fraction float64
	exponent int
}

func isModerate(v float64) bool { return math.Abs(v) > 0x1p-500 && math.Abs(v) < 0x1p500 }

func (p product) times(v float64) product {
	if next := p.fraction * v; isModerate(next) {
		return product{next, p.exponent}
	}
	a, m := math.Frexp(p.fraction)
	b, n := math.Frexp(v)
	return product{a * b, p.exponent + m + n}
}

// floatProd multiplies a few factors plainly, and goes over them again if that gave an extreme.
func floatProd[T array.Float](r Reduction) {
	const few = 256
	fold(r.Ctx, r.Out, r.In, r.Axes, folder[T, product]{
		start: product{fraction: 1},
		row: func(acc product, x []T, _ int) product {
			for factors := range slices.Chunk(x, few) {
				if plain := productOf[float64](factors); isModerate(plain) || acc.fraction == 0 && plain == 0 {
					acc = acc.times(plain)
					continue
				}
				for _, v := range factors {
					acc = acc.times(float64(v))
				}
			}
			return acc
		},
		columns: func(acc []product, b band[T]) {
			wide, plain := Staged[float64](b.stage, 0, b.width), Staged[float64](b.stage, 1, b.width)
			for top := 0; top < b.height; top += few {
				end := min(top+few, b.height)
				fill(plain, 1)
				for i := top; i < end; i++ {
					vec.Convert(wide, b.row(i))
					vec.Mul(plain, plain, wide)
				}
				for k, v := range plain {
					if isModerate(v) || acc[k].fraction == 0 && v == 0 {
						acc[k] = acc[k].times(v)
						continue
					}
					for i := top; i < end; i++ {
						acc[k] = acc[k].times(float64(b.row(i)[k]))
					}
				}
			}
		},
		merge: func(a, b product) product { return product{a.fraction, a.exponent + b.exponent}.times(b.fraction) },
	}, func(p product) T { return T(math.Ldexp(p.fraction, p.exponent)) })
}
