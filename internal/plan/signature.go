package plan

import (
	"encoding/binary"
	"math"
	"reflect"

	"github.com/gox-notebook/gox/internal/op"
)

// AppendOp appends to key what is equal for two ops only if they compute alike. A
// random op's stream is no part of that, and is appended to draws.
func AppendOp(key []byte, draws Draws, o op.Op) ([]byte, Draws) {
	if path := streamField(o); path != nil {
		draws = append(draws, reflect.ValueOf(o).FieldByIndex(path).Interface().(op.Stream))
		o = withStream(o, op.Stream{})
	}
	return appendValue(appendString(key, o.Name()), reflect.ValueOf(o)), draws
}

func appendString(key []byte, s string) []byte {
	return append(binary.AppendUvarint(key, uint64(len(s))), s...)
}

func appendValue(key []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendVarint(key, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(key, v.Uint())
	case v.CanFloat():
		return binary.AppendUvarint(key, math.Float64bits(v.Float()))
	case kind == reflect.Bool && v.Bool():
		return append(key, 1)
	case kind == reflect.Bool, kind == reflect.Interface && v.IsNil():
		return append(key, 0)
	case kind == reflect.String:
		return appendString(key, v.String())
	case kind == reflect.Pointer: // to a shared record
		return binary.AppendUvarint(key, uint64(v.Pointer()))
	case kind == reflect.Interface:
		return appendValue(appendString(key, v.Elem().Type().String()), v.Elem())
	case kind == reflect.Struct:
		for i := range v.NumField() {
			key = appendValue(key, v.Field(i))
		}
		return key
	}
	key = binary.AppendUvarint(key, uint64(v.Len()))
	for i := range v.Len() {
		key = appendValue(key, v.Index(i))
	}
	return key
}
