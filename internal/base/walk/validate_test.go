package walk

import (
	"fmt"
	"math"
	"reflect"
	"runtime"
	"testing"
	"unsafe"
)

func descriptorOf(t reflect.Type) unsafe.Pointer { return (*[2]unsafe.Pointer)(unsafe.Pointer(&t))[1] }

func madeAtRunTime(of reflect.Type) []reflect.Type {
	record := reflect.StructOf([]reflect.StructField{{Name: "Made", Type: of}, {Name: "Text", Type: reflect.TypeFor[string]()}})
	return []reflect.Type{
		record, reflect.PointerTo(record), reflect.SliceOf(record), reflect.ArrayOf(0, record), reflect.ArrayOf(5000, record),
		reflect.MapOf(reflect.TypeFor[int](), record), reflect.ChanOf(reflect.RecvDir, record), reflect.FuncOf([]reflect.Type{record}, nil, false),
	}
}

func TestEveryRealTypeIsKnown(t *testing.T) {
	sections, offsets := typelinks()
	var types []reflect.Type
	for _, offset := range offsets[0] {
		var value any
		(*[2]unsafe.Pointer)(unsafe.Pointer(&value))[0] = unsafe.Add(sections[0], offset)
		each := reflect.TypeOf(value)
		if types = append(types, each); each.Kind() == reflect.Pointer && each.Elem().Size() <= 1<<30 {
			types = append(types, each.Elem())
		}
	}
	if len(types) < 1000 {
		t.Fatalf("the binary lists only %d types", len(types))
	}
	check := func(types []reflect.Type) {
		for _, want := range types {
			if got := typeAt(uintptr(descriptorOf(want))); got != want && want.Size() <= 1<<30 {
				t.Errorf("got %v for %v", got, want)
			}
		}
	}
	check(types)
	check(madeAtRunTime(reflect.TypeFor[*needle]()))
	check(madeAtRunTime(reflect.TypeFor[[]fmt.Stringer]())) // newer than the last look at the runtime's numbers
}

// What holds a copy of a type's header is no type, and the runtime dies if asked its package.
func TestACopyOfATypeIsNotTakenForOne(t *testing.T) {
	compiled, made := reflect.TypeFor[needle](), madeAtRunTime(reflect.TypeFor[int]())[0]
	for name, c := range map[string]struct {
		of     reflect.Type
		change func(*typeHeader)
	}{
		"a compiled type":      {compiled, func(*typeHeader) {}},
		"with no name":         {compiled, func(h *typeHeader) { h.name = 0 }},
		"with an unknown name": {made, func(h *typeHeader) { h.name = math.MinInt32 }},
		"with no pointer mask": {made, func(h *typeHeader) { h.pointerMask = 0 }},
		"with data for code":   {made, func(h *typeHeader) { h.equal = h.pointerMask }},
	} {
		copied := new(struct {
			typeHeader
			rest [16]int32
		})
		copied.typeHeader = *(*typeHeader)(descriptorOf(c.of))
		c.change(&copied.typeHeader)
		for i := range copied.rest {
			copied.rest[i] = 64
		}
		n := new(needle)
		v := []any{new(int), n}
		(*[2]unsafe.Pointer)(unsafe.Pointer(&v[0]))[0] = unsafe.Pointer(copied)
		if typeAt(uintptr(unsafe.Pointer(copied))) != nil {
			t.Errorf("%s: the copy was taken for a type", name)
		} else if got := paths(&v); len(got) != 1 || got[addressOf(n)] != "[1]" {
			t.Errorf("%s: found %v", name, got)
		}
		runtime.KeepAlive(copied)
	}
}

var escaped *uintptr

func TestAReturnAddressIsNotTakenForAFunc(t *testing.T) {
	escaped = new(uintptr)
	if *escaped, _, _, _ = runtime.Caller(0); funcAt(uintptr(unsafe.Pointer(escaped))) != nil {
		t.Error("the middle of a function was taken for a func")
	}
	made := reflect.MakeFunc(reflect.TypeFor[func()](), func([]reflect.Value) []reflect.Value { return nil })
	for i, f := range []func(){runtime.GC, t.Fail, func() { t.Fail() }, made.Interface().(func())} {
		if funcAt(*(*uintptr)(unsafe.Pointer(&f))) == nil {
			t.Errorf("func %d was not taken for one", i)
		}
	}
}
