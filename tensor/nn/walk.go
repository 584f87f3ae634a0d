package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/tensor"
)

var tensorType = reflect.TypeFor[*tensor.Tensor]()

// A part is a value within a model.
type part struct {
	walk.Part
	name   string
	slot   any  // a pointer to the interface that holds it, if one does
	depth  int  // how many names make up its own
	buffer bool // it is saved but not trained

	place    unsafe.Pointer // of the value, or else of what it was copied out of
	captured bool           // only a func leads to it
	loose    bool           // it is captured and in no layer, so it may be data
}

func (p part) child(name string, inner walk.Part) part {
	p.Part, p.slot = inner, nil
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

	seen, seenLoose map[walk.Ref]int
	within          map[walk.Ref]bool
	matters         relevance
	funcs           []part     // yet to be opened
	excluded        []walk.Ref // by the tag nn:"-"
}

func walkModel(op string, model any, visits int, visit func(part)) {
	if model == nil {
		fail(op, tensor.ErrValue, "the model is nil")
	}
	w := newWalker(op, visits, visit)
	w.walk(rootOf(model))
	w.openFuncs()
}

func rootOf(model any) part { return part{Part: walk.Variable(&model)} }

func newWalker(op string, visits int, visit func(part)) *walker {
	return &walker{op, visit, visits, map[walk.Ref]int{}, map[walk.Ref]int{}, map[walk.Ref]bool{}, relevance{}, nil, nil}
}

func (w *walker) walk(p part) {
	v := p.Value
	if p.loose = p.loose && !isLayer(v.Type()); !w.mayMatter(p, v.Type()) {
		return
	}
	if !p.Copied {
		p.place = v.Addr().UnsafePointer()
	}
	switch r, isRef := walk.RefOf(v); {
	case isRef && v.IsNil():
		return
	case v.Type() == tensorType:
		w.visit(p)
		return
	case v.Type() == tensorType.Elem():
		fail(w.op, tensor.ErrValue, "%s is a tensor.Tensor, want a *tensor.Tensor", p.name)
	case isRef:
		seen := w.seen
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
	if v.Kind() == reflect.Interface {
		p.slot = v.Addr().Interface()
	} else if v.Kind() != reflect.Pointer && !p.loose {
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
	v := p.Value
	switch v.Kind() {
	case reflect.Struct:
		if w.walkStack(p) {
			return
		}
	case reflect.Slice, reflect.Array:
		if !w.mayMatter(p, v.Type().Elem()) {
			return
		}
	case reflect.Map:
		if p.loose || !w.matters.of(v.Type(), state|interfaces) {
			if p.Shared = true; !w.leadsToLayer(v) {
				return
			}
		}
	case reflect.Interface:
		// A plain number or string is left unread, since another goroutine may have just stored it.
		if held := v.Elem(); !held.IsValid() || held.NumMethod() == 0 && (held.Kind() <= reflect.Complex128 || held.Kind() == reflect.String) {
			return
		}
	case reflect.Func:
		if !v.IsNil() {
			w.funcs = append(w.funcs, p)
		}
	}
	for inner := range p.Parts(compareKeys) {
		switch v.Kind() {
		case reflect.Struct:
			if name, buffer, ok := fieldName(w.op, v.Type().Field(inner.Index)); ok {
				child := p.child(name, inner)
				child.buffer = child.buffer || buffer
				w.walk(child)
			} else {
				w.exclude(inner.Value)
			}
		case reflect.Slice, reflect.Array:
			w.walk(p.child(strconv.Itoa(inner.Index), inner))
		case reflect.Map:
			w.walk(p.child(fmt.Sprint(inner.Key), inner))
		default:
			p.Part = inner
			w.walk(p)
		}
	}
}

func compareKeys(a, b reflect.Value) int {
	if a.CanInt() || a.CanUint() {
		return walk.Compare(a, b)
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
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
