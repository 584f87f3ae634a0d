// Package tensor has n-dimensional arrays in pooled memory, their ops, and
// gradients. Semantics follow NumPy and PyTorch, and PyTorch where they differ.
//
// Every op returns a fresh *Tensor, even a view that shares its input's memory,
// and keeps none. Memory is released when the last tensor on it is freed or
// found unreachable; see package storage.
//
// A misused op panics with an [*Error], and a lack of memory with a
// [*storage.OutOfMemoryError], so that calls chain. [Try] returns them instead.
// A failed op keeps no memory and changes nothing.
//
// Everything is safe from any goroutine. As with a slice, writing elements in
// place while another goroutine reads them gives it a mixture of old and new.
package tensor

import (
	"cmp"
	"errors"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// A Tensor is a view of elements of one dtype on one device. Use it only
// through the pointers that this package returns.
type Tensor core.Tensor

func (t *Tensor) core() *core.Tensor { return (*core.Tensor)(t) }

func (t *Tensor) apply(o op.Op) *Tensor { return (*Tensor)(core.Apply(o, t.core())) }

func toCore(tensors []*Tensor) []*core.Tensor { return lists.Map(tensors, (*Tensor).core) }

func fromCore(tensors []*core.Tensor) []*Tensor {
	return lists.Map(tensors, func(t *core.Tensor) *Tensor { return (*Tensor)(t) })
}

// A DType is an element type.
type DType array.DType

// The dtypes. Operands of two dtypes combine in the one of the higher kind, or else the wider.
const (
	Bool    = DType(array.Bool)
	Uint8   = DType(array.Uint8)
	Int32   = DType(array.Int32)
	Int64   = DType(array.Int64)
	Float32 = DType(array.Float32)
	Float64 = DType(array.Float64)

	// BFloat16 has two bytes: the range of Float32, and 8 significant bits. An op on it
	// computes in float32 or wider, and rounds its result once.
	BFloat16 = DType(array.BFloat16)
	// Float16 is IEEE 754's half precision: 11 significant bits, and nothing finite above
	// 65504. It is computed as BFloat16 is, and the two combine in Float32.
	Float16 = DType(array.Float16)
)

// String returns the Go name of the element type, such as "float32".
func (d DType) String() string { return array.DType(d).String() }

// Shape returns the length of each axis, in a new slice.
func (t *Tensor) Shape() []int { return append([]int{}, t.core().MustInfo("Shape").Shape...) }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return t.core().MustInfo("Rank").Rank() }

// Dim returns the length of one axis.
func (t *Tensor) Dim(axis int) int {
	shape := t.core().MustInfo("Dim").Shape
	return shape[array.CheckAxis("Dim", axis, shape)]
}

// Size returns the number of elements.
func (t *Tensor) Size() int { return t.core().MustInfo("Size").Len() }

// DType returns the element type.
func (t *Tensor) DType() DType { return DType(t.core().MustInfo("DType").DType) }

// Device returns where the elements are.
func (t *Tensor) Device() *storage.Device {
	return (*storage.Device)(t.core().MustInfo("Device").Device)
}

// Free gives up t's share of its memory now rather than at the next sweep. It is
// optional, and may be called again or on nil. Other views stay valid; any other
// use of t is an error.
func (t *Tensor) Free() { t.core().Free() }

// Clone returns a copy in memory of its own.
func (t *Tensor) Clone() *Tensor { return t.apply(op.Clone{}) }

// Detach returns a view of t that Grad treats as a constant. A write through it changes
// t's values, but not the path of t's gradient.
func (t *Tensor) Detach() *Tensor { return t.apply(op.Detach{}) }

// As returns a copy in another dtype, or a view if t already has it. A float
// becomes an integer by truncation, and NaN becomes 0.
func (t *Tensor) As(dtype DType) *Tensor {
	if t.core().MustInfo("As").DType == array.DType(dtype) {
		return t.apply(op.Alias{})
	}
	return t.apply(op.Cast{DType: array.DType(dtype)})
}

// To returns a copy on another device, or a view if t is already there.
func (t *Tensor) To(device *storage.Device) *Tensor {
	from, to := t.core().MustInfo("To").Device, (*pool.Device)(device).Checked("To")
	if from == to {
		return t.apply(op.Alias{})
	}
	return t.apply(op.Transfer{From: from, To: to})
}

// WaitAll returns when every device has finished its queued work. Ops on a CPU
// finish before they return. It panics if a GPU's work has failed, or has met a bad
// label or index in a step of the caller's, or of a goroutine that has ended.
func WaitAll() {
	pool.WaitAll()
	core.Settle()
}

// An Error is what a misused op panics with. Op is the op's name, Kind is one of
// the Err variables, which errors.Is finds, and Message says what was wrong.
type Error = errs.Error

// The kinds of [Error].
var (
	ErrShape  = errs.ErrShape  // shapes or axes that do not fit, or a bad size
	ErrDType  = errs.ErrDType  // a dtype or Go type that the op does not take
	ErrIndex  = errs.ErrIndex  // an index out of range
	ErrValue  = errs.ErrValue  // any other bad argument or element
	ErrDevice = errs.ErrDevice // operands on different devices, or no such device
	ErrFreed  = errs.ErrFreed  // a freed or nil tensor
	ErrGrad   = errs.ErrGrad   // a misuse of Grad
)

// Try calls f and returns the error that an op in it panicked with, or nil: an
// [*Error], a [*storage.OutOfMemoryError], or the reason why a device is missing.
// Any other panic goes on, and so does an interrupt. If f took a gradient on a GPU, Try
// waits for the checks of its labels and indexes.
func Try(f func()) error {
	core.StopDeferring()
	before := core.LateChecks()
	err := catch(f)
	if core.LateChecks() != before {
		err = cmp.Or(catch(func() { core.SettleSince(before) }), err) // which would have come first
	}
	if is[*storage.OutOfMemoryError](err) {
		pool.Collect() // what f had made is unreachable now that its frames are gone
	}
	return err
}

func catch(f func()) (err error) {
	defer func() {
		value := recover()
		err, _ = value.(error)
		if value != nil && !is[*Error](err) && !is[*storage.OutOfMemoryError](err) && !is[*pool.DeviceError](err) {
			panic(value)
		}
	}()
	f()
	return nil
}

func is[E error](err error) bool { return errors.As(err, new(E)) }
