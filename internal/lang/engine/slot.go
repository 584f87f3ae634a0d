package engine

import (
	"reflect"
	"sync/atomic"
	"unsafe"
)

// A Slot holds one variable's storage or one function's current body. Code
// reaches both through the slot, so that a later cell can replace them.
//
// Adding a method to a type makes a new type with the same layout. Code
// compiled before and after shares the slot, each seeing its own type.
type Slot struct {
	content atomic.Pointer[content]
}

type content struct {
	value any   // a pointer to the variable, or a func
	gone  error // why there is no value any more
}

// Set stores a func, or a pointer to a variable's storage.
func (s *Slot) Set(value any) { s.here().content.Store(&content{value: value}) }

// Release lets go of the content. Code that reaches for it later panics with
// why; closures and pointers that already have it keep it.
func (s *Slot) Release(why error) { s.here().content.Store(&content{gone: why}) }

// Gone returns why the slot was released, or nil.
func (s *Slot) Gone() error {
	if c := s.content.Load(); c != nil {
		return c.gone
	}
	return nil
}

// Load returns the content as like's type. A variable that has no storage yet
// gets it, zeroed.
func (s *Slot) Load(like any) any {
	s = s.here()
	c := s.content.Load()
	if c == nil {
		t := reflect.TypeOf(like).Elem()
		CheckAllocation(float64(t.Size()))
		s.content.CompareAndSwap(nil, &content{value: reflect.New(t).Interface()})
		c = s.content.Load()
	}
	if c.gone != nil {
		panic(c.gone)
	}
	return Retag(c.value, like)
}

// Get returns the content with the type that it was stored with, or nil.
func (s *Slot) Get() any {
	if c := s.here().content.Load(); c != nil {
		return c.value
	}
	return nil
}

// Define gives a variable the value that pointer refers to. The first
// definition's storage becomes the variable's.
func (s *Slot) Define(pointer any) {
	if old := s.Get(); old != nil {
		storage := Retag(old, pointer)
		reflect.ValueOf(storage).Elem().Set(reflect.ValueOf(pointer).Elem())
		pointer = storage
	}
	s.Set(pointer)
}

// Retype makes a variable's slot, which may be nil, report like's type from now on.
func (s *Slot) Retype(like any) {
	if s != nil && s.Get() != nil {
		s.Set(s.Load(like))
	}
}

// Variable returns the variable, addressable, or the zero Value if it has no storage.
func (s *Slot) Variable() reflect.Value {
	if pointer := s.Get(); pointer != nil {
		return reflect.ValueOf(pointer).Elem()
	}
	return reflect.Value{}
}

// Retag returns value with like's dynamic type. The two must have one layout.
func Retag(value, like any) any {
	type words struct{ typ, data unsafe.Pointer }
	(*words)(unsafe.Pointer(&like)).data = (*words)(unsafe.Pointer(&value)).data
	return like
}

// Pointer returns the address of the variable or the func value itself. It is nil
// if Load has more to do.
func (s *Slot) Pointer() unsafe.Pointer {
	if c := s.content.Load(); c != nil && shadows.Load() == 0 {
		return (*[2]unsafe.Pointer)(unsafe.Pointer(&c.value))[1]
	}
	return nil
}
