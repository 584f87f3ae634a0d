package symbol

import (
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/tensor"
)

// A state is a hash of a module's fields, to tell when its traces are out of date.
type state struct {
	tensors uint64 // which handles it has
	rest    uint64 // its numbers, flags and strings, and the types and lengths of its parts
}

// maxElements bounds how much of a slice of plain numbers is read on each call.
const maxElements = 1 << 10

type hasher struct {
	state
	seen map[visit]bool
}

type visit struct {
	address unsafe.Pointer
	t       reflect.Type
	length  int
}

func stateOf(module any) state {
	h := hasher{seen: map[visit]bool{}}
	h.add(reflect.ValueOf(module))
	return h.state
}

func mix(hash *uint64, word uint64) {
	*hash = (*hash ^ word + 1) * 0x9e3779b97f4a7c15
	*hash ^= *hash >> 29
}

func (h *hasher) add(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Bool && v.Bool():
		mix(&h.rest, 1)
	case v.CanInt():
		mix(&h.rest, uint64(v.Int()))
	case v.CanUint():
		mix(&h.rest, v.Uint())
	case v.CanFloat():
		mix(&h.rest, math.Float64bits(v.Float()))
	case kind == reflect.String:
		for _, r := range v.String() {
			mix(&h.rest, uint64(r))
		}
	case kind == reflect.Func:
		mix(&h.rest, uint64(v.Pointer()))
	case kind == reflect.Interface && !v.IsNil():
		mix(&h.rest, uint64(reflect.ValueOf(v.Elem().Type()).Pointer()))
		h.add(v.Elem())
	case kind == reflect.Struct:
		for _, i := range fieldsOf(v.Type()) {
			h.add(v.Field(i))
		}
	case kind == reflect.Array:
		h.addElements(v)
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && !v.IsNil():
		h.follow(v)
	}
	mix(&h.rest, 0)
}

func (h *hasher) follow(v reflect.Value) {
	if v.Type() == reflect.TypeFor[*tensor.Tensor]() {
		mix(&h.tensors, inner((*tensor.Tensor)(v.UnsafePointer())).Serial())
		return
	}
	at := visit{address: v.UnsafePointer(), t: v.Type()}
	if v.Kind() == reflect.Slice {
		at.length = v.Len()
	}
	if h.seen[at] {
		return
	}
	h.seen[at] = true
	switch v.Kind() {
	case reflect.Pointer:
		h.add(v.Elem())
	case reflect.Slice:
		h.addElements(v)
	default:
		// A map has no order, so each entry is hashed alone and they are summed.
		var sum state
		for key, value := range v.Seq2() {
			entry := hasher{seen: map[visit]bool{}}
			if value.Type() != reflect.TypeFor[*tensor.Tensor]() {
				entry.seen = maps.Clone(h.seen)
			}
			entry.add(key)
			entry.add(value)
			sum.tensors, sum.rest = sum.tensors+entry.tensors*(entry.rest|1), sum.rest+entry.rest
		}
		mix(&h.tensors, sum.tensors)
		mix(&h.rest, sum.rest)
	}
}

func (h *hasher) addElements(v reflect.Value) {
	n := v.Len()
	if kind := v.Type().Elem().Kind(); kind <= reflect.Complex128 || kind == reflect.String {
		n = min(n, maxElements)
	}
	mix(&h.rest, uint64(v.Len()))
	for i := range n {
		h.add(v.Index(i))
	}
}

var hashedFields sync.Map // of each struct type

// fieldsOf leaves out what other goroutines may be changing: the insides of the
// standard library and of gox's own machinery, and whatever is tagged as no part of
// a model, but for a tensor or a number.
func fieldsOf(t reflect.Type) (fields []int) {
	if known, ok := hashedFields.Load(t); ok {
		return known.([]int)
	}
	root, _, _ := strings.Cut(t.PkgPath(), "/")
	own, isOurs := strings.CutPrefix(t.PkgPath(), strings.TrimSuffix(reflect.TypeFor[tensor.Tensor]().PkgPath(), "tensor"))
	opaque := slices.Contains(opaqueRoots, root) || isOurs && (own == "storage" || own == "tensor/optim" || strings.HasPrefix(own, "internal/"))
	for i := 0; !opaque && i < t.NumField(); i++ {
		field := t.Field(i)
		included := field.Tag.Get("nn") != "-" || field.Type == reflect.TypeFor[*tensor.Tensor]() || field.Type.Kind() <= reflect.Float64
		if own == "tensor/symbol" {
			included = field.Anonymous && t != reflect.TypeFor[Executor]()
		}
		if included {
			fields = append(fields, i)
		}
	}
	hashedFields.Store(t, fields)
	return fields
}

var opaqueRoots = []string{"bufio", "context", "database", "internal", "io", "log", "math", "net", "os", "reflect", "runtime", "sync", "testing", "time"}
