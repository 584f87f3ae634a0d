package ixgo

import (
	"encoding/binary"
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"github.com/goplus/reflectx/abi"
)

// What ixgo gets wrong in the run-time types that it makes is put right here,
// before they have values.

// setMethods corrects the method tables of t, whose run-time type is rt, and of its pointer.
//
// ixgo's promoted methods find their receiver by reflection, and are shared by all
// types with the same field offsets, even where one has a pointer and another a
// value. And it knows only some of the types that an interface holds in place of
// a pointer. So compiled code is sent to go/ssa's wrappers instead.
func (l *linker) setMethods(t types.Type, rt reflect.Type, funcOf func(*types.Selection) any) {
	onValue, onPointer := l.prog.MethodSets.MethodSet(t), l.prog.MethodSets.MethodSet(types.NewPointer(t))
	valueTable, pointerTable := methodTable(headerOf(rt)), methodTable(headerOf(reflect.PointerTo(rt)))
	viaPointer := map[types.Object]int32{}
	for i := range onPointer.Len() {
		selection, entry := onPointer.At(i), &pointerTable[i]
		if isPromoted(selection) {
			entry.direct = addReflectOff(dataOf(funcOf(selection)))
		}
		if l.needsStub(t, selection) {
			entry.viaInterface = stubFor(funcOf(selection))
		}
		viaPointer[selection.Obj()] = entry.viaInterface
	}
	for i := range onValue.Len() {
		selection, entry := onValue.At(i), &valueTable[i]
		if isPromoted(selection) {
			entry.direct = addReflectOff(dataOf(funcOf(selection)))
		}
		switch {
		case !isHeldInPlace(rt):
			entry.viaInterface = viaPointer[selection.Obj()]
		case l.needsStub(t, selection) || !isKnownInPlace(rt):
			entry.viaInterface = stubFor(funcOf(selection))
		}
	}
}

// shortenPromotions hides from ixgo, until restore, all but the first field on the way to
// a promoted method. It would look for the others in types that it has not finished
// making, if they lead back to this one. setMethods replaces what it makes of them.
func (l *linker) shortenPromotions() (restore func()) {
	paths := map[*types.Selection][]int{}
	for _, t := range l.receivers {
		for _, selection := range l.methodsOf(t) {
			if path := selection.Index(); len(path) > 2 {
				paths[selection] = path
				*selectionPath.of(selection) = []int{path[0], path[len(path)-1]}
			}
		}
	}
	return func() {
		for selection, path := range paths {
			*selectionPath.of(selection) = path
		}
	}
}

func isPromoted(selection *types.Selection) bool { return len(selection.Index()) > 1 }

// needsStub reports whether a method of t is promoted in a way that ixgo's stubs
// get wrong. They do reach a compiled type in a field of t itself, which may have
// hundreds of methods.
func (l *linker) needsStub(t types.Type, selection *types.Selection) bool {
	method, path := selection.Obj(), selection.Index()
	if len(path) != 2 {
		return len(path) > 2
	}
	return types.IsInterface(t.Underlying().(*types.Struct).Field(path[0]).Type()) ||
		!l.engine.Types.IsCompiled(method.Pkg()) || l.engine.overrides[method.(*types.Func).FullName()] != nil
}

// isHeldInPlace reports whether an interface holds a t itself, rather than a pointer to one.
func isHeldInPlace(t reflect.Type) bool {
	return t.Size() == unsafe.Sizeof(uintptr(0)) && dataOf(reflect.Zero(t).Interface()) == nil
}

// isKnownInPlace reports whether ixgo knows that of such a type.
func isKnownInPlace(t reflect.Type) bool {
	if t.Kind() == reflect.Struct {
		return t.NumField() == 1 && t.Field(0).Type.Kind() == reflect.Pointer
	}
	return t.Kind() != reflect.Array
}

// stubFor returns the offset of code that calls f, which reflect has made.
func stubFor(f any) int32 {
	for _, provider := range abi.Default.List() {
		if code, _ := provider.Insert(&abi.MethodInfo{Func: reflect.ValueOf(f), Pointer: true}); code != nil {
			return addReflectOff(code)
		}
	}
	panic(errOutOfStubs)
}

// setEquality corrects an array type. It keeps the equality that its elements had
// when it was made, which is a stand-in's if they lead back to the array.
func setEquality(array reflect.Type) {
	if !array.Comparable() {
		return
	}
	elem, length := headerOf(array.Elem()), uintptr(array.Len())
	headerOf(array).Equal = func(a, b unsafe.Pointer) bool {
		for i := range length {
			if !elem.Equal(unsafe.Add(a, i*elem.Size_), unsafe.Add(b, i*elem.Size_)) {
				return false
			}
		}
		return true
	}
}

// setFieldNames gives a named struct names of its own for the fields that are not
// embedded. ixgo embeds a field by marking its name, which struct{ T } may share
// with struct{ T T }.
func setFieldNames(t *types.Struct, rt reflect.Type) {
	header := (*structHeader)(unsafe.Pointer(headerOf(rt)))
	header.fields = slices.Clone(header.fields)
	for i := range header.fields {
		if t.Field(i).Embedded() {
			continue
		}
		name := []byte{*header.fields[i].name &^ nameEmbedded}
		for _, text := range []string{t.Field(i).Name(), t.Tag(i)} {
			name = append(binary.AppendUvarint(name, uint64(len(text))), text...)
		}
		header.fields[i].name = &name[0]
	}
}
