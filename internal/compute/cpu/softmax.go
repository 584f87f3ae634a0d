package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Softmax writes the softmax of src, or its logarithm, along an axis of length n whose
// steps are inner elements apart. dst may be src.
func Softmax[T array.Float](ctx *callctx.Context, dst, src []T, n, inner int, log bool) {
	outer := len(src) / (n * inner)
	switch {
	case inner < 16 && n < shortRun && outer >= 4:
		softmaxShort(ctx, dst, src, n, inner, log)
	case inner == 1:
		inStages(ctx, outer, taskSize/n, 1, func(stage *Stage, row, _ int) {
			softmaxRow(ctx, dst[row*n:][:n], src[row*n:][:n], log, stage)
		})
	default:
		width := min(inner, chunk)
		across := ceilDiv(inner, width)
		inStages(ctx, outer*across, taskSize/(n*width), 1, func(stage *Stage, unit, _ int) {
			column := unit % across * width
			at := unit/across*n*inner + column
			softmaxColumns(ctx, dst[at:], src[at:], n, inner, min(width, inner-column), log, stage)
		})
	}
}

// softmaxShort turns short lines into the columns of a tile, to take many at once.
func softmaxShort[T array.Float](ctx *callctx.Context, dst, src []T, n, inner int, log bool) {
	size, most := n*inner, min(chunk, tileSize/n)&^15
	parallel.Ranges(ctx, len(src)/size, most*max(1, taskSize/(most*size)), func(lo, hi int) {
		stage, tile := stages.Get().(*Stage), stages.Get().(*Stage)
		for ; lo < hi; lo += most {
			width := min(most, hi-lo)
			columns := grid[T]{stagedTile[T](tile, n*width), width, 1}
			for at := lo * size; at < lo*size+inner; at++ {
				copyTile(columns, grid[T]{src[at:], inner, size}, n, width)
				softmaxColumns(ctx, columns.data, columns.data, n, width, width, log, stage)
				copyTile(grid[T]{dst[at:], inner, size}, columns, n, width)
			}
		}
		stages.Put(stage)
		stages.Put(tile)
	})
}

func softmaxRow[T array.Float](ctx *callctx.Context, dst, src []T, log bool, stage *Stage) {
	inPieces := func(size int, do func(dst, src []T)) {
		for lo := 0; lo < len(src); lo += size {
			if lo > 0 {
				parallel.Check(ctx)
			}
			hi := min(lo+size, len(src))
			do(dst[lo:hi], src[lo:hi])
		}
	}
	top, sum := T(math.Inf(-1)), 0.0
	inPieces(taskSize, func(_, src []T) { top = max(top, vec.ReduceMax(src)) })
	if !log {
		inPieces(chunk, func(dst, src []T) { sum += expShifted(dst, src, top) })
		inPieces(taskSize, func(dst, _ []T) { vec.MulScalar(dst, dst, T(1/sum)) })
		return
	}
	inPieces(chunk, func(_, src []T) { sum += expShifted(Staged[T](stage, 0, len(src)), src, top) })
	logSum := T(math.Log(sum))
	inPieces(taskSize, func(dst, src []T) { vec.Normalize(dst, src, top, 1, -logSum) })
}

// softmaxColumns handles width neighbouring columns of n rows. Short rows that
// follow one another are taken several at once, as one long one.
func softmaxColumns[T array.Float](ctx *callctx.Context, dst, src []T, n, stride, width int, log bool, stage *Stage) {
	joined := 1
	if stride == width && width < shortRun {
		joined = max(1, min(longRun/width, n/4))
	}
	inRows := func(do func(dst, src []T)) {
		for row := 0; row < n; row += joined {
			parallel.Check(ctx)
			length := min(joined, n-row) * width
			do(dst[row*stride:][:length], src[row*stride:][:length])
		}
	}
	top, temporary, sums := Staged[T](stage, 0, joined*width), Staged[T](stage, 1, joined*width), Staged[float64](stage, 2, joined*width)
	copy(top, src)
	clear(sums)
	inRows(func(_, src []T) { vec.Max(top[:len(src)], top, src) })
	shareAmongParts(top, width, vec.Max[T])
	inRows(func(dst, src []T) {
		vec.Sub(dst, src, top)
		exps := dst
		if log {
			exps = temporary[:len(dst)]
		}
		vec.Exp(exps, dst)
		vec.AddWidened(sums[:len(dst)], exps)
	})
	shareAmongParts(sums, width, vec.Add[float64])
	vec.Convert(temporary, sums)
	if log {
		vec.Log(temporary, temporary)
		inRows(func(dst, _ []T) { vec.Sub(dst, dst, temporary) })
	} else {
		vec.ScalarDiv(temporary, 1, temporary)
		inRows(func(dst, _ []T) { vec.Mul(dst, dst, temporary) })
	}
}

// shareAmongParts combines x's parts of the given width, and puts the result in each.
func shareAmongParts[T array.Float](x []T, width int, combine func(dst, a, b []T)) {
	for at := width; at < len(x); at += width {
		combine(x[:width], x, x[at:])
	}
	for done := width; done < len(x); {
		done += copy(x[done:], x[:done])
	}
}
