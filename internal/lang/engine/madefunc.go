package engine

import (
	"reflect"
	"unsafe"
)

var madeFuncCode, madeFuncBody = findMadeFuncBody()

// findMadeFuncBody returns the code of every func that reflect makes, and where
// such a func keeps the one that it was given.
func findMadeFuncBody() (code, offset uintptr) {
	body := func([]reflect.Value) []reflect.Value { return nil }
	made := reflect.MakeFunc(reflect.TypeFor[func()](), body).Interface().(func())
	words := *(*unsafe.Pointer)(unsafe.Pointer(&made))
	const step = unsafe.Sizeof(words)
	for offset = step; offset <= 5*step; offset += step {
		if *(*uintptr)(unsafe.Add(words, offset)) == *(*uintptr)(unsafe.Pointer(&body)) {
			return *(*uintptr)(words), offset
		}
	}
	panic("gox: a func made by reflect does not hold its body where expected")
}

// MadeFrom returns the func that reflect.MakeFunc was given to make f, or nil if
// it did not make f. Both are func values, seen as pointers.
//
//go:norace
//go:nocheckptr
func MadeFrom(f unsafe.Pointer) unsafe.Pointer {
	if f == nil || *(*uintptr)(f) != madeFuncCode {
		return nil
	}
	return *(*unsafe.Pointer)(unsafe.Add(f, madeFuncBody))
}
