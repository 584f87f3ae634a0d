package pooling

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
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
		if s.H.Adaptive == s.H.Size && s.W.Adaptive == s.W.Size && s.plane() > 0 { // each window is one element
			copy(y[lo*s.W.Size:hi*s.W.Size], x[lo*s.W.Size:])
			return
		}
		var means [maxLaneStride * segmentLength]T
		s.visit(ctx, lo, hi, func(g segment) {
			for i := 0; i < g.count; i++ {
				cols, sum := s.W.window(g.column+i), 0.0
				if n := min(s.W.alike(g.column+i), g.count-i); n > 1 && suitsLanes[T](&s) && g.rows.count > 0 {
					averageNeighbours(&s, y[g.out+i:][:n], x[g.plane:], g.rows, cols, means[:])
					i += n - 1
					continue
				}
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

// maxLaneStride is the longest at which it pays to take the mean at every column.
const maxLaneStride = 4

func suitsLanes[T vec.Float](s *Shape) bool {
	return !isa.Wide[T]() && s.W.Stride <= maxLaneStride && s.SuitsChannelsLast()
}

// averageNeighbours sets y to the means of alike windows along a row. The assembly
// takes columns for channels, and so gives a mean at every column.
func averageNeighbours[T vec.Float](s *Shape, y, plane []T, rows, cols window, means []T) {
	windowsAVX2(isa.Start(means), isa.Start(plane[rows.first*s.W.Size+cols.first:]), 4*((len(y)-1)*s.W.Stride+1), 1, 0,
		rows.count, 4*rows.step*s.W.Size, cols.count, 4*cols.step, s.divisor(rows, cols), false)
	for i := range y {
		y[i] = means[i*s.W.Stride]
	}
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
