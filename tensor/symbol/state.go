package symbol

import (
	"hash/maphash"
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

var hashSeed = maphash.MakeSeed()

type hasher struct {
	state
	seen     map[visit]int // where each is in visits
	visits   []visit
	snapshot *snapshot // or nil
}

type visit struct {
	address unsafe.Pointer
	t       reflect.Type
	length  int
}

func stateOf(module any) state { return stateInto(module, nil) }

// stateInto also fills in a snapshot, unless that is nil.
func stateInto(module any, s *snapshot) state {
	h := hasher{seen: map[visit]int{}, snapshot: s}
	h.add(reflect.ValueOf(module))
	return h.state
}

func mix(hash *uint64, word uint64) {
	*hash = (*hash ^ word + 1) * 0x9e3779b97f4a7c15
	*hash ^= *hash >> 29
}

func (h *hasher) add(v reflect.Value) {
	if h.snapshot != nil {
		h.snapshot.add(v)
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool && v.Bool():
		mix(&h.rest, 1)
	case v.CanInt():
		mix(&h.rest, uint64(v.Int()))
	case v.CanUint():
		mix(&h.rest, v.Uint())
	case v.CanFloat():
		mix(&h.rest, math.Float64bits(v.Float()))
	case v.CanComplex():
		mix(&h.rest, math.Float64bits(real(v.Complex())))
		mix(&h.rest, math.Float64bits(imag(v.Complex())))
	case kind == reflect.String:
		mix(&h.rest, maphash.String(hashSeed, v.String()))
	case kind == reflect.Func:
		// Not the address of its code, which closures share, as do all interpreted functions.
		mix(&h.rest, uint64(*(*uintptr)(addressable(v).Addr().UnsafePointer())))
	case kind == reflect.Interface && !v.IsNil():
		mix(&h.rest, uint64(reflect.ValueOf(v.Elem().Type()).Pointer()))
		h.add(v.Elem())
	case kind == reflect.Struct:
		v = addressable(v)
		for _, i := range fieldsOf(v.Type()) {
			field := v.Field(i)
			if !field.CanSet() { // it is not exported
				field = reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
			}
			h.add(field)
		}
	case kind == reflect.Array:
		h.addElements(addressable(v))
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && !v.IsNil():
		h.follow(v)
	}
	mix(&h.rest, 0)
}

func (h *hasher) follow(v reflect.Value) {
	if v.Type() == reflect.TypeFor[*tensor.Tensor]() {
		mix(&h.tensors, inner((*tensor.Tensor)(v.UnsafePointer())).Serial())
		mix(&h.rest, 1) // which fields are not nil
		return
	}
	at := visit{address: v.UnsafePointer(), t: v.Type()}
	if v.Kind() == reflect.Slice {
		at.length = v.Len()
	}
	if earlier, ok := h.seen[at]; ok {
		mix(&h.rest, ^uint64(earlier)) // a field may switch from one of the module's layers to another
		return
	}
	h.seen[at], h.visits = len(h.visits), append(h.visits, at)
	switch v.Kind() {
	case reflect.Pointer:
		h.add(v.Elem())
	case reflect.Slice:
		h.addElements(v)
	default:
		h.addEntries(v)
	}
}

// addEntries hashes each as if it came first, and sums them, since a map has no order.
func (h *hasher) addEntries(m reflect.Value) {
	var sum state
	before, visits := h.state, len(h.visits)
	for key, value := range m.Seq2() {
		h.state = state{}
		h.add(key)
		h.add(value)
		sum.tensors, sum.rest = sum.tensors+h.tensors*(h.rest|1), sum.rest+h.rest
		for _, at := range h.visits[visits:] {
			delete(h.seen, at)
		}
		h.visits = h.visits[:visits]
	}
	h.state = before
	mix(&h.tensors, sum.tensors)
	mix(&h.rest, sum.rest)
}

func (h *hasher) addElements(v reflect.Value) {
	n := v.Len()
	mix(&h.rest, uint64(n))
	if n > 0 && v.Type().Elem().Kind() <= reflect.Complex128 {
		mix(&h.rest, maphash.Bytes(hashSeed, memoryOf(v.Index(0), n)))
		return
	}
	for i := range n {
		h.add(v.Index(i))
	}
}

// addressable returns v, or a copy of it if it has no address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	return copyOf(v)
}

func copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// memoryOf returns the bytes of n values in a row.
func memoryOf(first reflect.Value, n int) []byte {
	return unsafe.Slice((*byte)(first.Addr().UnsafePointer()), n*int(first.Type().Size()))
}

var hashedFields sync.Map // of each struct type

// fieldsOf leaves out what other goroutines may be changing: the insides of the
// standard library and of gox's own machinery, and whatever is tagged as no part of
// a model, but for a number or a type that is only for holding tensors and layers.
func fieldsOf(t reflect.Type) (fields []int) {
	if known, ok := hashedFields.Load(t); ok {
		return known.([]int)
	}
	own, _ := ownPackage(t)
	for i := 0; !isOpaque(t) && i < t.NumField(); i++ {
		field := t.Field(i)
		tensors, others := contentsOf(field.Type, map[reflect.Type]bool{})
		included := field.Tag.Get("nn") != "-" || tensors && !others || field.Type.Kind() <= reflect.Complex128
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

// ownPackage returns the path within gox of a type's package, if it is one of gox's.
func ownPackage(t reflect.Type) (path string, isOurs bool) {
	return strings.CutPrefix(t.PkgPath(), strings.TrimSuffix(reflect.TypeFor[tensor.Tensor]().PkgPath(), "tensor"))
}

// contentsOf reports whether a type holds tensors or layers, and whether it holds
// anything but those and numbers, such as a map or a lock.
func contentsOf(t reflect.Type, seen map[reflect.Type]bool) (tensors, others bool) {
	if own, isOurs := ownPackage(t); isOurs && (own == "tensor/nn" || own == "tensor/zoo") || t == reflect.TypeFor[*tensor.Tensor]() {
		return true, false
	}
	if seen[t] {
		return false, false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return contentsOf(t.Elem(), seen)
	case reflect.Struct:
		others = isOpaque(t)
		for i := 0; !others && i < t.NumField(); i++ {
			var held bool
			held, others = contentsOf(t.Field(i).Type, seen)
			tensors = tensors || held
		}
		return tensors, others
	}
	return false, t.Kind() > reflect.Complex128
}

func isOpaque(t reflect.Type) bool {
	root, _, _ := strings.Cut(t.PkgPath(), "/")
	own, isOurs := ownPackage(t)
	return slices.Contains(opaqueRoots, root) || isOurs && (own == "storage" || own == "tensor/optim" || strings.HasPrefix(own, "internal/"))
}

var opaqueRoots = []string{"bufio", "context", "database", "internal", "io", "log", "math", "net", "os", "reflect", "runtime", "sync", "testing", "time"}
