package gemm

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

const (
	stagedDots = 32      // results of one short vector that wait on the stack for their place in C
	dotBytes   = 1 << 14 // of the long side that stay in the first-level cache for more of the short side
)

// dotKernelRows returns the most rows of y that dotsVector takes.
func dotKernelRows() int {
	switch {
	case isa.AVX512:
		return 6
	case isa.AVX2:
		return 3
	}
	return 4
}

// dots computes p from a row-major A and a column-major B, taking the vectors of
// the long side four at a time against those of the short side.
func (p *Product[T]) dots() {
	long, short, longs, shorts, c := p.B.T(), p.A, p.N, p.M, p.result()
	if longs < shorts {
		long, short, longs, shorts, c = short, long, shorts, longs, c.T()
	}
	if !vectorized() {
		for i := range longs {
			for j := range shorts {
				p.store(c.index(j, i), T(vec.Dot(long.Data[long.index(i, 0):][:p.K], short.Data[short.index(j, 0):])))
			}
		}
		return
	}
	size := isa.Size[T]()
	shortStep, longStep := tiling.StepFor(shorts, ceilDiv(shorts, dotKernelRows()), 1), longs
	if shortStep < shorts {
		longStep = max(4, dotBytes/(p.K*size))
	}
	if c.ColStride != 1 {
		longStep = min(longStep, stagedDots)
	}
	var stage [6 * stagedDots]T
	for i := 0; i < longs; {
		n, xRow := min(longStep, longs-i)&^3, long.RowStride*size
		if n == 0 {
			n, xRow = 1, 0 // the last few are each taken four times over
		}
		for j := 0; j < shorts; j += shortStep {
			x, y, ys := isa.Addr(&long.Data[long.index(i, 0)]), isa.Addr(&short.Data[short.index(j, 0)]), min(shortStep, shorts-j)
			if n > 1 && c.ColStride == 1 {
				dotsVector(isa.Addr(&p.C[c.index(j, i)]), c.RowStride*size, x, xRow, n/4, y, short.RowStride*size, ys, p.K*size, p.Accumulate, isa.Wide[T]())
				continue
			}
			dotsVector(isa.Addr(&stage), stagedDots*size, x, xRow, ceilDiv(n, 4), y, short.RowStride*size, ys, p.K*size, false, isa.Wide[T]())
			for s := range ys {
				for r, sum := range stage[s*stagedDots:][:n] {
					p.store(c.index(j+s, i+r), sum)
				}
			}
		}
		i += n
	}
}
