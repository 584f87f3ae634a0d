package array

import (
	"iter"
	"math"
	"slices"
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
	if s.dtype == Float64 {
		s = FloatScalar(math.Trunc(s.Float()))
	}
	return d.Kind() != KindInteger || d.Has(s)
}

// Has reports whether d has a value: without overflow if it is a float, and else exactly.
func (d DType) Has(s Scalar) bool {
	switch v := s.Float(); {
	case d.IsFloat():
		return !(math.Abs(v) >= dtypes[d].limit) || math.IsInf(v, 0)
	case s.dtype == Float64 && !(v == math.Trunc(v) && v >= -1<<63 && v < 1<<63):
		return false
	}
	return d.HoldsIntegers(s.Int(), s.Int())
}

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

// Scalars returns the elements in some memory.
func (d DType) Scalars(elements []byte) iter.Seq[Scalar] {
	return func(yield func(Scalar) bool) {
		b := blocks.Get().(*block)
		defer blocks.Put(b)
		for part := range slices.Chunk(elements, len(b)*d.Size()) {
			words := b[:len(part)/d.Size()]
			dtypes[d].widen(words, part)
			for _, word := range words {
				if !yield(Scalar{scalarTypes[d.Kind()], word}) {
					return
				}
			}
		}
	}
}

var scalarTypes = [...]DType{KindBool: Bool, KindInteger: Int64, KindFloat: Float64}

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
