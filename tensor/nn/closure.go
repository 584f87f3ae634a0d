package nn

import (
	"math"
	"reflect"
	"runtime"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/tensor"
)

// openFuncs walks what the funcs met so far have captured, and so on. Only layers
// count there: a bare tensor may be a mask, or the data.
func (w *walker) openFuncs() {
	if len(w.funcs) > 0 && !walk.CompiledClosuresOpen() {
		fail(w.op, tensor.ErrValue, `this build, for %s on %s, cannot tell which layers the func at %q captures; keep the layers in fields, and the func in one tagged nn:"-"`,
			runtime.Version(), runtime.GOARCH, w.funcs[0].name)
	}
	w.visits = 1 // so a layer that the fields list gains no name
	opened := map[unsafe.Pointer]bool{}
	for i := 0; i < len(w.funcs); i++ {
		for _, r := range w.excluded {
			w.seen[r]++
		}
		w.excluded = nil
		p := w.funcs[i]
		if opened[closureOf(p)] {
			continue
		}
		opened[closureOf(p)] = true
		p.captured, p.loose = true, true
		names, captures := walk.Uses(walk.FuncOf(p.Value))
		for k, name := range names {
			capture := p.child(name, walk.Variable(&captures[k]))
			if capture.Copied, capture.Shared = true, true; !w.owns(capture, p) {
				w.walk(capture)
			}
		}
	}
}

// closureOf identifies a func value. Package reflect gives only its code.
func closureOf(f part) unsafe.Pointer { return *(*unsafe.Pointer)(f.Value.Addr().UnsafePointer()) }

// owns reports whether the fields of something that f has captured lead to f's own
// place. Then the model is only a part of it, and does not gain the other parts.
func (w *walker) owns(capture, f part) bool {
	fields := newWalker(w.op, 1, func(part) {})
	fields.matters = w.matters
	fields.walk(capture)
	return slices.ContainsFunc(fields.funcs, func(other part) bool { return other.place == f.place && closureOf(other) == closureOf(f) })
}

// exclude keeps a func from bringing back what a field's tag leaves out.
func (w *walker) exclude(field reflect.Value) {
	if field.Kind() == reflect.Interface && isLayer(field.Type()) {
		field = field.Elem()
	}
	if r, ok := walk.RefOf(field); ok && w.matters.of(field.Type(), layers) {
		w.excluded = append(w.excluded, r)
	}
}

// leadsToLayer reports whether a map that is captured, or of funcs, is worth walking.
// One without layers may be a cache or a log, whose values another goroutine changes.
func (w *walker) leadsToLayer(m reflect.Value) bool {
	found := w.matters.of(m.Type(), layers)
	if !found {
		finder := walk.Finder{
			Opaque: []reflect.Type{tensorType.Elem()}, Captured: walk.Uses,
			Met: func(t reflect.Type) { found = found || w.matters.of(t, layers) },
		}
		finder.Search(m, math.MaxInt)
	}
	return found
}
