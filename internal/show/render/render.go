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

	"github.com/gox-notebook/gox/internal/base/walk"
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
	p.value(walk.Part{Value: reflect.ValueOf(value)}, 0)
	text := p.String()
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes], "") + " … (cut short)"
	}
	return text
}

// Clip shortens text to fit a table's column.
func Clip(text string) string {
	if start := fmt.Sprintf("%.60s", text); start != text {
		return start + "…"
	}
	return text
}

type printer struct{ strings.Builder }

func (p *printer) value(part walk.Part, depth int) {
	v := part.Value
	switch kind := v.Kind(); {
	case !v.IsValid():
		p.WriteString("<nil>")
	case depth > maxDepth || p.Len() > maxBytes:
		p.WriteString("…")
	case kind == reflect.Interface:
		part.Value = v.Elem()
		p.value(part, depth)
	case formatsItself(v):
		fmt.Fprint(p, v.Interface())
	case (kind == reflect.Pointer || kind == reflect.Func) && v.IsNil():
		p.WriteString("<nil>")
	case kind == reflect.Pointer && depth == 0 && isComposite(v.Elem().Kind()) && v.Elem().Kind() != reflect.Interface:
		p.list("&", "", part, depth)
	case kind == reflect.Pointer:
		fmt.Fprintf(p, "%#x", v.Pointer())
	case kind == reflect.Struct:
		p.list("{", "}", part, depth)
	case kind == reflect.Slice || kind == reflect.Array:
		p.list("[", "]", part, depth)
	case kind == reflect.Map:
		p.list("map[", "]", part, depth)
	case kind == reflect.String:
		p.WriteString(v.String()[:min(v.Len(), maxBytes+1)])
	case kind == reflect.Func:
		p.WriteString(v.Type().String()) // an interpreted function's address says nothing
	default:
		fmt.Fprint(p, v)
	}
}

func (p *printer) list(open, end string, whole walk.Part, depth int) {
	p.WriteString(open)
	for part := range whole.Parts(compareKeys) {
		if part.Index == maxElements {
			fmt.Fprintf(p, " … %d more", whole.Len()-maxElements)
			break
		} else if part.Index > 0 {
			p.WriteString(" ")
		}
		if part.Key.IsValid() {
			p.value(walk.Part{Value: part.Key}, depth+1)
			p.WriteString(":")
		}
		p.value(part, depth+1)
	}
	p.WriteString(end)
}

// ContainsItself reports whether fmt would follow a value without end.
func ContainsItself(value any) bool {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && !formatsItself(v) {
		v = v.Elem() // fmt follows only the outermost pointer
	}
	return deeperThan(v, 100_000)
}

func deeperThan(v reflect.Value, limit int) bool {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !isComposite(v.Kind()) || v.Kind() != reflect.Struct && !isComposite(v.Type().Elem().Kind()) || formatsItself(v) {
		return false
	}
	for part := range (walk.Part{Value: v}).Parts(nil) {
		if limit == 0 || deeperThan(part.Value, limit-1) {
			return true
		}
	}
	return false
}

func isComposite(kind reflect.Kind) bool {
	return kind == reflect.Struct || kind == reflect.Map || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Interface
}

func formatsItself(v reflect.Value) bool {
	t := v.Type()
	return v.CanInterface() && (t.Implements(reflect.TypeFor[error]()) || t.Implements(reflect.TypeFor[fmt.Stringer]()) ||
		t.Implements(reflect.TypeFor[fmt.Formatter]()))
}

func compareKeys(a, b reflect.Value) int {
	if a.CanInt() || a.CanUint() || a.CanFloat() || a.Kind() == reflect.String {
		return walk.Compare(a, b)
	}
	var x, y printer
	x.value(walk.Part{Value: a}, 1)
	y.value(walk.Part{Value: b}, 1)
	return cmp.Compare(x.String(), y.String())
}
