package conv

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/gemm"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/window"
)

const (
	// gradDepth is the rows of the patch matrix in a task: whole panels and whole
	// 3×3 kernels, and few enough to stay in cache beside gemm's copy.
	gradDepth = 144

	wantedTasks   = 32
	partsElements = 1 << 19 // most workspace for the parts' results
)

// A weightGrad multiplies the output's gradient by the transposed patch matrix.
// The sums run over all positions, so when the weights give too few tasks the
// positions are split into parts. The shape alone decides every cut.
type weightGrad[T vec.Float] struct {
	tiling.Budget[T]
	source                                       patches[T]
	dy                                           []T
	groups, filters, depth                       int
	groupStep, filterStep, depthStep, columnStep int
	chunk                                        int // columns multiplied at once
	patchesSize, copySize                        int // in each worker's scratch space, before gemm's
}

// newWeightGrad gives no workers to a gradient that is empty or zero.
func newWeightGrad[T vec.Float](s window.Conv, dy, x []T) *weightGrad[T] {
	g := &weightGrad[T]{source: inputPatches(s, x), dy: dy, groups: s.Groups, filters: s.Out / s.Groups, depth: s.Depth()}
	columns, panel := g.source.columns(), gemm.PanelWidth[T]()
	if columns == 0 || g.weights() == 0 {
		return g
	}
	g.groupStep = groupsPerTask(g.groups, g.filters, g.depth, gradDepth)
	g.filterStep = min(g.filters, tiling.StepFor(g.filters, ceilDiv(g.filters, maxFilters), 6))
	g.depthStep = min(g.depth, tiling.StepFor(g.depth, ceilDiv(g.depth, gradDepth), 16))
	g.chunk = tiling.StepFor(columns, ceilDiv(columns, gemm.BlockWidth[T]()), panel)
	parts := max(1, min(ceilDiv(wantedTasks, g.blocks()), columns/(2*g.chunk), partsElements/g.weights()))
	g.columnStep = tiling.StepFor(columns, parts, g.chunk)

	g.patchesSize = g.groupStep * g.depthStep * tiling.OddLines[T](g.chunk)
	g.copySize = g.groupStep * g.filterStep * tiling.OddLines[T](g.chunk)
	g.Each = g.patchesSize + g.copySize + gemm.SerialWorkspace[T](g.filterStep, g.depthStep, g.chunk)
	g.Shared = tiling.RoundUp((g.parts()-1)*g.weights(), 16) // for all parts but the first, in whole cache lines
	g.Workers = min(usefulWorkers(g.groups, g.filters, g.depth, columns), g.blocks()*g.parts())
	return g
}

func (g *weightGrad[T]) weights() int { return g.groups * g.filters * g.depth }
func (g *weightGrad[T]) parts() int   { return ceilDiv(g.source.columns(), g.columnStep) }

func (g *weightGrad[T]) blocks() int {
	return ceilDiv(g.groups, g.groupStep) * ceilDiv(g.filters, g.filterStep) * ceilDiv(g.depth, g.depthStep)
}

// WeightGradWorkspace returns the workspace that WeightGrad wants.
func WeightGradWorkspace[T vec.Float](s window.Conv) int {
	s.MustBeValid()
	return newWeightGrad[T](s, nil, nil).Workspace()
}

// WeightGrad sets dWeight to the gradient of the weights, given dy, that of the output.
// Package convgrad is faster for most shapes, and calls this for the rest.
func WeightGrad[T vec.Float](ctx *callctx.Context, s window.Conv, dWeight, dy, x, work []T) {
	s.MustFit(len(x), len(dWeight), len(dy))
	g := newWeightGrad(s, dy, x)
	if g.Workers == 0 {
		clearAll(ctx, dWeight)
		return
	}
	g.Fit(work)
	down, across := ceilDiv(g.filters, g.filterStep), ceilDiv(g.depth, g.depthStep)
	g.ForEach(ctx, work, g.parts()*g.blocks(), func(scratch []T, task int) {
		part, task := task/g.blocks(), task%g.blocks()
		b := block{group: task / (down * across) * g.groupStep, filter: task / across % down * g.filterStep, column: part * g.columnStep}
		b.groups, b.filters = min(g.groupStep, g.groups-b.group), min(g.filterStep, g.filters-b.filter)
		b.columns = min(g.columnStep, g.source.columns()-b.column)
		result := dWeight
		if part > 0 {
			result = work[(part-1)*len(dWeight):][:len(dWeight)]
		}
		g.compute(ctx, b, task%across*g.depthStep, result, scratch)
	})
	for part := range g.parts() - 1 {
		vec.Add(dWeight, dWeight, work[part*len(dWeight):])
	}
}

// compute sets the block's weights, from the k-th of each filter on, in result.
func (g *weightGrad[T]) compute(ctx *callctx.Context, b block, k int, result, scratch []T) {
	tile, copied, work := scratch[:g.patchesSize], scratch[g.patchesSize:][:g.copySize], scratch[g.patchesSize+g.copySize:]
	depth, stride, first := min(g.depthStep, g.depth-k), tiling.OddLines[T](g.chunk), b.group*g.filters+b.filter
	for j := 0; j < b.columns; j += g.chunk {
		parallel.Check(ctx)
		p := gemm.Product[T]{M: b.filters, N: depth, K: min(g.chunk, b.columns-j), CStride: g.depth, Accumulate: j > 0}
		rowMajor := gemm.Panels[T]{Data: tile, RowStride: stride, PanelStride: gemm.PanelWidth[T]()}
		g.source.fill(rowMajor, b.group*g.depth+k, b.groups*depth, b.column+j, p.K)
		p.A = g.outputGrad(copied, first, b.groups*b.filters, b.column+j, p.K)
		for group := range b.groups {
			p.B = gemm.Matrix[T]{Data: tile[group*depth*stride:], RowStride: 1, ColStride: stride}
			p.C = result[(first+group*g.filters)*g.depth+k:]
			gemm.MulSerial(ctx, p, work)
			p.A.Offset += g.filters * p.A.RowStride
		}
	}
}

// outputGrad returns some channels and positions of dy as a matrix. If they span
// images, it copies them to buffer.
func (g *weightGrad[T]) outputGrad(buffer []T, channel, channels, column, columns int) gemm.Matrix[T] {
	plane, stride := g.source.plane(), tiling.OddLines[T](g.chunk)
	index := func(column int) int { return (column/plane*g.groups*g.filters+channel)*plane + column%plane }
	if column%plane+columns <= plane {
		return gemm.Matrix[T]{Data: g.dy, Offset: index(column), RowStride: plane, ColStride: 1}
	}
	for j := 0; j < columns; {
		n, src := min(columns-j, plane-(column+j)%plane), g.dy[index(column+j):]
		for i := range channels {
			copy(buffer[i*stride+j:][:n], src[i*plane:])
		}
		j += n
	}
	return gemm.Matrix[T]{Data: buffer, RowStride: stride, ColStride: 1}
}
