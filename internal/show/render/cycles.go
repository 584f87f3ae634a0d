package render

import "reflect"

// ContainsItself reports whether fmt would follow a value without end.
func ContainsItself(value any) bool {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && !formatsItself(v.Type()) {
		v = v.Elem() // fmt follows only the outermost pointer
	}
	return deeperThan(v, 100_000)
}

func deeperThan(v reflect.Value, limit int) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() || !isComposite(v.Type()) || v.CanInterface() && formatsItself(v.Type()) {
		return false
	}
	if limit == 0 {
		return true
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if deeperThan(v.Field(i), limit-1) {
				return true
			}
		}
	case reflect.Map:
		for entries := v.MapRange(); isComposite(v.Type().Elem()) && entries.Next(); {
			if deeperThan(entries.Value(), limit-1) {
				return true
			}
		}
	default:
		for i := 0; isComposite(v.Type().Elem()) && i < v.Len(); i++ {
			if deeperThan(v.Index(i), limit-1) {
				return true
			}
		}
	}
	return false
}

func isComposite(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct, reflect.Map, reflect.Slice, reflect.Array, reflect.Interface:
		return true
	}
	return false
}
