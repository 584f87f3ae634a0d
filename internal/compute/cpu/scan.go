package cpu

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// Scan writes running sums or products along an axis, from its end if reverse. Floats
// are accumulated in float64, and integers in an Int64 output.
func Scan(ctx *callctx.Context, out, in array.View, axis int, reverse, multiply bool) {
	byDType(accumulate[uint8, int64, int64], accumulate[int32, int64, int64], accumulate[int64, int64, int64],
		accumulate[float32, float64, float32], accumulate[float64, float64, float64])[in.DType](ctx, out, in, axis, reverse, multiply)
}

func accumulate[T array.Number, A int64 | float64, R array.Number](ctx *callctx.Context, out, in array.View, axis int, reverse, multiply bool) {
	dst, src, shape := array.Elements[R](out), array.Elements[T](in), in.Shape
	to, from := linesOf(out, shape, axis), linesOf(in, shape, axis)
	first, direction := 0, 1
	if reverse {
		first, direction = shape[axis]-1, -1
	}
	inBundles(ctx, shape, axis, func(stage *Stage, lo, hi int) {
		toStarts, fromStarts, accs := to.offsets(stage, 0, lo, hi), from.offsets(stage, 1, lo, hi), Staged[A](stage, 2, hi-lo)
		fill(accs, A(truth(multiply)))
		inChunks(ctx, shape[axis], func(lo, hi int) {
			k := first + lo*direction
			if len(accs) == 1 && !multiply { // the common case, with the sum in a register
				sum, write, read := accs[0], int(toStarts[0])+k*to.stride, int(fromStarts[0])+k*from.stride
				outStep, inStep := direction*to.stride, direction*from.stride
				for range hi - lo {
					sum += A(src[read])
					dst[write] = R(sum)
					write, read = write+outStep, read+inStep
				}
				accs[0] = sum
				return
			}
			for ; lo < hi; lo, k = lo+1, k+direction {
				dst, src := dst[k*to.stride:], src[k*from.stride:]
				for line, acc := range accs {
					if v := A(src[fromStarts[line]]); multiply {
						acc *= v
					} else {
						acc += v
					}
					accs[line], dst[toStarts[line]] = acc, R(acc)
				}
			}
		})
	})
}

// ProductGrad writes the gradient of x, given its running products y and their gradient g,
// which are all laid out as like is. It does not divide, so zeros need no special care.
func ProductGrad[T array.Float](ctx *callctx.Context, like array.View, axis int, dst, x, y, g []T) {
	n, all := like.Shape[axis], linesOf(like, like.Shape, axis)
	inBundles(ctx, like.Shape, axis, func(stage *Stage, lo, hi int) {
		starts, later := all.offsets(stage, 0, lo, hi), Staged[float64](stage, 1, hi-lo)
		clear(later)
		inChunks(ctx, n, func(lo, hi int) {
			for k := n - 1 - lo; k >= n-hi; k-- {
				for line, start := range starts {
					at, before := int(start)+k*all.stride, 1.0
					if k > 0 {
						before = float64(y[at-all.stride])
					}
					total := later[line] + float64(g[at])
					dst[at], later[line] = T(total*before), total*float64(x[at])
				}
			}
		})
	})
}
