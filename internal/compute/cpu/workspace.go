package cpu

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Workspace is pooled scratch memory for one call of a kernel. It is aligned
// to 64 bytes, and its contents are undefined.
type Workspace struct {
	Base  unsafe.Pointer
	Bytes int64
}

// Scratch returns the whole workspace as elements.
func Scratch[T array.Number](w Workspace) []T {
	return sliceAt[T](w.Base, int(w.Bytes)/int(unsafe.Sizeof(T(0))))
}
