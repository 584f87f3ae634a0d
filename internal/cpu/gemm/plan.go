package gemm

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/isa"
	"github.com/gox-notebook/gox/internal/cpu/parallel"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

const (
	// MaxDepth is the most rows in a packed block of B. With BlockWidth columns,
	// that is half of a 512 KiB cache.
	MaxDepth = 256

	blockPanels  = 16      // panels in a block of B
	blockRows    = 1026    // rows of C in a task, which bounds the time between interrupt checks
	tinyElements = 256     // in a B that is copied to the stack
	minTaskWork  = 1 << 18 // multiply-adds that pay for handing a task over

	streamRows    = 6 // up to which packing B costs more than it saves
	streamDepth   = 8 // rows of B read side by side, few enough for the prefetcher
	dotRows       = 8 // up to which the short side is better served by dot products
	dotDepth      = 4096
	minDotDepth   = 32
	partDepth     = 512 // least length of a part of a sum that is split
	maxParts      = 32
	partsElements = 1 << 18 // most workspace for the parts' results
)

// BlockWidth returns the most columns in a packed block of B.
func BlockWidth[T vec.Float]() int { return blockPanels * PanelWidth[T]() }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// evenStep returns a step, a multiple of unit, that cuts n into at most so many
// nearly equal pieces.
func evenStep(n, pieces, unit int) int { return roundUp(ceilDiv(n, pieces), unit) }

func isTiny(m, n, k int) bool { return m <= 64 && n*k <= tinyElements }

// sumParts returns into how many parts the sums are split. A small C with long
// sums would otherwise give too few tasks.
func sumParts(m, n, k int) int {
	if k < 4*partDepth || m*n > partsElements/4 {
		return 1
	}
	return min(k/partDepth, maxParts, partsElements/(m*n))
}

// usefulWorkers counts a thin side as 8, since such products wait for memory.
func usefulWorkers(m, n, k, threads int) int {
	work := float64(max(m, 8)) * float64(max(n, 8)) * float64(k)
	return int(max(1, min(float64(threads), work/minTaskWork)))
}

// scratchSizes returns the elements that one worker needs for each operand.
func scratchSizes[T vec.Float](m, n, k int) (a, b int) {
	depth := min(k, MaxDepth)
	return min(m, copiedRows) * copiedRowStride[T](depth), PanelsSize[T](depth, min(n, BlockWidth[T]()))
}

func workspace[T vec.Float](m, n, k, threads int) int {
	if m == 0 || n == 0 || k == 0 || isTiny(m, n, k) {
		return 0
	}
	a, b := scratchSizes[T](m, n, k)
	return partsSize[T](m, n, k) + usefulWorkers(m, n, k, threads)*(a+b)
}

func partsSize[T vec.Float](m, n, k int) int {
	if parts := sumParts(m, n, k); parts > 1 {
		return roundUp(parts*m*n, PanelWidth[T]())
	}
	return 0
}

type method int

const (
	packed   method = iota // B is packed block by block
	direct                 // B is small, and read where it lies
	streamed               // A has few rows, and B's rows are read once, where they lie
	dotted                 // one side is short, and both are contiguous along the sums
)

// A plan cuts a product into tasks.
type plan[T vec.Float] struct {
	Product[T]
	method                    method
	rowStep, colStep, sumStep int // a task's share of M, N and K
	workers                   int
	parts                     []T // the result of each part of split sums
	scratch                   []T
	scratchA, scratchB        int
}

func newPlan[T vec.Float](p *Product[T], work []T, threaded bool) plan[T] {
	pl := plan[T]{Product: *p, workers: 1}
	reserved := partsSize[T](p.M, p.N, p.K)
	pl.scratchA, pl.scratchB = scratchSizes[T](p.M, p.N, p.K)
	if need := reserved + pl.scratchA + pl.scratchB; len(work) < need {
		panic(fmt.Sprintf("gemm: the workspace has %d elements, want at least %d", len(work), need))
	}
	pl.parts, pl.scratch = work[:reserved], work[reserved:]
	if threaded {
		room := len(pl.scratch) / (pl.scratchA + pl.scratchB)
		pl.workers = usefulWorkers(p.M, p.N, p.K, min(room, parallel.Threads()))
	}
	pl.sumStep = evenStep(p.K, sumParts(p.M, p.N, p.K), 16)
	pl.chooseMethod()
	if pl.method == dotted && max(p.M, p.N) >= 128 {
		pl.parts, pl.sumStep = nil, p.K // there are tasks enough, and whole rows read faster
	}
	pl.cut()
	return pl
}

