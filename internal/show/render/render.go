// Package render turns a value into a MIME bundle. Tensors and graphs are drawn,
// and other values may render themselves.
//
// Invariant: the text of any other value is what fmt's %v gives, cut short where
// that would be long, and finite even for a value that contains itself.
package render

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/graph"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/diagram"
	"github.com/gox-notebook/gox/tensor"
)

const (
	maxElements = 200 // of one slice, array or map
	maxDepth    = 12
	maxBytes    = 64 << 10
)

// Value renders one value.
func Value(value any) output.Data {
	switch value := value.(type) {
	case output.Data:
		return value
	case *tensor.Tensor:
		return tensorBundle(value)
	}
	if outline, ok := graph.OutlineOf(value); ok {
		return diagram.Bundle(outline)
	}
	if RendersItself(value) {
		return selfRendered(value)
	}
	return output.Text(Text(value))
}

// Results renders what an expression gave, and reports whether that is anything
// to show. A nil error at the end is not.
func Results(values []any) (output.Data, bool) {
	if n := len(values); n > 0 && values[n-1] == nil {
		values = values[:n-1]
	}
	switch len(values) {
	case 0:
		return output.Data{}, false
	case 1:
		return Value(values[0]), true
	}
	if present := slices.DeleteFunc(slices.Clone(values), isNil); len(present) == 1 && RendersItself(present[0]) {
		return Value(present[0]), true
	}
	texts, separator := make([]string, len(values)), " "
	for i, value := range values {
		if texts[i] = Text(value); strings.Contains(texts[i], "\n") {
			separator = "\n"
		}
	}
	return output.Text(strings.Join(texts, separator)), true
}

// Text returns a value's text form.
func Text(value any) string {
	var p printer
	p.value(reflect.ValueOf(value), 0)
	text := p.String()
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes], "") + " … (cut short)"
	}
	return text
}

// Clip shortens text to fit a table's column.
func Clip(text string) string {
	const width = 60
	count := 0
	for i := range text {
		if count++; count > width {
			return text[:i] + "…"
		}
	}
	return text
}

type printer struct{ strings.Builder }

func (p *printer) value(v reflect.Value, depth int) {
	if !v.IsValid() {
		p.WriteString("<nil>")
		return
	}
	if depth > maxDepth || p.Len() > maxBytes {
		p.WriteString("…")
		return
	}
	if v.Kind() != reflect.Interface && v.CanInterface() && formatsItself(v.Type()) {
		fmt.Fprint(p, v.Interface())
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		p.value(v.Elem(), depth)
	case reflect.Pointer:
		p.pointer(v, depth)
	case reflect.Struct:
		p.list("{", "}", v.NumField(), func(i int) { p.value(v.Field(i), depth+1) })
	case reflect.Slice, reflect.Array:
		p.list("[", "]", v.Len(), func(i int) { p.value(v.Index(i), depth+1) })
	case reflect.Map:
		var entries [][2]reflect.Value
		for key, value := range v.Seq2() {
			entries = append(entries, [2]reflect.Value{key, value})
		}
		slices.SortFunc(entries, func(a, b [2]reflect.Value) int { return compareKeys(a[0], b[0]) })
		p.list("map[", "]", len(entries), func(i int) {
			p.value(entries[i][0], depth+1)
			p.WriteString(":")
			p.value(entries[i][1], depth+1)
		})
	case reflect.String:
		p.WriteString(v.String()[:min(v.Len(), maxBytes+1)])
	case reflect.Func:
		if v.IsNil() {
			p.WriteString("<nil>")
		} else {
			p.WriteString(v.Type().String()) // an interpreted function's address says nothing
		}
	default:
		fmt.Fprint(p, v)
	}
}

func (p *printer) pointer(v reflect.Value, depth int) {
	composite := []reflect.Kind{reflect.Struct, reflect.Slice, reflect.Array, reflect.Map}
	switch {
	case v.IsNil():
		p.WriteString("<nil>")
	case depth == 0 && slices.Contains(composite, v.Elem().Kind()):
		p.WriteString("&")
		p.value(v.Elem(), depth+1)
	default:
		fmt.Fprintf(p, "%#x", v.Pointer())
	}
}

func (p *printer) list(open, end string, n int, element func(i int)) {
	p.WriteString(open)
	for i := range min(n, maxElements) {
		if i > 0 {
			p.WriteString(" ")
		}
		element(i)
	}
	if n > maxElements {
		fmt.Fprintf(p, " … %d more", n-maxElements)
	}
	p.WriteString(end)
}

func formatsItself(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[error]()) || t.Implements(reflect.TypeFor[fmt.Stringer]()) ||
		t.Implements(reflect.TypeFor[fmt.Formatter]())
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	}
	var x, y printer
	x.value(a, 1)
	y.value(b, 1)
	return cmp.Compare(x.String(), y.String())
}
