package walk

import (
	"reflect"
	"sync/atomic"
	"unsafe"
)

// retag changes the dynamic type of the interface at an address, if Retag asks
// for that. It swaps one word, and only if that word is still the one that was
// read. A map's key keeps its place, since a hash depends on the value alone.
//
//go:norace
//go:nocheckptr
func (s *search) retag(in *plan, address, tag uintptr, held reflect.Type) {
	key := retagging{in, tag}
	replacement, known := s.tags[key]
	if !known {
		if t := s.Retag(held); t != held && t.Implements(in.Type) {
			boxed := reflect.New(in.Type)
			boxed.Elem().Set(reflect.Zero(t))
			replacement = *(*uintptr)(boxed.UnsafePointer())
		}
		s.tags[key] = replacement
	}
	if replacement != 0 {
		atomic.CompareAndSwapUintptr(*(**uintptr)(unsafe.Pointer(&address)), tag, replacement)
	}
}

type retagging struct {
	in  *plan
	tag uintptr
}
