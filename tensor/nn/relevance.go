package nn

import (
	"reflect"
	"slices"
	"strings"
)

// sought is a set of things that a type may hold.
type sought int

const (
	state      sought = 1 << iota // tensors, modules and training flags
	layers                        // see isLayer
	interfaces                    // which may hold anything
	funcs
)

// relevance remembers which types can hold what.
type relevance map[question]bool

type question struct {
	t    reflect.Type
	want sought
}

func (r relevance) of(t reflect.Type, want sought) bool {
	matters, known := r[question{t, want}]
	if !known {
		matters = searchType(t, want, map[reflect.Type]bool{})
		r[question{t, want}] = matters
	}
	return matters
}

func searchType(t reflect.Type, want sought, seen map[reflect.Type]bool) bool {
	switch {
	case t == tensorType.Elem():
		return want&state != 0
	case t.Kind() == reflect.Interface:
		return want&interfaces != 0 || isLayer(t)
	case seen[t] || isOpaque(t):
		return false
	case t.Kind() == reflect.Func && want&funcs != 0, want&state != 0 && isModule(t), want&layers != 0 && isLayer(t):
		return true
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return searchType(t.Elem(), want, seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if want&state != 0 && isTrainingFlag(f) || f.Tag.Get("nn") != "-" && searchType(f.Type, want, seen) {
				return true
			}
		}
	}
	return false
}

var moduleType = reflect.TypeFor[Module]()

func isModule(t reflect.Type) bool {
	return t.Implements(moduleType) || t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(moduleType)
}

// isLayer reports whether a type has a Forward method, whatever that takes.
func isLayer(t reflect.Type) (ok bool) {
	if isModule(t) {
		return true
	}
	// For a type that only closures hold, the linker keeps a method's name and drops
	// its signature. Package reflect then panics, but only once the name has matched.
	defer func() { ok = recover() != nil || ok }()
	if t.Kind() == reflect.Struct {
		t = reflect.PointerTo(t)
	}
	_, ok = t.MethodByName("Forward")
	return ok
}

var rootPath = strings.TrimSuffix(libraryPath, "tensor/")

// opaquePackages have types that a model may refer to, but that are no part of it.
// Other goroutines may be changing their insides.
var opaquePackages = []string{
	"bufio", "context", "database", "internal", "io", "log", "math", "net", "os", "reflect", "runtime", "sync", "testing", "time",
	libraryPath + "optim", rootPath + "storage", rootPath + "internal", rootPath + "display", rootPath + "kernel", rootPath + "repl",
}

func isOpaque(t reflect.Type) bool {
	return t == reflect.TypeFor[member]() || slices.ContainsFunc(opaquePackages, func(path string) bool {
		rest, ok := strings.CutPrefix(t.PkgPath(), path)
		return ok && (rest == "" || rest[0] == '/')
	})
}
