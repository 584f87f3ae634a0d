package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	"github.com/gox-notebook/gox/tensor"
)

var (
	tensorType = reflect.TypeFor[*tensor.Tensor]()
	moduleType = reflect.TypeFor[Module]()
)

// A part is a value within a model.
type part struct {
	name   string
	value  reflect.Value // addressable
	slot   any           // a pointer to the interface that holds it, if one does
	depth  int           // how many names make up its own
	buffer bool          // it is saved but not trained
	copied bool          // value is a copy, out of a map or an interface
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
// non-nil tensor, and whatever may be a module or hold one.
type walker struct {
	op     string
	visit  func(part)
	visits int // to each thing that is shared

	seen    map[reference]int
	within  map[reference]bool
	matters relevance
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
	w := walker{op, visit, visits, map[reference]int{}, map[reference]bool{}, relevance{}}
	w.walk(part{value: reflect.ValueOf(&model).Elem()})
}

func (w *walker) walk(p part) {
	v := p.value
	if !w.matters.of(v.Type()) {
		return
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
		r := referenceOf(v)
		if isEmpty := v.Kind() == reflect.Pointer && v.Type().Elem().Size() == 0; !isEmpty && (w.within[r] || w.seen[r] >= w.visits) {
			return
		}
		w.seen[r]++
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
	w.visit(p)
	w.children(p)
}

func (w *walker) children(p part) {
	switch v := p.value; v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if name, buffer, ok := fieldName(w.op, v.Type().Field(i)); ok {
				child := p.child(name, fieldOf(v, i))
				child.buffer = child.buffer || buffer
				w.walk(child)
			}
		}
	case reflect.Slice, reflect.Array:
		p.copied = p.copied && v.Kind() == reflect.Array
		for i := 0; w.matters.of(v.Type().Elem()) && i < v.Len(); i++ {
			w.walk(p.child(strconv.Itoa(i), v.Index(i)))
		}
	case reflect.Map:
		p.copied = true
		for _, entry := range sortedEntries(v) {
			w.walk(p.child(fmt.Sprint(entry[0]), addressable(entry[1])))
		}
	}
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

// relevance remembers which types can hold a tensor, a module or a training flag.
type relevance map[reflect.Type]bool

func (r relevance) of(t reflect.Type) bool {
	matters, known := r[t]
	if !known {
		matters = searchType(t, map[reflect.Type]bool{})
		r[t] = matters
	}
	return matters
}

func searchType(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t == tensorType.Elem() || t.Kind() == reflect.Interface {
		return true
	}
	if seen[t] || isOpaque(t) {
		return false
	}
	if seen[t] = true; isModule(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return searchType(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if isTrainingFlag(f) || f.Tag.Get("nn") != "-" && searchType(f.Type, seen) {
				return true
			}
		}
	}
	return false
}

func isModule(t reflect.Type) bool {
	return t.Implements(moduleType) || t.Kind() == reflect.Struct && reflect.PointerTo(t).Implements(moduleType)
}

// opaquePackages have types that a model may refer to, but that are no part of it.
// Other goroutines may be changing their insides.
var opaquePackages = []string{
	"bufio", "context", "database", "internal", "io", "log", "math", "net", "os", "reflect", "runtime", "sync", "testing", "time",
	libraryPath + "optim", strings.TrimSuffix(libraryPath, "tensor/") + "storage", strings.TrimSuffix(libraryPath, "tensor/") + "internal",
}

func isOpaque(t reflect.Type) bool {
	return t == reflect.TypeFor[member]() || slices.ContainsFunc(opaquePackages, func(path string) bool {
		rest, ok := strings.CutPrefix(t.PkgPath(), path)
		return ok && (rest == "" || rest[0] == '/')
	})
}
