package isatest

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Fenced returns n zeros that end where an unreadable page begins, so that
// assembly which runs past them faults. Pages are not backed until written.
func Fenced[T isa.Float](t Cleaner, n int) []T {
	page, size := os.Getpagesize(), n*isa.Size[T]()
	end := page + (size+page-1)/page*page
	region, err := unix.Mmap(-1, 0, end+page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		t.Fatalf("mapping %d bytes: %v", size, err)
	}
	t.Cleanup(func() { _ = unix.Munmap(region) })
	if err := unix.Mprotect(region[:end], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatalf("opening %d bytes: %v", size, err)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&region[end-size])), n)
}

// NeedsSparseMemory skips a test that asks Fenced for more than the machine has,
// on systems where that would really be allocated.
func NeedsSparseMemory(*testing.T) {}
