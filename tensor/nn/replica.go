package nn

import (
	"bytes"
	"reflect"
	"strings"
	"unsafe"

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
	parts   []copied
}

// A replica is a copy of a model, for one call.
type replica struct {
	module Module
	parts  []copied
}

// A copied is a pointer, slice or map that a replica has to itself, and a shallow
// copy of what that held at first.
type copied struct{ own, first reflect.Value }

func replicate(model Module, device *storage.Device, m member, made *scratch.List) replica {
	r := replicator{device, m, made, map[reference]reflect.Value{}, relevance{}, nil}
	module := model
	r.separate(reflect.ValueOf(&module).Elem(), reflect.ValueOf(&model).Elem())
	return replica{module, r.parts}
}

// separate makes v, a shallow copy of original, a deep one. Both are addressable.
func (r *replicator) separate(v, original reflect.Value) {
	r.member.hasFuncs = r.member.hasFuncs || v.Kind() == reflect.Func
	// Any map is copied, since replicas that wrote to one at once would end the process.
	if v.Kind() != reflect.Map && !r.matters.of(v.Type(), state|interfaces) {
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
		return r.copies[key]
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
	r.parts = append(r.parts, copied{r.copies[key], shallowCopy(r.copies[key])})
	return r.copies[key]
}

func shallowCopy(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer:
		return addressable(v.Elem()).Addr()
	case reflect.Slice:
		return reflect.AppendSlice(reflect.Zero(v.Type()), v)
	}
	entries := reflect.MakeMapWithSize(v.Type(), v.Len())
	for key, value := range v.Seq2() {
		entries.SetMapIndex(key, value)
	}
	return entries
}

// refuseStores fails if the replica has changed its fields. Keeping what it stored
// would be a guess: two that each add their rows to a count agree, and are both wrong.
func (r replica) refuseStores() {
	for _, p := range r.parts {
		if what := p.change(); what != "" {
			fail("DataParallel", tensor.ErrValue, "a replica changed %s, which the model would not see; use a local variable, keep running statistics "+
				`in a BatchNorm layer, or share a value that has a lock through a pointer field tagged nn:"-"`, what)
		}
	}
}

// change says what has changed, if anything.
func (c copied) change() string {
	what := ""
	switch t := c.own.Type(); t.Kind() {
	case reflect.Pointer:
		return difference(c.own.Elem(), c.first.Elem(), "what a "+t.String()+" points to")
	case reflect.Slice:
		for i := 0; i < c.own.Len() && what == ""; i++ {
			what = difference(c.own.Index(i), c.first.Index(i), "an element of a "+t.String())
		}
	default:
		entry := "an entry of a " + t.String()
		for key, value := range c.own.Seq2() {
			first := c.first.MapIndex(key)
			if !first.IsValid() || difference(addressable(value), addressable(first), entry) != "" {
				return entry
			}
		}
		if c.own.Len() != c.first.Len() {
			return entry
		}
	}
	return what
}

// difference compares two addressable values without following their pointers. It
// returns the field that differs, or what if there is no field to name, or nothing.
func difference(a, b reflect.Value, what string) string {
	t := a.Type()
	bytesOf := func(v reflect.Value) []byte { return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), t.Size()) }
	if bytes.Equal(bytesOf(a), bytesOf(b)) || t.Kind() == reflect.String && a.Equal(b) {
		return ""
	}
	if t.Kind() != reflect.Struct || isOpaque(t) {
		return what
	}
	for i := range t.NumField() {
		if f := t.Field(i); f.IsExported() || !strings.HasPrefix(t.PkgPath(), libraryPath+"symbol") { // its own are caches
			if found := difference(a.Field(i), b.Field(i), "the field "+f.Name+" of a "+t.String()); found != "" {
				return found
			}
		}
	}
	return ""
}
