package pooling

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/window"
)

func divisor(s *window.Pool, rows, cols window.Taps) float64 {
	if s.CountPadding {
		return float64(max(1, rows.Padded*cols.Padded))
	}
	return float64(max(1, rows.Count*cols.Count))
}

// runs describes a window as count runs of length elements, the first at start in
// its plane. A small window of whole rows, as in global pooling, is a single run.
func runs(s *window.Pool, rows, cols window.Taps) (start, count, length int) {
	start, count, length = rows.First*s.W.Size+cols.First, rows.Count, cols.Count
	if length == s.W.Size && rows.Step == 1 && cols.Step == 1 && count*length <= taskElements {
		return start, min(count, 1), count * length
	}
	return start, count, length
}

// longRun is the length from which the vector loops pay.
const longRun = 8

// Average sets y to the mean of each window of x, or 0 for a window wholly in the padding.
func Average[T vec.Float](ctx *callctx.Context, s window.Pool, y, x []T) {
	s.MustFit(len(x), len(y))
	forward(ctx, &s, func(lo, hi int) {
		if s.H.Adaptive == s.H.Size && s.W.Adaptive == s.W.Size && s.InPlane() > 0 { // each window is one element
			copy(y[lo*s.W.Size:hi*s.W.Size], x[lo*s.W.Size:])
			return
		}
		var means [maxLaneStride * segmentLength]T
		visit(ctx, &s, lo, hi, func(g segment) {
			for i := 0; i < g.count; i++ {
				cols, sum := s.W.Taps(g.column+i), 0.0
				if n := min(s.W.Alike(g.column+i), g.count-i); n > 1 && suitsLanes[T](&s) && g.rows.Count > 0 {
					averageNeighbours(&s, y[g.out+i:][:n], x[g.plane:], g.rows, cols, means[:])
					i += n - 1
					continue
				}
				start, count, length := runs(&s, g.rows, cols)
				for r := range count {
					checkIfLarge(ctx, g.rows, cols)
					at := g.plane + start + r*g.rows.Step*s.W.Size
					if length >= longRun && cols.Step == 1 {
						sum += vec.Sum(x[at:][:length])
						continue
					}
					for j := range length {
						sum += float64(x[at+j*cols.Step])
					}
				}
				y[g.out+i] = T(sum / divisor(&s, g.rows, cols))
			}
		})
	})
}

// maxLaneStride is the longest at which it pays to take the mean at every column.
const maxLaneStride = 4

func suitsLanes[T vec.Float](s *window.Pool) bool {
	return !isa.Wide[T]() && s.W.Stride <= maxLaneStride && SuitsChannelsLast(*s)
}

// averageNeighbours sets y to the means of alike windows along a row. The assembly
// takes columns for channels, and so gives a mean at every column.
func averageNeighbours[T vec.Float](s *window.Pool, y, plane []T, rows, cols window.Taps, means []T) {
	windowsAVX2(isa.Start(means), isa.Start(plane[rows.First*s.W.Size+cols.First:]), 4*((len(y)-1)*s.W.Stride+1), 1, 0,
		rows.Count, 4*rows.Step*s.W.Size, cols.Count, 4*cols.Step, divisor(s, rows, cols), false)
	for i := range y {
		y[i] = means[i*s.W.Stride]
	}
}

// AverageGrad sets dx to the gradient of Average.
func AverageGrad[T vec.Float](ctx *callctx.Context, s window.Pool, dx, dy []T) {
	s.MustFit(len(dx), len(dy))
	backward(ctx, &s, dx, func(lo, hi int) {
		visit(ctx, &s, lo, hi, func(g segment) {
			for i, grad := range dy[g.out:][:g.count] {
				cols := s.W.Taps(g.column + i)
				share := grad / T(divisor(&s, g.rows, cols))
				start, count, length := runs(&s, g.rows, cols)
				for r := range count {
					checkIfLarge(ctx, g.rows, cols)
					at := g.plane + start + r*g.rows.Step*s.W.Size
					if length >= longRun && cols.Step == 1 {
						vec.AddScalar(dx[at:][:length], dx[at:], share)
						continue
					}
					for j := range length {
						dx[at+j*cols.Step] += share
					}
				}
			}
		})
	})
}
