package walk

import (
	"reflect"
	"runtime/debug"
	"strings"
	"unsafe"
)

// A Walker changes what the interfaces inside a value hold. It does not see into
// closures or channels. Since it writes to maps, it leaves alone those of the
// standard library, whose goroutines may be using them.
type Walker struct {
	// Interface may replace what an interface holds.
	Interface func(held reflect.Value) (replacement reflect.Value, replace bool)
	// SkipMaps is for when other goroutines may be writing the user's maps.
	SkipMaps bool

	seen    map[place]bool
	leads   map[reflect.Type]bool
	pending []item
}

type place struct {
	address unsafe.Pointer
	length  int
	t       reflect.Type
}

type item struct {
	value      reflect.Value // addressable
	inStandard bool
}

// Walk visits all that an addressable value reaches.
func (w *Walker) Walk(v reflect.Value) {
	if w.seen == nil {
		w.seen, w.leads = map[place]bool{}, map[reflect.Type]bool{}
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }() // a value that changed under us
	w.pending = w.pending[:0]
	for w.push(v, false); len(w.pending) > 0; {
		next := w.pending[len(w.pending)-1]
		w.pending = w.pending[:len(w.pending)-1]
		w.visit(next.value, next.inStandard)
	}
}

func (w *Walker) push(v reflect.Value, inStandard bool) {
	if !w.mayLead(v.Type()) {
		return
	}
	if v.CanAddr() {
		v = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem() // lifts the ban on unexported fields
	} else {
		copied := reflect.New(v.Type()).Elem()
		copied.Set(v)
		v = copied
	}
	w.pending = append(w.pending, item{v, inStandard})
}

func (w *Walker) firstVisit(v reflect.Value, length int) bool {
	p := place{v.UnsafePointer(), length, v.Type()}
	seen := w.seen[p]
	w.seen[p] = true
	return !seen && !v.IsNil()
}

func (w *Walker) visit(v reflect.Value, inStandard bool) {
	switch v.Kind() {
	case reflect.Pointer:
		if w.firstVisit(v, 0) {
			w.push(v.Elem(), inStandard)
		}
	case reflect.Interface:
		if replacement, ok := w.replacement(v); ok {
			v.Set(replacement)
		}
		if !v.IsNil() {
			w.push(v.Elem(), inStandard)
		}
	case reflect.Struct:
		inStandard = inStandard || isStandard(v.Type().PkgPath())
		for i := range v.NumField() {
			w.push(v.Field(i), inStandard)
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Array || w.firstVisit(v, v.Len()) {
			for i := range v.Len() {
				w.push(v.Index(i), inStandard)
			}
		}
	case reflect.Map:
		if !w.SkipMaps && !inStandard && w.firstVisit(v, 0) {
			for key, value := range v.Seq2() {
				if replacement, ok := w.replacement(value); ok {
					v.SetMapIndex(key, replacement)
					value = replacement
				}
				w.push(key, false)
				w.push(value, false)
			}
		}
	}
}

func (w *Walker) replacement(v reflect.Value) (reflect.Value, bool) {
	if v.Kind() != reflect.Interface || v.IsNil() {
		return v, false
	}
	replacement, ok := w.Interface(v.Elem())
	return replacement, ok && replacement.Type().Implements(v.Type())
}

func isStandard(path string) bool {
	return path != "" && path != "main" && !strings.Contains(path, ".")
}

// mayLead reports whether a value of a type can reach an interface.
func (w *Walker) mayLead(t reflect.Type) bool {
	leads, known := w.leads[t]
	if !known {
		leads = w.search(t, map[reflect.Type]bool{})
		w.leads[t] = leads
	}
	return leads
}

func (w *Walker) search(t reflect.Type, visited map[reflect.Type]bool) bool {
	if t.Kind() == reflect.Interface {
		return true
	}
	if visited[t] {
		return false
	}
	visited[t] = true
	switch t.Kind() {
	case reflect.Map:
		return w.search(t.Key(), visited) || w.search(t.Elem(), visited)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return w.search(t.Elem(), visited)
	case reflect.Struct:
		for field := range t.Fields() {
			if w.search(field.Type, visited) {
				return true
			}
		}
	}
	return false
}
