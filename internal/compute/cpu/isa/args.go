package isa

import "unsafe"

// Float is an element type that the kernels support.
type Float interface{ float32 | float64 }

// Size returns the bytes in a T.
func Size[T Float]() int { return int(unsafe.Sizeof(T(0))) }

// Wide reports whether T is float64, as the assembly's last parameter asks.
func Wide[T Float]() bool { return unsafe.Sizeof(T(0)) == 8 }

// Lanes returns how many of T the widest vector of x86 in use holds.
func Lanes[T Float]() int {
	if AVX512 {
		return 64 / Size[T]()
	}
	return 32 / Size[T]()
}

// Addr returns p as the assembly takes it.
func Addr[T any](p *T) *byte { return (*byte)(unsafe.Pointer(p)) }

// Start returns where s begins, as the assembly takes it. It may be empty.
func Start[T any](s []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(s))) }
