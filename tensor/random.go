package tensor

import (
	"cmp"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/op"
)

// Seed makes the draws that follow repeatable, on any number of threads. There
// is one sequence of draws for the whole process; without Seed it starts at random.
func Seed(seed int) { core.Seed(uint64(seed)) }

// Rand returns Float32 values drawn uniformly from [0, 1).
func Rand(shape ...int) *Tensor { return Maker{}.Rand(shape...) }

// Randn returns Float32 values drawn from the standard normal distribution.
func Randn(shape ...int) *Tensor { return Maker{}.Randn(shape...) }

// RandInt returns Int64 values drawn uniformly from [low, high).
func RandInt(low, high int, shape ...int) *Tensor { return Maker{}.RandInt(low, high, shape...) }

// RandPerm returns 0, 1, ..., n-1 in random order, as Int64.
func RandPerm(n int) *Tensor { return Maker{}.RandPerm(n) }

func (m Maker) draw(shape []int) op.Draw {
	return op.Draw{Spec: m.spec(shape), Stream: core.NextStream()}
}

// Rand is like the function [Rand].
func (m Maker) Rand(shape ...int) *Tensor { return m.create("Rand", op.Rand{Draw: m.draw(shape)}) }

// Randn is like the function [Randn].
func (m Maker) Randn(shape ...int) *Tensor { return m.create("Randn", op.Randn{Draw: m.draw(shape)}) }

// RandInt is like the function [RandInt].
func (m Maker) RandInt(low, high int, shape ...int) *Tensor {
	m.dtype = cmp.Or(m.dtype, array.Int64)
	return m.create("RandInt", op.RandInt{Draw: m.draw(shape), Low: int64(low), High: int64(high)})
}

// RandPerm is like the function [RandPerm].
func (m Maker) RandPerm(n int) *Tensor {
	dtype := cmp.Or(m.dtype, array.Int64)
	if n > 0 && !dtype.HoldsIntegers(0, int64(n-1)) {
		panic(array.Errorf("RandPerm", ErrValue, "%v cannot hold every whole number from 0 to %d", dtype, n-1))
	}
	order := m.create("RandPerm", op.RandPerm{N: n, Stream: core.NextStream()})
	defer order.Free()
	return order.As(DType(dtype))
}
