package pooling

import (
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

func (s *Shape) divisor(rows, cols window) float64 {
	if s.CountPadding {
		return float64(max(1, rows.padded*cols.padded))
	}
	return float64(max(1, rows.count*cols.count))
}

// runs describes a window as count runs of length elements, the first at start in
// its plane. A small window of whole rows, as in global pooling, is a single run.
func (s *Shape) runs(rows, cols window) (start, count, length int) {
	start, count, length = rows.first*s.W.Size+cols.first, rows.count, cols.count
	if length == s.W.Size && rows.step == 1 && cols.step == 1 && count*length <= taskElements {
		return start, min(count, 1), count * length
	}
	return start, count, length
}

// longRun is the length from which the vector loops pay.
const longRun = 8

// Average sets y to the mean of each window of x, or 0 for a window wholly in the padding.
func Average[T vec.Float](ctx *callctx.Context, s Shape, y, x []T) {
	s.mustFit(len(x), len(y))
	s.forward(ctx, func(lo, hi int) {
		s.visit(ctx, lo, hi, func(g segment) {
			for i := range g.count {
				cols, sum := s.W.window(g.column+i), 0.0
				start, count, length := s.runs(g.rows, cols)
				for r := range count {
					checkIfLarge(ctx, g.rows, cols)
					at := g.plane + start + r*g.rows.step*s.W.Size
					if length >= longRun && cols.step == 1 {
						sum += vec.Sum(x[at:][:length])
						continue
					}
					for j := range length {
						sum += float64(x[at+j*cols.step])
					}
				}
				y[g.out+i] = T(sum / s.divisor(g.rows, cols))
			}
		})
	})
}

// AverageGrad sets dx to the gradient of Average.
func AverageGrad[T vec.Float](ctx *callctx.Context, s Shape, dx, dy []T) {
	s.mustFit(len(dx), len(dy))
	backward(ctx, &s, dx, func(lo, hi int) {
		s.visit(ctx, lo, hi, func(g segment) {
			for i, grad := range dy[g.out:][:g.count] {
				cols := s.W.window(g.column + i)
				share := grad / T(s.divisor(g.rows, cols))
				start, count, length := s.runs(g.rows, cols)
				for r := range count {
					checkIfLarge(ctx, g.rows, cols)
					at := g.plane + start + r*g.rows.step*s.W.Size
					if length >= longRun && cols.step == 1 {
						vec.AddScalar(dx[at:][:length], dx[at:], share)
						continue
					}
					for j := range length {
						dx[at+j*cols.step] += share
					}
				}
			}
		})
	})
}
