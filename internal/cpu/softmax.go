package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/parallel"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// Softmax writes the softmax of in along an axis, or its logarithm. Both views
// are dense floats, and may be the same.
func Softmax(ctx *callctx.Context, out, in array.View, axis int, log bool) {
	n, inner := in.Shape[axis], array.Product(in.Shape[axis+1:])
	if in.DType == array.Float32 {
		softmax(ctx, array.Elements[float32](out), array.Elements[float32](in), n, inner, log)
	} else {
		softmax(ctx, array.Elements[float64](out), array.Elements[float64](in), n, inner, log)
	}
}

func softmax[T array.Float](ctx *callctx.Context, dst, src []T, n, inner int, log bool) {
	width := min(inner, chunk)
	across := ceilDiv(inner, width)
	parallel.Ranges(ctx, len(src)/(n*inner)*across, taskSize/(n*width), func(lo, hi int) {
		stage := stagings.Get().(*staging)
		for unit := lo; unit < hi; unit++ {
			if inner == 1 {
				softmaxRow(ctx, dst[unit*n:][:n], src[unit*n:][:n], log, stage)
				continue
			}
			column := unit % across * width
			at := unit/across*n*inner + column
			softmaxColumns(ctx, dst[at:], src[at:], n, inner, min(width, inner-column), log, stage)
		}
		stagings.Put(stage)
	})
}

func softmaxRow[T array.Float](ctx *callctx.Context, dst, src []T, log bool, stage *staging) {
	inChunks := func(do func(dst, src []T)) {
		for lo := 0; lo < len(src); lo += chunk {
			parallel.Check(ctx)
			hi := min(lo+chunk, len(src))
			do(dst[lo:hi], src[lo:hi])
		}
	}
	top, sum := T(math.Inf(-1)), 0.0
	inChunks(func(_, src []T) { top = max(top, vec.ReduceMax(src)) })
	if !log {
		inChunks(func(dst, src []T) { sum += expShifted(dst, src, top) })
		inChunks(func(dst, _ []T) { vec.DivScalar(dst, dst, T(sum)) })
		return
	}
	inChunks(func(_, src []T) { sum += expShifted(staged[T](stage, 0, len(src)), src, top) })
	logSum := T(math.Log(sum))
	inChunks(func(dst, src []T) {
		vec.SubScalar(dst, src, top)
		vec.SubScalar(dst, dst, logSum)
	})
}

// softmaxColumns handles width neighbouring columns of n rows.
func softmaxColumns[T array.Float](ctx *callctx.Context, dst, src []T, n, stride, width int, log bool, stage *staging) {
	inRows := func(do func(dst, src []T)) {
		for row := range n {
			parallel.Check(ctx)
			do(dst[row*stride:][:width], src[row*stride:][:width])
		}
	}
	top, temporary, sums := staged[T](stage, 0, width), staged[T](stage, 1, width), staged[float64](stage, 2, width)
	copy(top, src)
	clear(sums)
	inRows(func(_, src []T) { vec.Max(top, top, src) })
	inRows(func(dst, src []T) {
		vec.Sub(dst, src, top)
		exps := dst
		if log {
			exps = temporary
		}
		vec.Exp(exps, dst)
		for i, v := range exps {
			sums[i] += float64(v)
		}
	})
	convert(temporary, sums)
	if log {
		vec.Log(temporary, temporary)
		inRows(func(dst, _ []T) { vec.Sub(dst, dst, temporary) })
	} else {
		inRows(func(dst, _ []T) { vec.Div(dst, dst, temporary) })
	}
}
