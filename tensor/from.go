package tensor

import (
	"math"
	"reflect"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
)

// From copies a Go number or bool, or slices or arrays of them nested to any
// depth, into a tensor on the default device. The element type decides the
// dtype: int and the wider unsigned types give Int64, and int8, int16 and uint16
// give Int32. Rows must have equal lengths.
func From(data any) *Tensor { return Maker{}.From(data) }

// From is like the function [From], but converts to m's dtype if it has one. For an
// integer dtype a value is truncated, and must be in range.
func (m Maker) From(data any) *Tensor {
	value := reflect.ValueOf(data)
	spec := specOf(value)
	checkRows(value, spec.Shape, make([]int, 0, len(spec.Shape)))
	rows := rowReader{root: value, shape: spec.Shape}
	t, _ := core.Produce("From", m.device, spec, func(chunk []byte) error { // this one cannot fail
		rows.read(chunk, spec.DType)
		m.mustHoldAll("From", chunk, spec.DType)
		return nil
	})
	if m.dtype == 0 || m.dtype == spec.DType {
		return (*Tensor)(t)
	}
	defer t.Free()
	return (*Tensor)(t).As(DType(m.dtype))
}

// mustHold fails if m has an integer dtype that a Go number does not fit.
func (m Maker) mustHold(name string, value array.Scalar) {
	if !value.Fits(m.dtype) {
		panic(errs.Errorf(name, ErrValue, "%v is out of range for %v", value, m.dtype))
	}
}

// mustHoldAll is mustHold for each element of a chunk.
func (m Maker) mustHoldAll(name string, chunk []byte, dtype array.DType) {
	if m.dtype.Category() != array.Int64.Category() || m.dtype >= dtype {
		return
	}
	for i := range len(chunk) / dtype.Size() {
		switch dtype {
		case array.Int32:
			m.mustHold(name, array.IntScalar(int64(core.Elements[int32](chunk)[i])))
		case array.Int64:
			m.mustHold(name, array.IntScalar(core.Elements[int64](chunk)[i]))
		case array.Float32:
			m.mustHold(name, array.FloatScalar(float64(core.Elements[float32](chunk)[i])))
		case array.Float64:
			m.mustHold(name, array.FloatScalar(core.Elements[float64](chunk)[i]))
		}
	}
}

var dtypesByKind = map[reflect.Kind]array.DType{
	reflect.Bool: array.Bool, reflect.Uint8: array.Uint8, reflect.Float32: array.Float32, reflect.Float64: array.Float64,
	reflect.Int8: array.Int32, reflect.Int16: array.Int32, reflect.Uint16: array.Int32, reflect.Int32: array.Int32,
	reflect.Int: array.Int64, reflect.Int64: array.Int64, reflect.Uint32: array.Int64, reflect.Uint: array.Int64, reflect.Uint64: array.Int64,
}

// specOf takes the shape from the first row at each depth.
func specOf(data reflect.Value) (spec array.Spec) {
	if !data.IsValid() {
		panic(errs.Errorf("From", ErrDType, "got nil, want a number, or slices or arrays of numbers"))
	}
	element, row := data.Type(), data
	for ; len(spec.Shape) <= array.MaxRank && (element.Kind() == reflect.Slice || element.Kind() == reflect.Array); element = element.Elem() {
		spec.Shape = append(spec.Shape, row.Len())
		if row.Len() > 0 {
			row = row.Index(0)
		} else {
			row = reflect.Zero(element.Elem())
		}
	}
	if spec.DType = dtypesByKind[element.Kind()]; spec.DType == 0 {
		panic(errs.Errorf("From", ErrDType, "got %v, want a number, or slices or arrays of numbers", data.Type()))
	}
	return spec
}

func checkRows(data reflect.Value, shape, index []int) {
	if len(shape) > 0 && data.Len() != shape[0] {
		panic(errs.Errorf("From", ErrShape, "row %v has length %d, but the first has length %d", index, data.Len(), shape[0]))
	}
	for i := 0; len(shape) > 1 && i < shape[0]; i++ {
		checkRows(data.Index(i), shape[1:], append(index, i))
	}
}

// A rowReader reads nested slices in row-major order.
type rowReader struct {
	root  reflect.Value
	shape []int
	done  int // elements
}

func (r *rowReader) read(chunk []byte, dtype array.DType) {
	if len(r.shape) == 0 {
		store(chunk, dtype, r.root)
		return
	}
	size, width := dtype.Size(), r.shape[len(r.shape)-1]
	for len(chunk) > 0 {
		row, column := r.row(r.done/width), r.done%width
		n := min(width-column, len(chunk)/size)
		if element := row.Type().Elem(); row.Kind() == reflect.Slice && int(element.Size()) == size && !isUnsigned(element.Kind()) {
			copy(chunk, unsafe.Slice((*byte)(row.UnsafePointer()), width*size)[column*size:])
		} else {
			for i := range n {
				store(chunk[i*size:], dtype, row.Index(column+i))
			}
		}
		chunk, r.done = chunk[n*size:], r.done+n
	}
}

func isUnsigned(kind reflect.Kind) bool { return kind == reflect.Uint || kind == reflect.Uint64 }

// row returns the i-th innermost row.
func (r *rowReader) row(i int) reflect.Value {
	row, outer := r.root, r.shape[:len(r.shape)-1]
	for axis, n := range outer {
		row = row.Index(i / array.Product(outer[axis+1:]) % n)
	}
	return row
}

func store(dst []byte, dtype array.DType, v reflect.Value) {
	s, _ := reflectedScalar("From", v)
	switch dtype {
	case array.Bool, array.Uint8:
		dst[0] = byte(s.Int())
	case array.Int32:
		core.Elements[int32](dst)[0] = int32(s.Int())
	case array.Int64:
		core.Elements[int64](dst)[0] = s.Int()
	case array.Float32:
		core.Elements[float32](dst)[0] = float32(s.Float())
	case array.Float64:
		core.Elements[float64](dst)[0] = s.Float()
	}
}

func reflectedScalar(name string, v reflect.Value) (array.Scalar, bool) {
	switch {
	case v.Kind() == reflect.Bool:
		return array.BoolScalar(v.Bool()), true
	case v.CanInt():
		return array.IntScalar(v.Int()), true
	case v.CanFloat():
		return array.FloatScalar(v.Float()), true
	case v.CanUint():
		if v.Uint() > math.MaxInt64 {
			panic(errs.Errorf(name, ErrValue, "%d is out of range for int64", v.Uint()))
		}
		return array.IntScalar(int64(v.Uint())), true
	}
	return array.Scalar{}, false
}

// operand reads an argument that may be a tensor or a Go number. For a tensor,
// even a nil one, the Scalar is none.
func operand(name string, arg any) (*core.Tensor, array.Scalar) {
	switch v := arg.(type) {
	case *Tensor:
		return v.core(), array.Scalar{}
	case int:
		return nil, array.IntScalar(int64(v))
	case float64:
		return nil, array.FloatScalar(v)
	}
	s, ok := reflectedScalar(name, reflect.ValueOf(arg))
	if !ok {
		panic(errs.Errorf(name, ErrDType, "got %v, want a *tensor.Tensor or a Go number", reflect.TypeOf(arg)))
	}
	return nil, s
}
