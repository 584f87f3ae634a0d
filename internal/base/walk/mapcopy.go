package walk

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"unsafe"
)

// copyMap returns a shallow copy of a map that another goroutine may be writing, as
// ranging over it would end the process. Entries that change meanwhile are left out.
func copyMap(m reflect.Value) reflect.Value {
	if m.IsNil() || !layoutsHold() {
		return m
	}
	searching.Lock()
	defer searching.Unlock()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // the entries are bytes for a while
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	before := map[rawEntry]bool{}
	for !eachRawEntry(m, func(entry rawEntry) { before[entry] = true }) {
		runtime.Gosched()
	}
	debug.SetGCPercent(-1) // stops the world, so that a store that was half done ends
	for ; ; runtime.Gosched() {
		copied := reflect.MakeMap(m.Type())
		if eachRawEntry(m, func(entry rawEntry) {
			if before[entry] {
				insert(copied, entry)
			}
		}) {
			return copied
		}
	}
}

// A rawEntry has the bytes of a key and its element.
type rawEntry struct{ key, elem string }

func insert(m reflect.Value, entry rawEntry) {
	defer func() { _ = recover() }() // the key is half written
	value := func(t reflect.Type, bytes string) reflect.Value {
		words := make([]uintptr, t.Size()/word+1) // for their alignment
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), t.Size()), bytes)
		return reflect.NewAt(t, unsafe.Pointer(&words[0])).Elem()
	}
	m.SetMapIndex(value(m.Type().Key(), entry.key), value(m.Type().Elem(), entry.elem))
}

// eachRawEntry reports false if the map's directory did not stay the same throughout.
func eachRawEntry(m reflect.Value, visit func(rawEntry)) (whole bool) {
	defer func() { _ = recover() }() // it changed under us
	address, t := uintptr(m.UnsafePointer()), m.Type()
	first := load[mapHeader](address)
	same := func() bool {
		now := load[mapHeader](address)
		return now.directory == first.directory && now.entries == first.entries
	}
	if load[mapHeader](address).writing != 0 { // so first may be half written
		return false
	}
	layoutOf(t).eachEntry(address, same, func(key, elem uintptr) {
		visit(rawEntry{bytesAt(key, t.Key().Size()), bytesAt(elem, t.Elem().Size())})
	})
	return same()
}

// bytesAt reads whole words where it can, so that no pointer is torn.
func bytesAt(address, size uintptr) string {
	bytes := make([]byte, 0, size)
	for ; size >= word && address%word == 0; address, size = address+word, size-word {
		w := load[uintptr](address)
		bytes = append(bytes, (*[word]byte)(unsafe.Pointer(&w))[:]...)
	}
	for i := range size {
		bytes = append(bytes, load[byte](address+i))
	}
	return string(bytes)
}
