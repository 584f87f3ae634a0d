package pool

import (
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gox-notebook/gox/internal/device/cgroup"
)

func adviseHugePages(addr, size uintptr) {
	// Only advice: a kernel without huge pages refuses it, and ordinary ones serve.
	_ = unix.Madvise(unsafe.Slice((*byte)(pointer(addr)), size), unix.MADV_HUGEPAGE)
}

// mergeHugePage is adviseHugePages for a huge page's worth that is in use. Before
// Linux 6.1 the merging is left to the kernel's own time.
func mergeHugePage(addr uintptr) {
	adviseHugePages(addr, hugePage)
	_ = unix.Madvise(unsafe.Slice((*byte)(pointer(addr)), hugePage), unix.MADV_COLLAPSE)
}

// discardPages frees a range's pages and leaves it mapped.
func discardPages(addr, size uintptr) bool {
	return unix.Madvise(unsafe.Slice((*byte)(pointer(addr)), size), unix.MADV_DONTNEED) == nil
}

// untouchedBytes returns how much of s is not resident.
func untouchedBytes(s span) (bytes int64) {
	page := uintptr(os.Getpagesize())
	var resident [4096]byte
	for at := s.start; at < s.end; {
		pages := min((s.end-at)/page, uintptr(len(resident)))
		if _, _, errno := unix.Syscall(unix.SYS_MINCORE, at, pages*page, uintptr(unsafe.Pointer(&resident))); errno != 0 {
			return 0
		}
		for _, state := range resident[:pages] {
			bytes += int64(^state&1) * int64(page)
		}
		at += pages * page
	}
	return bytes
}

var (
	rootFS     fs.FS = os.DirFS("/")
	ownCgroups       = sync.OnceValue(func() []cgroup.Group { return cgroup.Find(rootFS, "memory") })
)

func readHostMemory() hostMemory {
	m := readProcMemory(rootFS)
	var info unix.Sysinfo_t
	if m.total == 0 && unix.Sysinfo(&info) == nil { // /proc is not mounted
		m.total = int64(info.Totalram) * int64(info.Unit)
		m.available = int64(info.Freeram) * int64(info.Unit)
	}
	return m.within(ownCgroups())
}
