package walk

import (
	"reflect"
	"slices"
	"strings"
)

// A Filter tells which types can hold what is sought, and remembers its answers.
type Filter struct {
	Sought func(reflect.Type) bool
	Opaque func(reflect.Type) bool // is not looked into
	Tag    string                  // a field for which this tag is "-" is left out

	everywhere bool // it looks in channels and in the keys of maps too
	known      map[reflect.Type]bool
}

// Holds reports whether a type is sought, or leads to one that is.
func (f *Filter) Holds(t reflect.Type) bool {
	if f.known == nil {
		f.known = map[reflect.Type]bool{}
	}
	holds, known := f.known[t]
	if !known {
		holds = f.search(t, map[reflect.Type]bool{})
		f.known[t] = holds
	}
	return holds
}

func (f *Filter) search(t reflect.Type, seen map[reflect.Type]bool) bool {
	if holds, known := f.known[t]; known || seen[t] {
		return holds
	}
	if sought := f.Sought(t); sought || f.Opaque(t) {
		return sought
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return f.search(t.Elem(), seen)
	case reflect.Map:
		return f.search(t.Elem(), seen) || f.everywhere && f.search(t.Key(), seen)
	case reflect.Chan:
		return f.everywhere && f.search(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get(f.Tag) != "-" && f.search(field.Type, seen) {
				return true
			}
		}
	}
	return false
}

var module = strings.TrimSuffix(reflect.TypeFor[Filter]().PkgPath(), "internal/base/walk")

var machinery = []string{
	"bufio", "context", "database", "internal", "io", "log", "math", "net", "os", "reflect", "runtime", "sync", "testing", "time",
	module + "tensor/optim", module + "storage", module + "internal", module + "display", module + "kernel", module + "repl",
}

// IsMachinery reports whether a type is one that a model may refer to, but that is no
// part of it. Other goroutines may be changing its insides.
func IsMachinery(t reflect.Type) bool {
	own := t.PkgPath()
	return own != "" && slices.ContainsFunc(machinery, func(path string) bool {
		rest, ok := strings.CutPrefix(own, path)
		return ok && (rest == "" || rest[0] == '/')
	})
}
