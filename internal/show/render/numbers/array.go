// Package numbers reads tensors and Go slices for display.
//
// Invariants:
//   - It allocates nothing on a device, so it leaves live and peak alone and works
//     when a pool is full. Elements come through the host in bounded chunks.
//   - Nothing that it does is recorded for gradients.
//   - Misuse panics with an *errs.Error in the caller's name.
package numbers

import (
	"reflect"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/tensor"
)

// An Array is a window on a tensor or on nested Go slices.
type Array struct {
	Shape []int
	Bytes bool // the elements are uint8

	caller        string
	starts, steps []int
	tensor        *tensor.Tensor // or else slices
	slices        reflect.Value
}

// Of returns the whole of a tensor, or of nested slices and arrays of numbers.
func Of(caller string, value any) Array {
	a := Array{caller: caller, slices: reflect.ValueOf(value)}
	spec := array.SpecOf(a.slices)
	if t, ok := value.(*tensor.Tensor); ok {
		a.tensor, spec = t, (*core.Tensor)(t).MustInfo(caller).Spec
	} else if spec.Shape == nil || spec.DType == 0 {
		panic(errs.Errorf(caller, errs.ErrDType, "got a %T, want a tensor or a slice of numbers", value))
	} else if index, length := array.Ragged(a.slices, spec.Shape); length >= 0 {
		panic(errs.Errorf(caller, errs.ErrShape, "the slices are ragged: along axis %d, one has length %d and another %d", len(index), spec.Shape[len(index)], length))
	}
	a.Shape, a.Bytes = spec.Shape, spec.DType == array.Uint8
	a.starts, a.steps = make([]int, len(a.Shape)), slices.Repeat([]int{1}, len(a.Shape))
	return a
}

// Len returns the number of elements.
func (a Array) Len() int { return array.Product(a.Shape) }

// Slice narrows an axis to every step-th index from lo up to hi, or to its end.
func (a Array) Slice(axis, lo, hi, step int) Array {
	a.Shape, a.starts, a.steps = slices.Clone(a.Shape), slices.Clone(a.starts), slices.Clone(a.steps)
	a.Shape[axis] = (min(hi, a.Shape[axis]) - lo + step - 1) / step
	a.starts[axis] += lo * a.steps[axis]
	a.steps[axis] *= step
	return a
}

// Thinned returns at most limit elements, evenly spread.
func (a Array) Thinned(limit int) Array {
	for a.Len() > limit {
		axis := slices.Index(a.Shape, slices.Max(a.Shape))
		a = a.Slice(axis, 0, a.Shape[axis], 3) // odd, so that data that alternates shows both kinds
	}
	return a
}

// Floats returns the elements in row-major order.
func (a Array) Floats() []float64 {
	all := make([]float64, 0, a.Len())
	a.Each(func(values []float64) { all = append(all, values...) })
	return all
}

// Each calls use with runs of the elements in row-major order. It must not keep them.
func (a Array) Each(use func(values []float64)) {
	switch {
	case a.Len() == 0:
	case a.tensor != nil:
		a.eachOfTensor(use)
	default:
		run := make([]float64, 0, min(a.Len(), 4096))
		use(a.walk(a.slices, 0, run, use))
	}
}

func (a Array) eachOfTensor(use func([]float64)) {
	if ctx := callctx.Current(); !core.Tracing() { // under Trace, reading is refused
		defer callctx.Bind(ctx.WithRecorder(nil)).Restore()
	}
	view := a.tensor
	for axis, n := range a.Shape {
		view = view.SliceStep(axis, a.starts[axis], a.starts[axis]+(n-1)*a.steps[axis]+1, a.steps[axis])
		defer view.Free()
	}
	consume(a.caller, (*core.Tensor)(view), array.Float64, use)
}

func consume[T array.Number](caller string, t *core.Tensor, dtype array.DType, use func([]T)) {
	_ = core.Consume(caller, t, dtype, func(chunk []byte) error { // this one cannot fail
		use(array.Reinterpret[T](chunk))
		return nil
	})
}

// walk appends to run, hands that over whenever it is full, and returns the rest.
func (a Array) walk(v reflect.Value, axis int, run []float64, use func([]float64)) []float64 {
	for i := range a.Shape[axis] {
		element := v.Index(a.starts[axis] + i*a.steps[axis])
		if axis+1 < len(a.Shape) {
			run = a.walk(element, axis+1, run, use)
			continue
		}
		if len(run) == cap(run) {
			callctx.Current().Check()
			use(run)
			run = run[:0]
		}
		run = append(run, float(element))
	}
	return run
}

func float(v reflect.Value) float64 {
	switch {
	case v.CanFloat():
		return v.Float()
	case v.CanInt():
		return float64(v.Int())
	case v.CanUint():
		return float64(v.Uint())
	case v.Bool():
		return 1
	}
	return 0
}