func (pl *plan[T]) chooseMethod() {
	// A column of results from a column-major A is a row of them from a row-major B.
	if pl.N == 1 && pl.CStride == 1 && pl.A.RowStride == 1 && pl.A.ColStride != 1 {
		pl.M, pl.N, pl.A, pl.B = 1, pl.M, pl.B.T(), pl.A.T()
	}
	switch {
	case min(pl.M, pl.N) <= dotRows && pl.K >= minDotDepth && pl.A.ColStride == 1 && pl.B.RowStride == 1:
		pl.method = dotted
	case pl.B.ColStride != 1 && pl.N > 1:
		pl.method = packed
	case pl.K*max(pl.N, pl.B.RowStride)*isa.Size[T]() <= 16<<10, pl.B.RowStride == pl.N && pl.N <= PanelWidth[T]():
		pl.method = direct
	case pl.M <= streamRows && pl.N >= 4*PanelWidth[T]():
		pl.method = streamed
	}
}

// cut chooses the blocks of C. It narrows them before it shortens them, because
// blocks in the same columns each pack the same part of B.
func (pl *plan[T]) cut() {
	panel := PanelWidth[T]()
	widest, narrowest := BlockWidth[T](), 4*panel
	if pl.method == streamed {
		widest, narrowest = 16*widest, 2*widest
	} else if pl.A.ColStride != 1 {
		narrowest = 8 * panel // each block copies A again
	}
	down, across := ceilDiv(pl.M, blockRows), ceilDiv(pl.N, widest)
	if pl.workers > 1 {
		// Several tasks each let the others make up for a worker that starts late.
		want := ceilDiv(min(4*pl.workers, usefulWorkers(pl.M, pl.N, pl.K, 4*pl.workers)), ceilDiv(pl.K, pl.sumStep))
		across = max(across, min(ceilDiv(want, down), pl.N/narrowest))
		if down*across < want {
			shortest := 32 * tileRows
			if down*across < pl.workers || pl.method != packed {
				shortest = 4 * tileRows
			}
			down = max(down, min(ceilDiv(want, across), pl.M/shortest))
		}
	}
	pl.rowStep, pl.colStep = evenStep(pl.M, down, tileRows), evenStep(pl.N, across, TileWidth[T]())
}

func (pl *plan[T]) tasks() int {
	return ceilDiv(pl.M, pl.rowStep) * ceilDiv(pl.N, pl.colStep) * ceilDiv(pl.K, pl.sumStep)
}

func (pl *plan[T]) run(ctx *callctx.Context, worker, task int) {
	down, across := ceilDiv(pl.M, pl.rowStep), ceilDiv(pl.N, pl.colStep)
	part := task / (down * across)
	i, j, k := task/across%down*pl.rowStep, task%across*pl.colStep, part*pl.sumStep
	p := pl.Product
	if len(pl.parts) > 0 {
		p.C, p.CStride, p.Accumulate = pl.parts[part*pl.M*pl.N:], pl.N, false
	}
	p.M, p.N, p.C = min(pl.rowStep, pl.M-i), min(pl.colStep, pl.N-j), p.C[i*p.CStride+j:]

	length := min(pl.sumStep, pl.K-k)
	depth := streamDepth
	switch pl.method {
	case dotted:
		depth = dotDepth
	case packed, direct:
		depth = evenStep(length, ceilDiv(length, MaxDepth), 16)
	}
	scratch := pl.scratch[worker*(pl.scratchA+pl.scratchB):]
	scratchA, scratchB := scratch[:pl.scratchA], scratch[pl.scratchA:][:pl.scratchB]
	for end := k + length; k < end; k += depth {
		parallel.Check(ctx)
		p.K, p.A, p.B = min(depth, end-k), pl.A.from(i, k), pl.B.from(k, j)
		switch pl.method {
		case dotted:
			p.dots()
		case packed:
			p.block(scratchA, pack(scratchB, p.B, p.K, p.N))
		case direct, streamed:
			p.block(scratchA, rowMajorPanels(p.B))
		}
		p.Accumulate = true
	}
}

// addParts adds the parts of split sums into C, in order.
func (pl *plan[T]) addParts() {
	if len(pl.parts) == 0 {
		return
	}
	size := pl.M * pl.N
	total := pl.parts[:size]
	for part := 1; part*pl.sumStep < pl.K; part++ {
		vec.Add(total, total, pl.parts[part*size:])
	}
	for i := range pl.M {
		if c := pl.C[i*pl.CStride:][:pl.N]; pl.Accumulate {
			vec.Add(c, c, total[i*pl.N:])
		} else {
			copy(c, total[i*pl.N:])
		}
	}
}
