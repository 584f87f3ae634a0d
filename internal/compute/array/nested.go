package array

import "reflect"

var goTypes = map[reflect.Kind]DType{
	reflect.Bool: Bool, reflect.Float32: Float32, reflect.Float64: Float64,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64, reflect.Int: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64, reflect.Uint: Uint64, reflect.Uintptr: Uint64,
}

// SpecOf describes a Go number, or nested slices and arrays of them, by the first row
// at each depth. For any other value the dtype is none.
func SpecOf(data reflect.Value) (spec Spec) {
	// The limit is for a type that is a slice of itself.
	for len(spec.Shape) <= MaxRank && (data.Kind() == reflect.Slice || data.Kind() == reflect.Array) {
		if spec.Shape = append(spec.Shape, data.Len()); data.Len() > 0 {
			data = data.Index(0)
		} else {
			data = reflect.Zero(data.Type().Elem())
		}
	}
	spec.DType = goTypes[data.Kind()]
	return spec
}

// Ragged returns the index and the length of the first row that does not suit shape, or -1.
func Ragged(data reflect.Value, shape []int) (index []int, length int) {
	if len(shape) > 0 && data.Len() != shape[0] {
		return nil, data.Len()
	}
	for i := 0; len(shape) > 1 && i < shape[0]; i++ {
		if index, length = Ragged(data.Index(i), shape[1:]); length >= 0 {
			return append([]int{i}, index...), length
		}
	}
	return nil, -1
}
