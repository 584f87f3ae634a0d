package array

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
)

// MaxRank is the most axes that a tensor may have.
const MaxRank = 32

// maxElements keeps every count of bytes well inside an int64.
const maxElements = math.MaxInt >> 5

// A Spec is all that is known of a tensor without its data.
type Spec struct {
	DType DType
	Shape []int
}

// Rank returns the number of axes.
func (s Spec) Rank() int { return len(s.Shape) }

// Len returns the number of elements.
func (s Spec) Len() int { return Product(s.Shape) }

// Bytes returns the size of the elements when they are dense.
func (s Spec) Bytes() int64 { return int64(s.Len()) * int64(s.DType.Size()) }

// Check returns an error, in op's name, unless a tensor could have this spec.
func (s Spec) Check(op string) *errs.Error {
	if !s.DType.Valid() {
		return errs.Errorf(op, errs.ErrDType, "%v is not a dtype", s.DType)
	}
	if len(s.Shape) > MaxRank {
		return errs.Errorf(op, errs.ErrShape, "got %d axes, want at most %d", len(s.Shape), MaxRank)
	}
	elements := 1
	for _, n := range s.Shape {
		if n < 0 {
			return errs.Errorf(op, errs.ErrShape, "shape %v has a negative size", s.Shape)
		}
		if n = max(n, 1); n > maxElements/elements {
			return errs.Errorf(op, errs.ErrShape, "shape %v is too large: its size in bytes overflows", s.Shape)
		}
		elements *= n
	}
	return nil
}

// Product returns the number of elements in a shape.
func Product(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// DenseStrides returns the strides of a row-major layout.
func DenseStrides(shape []int) []int {
	strides := make([]int, len(shape))
	stride := 1
	for axis := len(shape) - 1; axis >= 0; axis-- {
		strides[axis] = stride
		stride *= max(shape[axis], 1)
	}
	return strides
}

// AreDenseStrides reports whether strides are exactly DenseStrides(shape).
func AreDenseStrides(strides, shape []int) bool {
	if len(strides) != len(shape) {
		return false
	}
	axis := len(shape) - 1
	for want := 1; axis >= 0 && strides[axis] == want; axis-- {
		want *= max(shape[axis], 1)
	}
	return axis < 0
}

// Broadcast returns the shape that a and b combine to, or false.
func Broadcast(a, b []int) ([]int, bool) {
	if BroadcastsTo(b, a) {
		return a, true
	}
	if BroadcastsTo(a, b) {
		return b, true
	}
	if len(a) < len(b) {
		a, b = b, a
	}
	shape := slices.Clone(a)
	tail := shape[len(a)-len(b):]
	for i, n := range b {
		if tail[i] == 1 {
			tail[i] = n
		} else if n != 1 && n != tail[i] {
			return nil, false
		}
	}
	return shape, true
}

// BroadcastsTo reports whether from can be expanded to the shape to.
func BroadcastsTo(from, to []int) bool {
	if len(from) > len(to) {
		return false
	}
	to = to[len(to)-len(from):]
	for i, n := range from {
		if n != 1 && n != to[i] {
			return false
		}
	}
	return true
}

// Wrap counts a negative axis or index from the end of n.
func Wrap(i, n int) int {
	if i < 0 {
		return i + n
	}
	return i
}

// CheckAxis returns an axis of shape counted from the start. It panics, in op's
// name, if there is no such axis.
func CheckAxis(op string, axis int, shape []int) int {
	if axis < -len(shape) || axis >= len(shape) {
		panic(errs.Errorf(op, errs.ErrShape, "axis %d is out of range for shape %v", axis, shape))
	}
	return Wrap(axis, len(shape))
}

// An AxisSet has bit i set for axis i.
type AxisSet uint64

// Has reports whether axis is in the set.
func (s AxisSet) Has(axis int) bool { return s>>axis&1 != 0 }

// CheckAxes returns the given axes of shape, or all of them if none is given.
// It panics, in op's name, if one is out of range or repeated.
func CheckAxes(op string, axes, shape []int) AxisSet {
	if len(axes) == 0 || len(shape) == 0 && len(axes) == 1 && (axes[0] == 0 || axes[0] == -1) {
		return 1<<len(shape) - 1
	}
	var set AxisSet
	for _, axis := range axes {
		axis = CheckAxis(op, axis, shape)
		if set.Has(axis) {
			panic(errs.Errorf(op, errs.ErrShape, "axes %v name axis %d of shape %v twice", axes, axis, shape))
		}
		set |= 1 << axis
	}
	return set
}

// AppendKey appends what is equal for two specs only if they are.
func (s Spec) AppendKey(key []byte) []byte {
	key = append(key, byte(s.DType), byte(s.Rank()))
	for _, n := range s.Shape {
		key = binary.AppendUvarint(key, uint64(n))
	}
	return key
}

// Squeezed returns a shape without the given axes, or without all of length 1 if none
// is given. It panics, in op's name, if a given one has another length.
func Squeezed(op string, axes, shape []int) (left []int) {
	chosen := CheckAxes(op, axes, shape)
	for axis, n := range shape {
		if n != 1 && len(axes) > 0 && chosen.Has(axis) {
			panic(errs.Errorf(op, errs.ErrShape, "axis %d of shape %v has length %d, want 1", axis, shape, n))
		}
		if n != 1 || !chosen.Has(axis) {
			left = append(left, n)
		}
	}
	return left
}
