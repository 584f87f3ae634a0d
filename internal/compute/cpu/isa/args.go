package isa

import "unsafe"

// Float is an element type that the kernels support.
type Float interface{ float32 | float64 }

// Size returns the bytes in a T.
func Size[T Float]() int { return int(unsafe.Sizeof(T(0))) }

// Wide reports whether T is float64, as the assembly's last parameter asks.
func Wide[T Float]() bool { return unsafe.Sizeof(T(0)) == 8 }

// Addr returns p as the assembly takes it.
func Addr[T any](p *T) *byte { return (*byte)(unsafe.Pointer(p)) }

// Start returns where s begins, as the assembly takes it. It may be empty.
func Start[T Float](s []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(s))) }
