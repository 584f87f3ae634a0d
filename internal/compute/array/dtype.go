// Package array is the vocabulary that kernels, op records and tensors share:
// dtypes, scalars, shapes, strided views, and the errors of a misused op.
//
// Invariants:
//   - A shape or stride slice is never changed once made, so it may be shared.
//   - Strides count elements and are never negative. Two positions of a view
//     coincide only along an axis whose stride is 0.
//   - A Bool element is one byte, 0 or 1.
package array

import "fmt"

// A DType is an element type.
type DType uint8

// The dtypes, in the order of promotion. Zero is none.
const (
	Bool DType = iota + 1
	Uint8
	Int32
	Int64
	Float32
	Float64

	// NumDTypes is the length of a table indexed by DType.
	NumDTypes
)

// Number is the Go type of an element. Bool is stored as uint8.
type Number interface {
	Integer | Float
}

// Integer is the Go type of an integer element.
type Integer interface{ uint8 | int32 | int64 }

// Float is the Go type of a floating-point element.
type Float interface{ float32 | float64 }

var (
	dtypeNames = [NumDTypes]string{"", "bool", "uint8", "int32", "int64", "float32", "float64"}
	dtypeSizes = [NumDTypes]int{0, 1, 1, 4, 8, 4, 8}
)

// Valid reports whether d is one of the six dtypes.
func (d DType) Valid() bool { return d >= Bool && d < NumDTypes }

// Size returns the bytes in an element.
func (d DType) Size() int { return dtypeSizes[d] }

// IsFloat reports whether d is Float32 or Float64.
func (d DType) IsFloat() bool { return d >= Float32 }

func (d DType) String() string {
	if !d.Valid() {
		return fmt.Sprintf("DType(%d)", uint8(d))
	}
	return dtypeNames[d]
}

// Category ranks booleans (1) below integers (2) below floats (3). None is 0.
func (d DType) Category() int { return [NumDTypes]int{0, 1, 2, 2, 2, 3, 3}[d] }

// Floating returns d if it is a float, and otherwise Float32.
func (d DType) Floating() DType { return max(d, Float32) }

// HoldsIntegers reports whether d has every whole number from low to high, exactly.
func (d DType) HoldsIntegers(low, high int64) bool {
	switch d {
	case Bool:
		return low >= 0 && high <= 1
	case Float32:
		return low >= -1<<24 && high <= 1<<24
	case Float64:
		return low >= -1<<53 && high <= 1<<53
	}
	return IntScalar(low).Fits(d) && IntScalar(high).Fits(d)
}

// A Promotion finds the dtype in which operands combine, by PyTorch's rule: a
// tensor with no axes, and after it a Go number, counts only if its category is
// higher than that of the others.
type Promotion struct{ shaped, unshaped, scalar DType }

// Add counts a tensor.
func (p *Promotion) Add(s Spec) {
	if len(s.Shape) > 0 {
		p.shaped = max(p.shaped, s.DType)
	} else {
		p.unshaped = max(p.unshaped, s.DType)
	}
}

// AddScalar counts a Go number.
func (p *Promotion) AddScalar(s Scalar) { p.scalar = max(p.scalar, min(s.dtype, Float32)) }

// DType returns the result.
func (p *Promotion) DType() DType {
	d := p.shaped
	if p.unshaped.Category() > d.Category() {
		d = p.unshaped
	}
	if p.scalar.Category() > d.Category() {
		d = p.scalar
	}
	return d
}
