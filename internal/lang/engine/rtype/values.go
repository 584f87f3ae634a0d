package rtype

import (
	"reflect"
	"sync"
	"unsafe"
)

// What an engine needs to hold values in memory as compiled code does.

// Descriptor returns what the runtime's functions take for a type.
func Descriptor(t reflect.Type) unsafe.Pointer { return unsafe.Pointer(headerOf(t)) }

// Of returns the type that has a descriptor.
func Of(descriptor unsafe.Pointer) reflect.Type { return (*header)(descriptor).reflectType() }

// The runtime promises to keep this linkable (go.dev/issue/67401).
//
//go:linkname typesByString reflect.typesByString
func typesByString(text string) []*header

// Find returns the compiled type of a package that prints as text, or nil. The linker lists only the pointer to it.
func Find(pkgPath, text string) reflect.Type {
	for _, pointer := range typesByString("*" + text) {
		if t := pointer.reflectType().Elem(); t.PkgPath() == pkgPath {
			return t
		}
	}
	return nil
}

// HasPointers reports whether the collector looks inside a t.
func HasPointers(t reflect.Type) bool { return headerOf(t).pointerBytes != 0 }

// Equality returns a comparable type's ==, for the addresses of two values.
func Equality(t reflect.Type) func(a, b unsafe.Pointer) bool { return headerOf(t).equal }

// IsHeldItself reports whether an interface holds a t itself, rather than a pointer to one.
func IsHeldItself(t reflect.Type) bool {
	return t.Size() == word && Data(reflect.Zero(t).Interface()) == nil
}

// blocks has the descriptors that Block has made. The collector does not keep one
// alive for the objects that have it.
var blocks sync.Map

type blockKey struct {
	words int
	mask  string
}

// Block returns a descriptor, good only for allocating, of a number of words
// of which those at the given indices, in rising order, are pointers.
func Block(words int, pointers []int) unsafe.Pointer {
	last := pointers[len(pointers)-1]
	mask := make([]byte, (last/64+1)*8) // the collector reads whole words of it
	for _, i := range pointers {
		mask[i/8] |= 1 << (i % 8)
	}
	key := blockKey{words, string(mask)}
	block, known := blocks.Load(key)
	if !known {
		h := *headerOf(reflect.TypeFor[sampleBlock]())
		h.size, h.pointerBytes, h.gcData = uintptr(words)*word, uintptr(last+1)*word, unsafe.Pointer(&mask[0])
		h.flags, h.equal = 0, nil
		block, _ = blocks.LoadOrStore(key, &h)
	}
	return unsafe.Pointer(block.(*header))
}

// A table is the first word of an interface that has methods. Their code follows it.
type table struct {
	iface, held *header
	hash        uint32
	code        [1]uintptr
}

// The runtime promises to keep this linkable (go.dev/issue/67401).
//
//go:linkname getitab runtime.getitab
func getitab(iface, held *header, canFail bool) *table

// madeTables has those that the runtime would not make. The collector does not
// follow an interface's first word.
var madeTables sync.Map

// Table returns the first word of an iface that holds a t, or nil if t lacks a method.
// Methods match by name, since a signature may mention a copy of a type.
//
//go:nocheckptr
func Table(iface, t reflect.Type) unsafe.Pointer {
	key := [2]*header{headerOf(iface), headerOf(t)}
	if iface.NumMethod() == 0 {
		return unsafe.Pointer(key[1])
	}
	if found := getitab(key[0], key[1], true); found != nil {
		return unsafe.Pointer(found)
	}
	words := make([]uintptr, int(unsafe.Sizeof(table{})/word)+iface.NumMethod())
	made := (*table)(unsafe.Pointer(&words[0]))
	made.iface, made.held = key[0], key[1]
	for i := range iface.NumMethod() {
		m, ok := key[1].method(iface.Method(i).Name)
		if !ok {
			return nil
		}
		*(*uintptr)(MethodAt(unsafe.Pointer(made), i)) = uintptr(resolveTextOff(unsafe.Pointer(key[1]), m.viaInterface))
	}
	first, _ := madeTables.LoadOrStore(key, made)
	return unsafe.Pointer(first.(*table))
}

// Held returns the descriptor of what an interface holds, given its first word.
func Held(first unsafe.Pointer) unsafe.Pointer { return unsafe.Pointer((*table)(first).held) }

// MethodAt returns method i of such an interface, as a func value that takes the second word first.
func MethodAt(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, unsafe.Offsetof(table{}.code)+uintptr(i)*word)
}

type sampleBlock struct {
	_ uintptr
	_ *byte
	_ any
	_ uintptr
}

type samplePointer struct{ calls int }

func (p *samplePointer) M() { p.calls++ }

// valuesHold checks what this file assumes.
//
//go:nocheckptr
func valuesHold() bool {
	block, receiver := headerOf(reflect.TypeFor[sampleBlock]()), new(samplePointer)
	var value sampleInterface = receiver
	first := (*words)(unsafe.Pointer(&value)).typ
	if block.pointerBytes != 4*word || *(*byte)(block.gcData) != 0b1010 ||
		Held(first) != Descriptor(reflect.TypeOf(receiver)) || first != unsafe.Pointer(getitab((*table)(first).iface, (*table)(first).held, true)) {
		return false
	}
	value.M() // or the linker may drop it
	(*(*func(*samplePointer))(unsafe.Pointer(new(MethodAt(first, 0)))))(receiver)
	return receiver.calls == 2
}
