package symbol

import (
	"reflect"
	"strings"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/tensor"
)

// A snapshot has what a module's fields held. A Forward that stores a tensor
// stores one without elements when it is traced, so that has to be undone.
type snapshot struct {
	module  walk.Part
	fields  walk.Snapshot
	tensors map[*tensor.Tensor]bool

	mayHoldTensors walk.Filter
	holdsOthers    walk.Filter // than numbers, tensors and layers: a map or a lock, say
}

func snapshotOf(module any) *snapshot {
	s := &snapshot{
		module: walk.Variable(&module), tensors: map[*tensor.Tensor]bool{},
		mayHoldTensors: walk.Filter{Sought: mayBeTensorOrLayer, Opaque: walk.IsMachinery},
		holdsOthers:    walk.Filter{Sought: isOther, Opaque: isTensorOrLayer},
	}
	s.fields = walk.Take(s.module, func(p *walk.Part) (save, enter bool) {
		if save, enter = s.choose(p); save && p.Value.Type() == tensorType {
			s.tensors[p.Value.Interface().(*tensor.Tensor)] = true
		}
		return save, enter
	})
	return s
}

// undoStores puts every field back if the module has gained a tensor.
func (s *snapshot) undoStores() {
	if s.gained(s.module) {
		s.fields.Restore(s.gained)
	}
}

// gained reports whether Forward has stored a tensor in a part. Where another goroutine
// may store some too, the trace's are known by having been freed at its end.
func (s *snapshot) gained(part walk.Part) (found bool) {
	walk.Walk(part, func(p *walk.Part, _ bool) bool {
		save, enter := s.choose(p)
		if save && p.Value.Type() == tensorType && !p.Value.IsNil() {
			t := p.Value.Interface().(*tensor.Tensor)
			_, usable := inner(t).Info()
			found = found || !s.tensors[t] && (!p.Shared || !usable)
		}
		return enter && !found
	})
	return found
}

// choose leaves out what other goroutines may be changing: the insides of machinery,
// and any map that cannot hold a tensor.
func (s *snapshot) choose(p *walk.Part) (save, enter bool) {
	if field, ok := p.Field(); ok && !s.includes(p.In, field) {
		return false, false
	}
	switch t := p.Value.Type(); t.Kind() {
	case reflect.Struct:
		return false, !walk.IsMachinery(t)
	case reflect.Array, reflect.Slice, reflect.Map:
		return t.Kind() != reflect.Array, s.mayHoldTensors.Holds(t)
	default:
		return true, t != tensorType
	}
}

// includes leaves out this package's own state, and whatever is tagged as no part of
// a model, but for a number or a type that is only for holding tensors and layers.
func (s *snapshot) includes(in reflect.Type, field reflect.StructField) bool {
	if in.PkgPath() == libraryPath+"/symbol" {
		return field.Anonymous && in != reflect.TypeFor[Executor]()
	}
	t := field.Type
	return field.Tag.Get("nn") != "-" || t.Kind() <= reflect.Complex128 || s.mayHoldTensors.Holds(t) && !s.holdsOthers.Holds(t)
}

var (
	tensorType  = reflect.TypeFor[*tensor.Tensor]()
	libraryPath = tensorType.Elem().PkgPath()
)

func isTensorOrLayer(t reflect.Type) bool {
	own := strings.TrimPrefix(t.PkgPath(), libraryPath)
	return t == tensorType || own == "/nn" || own == "/zoo"
}

func mayBeTensorOrLayer(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || isTensorOrLayer(t)
}

func isOther(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return false
	case reflect.Struct:
		return walk.IsMachinery(t)
	}
	return t.Kind() > reflect.Complex128 && !isTensorOrLayer(t)
}
