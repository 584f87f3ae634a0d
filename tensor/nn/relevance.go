package nn

import (
	"reflect"

	"github.com/gox-notebook/gox/internal/base/walk"
)

// sought is a set of things that a type may hold.
type sought int

const (
	state      sought = 1 << iota // tensors, modules and training flags
	layers                        // see isLayer
	interfaces                    // which may hold anything
	funcs
)

// relevance has a filter for each set that has been sought.
type relevance map[sought]*walk.Filter

func (r relevance) of(t reflect.Type, want sought) bool {
	if r[want] == nil {
		r[want] = &walk.Filter{Sought: want.includes, Opaque: isOpaque, Tag: "nn"}
	}
	return r[want].Holds(t)
}

func (want sought) includes(t reflect.Type) bool {
	switch {
	case t.Kind() == reflect.Interface:
		return want&interfaces != 0 || isLayer(t)
	case isOpaque(t):
		return want&state != 0 && t == tensorType.Elem()
	}
	for i := 0; want&state != 0 && t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if isTrainingFlag(t.Field(i)) {
			return true
		}
	}
	return t.Kind() == reflect.Func && want&funcs != 0 || want&state != 0 && isModule(t) || want&layers != 0 && isLayer(t)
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

func isOpaque(t reflect.Type) bool {
	return t == tensorType.Elem() || t == reflect.TypeFor[member]() || walk.IsMachinery(t)
}
