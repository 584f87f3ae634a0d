package tensor

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// A Maker makes tensors of a chosen dtype or on a chosen device:
//
//	tensor.On(dev).Of(tensor.Float64).Rand(2, 3)
//
// The zero Maker chooses as the package's functions do.
type Maker struct {
	device *pool.Device
	dtype  array.DType
}

// On returns a Maker for a device.
func On(device *storage.Device) Maker { return Maker{}.On(device) }

// Of returns a Maker for a dtype.
func Of(dtype DType) Maker { return Maker{}.Of(dtype) }

// Like returns a Maker for t's dtype and device: Like(x).Zeros(x.Shape()...).
func Like(t *Tensor) Maker {
	info := t.core().MustInfo("Like")
	return Maker{device: info.Device, dtype: info.DType}
}

// On returns m with another device.
func (m Maker) On(device *storage.Device) Maker {
	m.device = (*pool.Device)(device).Checked("On")
	return m
}

// Of returns m with another dtype.
func (m Maker) Of(dtype DType) Maker {
	m.dtype = array.DType(dtype)
	if err := (array.Spec{DType: m.dtype}).Check("Of"); err != nil {
		panic(err)
	}
	return m
}

func (m Maker) elementType() array.DType { return cmp.Or(m.dtype, array.Float32) }

func (m Maker) spec(shape []int) array.Spec {
	return array.Spec{DType: m.elementType(), Shape: slices.Clone(shape)}
}

// create runs an op, and has its errors name the function that the user called.
func (m Maker) create(name string, o op.Op) *Tensor {
	if name != o.Name() {
		s := scope{name: name}
		defer s.end()
	}
	return (*Tensor)(core.Create(m.device, o))
}

// Zeros returns a Float32 tensor of zeros on the default device.
func Zeros(shape ...int) *Tensor { return Maker{}.Zeros(shape...) }

// Ones returns a Float32 tensor of ones.
func Ones(shape ...int) *Tensor { return Maker{}.Ones(shape...) }

// Full returns a Float32 tensor with one value throughout.
func Full(value float64, shape ...int) *Tensor { return Maker{}.Full(value, shape...) }

// Arange returns 0, 1, ..., n-1 as Float32. Of(Int64).Arange gives indexes.
func Arange(n int) *Tensor { return Maker{}.Arange(n) }

// Linspace returns n evenly spaced Float32 values from first to last.
func Linspace(first, last float64, n int) *Tensor { return Maker{}.Linspace(first, last, n) }

// Eye returns the n×n Float32 identity matrix.
func Eye(n int) *Tensor { return Maker{}.Eye(n) }

// Zeros is like the function [Zeros].
func (m Maker) Zeros(shape ...int) *Tensor {
	return m.create("Zeros", op.Full{Spec: m.spec(shape), Value: array.IntScalar(0)})
}

// Ones is like the function [Ones].
func (m Maker) Ones(shape ...int) *Tensor {
	return m.create("Ones", op.Full{Spec: m.spec(shape), Value: array.IntScalar(1)})
}

// Full is like the function [Full]. For an integer dtype the value is truncated.
func (m Maker) Full(value float64, shape ...int) *Tensor {
	return m.create("Full", op.Full{Spec: m.spec(shape), Value: array.FloatScalar(value)})
}

// Arange is like the function [Arange].
func (m Maker) Arange(n int) *Tensor {
	return m.create("Arange", op.Arange{DType: m.elementType(), Len: n})
}

// Linspace is like the function [Linspace].
func (m Maker) Linspace(first, last float64, n int) *Tensor {
	return m.create("Linspace", op.Linspace{DType: m.elementType(), Len: n, First: array.FloatScalar(first), Last: array.FloatScalar(last)})
}

// Eye is like the function [Eye].
func (m Maker) Eye(n int) *Tensor { return m.create("Eye", op.Eye{DType: m.elementType(), N: n}) }
