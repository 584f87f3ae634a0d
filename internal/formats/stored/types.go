package stored

import (
	"math"
	"sync"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Type is an element type that a file may have.
type Type uint8

// The types that load. Zero is none.
const (
	Bool Type = iota + 1
	Uint8
	Uint16
	Uint32
	Uint64
	Int8
	Int16
	Int32
	Int64
	Float8E4M3
	Float8E5M2
	Float16
	BFloat16
	Float32
	Float64
)

var types = [...]struct {
	name  string
	size  int
	dtype array.DType
}{
	Bool:       {"bool", 1, array.Bool},
	Uint8:      {"uint8", 1, array.Uint8},
	Uint16:     {"uint16", 2, array.Int32},
	Uint32:     {"uint32", 4, array.Int64},
	Uint64:     {"uint64", 8, array.Int64},
	Int8:       {"int8", 1, array.Int32},
	Int16:      {"int16", 2, array.Int32},
	Int32:      {"int32", 4, array.Int32},
	Int64:      {"int64", 8, array.Int64},
	Float8E4M3: {"float8_e4m3fn", 1, array.Float32},
	Float8E5M2: {"float8_e5m2", 1, array.Float32},
	Float16:    {"float16", 2, array.Float32},
	BFloat16:   {"bfloat16", 2, array.Float32},
	Float32:    {"float32", 4, array.Float32},
	Float64:    {"float64", 8, array.Float64},
}

func (t Type) String() string { return types[t].name }

// Size returns the bytes of an element in the file.
func (t Type) Size() int { return types[t].size }

// DType returns the narrowest dtype that has all of t's values. Uint64 gets
// Int64, and its values are checked as they load.
func (t Type) DType() array.DType { return types[t].dtype }

// TypeOf returns the type that a dtype is saved as.
func TypeOf(dtype array.DType) Type {
	return [array.NumDTypes]Type{
		array.Bool: Bool, array.Uint8: Uint8, array.Int32: Int32, array.Int64: Int64, array.Float32: Float32, array.Float64: Float64,
	}[dtype]
}

// The value of every bit pattern of the narrow floats.
var (
	halves  = sync.OnceValue(func() []float32 { return floatTable(5, 10, true) })
	eighths = sync.OnceValue(func() []float32 { return floatTable(4, 3, false) })
)

// floatTable lists a binary float format. One without infinities uses its top
// exponent for numbers too, and has NaN only where every bit is set.
func floatTable(exponentBits, fractionBits int, infinities bool) []float32 {
	positives := 1 << (exponentBits + fractionBits)
	top, bias := 1<<exponentBits-1, 1<<(exponentBits-1)-1
	table := make([]float32, 2*positives)
	for bits := range positives {
		exponent, fraction := bits>>fractionBits, bits&(1<<fractionBits-1)
		var value float64
		switch {
		case infinities && exponent == top && fraction == 0:
			value = math.Inf(1)
		case infinities && exponent == top, bits == positives-1:
			value = math.NaN()
		case exponent == 0:
			value = math.Ldexp(float64(fraction), 1-bias-fractionBits)
		default:
			value = math.Ldexp(float64(fraction|1<<fractionBits), exponent-bias-fractionBits)
		}
		table[bits], table[positives+bits] = float32(value), float32(-value)
	}
	return table
}
