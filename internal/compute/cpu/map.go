package cpu

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// MaxOperands is the most inputs that an element-wise loop may have.
const MaxOperands = 4

// Pointers has where each input of a Loop starts.
type Pointers = [MaxOperands]unsafe.Pointer

// A Loop computes n consecutive elements. Its output may be one of its inputs.
type Loop func(n int, out unsafe.Pointer, in Pointers)

// Loops has a function's Loop for each dtype of its operands that it supports.
type Loops [array.NumDTypes]Loop

// A mapping is one call of Map. The output comes after the inputs.
type mapping struct {
	loop   Loop
	copies bool // the loop only copies its one input
	inputs int
	views  [MaxOperands + 1]array.View
	walks  [MaxOperands + 1]Walk
	tiling tiling
}

var mappings = sync.Pool{New: func() any { return new(mapping) }}

// Map runs loop over out and the inputs, which are broadcast to its shape. An
// input may share memory with out only if it has the same layout.
func Map(ctx *callctx.Context, loop Loop, out array.View, in ...array.View) {
	mapOrCopy(ctx, loop, false, out, in...)
}

func mapOrCopy(ctx *callctx.Context, loop Loop, copies bool, out array.View, in ...array.View) {
	n := out.Len()
	if n == 0 || n <= chunk && mapUnplanned(loop, n, &out, in) {
		return
	}
	m := mappings.Get().(*mapping)
	m.loop, m.copies, m.inputs = loop, copies, copy(m.views[:], in)
	m.views[m.inputs] = out
	// The axes are taken in the order of the output's memory.
	order := make([]int, 0, array.MaxRank)
	for axis, size := range out.Shape {
		if size > 1 {
			order = append(order, axis)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(out.Strides[b], out.Strides[a]) })
	if m.planTiles(out.Shape, order) {
		m.runTiles(ctx, n)
	} else {
		m.planRuns(out.Shape, order)
		if n < 2*taskSize {
			m.run(0, n)
		} else {
			parallel.Ranges(ctx, n, taskSize, m.run)
		}
	}
	clear(m.views[:m.inputs+1])
	mappings.Put(m)
}

// SmallMap is the most elements that MapSmall takes.
const SmallMap = chunk

// MapSmall runs a loop over n dense floats. It has an operand for each of
// constants: that number, or where there is none the next of the inputs.
func MapSmall(loop Loop, dtype array.DType, n int, out unsafe.Pointer, inputs Pointers, constants []array.Scalar) {
	var operands Pointers
	var stage *staging
	next := 0
	for i, c := range constants {
		if c.DType() == 0 {
			operands[i] = inputs[next]
			next++
			continue
		}
		if stage == nil {
			stage = stagings.Get().(*staging)
		}
		if operands[i] = unsafe.Pointer(&stage[i]); dtype == array.Float32 {
			vec.Fill(staged[float32](stage, i, n), float32(c.Float()))
		} else {
			vec.Fill(staged[float64](stage, i, n), c.Float())
		}
	}
	loop(n, out, operands)
	if stage != nil {
		stagings.Put(stage)
	}
}

// mapUnplanned spares a small op the cost of planning, if each operand is dense or a
// single value. It reports false if one is not.
func mapUnplanned(loop Loop, n int, out *array.View, in []array.View) bool {
	for i := range in {
		if size := in[i].Len(); size != 1 && (size != n || !in[i].IsDense()) {
			return false
		}
	}
	if !out.IsDense() {
		return false
	}
	var operands Pointers
	var stage *staging
	for i := range in {
		if operands[i] = in[i].Pointer(0); in[i].Len() == n {
			continue
		}
		if stage == nil {
			stage = stagings.Get().(*staging)
		}
		switch in[i].DType.Size() {
		case 1:
			fill(staged[uint8](stage, i, n), *(*uint8)(operands[i]))
		case 4:
			fill(staged[int32](stage, i, n), *(*int32)(operands[i]))
		default:
			fill(staged[int64](stage, i, n), *(*int64)(operands[i]))
		}
		operands[i] = unsafe.Pointer(&stage[i])
	}
	loop(n, out.Pointer(0), operands)
	if stage != nil {
		stagings.Put(stage)
	}
	return true
}

func (m *mapping) planRuns(shape, order []int) {
	for i := range m.inputs + 1 {
		m.walks[i].Reset()
		for _, axis := range order {
			m.walks[i].Append(shape[axis], m.views[i].BroadcastStride(axis, len(shape)))
		}
	}
}

