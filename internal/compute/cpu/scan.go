package cpu

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Scan is one call of a kernel that runs along an axis, from its end if
// Reverse. Floats are accumulated in float64, and integers in an Int64 output.
type Scan struct {
	Ctx     *callctx.Context
	Out, In array.View
	Axis    int
	Reverse bool
}

// Accumulate writes running sums, or running products.
func (s Scan) Accumulate(multiply bool) {
	byDType(s.In.DType, accumulate[uint8, int64, int64], accumulate[int32, int64, int64], accumulate[int64, int64, int64],
		accumulate[float32, float64, float32], accumulate[float64, float64, float64])(s, multiply)
}

func accumulate[T array.Number, A int64 | float64, R array.Number](s Scan, multiply bool) {
	dst, src, shape := array.Elements[R](s.Out), array.Elements[T](s.In), s.In.Shape
	to, from := linesOf(s.Out, shape, s.Axis), linesOf(s.In, shape, s.Axis)
	first, direction := 0, 1
	if s.Reverse {
		first, direction = shape[s.Axis]-1, -1
	}
	inBundles(s.Ctx, shape, s.Axis, func(stage *Stage, lo, hi int) {
		toStarts, fromStarts, accs := to.offsets(stage, 0, lo, hi), from.offsets(stage, 1, lo, hi), Staged[A](stage, 2, hi-lo)
		fill(accs, A(truth(multiply)))
		inChunks(s.Ctx, shape[s.Axis], func(lo, hi int) {
			k := first + lo*direction
			if len(accs) == 1 && !multiply { // the common case, with the sum in a register
				sum, out, in := accs[0], int(toStarts[0])+k*to.stride, int(fromStarts[0])+k*from.stride
				outStep, inStep := direction*to.stride, direction*from.stride
				for range hi - lo {
					sum += A(src[in])
					dst[out] = R(sum)
					out, in = out+outStep, in+inStep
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
// which are all dense. It does not divide, so zeros need no special care.
func ProductGrad[T array.Float](s Scan, dst, x, y, g []T) {
	n, all := s.In.Shape[s.Axis], linesOf(s.Out, s.In.Shape, s.Axis)
	inBundles(s.Ctx, s.In.Shape, s.Axis, func(stage *Stage, lo, hi int) {
		starts, later := all.offsets(stage, 0, lo, hi), Staged[float64](stage, 1, hi-lo)
		clear(later)
		inChunks(s.Ctx, n, func(lo, hi int) {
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
