package cpu

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// moments are kept about the running mean, so a large mean costs no precision.
type moments struct{ n, mean, squares float64 }

func (a moments) merge(b moments) moments {
	if a.n == 0 {
		return b
	}
	n, gap := a.n+b.n, b.mean-a.mean
	return moments{n, a.mean + gap*b.n/n, a.squares + b.squares + gap*gap*a.n*b.n/n}
}

// momentsOf takes two passes over a few elements at a time, widened to float64.
func momentsOf[T array.Number](ofRow func([]T) moments) folder[T, moments] {
	return folder[T, moments]{
		row: func(m moments, x []T, _ int) moments { return m.merge(ofRow(x)) },
		columns: func(all []moments, b band[T]) {
			x, means, squares := Staged[float64](b.stage, 0, b.width), Staged[float64](b.stage, 1, b.width), Staged[float64](b.stage, 2, b.width)
			clear(means)
			clear(squares)
			for i := range b.height {
				vec.Convert(x, b.row(i))
				vec.Add(means, means, x)
			}
			vec.DivScalar(means, means, float64(b.height))
			for i := range b.height {
				vec.Convert(x, b.row(i))
				vec.Sub(x, x, means)
				vec.AddProduct(squares, x, x)
			}
			for i := range all {
				all[i] = all[i].merge(moments{float64(b.height), means[i], squares[i]})
			}
		},
		merge: moments.merge,
	}
}

func floatMoments[T array.Float](x []T) moments {
	n := float64(len(x))
	mean := vec.Sum(x) / n
	return moments{n, mean, vec.SumSquaredDeviations(x, mean)}
}

// integerMoments reads integers as they are: rounded to float32, those as large
// as a timestamp would all be equal.
func integerMoments[T array.Integer](x []T) (m moments) {
	m.n = float64(len(x))
	for _, v := range x {
		m.mean += float64(v)
	}
	m.mean /= m.n
	for _, v := range x {
		m.squares += (float64(v) - m.mean) * (float64(v) - m.mean)
	}
	return m
}

func spreads(fromVariance func(float64) float64) Reducers {
	return byDType(spread[float32](integerMoments[uint8], fromVariance),
		spread[float32](integerMoments[int32], fromVariance), spread[float32](integerMoments[int64], fromVariance),
		spread[float32](floatMoments[float32], fromVariance), spread[float64](floatMoments[float64], fromVariance))
}

func spread[R array.Float, T array.Number](ofRow func([]T) moments, fromVariance func(float64) float64) func(Reduction) {
	by := momentsOf(ofRow)
	return func(r Reduction) {
		freedom := max(0, r.count()-float64(r.Correction))
		fold(r.Ctx, r.Out, r.In, r.Axes, by, func(m moments) R { return R(fromVariance(m.squares / freedom)) })
	}
}
