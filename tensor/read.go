package tensor

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
)

func (t *Tensor) checkSingle(name string) core.Info {
	info := t.core().MustInfo(name)
	if info.Len() != 1 {
		panic(errs.Errorf(name, ErrShape, "the tensor has shape %v, want one element", info.Shape))
	}
	return info
}

// Item returns the only element.
func (t *Tensor) Item() float64 {
	t.checkSingle("Item")
	return core.ToSlice[float64]("Item", t.core(), array.Float64)[0]
}

// Int64 returns the only element. A float is truncated, and must be in range.
func (t *Tensor) Int64() int64 {
	if !t.checkSingle("Int64").DType.IsFloat() {
		return core.ToSlice[int64]("Int64", t.core(), array.Int64)[0]
	}
	value := array.FloatScalar(t.Item())
	if !value.Fits(array.Int64) {
		panic(errs.Errorf("Int64", ErrValue, "%v is out of range for int64", value))
	}
	return value.Int()
}

// Bool reports whether the only element is not zero.
func (t *Tensor) Bool() bool {
	t.checkSingle("Bool")
	return t.Item() != 0
}

// Float32s returns a copy of the elements in row-major order, converted as by As.
func (t *Tensor) Float32s() []float32 {
	return core.ToSlice[float32]("Float32s", t.core(), array.Float32)
}

// Float64s is like [Tensor.Float32s].
func (t *Tensor) Float64s() []float64 {
	return core.ToSlice[float64]("Float64s", t.core(), array.Float64)
}

// Int64s is like [Tensor.Float32s].
func (t *Tensor) Int64s() []int64 { return core.ToSlice[int64]("Int64s", t.core(), array.Int64) }

// Uint8s is like [Tensor.Float32s].
func (t *Tensor) Uint8s() []uint8 { return core.ToSlice[uint8]("Uint8s", t.core(), array.Uint8) }

// Bools is like [Tensor.Float32s].
func (t *Tensor) Bools() []bool {
	bytes := core.ToSlice[uint8]("Bools", t.core(), array.Bool)
	return unsafe.Slice((*bool)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes))
}
