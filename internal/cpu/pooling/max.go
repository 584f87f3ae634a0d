package pooling

import (
	"math"

	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/isa"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// Max sets y to the maximum of each window of x, and indexes, unless it is nil,
// to that element's index in its plane. Of equal elements the first wins; a NaN
// beats all, and the last NaN wins. A window wholly in the padding gives -Inf and -1.
func Max[T vec.Float](ctx *callctx.Context, s Shape, y []T, indexes []int64, x []T) {
	s.mustFit(len(x), len(y))
	s.forward(ctx, func(lo, hi int) {
		m := maxima[T]{vector: vectorMaxima[T](&s)}
		s.visit(ctx, lo, hi, func(g segment) {
			m.find(ctx, &s, g, x)
			copy(y[g.out:], m.best[:g.count])
			if indexes != nil {
				for i := range g.count {
					indexes[g.out+i] = int64(m.index(i))
				}
			}
		})
	})
}

// MaxGrad sets dx to the gradient of Max. It finds the maxima of x again, so that
// no indexes need be kept between the passes.
func MaxGrad[T vec.Float](ctx *callctx.Context, s Shape, dx, dy, x []T) {
	s.mustFit(len(x), len(dy))
	s.mustFit(len(dx), len(dy))
	backward(ctx, &s, dx, func(lo, hi int) {
		m := maxima[T]{vector: vectorMaxima[T](&s)}
		s.visit(ctx, lo, hi, func(g segment) {
			m.find(ctx, &s, g, x)
			for i, grad := range dy[g.out:][:g.count] {
				if index := m.index(i); index >= 0 {
					dx[g.plane+index] += grad
				}
			}
		})
	})
}

// maxima holds the winners of one segment.
type maxima[T vec.Float] struct {
	vector       bool
	best         [segmentLength]T
	vectorWhere  [segmentLength]int32
	generalWhere [segmentLength]int
}

// vectorMaxima reports whether the assembly applies. It needs evenly spaced
// windows, small enough not to delay an interrupt, and coordinates that fit an int32.
func vectorMaxima[T vec.Float](s *Shape) bool {
	const limit = 1 << 24
	w := &s.W
	return isa.AVX2 && !isa.Wide[T]() && s.H.Adaptive == 0 && w.Adaptive == 0 && s.plane() > 0 && s.plane() < 1<<31 &&
		max(s.H.Kernel, w.Kernel) <= 128 && max(w.Size, w.Padding, w.Stride, w.Dilation*w.Kernel) < limit
}

func (m *maxima[T]) index(i int) int {
	if m.vector {
		return int(m.vectorWhere[i])
	}
	return m.generalWhere[i]
}

func (m *maxima[T]) find(ctx *callctx.Context, s *Shape, g segment, x []T) {
	w, plane := &s.W, x[g.plane:][:s.plane()]
	if m.vector {
		maximaAVX2(isa.Addr(&m.best), isa.Addr(&m.vectorWhere), isa.Start(plane), ceilDiv(g.count, 8),
			g.rows.first*w.Size, g.rows.step*w.Size, g.rows.count,
			g.column*w.Stride-w.Padding, w.Dilation, w.Kernel, w.Size-1, w.Stride)
		return
	}
	for i := range g.count {
		cols, best, where := w.window(g.column+i), T(math.Inf(-1)), -1
		for r := range g.rows.count {
			checkIfLarge(ctx, g.rows, cols)
			index := (g.rows.first+r*g.rows.step)*w.Size + cols.first
			for range cols.count {
				if v := plane[index]; v > best || v != v || where < 0 {
					best, where = v, index
				}
				index += cols.step
			}
		}
		m.best[i], m.generalWhere[i] = best, where
	}
}
