//go:build linux || darwin

package pool

import "golang.org/x/sys/unix"

// mapPages maps size bytes. A large range starts on a huge page, so that the
// system can back all of it with them.
func mapPages(size uintptr) (uintptr, error) {
	var extra uintptr
	if size >= hugePage {
		extra = hugePage
	}
	p, err := unix.MmapPtr(-1, 0, nil, size+extra, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	addr := uintptr(p)
	if err != nil || extra == 0 {
		return addr, err
	}
	// If the ends cannot be cut off they cost only addresses: nothing touches them.
	head := -addr % hugePage
	if head > 0 {
		_ = unmapPages(addr, head)
	}
	_ = unmapPages(addr+head+size, extra-head)
	return addr + head, nil
}

func unmapPages(addr, size uintptr) error { return unix.MunmapPtr(pointer(addr), size) }
