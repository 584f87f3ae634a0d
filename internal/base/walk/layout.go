package walk

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"
)

const word = unsafe.Sizeof(uintptr(0))

// load reads memory that may be changing, or not there at all: then it panics.
// T must hold no pointer.
//
//go:norace
//go:nocheckptr
//go:noinline
func load[T any](address uintptr) T {
	if address < 4096 {
		panic("not an address") // and on a stack, the runtime would take it for corruption
	}
	return **(**T)(unsafe.Pointer(&address))
}

// The first fields of the runtime's structures, with pointers as integers.
type (
	sliceHeader struct{ data, length, capacity uintptr }
	chanHeader  struct{ _, capacity, data uintptr }
	mapHeader   struct {
		used                  uint64
		_, directory, entries uintptr // with no entries, directory is a single group
		_, _, writing         uint8
	}
	mapTable struct {
		_               [4]uint16
		_, groups, mask uintptr
	}
)

const (
	groupSlots    = 8   // after a control byte for each, whose high bit means empty
	largestInSlot = 128 // a larger key or element is behind a pointer
)

// A slotLayout says where a map keeps its keys and elements.
type slotLayout struct {
	size, elemOffset uintptr
	keyOut, elemOut  bool
}

func layoutOf(m reflect.Type) slotLayout {
	l := slotLayout{keyOut: m.Key().Size() > largestInSlot, elemOut: m.Elem().Size() > largestInSlot}
	measure := func(t reflect.Type, out bool) (size, align uintptr) {
		if out {
			return word, word
		}
		return t.Size(), uintptr(t.Align())
	}
	up := func(n, multiple uintptr) uintptr { return (n + multiple - 1) / multiple * multiple }
	keySize, keyAlign := measure(m.Key(), l.keyOut)
	elemSize, elemAlign := measure(m.Elem(), l.elemOut)
	l.elemOffset = up(keySize, elemAlign)
	// A struct that ends in an empty field is padded.
	l.size = up(l.elemOffset+max(elemSize, min(keySize, 1)), max(keyAlign, elemAlign))
	return l
}

// eachEntry visits the entries of the map at an address, while more allows.
func (l slotLayout) eachEntry(address uintptr, more func() bool, visit func(key, elem uintptr)) {
	group := func(at uintptr) {
		control := load[uint64](at)
		for i := range uintptr(groupSlots) {
			if control>>(8*i)&0x80 != 0 {
				continue
			}
			key := at + groupSlots + i*l.size
			elem := key + l.elemOffset
			if l.keyOut {
				key = load[uintptr](key)
			}
			if l.elemOut {
				elem = load[uintptr](elem)
			}
			if key != 0 && elem != 0 {
				visit(key, elem)
			}
		}
	}
	m := load[mapHeader](address)
	if m.used == 0 {
		return
	} else if m.entries == 0 {
		group(m.directory)
	}
	var previous uintptr
	for i := uintptr(0); i < m.entries && more(); i++ {
		table := load[uintptr](m.directory + i*word)
		if table == previous { // a table has a run of entries
			continue
		}
		previous = table
		t := load[mapTable](table)
		for g := uintptr(0); g <= t.mask && more(); g++ {
			group(t.groups + g*(groupSlots+groupSlots*l.size))
		}
	}
}

// atomicTarget returns T if t is atomic.Pointer[T], and otherwise nil.
func atomicTarget(t reflect.Type) reflect.Type {
	if t.PkgPath() == "sync/atomic" && t.Kind() == reflect.Struct && t.NumField() > 0 && t.Size() == word {
		if marker := t.Field(0).Type; marker.Kind() == reflect.Array && marker.Elem().Kind() == reflect.Pointer {
			return marker.Elem().Elem()
		}
	}
	return nil
}

// A sync.Map is a trie whose links all claim to lead to a bare node. The node's
// one byte says whether it starts a branch or a trieEntry.
type trieEntry struct {
	_          bool
	overflow   *trieEntry
	key, value any
}

var trieBranch, trieNode = func() (branch, node reflect.Type) {
	defer func() { _ = recover() }() // leaves them nil, and the sample fails
	trie, _ := reflect.TypeFor[sync.Map]().FieldByName("m")
	root, _ := trie.Type.FieldByName("root")
	branch = atomicTarget(root.Type)
	return branch, branch.Field(0).Type
}()

// layoutsHold reports whether a search of a sample finds all that is in it.
var layoutsHold = sync.OnceValue(func() bool {
	type target struct{ _ int }
	sample := &struct {
		small   map[string]any
		large   map[int]*target
		channel chan *target
		pointer atomic.Pointer[target]
		shared  sync.Map
		made    any
	}{small: map[string]any{"a": new(target), "b": [2]*target{new(target)}}, large: map[int]*target{}, channel: make(chan *target, 2)}
	const each = 20
	for i := range each {
		sample.large[i] = new(target)
		sample.shared.Store(i, new(target))
	}
	sample.channel <- new(target)
	sample.pointer.Store(new(target))
	made := reflect.New(reflect.ArrayOf(3, reflect.TypeFor[*target]())).Elem() // a type that is not in the binary
	made.Index(0).Set(reflect.ValueOf(new(target)))
	sample.made = made.Interface()
	found := 0
	f := Finder{Target: reflect.TypeFor[target](), Found: func(uintptr, *Path) { found++ }}
	f.search(reflect.ValueOf(sample).Elem(), 10_000, true)
	return found == 2*each+5
})
