package cpu

import (
	"bytes"
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// A Reduction is one call of a reducing kernel.
type Reduction struct {
	Ctx        *callctx.Context
	Out, In    array.View // Out is dense
	Axes       array.AxisSet
	Correction int     // taken from the count by Var and Std
	Power      float64 // of Norm
}

// Reducers has a reduction's kernel for each dtype of input that it supports.
type Reducers = [array.NumDTypes]func(Reduction)

// The reductions. Floats are accumulated in float64, and integers in int64.
var (
	Sum       = byDType(byteSum, integerSum[int32], integerSum[int64], floatSum[float32], floatSum[float64])
	Mean      = byDType(integerMean[uint8], integerMean[int32], integerMean[int64], floatMean[float32], floatMean[float64])
	Prod      = byDType(integerProd[uint8], integerProd[int32], integerProd[int64], floatProd[float32], floatProd[float64])
	Max       = byDType(integerMax[uint8], integerMax[int32], integerMax[int64], floatMax[float32], floatMax[float64])
	Min       = byDType(integerMin[uint8], integerMin[int32], integerMin[int64], floatMin[float32], floatMin[float64])
	ArgMax    = byDType(argMax[uint8], argMax[int32], argMax[int64], floatArgMax[float32], floatArgMax[float64])
	ArgMin    = byDType(argMin[uint8], argMin[int32], argMin[int64], floatArgMin[float32], floatArgMin[float64])
	Any       = byDType(anyOf[uint8], anyOf[int32], anyOf[int64], anyOf[float32], anyOf[float64])
	All       = byDType(allOf[uint8], allOf[int32], allOf[int64], allOf[float32], allOf[float64])
	Var       = spreads(identity)
	Std       = spreads(math.Sqrt)
	Norm      = byDType(nil, nil, nil, powerNorm[float32], powerNorm[float64])
	LogSumExp = byDType(nil, nil, nil, logSumExp[float32], logSumExp[float64])
)

// count returns how many elements go into each output.
func (r Reduction) count() float64 { return float64(r.In.Len() / r.Out.Len()) }

func identity[T any](v T) T { return v }

func adder[T array.Number, A int64 | float64]() folder[T, A] {
	return folder[T, A]{
		row: func(acc A, x []T, _ int) A {
			for ; len(x) >= 4; x = x[4:] {
				acc += A(x[0]) + A(x[1]) + (A(x[2]) + A(x[3]))
			}
			for _, v := range x {
				acc += A(v)
			}
			return acc
		},
		columns: byRow(func(acc []A, x []T, _ int) {
			for i, v := range x {
				acc[i] += A(v)
			}
		}),
		merge: func(a, b A) A { return a + b },
	}
}

// floatAdders are made once, since their closures would cost a small sum more than its elements do.
var floatAdders = [...]any{newFloatAdder[float32](), newFloatAdder[float64]()}

func floatAdder[T array.Float]() folder[T, float64] {
	if f, ok := floatAdders[0].(folder[T, float64]); ok {
		return f
	}
	return floatAdders[1].(folder[T, float64])
}

func newFloatAdder[T array.Float]() folder[T, float64] {
	f := adder[T, float64]()
	f.row = func(acc float64, x []T, _ int) float64 { return acc + vec.Sum(x) }
	f.columns = byRow(func(acc []float64, x []T, _ int) { vec.AddWidened(acc, x) })
	return f
}

func integerSum[T array.Integer](r Reduction) {
	fold(r.Ctx, r.Out, r.In, r.Axes, adder[T, int64](), identity[int64])
}

// byteSum adds eight at a time, in 16-bit lanes, which a chunk cannot overflow.
// It is how masks are counted.
func byteSum(r Reduction) {
	by := adder[uint8, int64]()
	rest := by.row
	by.row = func(acc int64, x []uint8, _ int) int64 {
		const evens = 0x00ff00ff00ff00ff
		var lanes uint64
		for ; len(x) >= 8; x = x[8:] {
			word := binary.LittleEndian.Uint64(x)
			lanes += word&evens + word>>8&evens
		}
		return rest(acc+int64(lanes&0xffff+lanes>>16&0xffff+lanes>>32&0xffff+lanes>>48), x, 0)
	}
	fold(r.Ctx, r.Out, r.In, r.Axes, by, identity[int64])
}

func floatSum[T array.Float](r Reduction) {
	by := floatAdder[T]()
	by.finishAll = vec.Convert[T, float64]
	fold(r.Ctx, r.Out, r.In, r.Axes, by, func(sum float64) T { return T(sum) })
}

func integerMean[T array.Integer](r Reduction) {
	n := r.count()
	fold(r.Ctx, r.Out, r.In, r.Axes, adder[T, float64](), func(sum float64) float32 { return float32(sum / n) })
}

func floatMean[T array.Float](r Reduction) {
	n := r.count()
	fold(r.Ctx, r.Out, r.In, r.Axes, floatAdder[T](), func(sum float64) T { return T(sum / n) })
}

// extreme reduces with a function that picks one of its operands.
func extreme[T array.Number](r Reduction, start T, pick func(a, b T) T, ofRow func([]T) T, ofEach func(dst, a, b []T)) {
	fold(r.Ctx, r.Out, r.In, r.Axes, folder[T, T]{
		start:   start,
		row:     func(acc T, x []T, _ int) T { return pick(acc, ofRow(x)) },
		columns: byRow(func(acc, x []T, _ int) { ofEach(acc, acc, x) }),
		merge:   pick,
	}, identity[T])
}

func greater[T array.Number](a, b T) T { return max(a, b) }
func lesser[T array.Number](a, b T) T  { return min(a, b) }

func floatMax[T array.Float](r Reduction) {
	extreme(r, T(math.Inf(-1)), greater[T], vec.ReduceMax[T], vec.Max[T])
}

func floatMin[T array.Float](r Reduction) {
	extreme(r, T(math.Inf(1)), lesser[T], vec.ReduceMin[T], vec.Min[T])
}

func integerMax[T array.Integer](r Reduction) {
	extreme(r, ^highest[T](), greater[T], vec.GreatestInteger[T], vec.MaxIntegers[T])
}

func integerMin[T array.Integer](r Reduction) {
	extreme(r, highest[T](), lesser[T], vec.LeastInteger[T], vec.MinIntegers[T])
}

func highest[T array.Integer]() T {
	if ones := ^T(0); ones > 0 {
		return ones
	}
	return ^(T(1) << (8*unsafe.Sizeof(T(0)) - 1))
}

func nonZeroCounter[T array.Number]() folder[T, int] {
	return folder[T, int]{
		row: func(n int, x []T, _ int) int {
			if flags, ok := any(x).([]uint8); ok {
				return n + len(flags) - bytes.Count(flags, []byte{0})
			}
			for _, v := range x {
				if v != 0 {
					n++
				}
			}
			return n
		},
		columns: byRow(func(n []int, x []T, _ int) {
			for i, v := range x {
				n[i] += int(truth(v != 0))
			}
		}),
		merge: func(a, b int) int { return a + b },
	}
}

func anyOf[T array.Number](r Reduction) {
	fold(r.Ctx, r.Out, r.In, r.Axes, nonZeroCounter[T](), func(n int) uint8 { return truth(n > 0) })
}

func allOf[T array.Number](r Reduction) {
	count := r.In.Len() / r.Out.Len()
	fold(r.Ctx, r.Out, r.In, r.Axes, nonZeroCounter[T](), func(n int) uint8 { return truth(n == count) })
}

// An expSum stands for sum * exp(shift).
type expSum struct{ shift, sum float64 }

func (a expSum) merge(b expSum) expSum {
	if a.shift < b.shift {
		a, b = b, a
	}
	if !math.IsInf(a.shift, 0) || math.IsNaN(b.shift) {
		a.sum += b.sum * math.Exp(b.shift-a.shift)
	} else if math.IsNaN(b.sum) {
		a.sum = b.sum
	}
	return a
}

func logSumExp[T array.Float](r Reduction) {
	fold(r.Ctx, r.Out, r.In, r.Axes, folder[T, expSum]{
		start: expSum{shift: math.Inf(-1)},
		row: func(acc expSum, x []T, _ int) expSum {
			top := vec.ReduceMax(x)
			if math.IsInf(float64(top), 0) {
				return acc.merge(expSum{float64(top), 1})
			}
			stage := stages.Get().(*Stage)
			defer stages.Put(stage)
			return acc.merge(expSum{float64(top), expShifted(Staged[T](stage, 0, len(x)), x, top)})
		},
		columns: func(acc []expSum, b band[T]) {
			top, exps, sums := b.extremes(vec.Max[T]), Staged[T](b.stage, 1, b.width), Staged[float64](b.stage, 2, b.width)
			clear(sums)
			for i := range b.height {
				vec.Sub(exps, b.row(i), top)
				vec.Exp(exps, exps)
				vec.AddWidened(sums, exps)
			}
			for i, sum := range sums {
				if math.IsInf(float64(top[i]), 0) {
					sum = 1
				}
				acc[i] = acc[i].merge(expSum{float64(top[i]), sum})
			}
		},
		merge: expSum.merge,
	}, func(acc expSum) T { return T(acc.shift + math.Log(acc.sum)) })
}

// expShifted sets dst to exp(x - shift) and returns its sum.
func expShifted[T array.Float](dst, x []T, shift T) float64 {
	vec.ExpShifted(dst, x, shift)
	return vec.Sum(dst)
}

// A powerSum stands for sum * scale^p, so that no power overflows.
type powerSum struct{ scale, sum float64 }

func (a powerSum) merge(b powerSum, p float64) powerSum {
	if a.scale < b.scale {
		a, b = b, a
	}
	if ratio := b.scale / a.scale; a.scale == b.scale {
		a.sum += b.sum
	} else if p == 2 {
		a.sum += b.sum * ratio * ratio
	} else {
		a.sum += b.sum * pow(ratio, p)
	}
	return a
}

func powerNorm[T array.Float](r Reduction) {
	if r.Power == 2 && r.In.DType.Computed() == array.Float32 { // whose squares all fit a float64
		squares := adder[T, float64]()
		squares.row = func(acc float64, x []T, _ int) float64 { return acc + vec.SumSquaredDeviations(x, 0) }
		squares.columns = func(acc []float64, b band[T]) {
			wide := Staged[float64](b.stage, 0, b.width)
			for i := range b.height {
				vec.Convert(wide, b.row(i))
				vec.AddProduct(acc, wide, wide)
			}
		}
		fold(r.Ctx, r.Out, r.In, r.Axes, squares, func(sum float64) T { return T(math.Sqrt(sum)) })
		return
	}
	add := func(acc powerSum, v T) powerSum { return acc.merge(powerSum{math.Abs(float64(v)), 1}, r.Power) }
	fold(r.Ctx, r.Out, r.In, r.Axes, folder[T, powerSum]{
		row: func(acc powerSum, x []T, _ int) powerSum {
			if r.Power == 2 {
				if sum := vec.SumSquaredDeviations(x, 0); sum > 1e-280 && sum < 1e280 {
					return acc.merge(powerSum{1, sum}, 2)
				}
			}
			for _, v := range x {
				acc = add(acc, v)
			}
			return acc
		},
		columns: byRow(func(acc []powerSum, x []T, _ int) {
			for i, v := range x {
				acc[i] = add(acc[i], v)
			}
		}),
		merge: func(a, b powerSum) powerSum { return a.merge(b, r.Power) },
	}, func(acc powerSum) T { return T(acc.scale * pow(acc.sum, 1/r.Power)) })
}