// run computes elements [lo, hi). Operands that are not consecutive in memory
// pass through a staging area, so a Loop is all that a function needs.
func (m *mapping) run(lo, hi int) {
	stage := stagings.Get().(*staging)
	var repeated [MaxOperands]int // elements of a constant input that are staged
	for lo < hi {
		n := m.span(lo, hi-lo)
		var in Pointers
		for i := range m.inputs {
			view, walk := &m.views[i], &m.walks[i]
			if walk.consecutive(lo, n) {
				in[i] = view.Pointer(walk.Offset(lo))
				continue
			}
			in[i] = unsafe.Pointer(&stage[i])
			if repeated[i] < n {
				gatherBits(in[i], view, walk, lo, n)
				if walk.rank == 1 && walk.strides[0] == 0 {
					repeated[i] = n
				}
			}
		}
		if view, walk := &m.views[m.inputs], &m.walks[m.inputs]; walk.consecutive(lo, n) {
			m.loop(n, view.Pointer(walk.Offset(lo)), in)
		} else {
			out := unsafe.Pointer(&stage[m.inputs])
			m.loop(n, out, in)
			scatterBits(view, out, walk, lo, n)
		}
		lo += n
	}
	stagings.Put(stage)
}

// span returns how many of the n elements from lo on to compute in one call.
func (m *mapping) span(lo, n int) int {
	for i := range m.inputs + 1 {
		switch size, stride := m.walks[i].run(); {
		case stride == 1 && m.walks[i].rank == 1:
		case stride == 1 && size >= shortRun: // better used in place than staged
			n = min(n, size-lo%size)
		default:
			n = min(n, chunk)
		}
	}
	return n
}

// Loop1 makes a Loop of a function on slices of equal length.
func Loop1[R, A array.Number](f func(dst []R, a []A)) Loop {
	return func(n int, out unsafe.Pointer, in Pointers) { f(sliceAt[R](out, n), sliceAt[A](in[0], n)) }
}

// Loop2 is Loop1 for two inputs.
func Loop2[R, A, B array.Number](f func(dst []R, a []A, b []B)) Loop {
	return func(n int, out unsafe.Pointer, in Pointers) {
		f(sliceAt[R](out, n), sliceAt[A](in[0], n), sliceAt[B](in[1], n))
	}
}

// Loop3 is Loop1 for three inputs.
func Loop3[R, A, B array.Number](f func(dst []R, a []A, b, c []B)) Loop {
	return func(n int, out unsafe.Pointer, in Pointers) {
		f(sliceAt[R](out, n), sliceAt[A](in[0], n), sliceAt[B](in[1], n), sliceAt[B](in[2], n))
	}
}

// Loop4 is Loop1 for four inputs.
func Loop4[T array.Number](f func(dst, a, b, c, d []T)) Loop {
	return func(n int, out unsafe.Pointer, in Pointers) {
		f(sliceAt[T](out, n), sliceAt[T](in[0], n), sliceAt[T](in[1], n), sliceAt[T](in[2], n), sliceAt[T](in[3], n))
	}
}

// Floats returns the Loops of a function on floats.
func Floats(f32, f64 Loop) Loops { return Loops{array.Float32: f32, array.Float64: f64} }

// withIntegers adds loops for Uint8, Int32 and Int64.
func (l Loops) withIntegers(u8, i32, i64 Loop) Loops {
	l[array.Uint8], l[array.Int32], l[array.Int64] = u8, i32, i64
	return l
}

func (l Loops) with(dtype array.DType, loop Loop) Loops {
	l[dtype] = loop
	return l
}

func (l Loops) withBool(loop Loop) Loops { return l.with(array.Bool, loop) }

// withBoolAsByte lets the Uint8 loop serve Bool.
func (l Loops) withBoolAsByte() Loops { return l.withBool(l[array.Uint8]) }

// Each1 returns the Loops of a function of one float, computed in float64.
func Each1(f func(x float64) float64) Loops { return Floats(each1[float32](f), each1[float64](f)) }

// Each2 is Each1 for two operands.
func Each2(f func(a, b float64) float64) Loops { return Floats(each2[float32](f), each2[float64](f)) }

// Each3 is Each1 for three operands.
func Each3(f func(a, b, c float64) float64) Loops {
	return Floats(each3[float32](f), each3[float64](f))
}

func each1[T array.Float](f func(float64) float64) Loop {
	return Loop1(func(dst, x []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v)))
		}
	})
}

func each2[T array.Float](f func(a, b float64) float64) Loop {
	return Loop2(func(dst, a, b []T) {
		for i, v := range a {
			dst[i] = T(f(float64(v), float64(b[i])))
		}
	})
}

func each3[T array.Float](f func(a, b, c float64) float64) Loop {
	return Loop3(func(dst, a, b, c []T) {
		for i, v := range a {
			dst[i] = T(f(float64(v), float64(b[i]), float64(c[i])))
		}
	})
}

// inSteps makes a Loop of a function of up to three inputs that needs temporaries.
// It is given a chunk at a time, and nil for the inputs that it does not have.
func inSteps[T array.Float](f func(dst, a, b, c []T, stage *staging)) Loop {
	return func(n int, out unsafe.Pointer, in Pointers) {
		stage := stagings.Get().(*staging)
		for lo := 0; lo < n; lo += chunk {
			part := func(p unsafe.Pointer) []T {
				if p == nil {
					return nil
				}
				return sliceAt[T](p, n)[lo:min(lo+chunk, n)]
			}
			f(part(out), part(in[0]), part(in[1]), part(in[2]), stage)
		}
		stagings.Put(stage)
	}
}
