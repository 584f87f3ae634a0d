package cpu

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// A leader is the best element so far. NaN beats every number, and the first of
// equals wins.
type leader[T array.Number] struct {
	value T
	index int // -1 at the start
}

func (l leader[T]) losesTo(v T, greatest bool) bool {
	return greatest && v > l.value || !greatest && v < l.value || l.index < 0 || v != v && l.value == l.value
}

func argMax[T array.Integer](r Reduction) { argExtreme(r, leaders[T](true)) }
func argMin[T array.Integer](r Reduction) { argExtreme(r, leaders[T](false)) }

func floatArgMax[T array.Float](r Reduction) {
	argExtreme(r, floatLeaders(true, vec.ReduceMax[T], vec.Max[T]))
}

func floatArgMin[T array.Float](r Reduction) {
	argExtreme(r, floatLeaders(false, vec.ReduceMin[T], vec.Min[T]))
}

func argExtreme[T array.Number](r Reduction, by folder[T, leader[T]]) {
	fold(r.Ctx, r.Out, r.In, r.Axes, by, func(best leader[T]) int64 { return int64(best.index) })
}

// floatLeaders finds the best value first, with vectors, and then where it is.
func floatLeaders[T array.Float](greatest bool, ofRow func([]T) T, ofEach func(dst, a, b []T)) folder[T, leader[T]] {
	by := leaders[T](greatest)
	by.row = func(best leader[T], x []T, first int) leader[T] {
		top := ofRow(x)
		if !best.losesTo(top, greatest) {
			return best
		}
		return leader[T]{top, first + indexOf(x, top)}
	}
	by.columns = func(best []leader[T], b band[T]) {
		tops, rows := b.extremes(ofEach), Staged[T](b.stage, 1, b.width)
		for i := b.height - 1; i >= 0; i-- {
			vec.NoteMatches(rows, b.row(i), tops, T(i))
		}
		for i, top := range tops {
			if best[i].losesTo(top, greatest) {
				best[i] = leader[T]{top, b.first + int(rows[i])}
			}
		}
	}
	return by
}

// indexOf returns where v first is in x. It is there, and may be NaN.
func indexOf[T array.Float](x []T, v T) int {
	if v != v {
		return slices.IndexFunc(x, func(e T) bool { return e != e })
	}
	return slices.Index(x, v)
}

func leaders[T array.Number](greatest bool) folder[T, leader[T]] {
	return folder[T, leader[T]]{
		start: leader[T]{index: -1},
		row: func(best leader[T], x []T, first int) leader[T] {
			for i, v := range x {
				if best.losesTo(v, greatest) {
					best = leader[T]{v, first + i}
				}
			}
			return best
		},
		columns: byRow(func(best []leader[T], x []T, number int) {
			for i, v := range x {
				if best[i].losesTo(v, greatest) {
					best[i] = leader[T]{v, number}
				}
			}
		}),
		merge: func(earlier, later leader[T]) leader[T] {
			if earlier.losesTo(later.value, greatest) {
				return later
			}
			return earlier
		},
		ordered: true,
	}
}
