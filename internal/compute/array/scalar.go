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

// Fits reports whether the value, once truncated, is in the range of d, if that is
// an integer dtype.
func (s Scalar) Fits(d DType) bool {
	if s.dtype != Float64 {
		return d.Kind() != KindInteger || d.HoldsIntegers(int64(s.bits), int64(s.bits))
	}
	return d.Kind() != KindInteger || d.Has(FloatScalar(math.Trunc(s.Float())))
}

// Has reports whether d has a value: without overflow if it is a float, and else exactly.
func (d DType) Has(s Scalar) bool {
	switch v := s.Float(); {
	case d.IsFloat():
		return !d.overflows(v)
	case s.dtype == Float64 && !(v == math.Trunc(v) && v >= -1<<63 && v < 1<<63):
		return false
	}
	return d.HoldsIntegers(s.Int(), s.Int())
}

func (d DType) overflows(v float64) bool { return math.Abs(v) >= dtypes[d].limit && !math.IsInf(v, 0) }

// Bits returns a word whose first bytes in memory are the value as an element of d.
func (s Scalar) Bits(d DType) uint64 { return dtypes[d].bits(s) }

// Put writes the value to the start of dst, as an element of d.
func (s Scalar) Put(dst []byte, d DType) {
	copy(dst[:d.Size()], Reinterpret[byte]([]uint64{s.Bits(d)}))
}

// View returns the value as a view with no axes, in Go memory.
func (s Scalar) View(d DType) View {
	return View{Spec: Spec{DType: d}, Base: unsafe.Pointer(new(s.Bits(d)))}
}

// Scalar returns the first element of a view of host memory.
func (v View) Scalar() Scalar {
	word := make([]uint64, 1)
	dtypes[v.DType].widen(word, unsafe.Slice((*byte)(v.Pointer(0)), v.DType.Size()))
	if v.DType == Bool {
		return Scalar{Bool, word[0]}
	}
	return Scalar{v.DType.Widest(), word[0]}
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
