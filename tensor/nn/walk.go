package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unsafe"

	values "github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/tensor"
)

var tensorType = reflect.TypeFor[*tensor.Tensor]()

// A part is a value within a model.
type part struct {
	name   string
	value  reflect.Value // addressable
	slot   any           // a pointer to the interface that holds it, if one does
	depth  int           // how many names make up its own
	buffer bool          // it is saved but not trained
	copied bool          // value is a copy, out of a map or an interface

	place    unsafe.Pointer // of the value, or else of what it was copied out of
	captured bool           // only a func leads to it
	loose    bool           // it is captured and in no layer, so it may be data
	guarded  bool           // it is in a struct with a lock, so another goroutine may change it
}

func (p part) child(name string, value reflect.Value) part {
	p.value, p.slot = value, nil
	if name != "" {
		p.name, p.depth = strings.TrimPrefix(p.name+"."+name, "."), p.depth+1
	}
	return p
}

// maxAliases bounds how many names one shared module is given, and so the time that
// a walk can take.
const maxAliases = 256

// A walker visits the parts of a model in the order of their declaration: every
// non-nil tensor, and whatever may be a module or hold one. The layers that only
// funcs lead to come last, so that they move no other parameter.
type walker struct {
	op     string
	visit  func(part)
	visits int // to each thing that is shared

	seen      map[reference]int
	seenLoose map[reference]int
	within    map[reference]bool
	matters   relevance
	funcs     []part      // yet to be opened
	excluded  []reference // by the tag nn:"-"
}

// A reference identifies a pointer, a map or a slice.
type reference struct {
	address unsafe.Pointer
	length  int
	t       reflect.Type
}

func referenceOf(v reflect.Value) reference {
	r := reference{address: v.UnsafePointer(), t: v.Type()}
	if v.Kind() == reflect.Slice {
		r.length = v.Len()
	}
	return r
}

func walk(op string, model any, visits int, visit func(part)) {
	if model == nil {
		fail(op, tensor.ErrValue, "the model is nil")
	}
	w := newWalker(op, visits, visit)
	w.walk(part{value: reflect.ValueOf(&model).Elem()})
	w.openFuncs()
}

func newWalker(op string, visits int, visit func(part)) *walker {
	return &walker{op, visit, visits, map[reference]int{}, map[reference]int{}, map[reference]bool{}, relevance{}, nil, nil}
}

func (w *walker) walk(p part) {
	v := p.value
	if p.loose = p.loose && !isLayer(v.Type()); !w.mayMatter(p, v.Type()) {
		return
	}
	if !p.copied {
		p.place = v.Addr().UnsafePointer()
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice:
		if v.IsNil() {
			return
		}
		if v.Type() == tensorType {
			w.visit(p)
			return
		}
		r, seen := referenceOf(v), w.seen
		if p.loose && seen[r] == 0 {
			seen = w.seenLoose
		}
		if isEmpty := v.Kind() == reflect.Pointer && v.Type().Elem().Size() == 0; !isEmpty && (w.within[r] || seen[r] >= w.visits) {
			return
		}
		seen[r]++
		w.within[r] = true
		defer delete(w.within, r)
	}
	switch v.Kind() {
	case reflect.Interface:
		if !v.IsNil() {
			p.value, p.slot, p.copied = addressable(v.Elem()), v.Addr().Interface(), true
			w.walk(p)
		}
		return
	case reflect.Pointer:
		p.value, p.copied = v.Elem(), false
		w.walk(p)
		return
	}
	if v.Type() == tensorType.Elem() {
		fail(w.op, tensor.ErrValue, "%s is a tensor.Tensor, want a *tensor.Tensor", p.name)
	}
	if !p.loose {
		w.visit(p)
	}
	w.children(p)
}

func (w *walker) mayMatter(p part, t reflect.Type) bool {
	if p.loose {
		return w.matters.of(t, layers|interfaces|funcs)
	}
	return w.matters.of(t, state|interfaces|funcs)
}

func (w *walker) children(p part) {
	switch v := p.value; v.Kind() {
	case reflect.Struct:
		p.guarded = p.guarded || hasLock(v.Type())
		for i := range v.NumField() {
			if name, buffer, ok := fieldName(w.op, v.Type().Field(i)); ok {
				child := p.child(name, fieldOf(v, i))
				child.buffer = child.buffer || buffer
				w.walk(child)
			} else {
				w.exclude(fieldOf(v, i))
			}
		}
	case reflect.Slice, reflect.Array:
		p.copied = p.copied && v.Kind() == reflect.Array
		for i := 0; w.mayMatter(p, v.Type().Elem()) && i < v.Len(); i++ {
			w.walk(p.child(strconv.Itoa(i), v.Index(i)))
		}
	case reflect.Map:
		holdsState := !p.loose && w.matters.of(v.Type(), state|interfaces)
		if !holdsState && !w.leadsToLayer(v) {
			return
		}
		if p.captured || p.guarded || !holdsState {
			v = values.CopyMap(v) // which is too slow for every map
		}
		p.copied = true
		for _, entry := range sortedEntries(v) {
			w.walk(p.child(fmt.Sprint(entry[0]), addressable(entry[1])))
		}
	case reflect.Func:
		if !v.IsNil() {
			w.funcs = append(w.funcs, p)
		}
	}
}

func hasLock(t reflect.Type) bool {
	for i := range t.NumField() {
		switch t.Field(i).Type {
		case reflect.TypeFor[sync.Mutex](), reflect.TypeFor[*sync.Mutex](), reflect.TypeFor[sync.RWMutex](), reflect.TypeFor[*sync.RWMutex]():
			return true
		}
	}
	return false
}

// sortedEntries returns a map's keys, each with its value.
func sortedEntries(v reflect.Value) (entries [][2]reflect.Value) {
	for key, value := range v.Seq2() {
		entries = append(entries, [2]reflect.Value{key, value})
	}
	slices.SortFunc(entries, func(a, b [2]reflect.Value) int { return compareKeys(a[0], b[0]) })
	return entries
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

func addressable(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}

// fieldOf returns a field of an addressable struct, usable even if it is unexported.
func fieldOf(v reflect.Value, i int) reflect.Value {
	field := v.Field(i)
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// fieldName reads a field's tag. An embedded field has no name unless given one.
func fieldName(op string, f reflect.StructField) (name string, buffer, included bool) {
	tag := f.Tag.Get("nn")
	name, option, _ := strings.Cut(tag, ",")
	if option != "" && option != "buffer" {
		fail(op, tensor.ErrValue, `the field %s has the tag nn:%q, want nn:"name", nn:",buffer", nn:"name,buffer" or nn:"-"`, f.Name, tag)
	}
	if name == "" && (!f.Anonymous || f.Type == tensorType) {
		name = snakeCase(f.Name)
	}
	return name, option == "buffer", tag != "-" && f.Name != "_"
}

// snakeCase gives "bn1" for BN1, and "qkv_proj" for QKVProj.
func snakeCase(name string) string {
	var b strings.Builder
	letters := []rune(name)
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' &&
			(unicode.IsLower(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

func isTrainingFlag(f reflect.StructField) bool {
	return f.Type.Kind() == reflect.Bool && (f.Name == "Training" || f.Name == "training") && f.Tag.Get("nn") != "-"
}
