package walk

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"sort"
	"sync"
	"unsafe"
)

// A compiled closure is a struct { F uintptr; X0 T0; X1 T1 ... }, and a method value
// a struct { F uintptr; R T }, where F is the code. The binary describes those types
// for the collector, but only the instructions that make a closure say which is its
// own: they load the type's address, allocate, and load the code's address.

// allocationBytes is the most code that lies between those two loads.
const allocationBytes = 96

var closureTypes sync.Map // by the address of the code; nil for a func that captures nothing

func closureType(code uintptr) reflect.Type {
	found, known := closureTypes.Load(code)
	if !known {
		found, _ = closureTypes.LoadOrStore(code, findClosureType(code))
	}
	t, _ := found.(reflect.Type)
	return t
}

func findClosureType(code uintptr) reflect.Type {
	isCode := func(address uintptr) bool { return runtime.FuncForPC(address) != nil }
	start := code - uintptr(sort.Search(int(min(code, math.MaxInt32)), func(i int) bool { return !isCode(code - uintptr(i) - 1) }))
	end := code + uintptr(sort.Search(math.MaxInt32, func(i int) bool { return !isCode(code + uintptr(i)) }))
	for at, address := range addressLoads(start, end) {
		if address != code {
			continue
		}
		var t reflect.Type
		for _, earlier := range addressLoads(max(start, at-allocationBytes), at) {
			if start <= earlier && earlier < end {
				t = nil // that was another closure's, and this one is on the stack
			} else if candidate := closureTypeAt(earlier); candidate != nil {
				t = candidate
			}
		}
		if t != nil {
			return t
		}
	}
	return nil
}

func closureTypeAt(address uintptr) reflect.Type {
	defer func() { _ = recover() }() // the bytes only looked like an instruction
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	t := typeAt(address)
	if t != nil && t.Kind() == reflect.Struct && t.NumField() > 1 && t.Field(0).Name == "F" && t.Field(0).Type.Kind() == reflect.Uintptr {
		return t
	}
	return nil
}

// addressLoads yields the place of each instruction in a range of code that loads a
// fixed address, and that address.
func addressLoads(start, end uintptr) iter.Seq2[uintptr, uintptr] {
	text := unsafe.Slice(*(**byte)(unsafe.Pointer(&start)), end-start)
	return func(yield func(at, address uintptr) bool) {
		switch runtime.GOARCH {
		case "amd64": // LEAQ offset(IP), register
			for i := 0; i+7 <= len(text); i++ {
				skip := bytes.IndexByte(text[i+1:len(text)-5], 0x8d)
				if skip < 0 {
					return
				}
				if i += skip; text[i]&^4 == 0x48 && text[i+2]&0xc7 == 5 {
					at, offset := start+uintptr(i), int32(binary.LittleEndian.Uint32(text[i+3:]))
					if !yield(at, at+7+uintptr(offset)) {
						return
					}
				}
			}
		case "arm64": // ADRP pages, register; ADD offset, register
			for i := 0; i+8 <= len(text); i += 4 {
				adrp, add := binary.LittleEndian.Uint32(text[i:]), binary.LittleEndian.Uint32(text[i+4:])
				if adrp&0x9f000000 == 0x90000000 && add&0xffc00000 == 0x91000000 && add>>5&31 == adrp&31 {
					at, pages := start+uintptr(i), int32(adrp<<8)>>13<<2|int32(adrp>>29&3)
					if !yield(at, at&^0xfff+uintptr(pages)<<12+uintptr(add>>10&0xfff)) {
						return
					}
				}
			}
		}
	}
}

//go:noinline
func sampleClosure(a *int, b string) func() { return func() { *a = len(b) } }

// CompiledClosuresOpen reports whether Uses finds what a sample has captured, as it
// should on amd64 and arm64.
var CompiledClosuresOpen = sync.OnceValue(func() bool {
	a := new(int)
	_, values := Uses(sampleClosure(a, "b"))
	return slices.Equal(values, []any{a, "b"})
})
