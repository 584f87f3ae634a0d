package nn

import (
	"reflect"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// A replicator copies a model's structure, and its tensors to a device, by ops
// that Grad follows. What a walk would not enter stays shared.
type replicator struct {
	device  *storage.Device
	member  member // as of the last layer copied
	made    *scratch.List
	copies  map[reference]reflect.Value
	matters relevance
}

func replicate(model Module, device *storage.Device, m member, made *scratch.List) Module {
	r := replicator{device, m, made, map[reference]reflect.Value{}, relevance{}}
	replica := model
	r.separate(reflect.ValueOf(&replica).Elem(), reflect.ValueOf(&model).Elem())
	return replica
}

// separate makes v, a shallow copy of original, a deep one. Both are addressable.
func (r *replicator) separate(v, original reflect.Value) {
	// Any map is copied, since replicas that wrote to one at once would end the process.
	if v.Kind() != reflect.Map && !r.matters.of(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if !v.IsNil() {
			v.Set(r.follow(original))
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(r.copyOf(v.Elem()))
		}
	case reflect.Array:
		for i := range v.Len() {
			r.separate(v.Index(i), original.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if _, _, included := fieldName("DataParallel", v.Type().Field(i)); included {
				r.separate(fieldOf(v, i), fieldOf(original, i))
			}
		}
		switch layer := v.Addr().Interface().(type) {
		case *BatchNorm:
			layer.member = r.enrol(original.Addr().Interface().(*BatchNorm))
		case *Dropout:
			layer.member = r.enrol(nil)
		}
	}
}

func (r *replicator) enrol(original *BatchNorm) *member {
	r.member.layer++
	m := r.member
	m.original = original
	return &m
}

func (r *replicator) copyOf(v reflect.Value) reflect.Value {
	copied := addressable(v)
	r.separate(copied, addressable(v))
	return copied
}

// follow returns the copy of a pointer, slice or map, which it makes only once.
func (r *replicator) follow(v reflect.Value) reflect.Value {
	key := referenceOf(v)
	if copied, ok := r.copies[key]; ok {
		return copied
	}
	switch t := v.Type(); {
	case t == tensorType:
		r.copies[key] = reflect.ValueOf(r.made.Add(v.Interface().(*tensor.Tensor).To(r.device)))
	case t.Kind() == reflect.Pointer:
		r.copies[key] = reflect.New(t.Elem())
		r.copies[key].Elem().Set(v.Elem())
		r.separate(r.copies[key].Elem(), v.Elem())
	case t.Kind() == reflect.Slice:
		r.copies[key] = reflect.MakeSlice(t, v.Len(), v.Len())
		for i := range reflect.Copy(r.copies[key], v) {
			r.separate(r.copies[key].Index(i), v.Index(i))
		}
	default:
		r.copies[key] = reflect.MakeMapWithSize(t, v.Len())
		for _, entry := range sortedEntries(v) {
			r.copies[key].SetMapIndex(entry[0], r.copyOf(entry[1]))
		}
	}
	return r.copies[key]
}
