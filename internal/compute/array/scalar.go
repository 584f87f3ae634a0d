package array

import (
	"math"
	"strconv"
	"unsafe"
)

// A Scalar is a Go number, held exactly. The zero Scalar is none.
type Scalar struct {
	dtype DType // Bool, Int64 or Float64
	bits  uint64
}

// FloatScalar returns v as a Scalar.
func FloatScalar(v float64) Scalar { return Scalar{Float64, math.Float64bits(v)} }

// IntScalar returns v as a Scalar.
func IntScalar(v int64) Scalar { return Scalar{Int64, uint64(v)} }

// BoolScalar returns v as a Scalar.
func BoolScalar(v bool) Scalar {
	if v {
		return Scalar{Bool, 1}
	}
	return Scalar{Bool, 0}
}

// DType returns Bool, Int64, Float64, or 0 for none.
func (s Scalar) DType() DType { return s.dtype }

// Float returns the value, perhaps rounded.
func (s Scalar) Float() float64 {
	if s.dtype == Float64 {
		return math.Float64frombits(s.bits)
	}
	return float64(int64(s.bits))
}

// Int returns the value, truncated. It must fit Int64.
func (s Scalar) Int() int64 {
	if s.dtype == Float64 {
		return int64(s.Float())
	}
	return int64(s.bits)
}

// Fits reports whether the value, once truncated, is in the range of d.
func (s Scalar) Fits(d DType) bool {
	v := math.Trunc(s.Float())
	switch d {
	case Uint8:
		return v >= 0 && v <= math.MaxUint8
	case Int32:
		return v >= math.MinInt32 && v <= math.MaxInt32
	case Int64:
		return s.dtype != Float64 || v >= -(1<<63) && v < 1<<63
	}
	return true
}

// View returns the value as a view with no axes, in Go memory.
func (s Scalar) View(d DType) View {
	p := unsafe.Pointer(new(uint64))
	switch d {
	case Bool:
		*(*bool)(p) = s.Float() != 0
	case Uint8:
		*(*uint8)(p) = uint8(s.Int())
	case Int32:
		*(*int32)(p) = int32(s.Int())
	case Int64:
		*(*int64)(p) = s.Int()
	case Float32:
		*(*float32)(p) = float32(s.Float())
	case Float64:
		*(*float64)(p) = s.Float()
	}
	return View{Spec: Spec{DType: d}, Base: p}
}

func (s Scalar) String() string {
	switch s.dtype {
	case Bool:
		return strconv.FormatBool(s.bits != 0)
	case Int64:
		return strconv.FormatInt(s.Int(), 10)
	case Float64:
		return strconv.FormatFloat(s.Float(), 'g', -1, 64)
	}
	return "none"
}
