package symbol

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/tensor"
)

// A snapshot has what a module's fields held. A Forward that stores a tensor
// stores one without elements when it is traced, so that has to be undone.
type snapshot struct {
	module  any
	seen    map[visit]bool
	tensors map[unsafe.Pointer]bool
	undo    []func() // nil if only the tensors are wanted
}

type visit struct {
	address unsafe.Pointer
	t       reflect.Type
	length  int
}

func snapshotOf(module any) *snapshot { return take(module, []func(){}) }

func take(module any, undo []func()) *snapshot {
	s := &snapshot{module, map[visit]bool{}, map[unsafe.Pointer]bool{}, undo}
	s.add(reflect.ValueOf(module))
	return s
}

// undoStores puts every field back if the module has gained a tensor. It writes only
// what has changed, since other goroutines may be reading the rest.
func (s *snapshot) undoStores() {
	for t := range take(s.module, nil).tensors {
		if !s.tensors[t] {
			for _, undo := range s.undo {
				undo()
			}
			return
		}
	}
}

func (s *snapshot) add(v reflect.Value) {
	kind := v.Kind()
	if s.undo != nil && v.CanSet() && kind != reflect.Struct && kind != reflect.Array {
		old := copyOf(v)
		s.undo = append(s.undo, func() {
			if !bytes.Equal(memoryOf(v), memoryOf(old)) {
				v.Set(old)
			}
		})
	}
	switch kind {
	case reflect.Interface:
		s.add(v.Elem())
	case reflect.Struct:
		if !v.CanAddr() {
			v = copyOf(v)
		}
		for _, i := range fieldsOf(v.Type()) {
			field := v.Field(i)
			s.add(reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()) // exported or not
		}
	case reflect.Array:
		s.addElements(v)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		s.follow(v)
	}
}

func (s *snapshot) follow(v reflect.Value) {
	at := visit{address: v.UnsafePointer(), t: v.Type()}
	if v.Kind() == reflect.Slice {
		at.length = v.Len()
	}
	switch {
	case v.IsNil() || s.seen[at]:
	case at.t == reflect.TypeFor[*tensor.Tensor]():
		s.tensors[at.address] = true
	case v.Kind() == reflect.Pointer:
		s.seen[at] = true
		s.add(v.Elem())
	case v.Kind() == reflect.Slice:
		s.seen[at] = true
		s.addElements(v)
	case mayHoldTensors(at.t): // another goroutine may be writing to any other map
		s.seen[at] = true
		s.addEntries(copyOf(v))
	}
}

func (s *snapshot) addElements(v reflect.Value) {
	for i := 0; i < v.Len() && mayHoldTensors(v.Type()); i++ {
		s.add(v.Index(i))
	}
}

func (s *snapshot) addEntries(m reflect.Value) {
	var entries [][2]reflect.Value
	for key, value := range m.Seq2() {
		entries = append(entries, [2]reflect.Value{key, value})
		s.add(value)
	}
	changed := func(entry [2]reflect.Value) bool {
		now := m.MapIndex(entry[0])
		return !now.IsValid() || !bytes.Equal(memoryOf(copyOf(now)), memoryOf(copyOf(entry[1])))
	}
	if s.undo != nil {
		s.undo = append(s.undo, func() {
			if m.Len() != len(entries) || slices.ContainsFunc(entries, changed) {
				m.Clear()
				for _, entry := range entries {
					m.SetMapIndex(entry[0], entry[1])
				}
			}
		})
	}
}

func copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

func memoryOf(v reflect.Value) []byte {
	return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size())
}

var knownFields, knownContents sync.Map // of each type

// fieldsOf leaves out what other goroutines may be changing: the insides of the
// standard library and of gox's own machinery, and whatever is tagged as no part of
// a model, but for a number or a type that is only for holding tensors and layers.
func fieldsOf(t reflect.Type) (fields []int) {
	if known, ok := knownFields.Load(t); ok {
		return known.([]int)
	}
	own := ownPackage(t)
	for i := 0; !isOpaque(t) && i < t.NumField(); i++ {
		field := t.Field(i)
		has := contentsOf(field.Type)
		included := field.Tag.Get("nn") != "-" || has.tensors && !has.others || field.Type.Kind() <= reflect.Complex128
		if own == "tensor/symbol" {
			included = field.Anonymous && t != reflect.TypeFor[Executor]()
		}
		if included {
			fields = append(fields, i)
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// contents says what a type can hold, beside numbers.
type contents struct {
	tensors    bool // or layers
	others     bool // such as a map or a lock
	interfaces bool
}

func mayHoldTensors(t reflect.Type) bool {
	has := contentsOf(t)
	return has.tensors || has.interfaces
}

func contentsOf(t reflect.Type) contents {
	if known, ok := knownContents.Load(t); ok {
		return known.(contents)
	}
	var has contents
	has.add(t, map[reflect.Type]bool{})
	knownContents.Store(t, has)
	return has
}

func (has *contents) add(t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] {
		return
	}
	seen[t] = true
	switch own := ownPackage(t); {
	case own == "tensor/nn" || own == "tensor/zoo" || t == reflect.TypeFor[*tensor.Tensor]():
		has.tensors = true
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Slice, t.Kind() == reflect.Array, t.Kind() == reflect.Map:
		has.others = has.others || t.Kind() == reflect.Map
		has.add(t.Elem(), seen)
	case t.Kind() == reflect.Struct && !isOpaque(t):
		for field := range t.Fields() {
			has.add(field.Type, seen)
		}
	case t.Kind() > reflect.Complex128:
		has.others, has.interfaces = true, has.interfaces || t.Kind() == reflect.Interface
	}
}

// ownPackage returns the path within gox of a type's package, or "" if it is not one of gox's.
func ownPackage(t reflect.Type) string {
	if path, ok := strings.CutPrefix(t.PkgPath(), strings.TrimSuffix(reflect.TypeFor[tensor.Tensor]().PkgPath(), "tensor")); ok {
		return path
	}
	return ""
}

func isOpaque(t reflect.Type) bool {
	root, _, _ := strings.Cut(t.PkgPath(), "/")
	own := ownPackage(t)
	return slices.Contains(opaqueRoots, root) || own == "storage" || own == "tensor/optim" || strings.HasPrefix(own, "internal/")
}

var opaqueRoots = []string{"bufio", "context", "database", "internal", "io", "log", "math", "net", "os", "reflect", "runtime", "sync", "testing", "time"}
