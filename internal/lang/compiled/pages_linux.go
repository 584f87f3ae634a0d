package compiled

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapPages takes a plugin's read-only pages out of the resident set. Loading it has read
// nearly all of them once, and those that are used again come back from the page cache.
func unmapPages(file string) {
	object, err := elf.Open(file)
	if err != nil {
		return
	}
	defer object.Close()
	mappings, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mappings)) {
		var base uint64
		if _, err := fmt.Sscanf(line, "%x-", &base); err != nil || !strings.HasSuffix(line, "/"+filepath.Base(file)+"\n") {
			continue
		}
		page := uint64(os.Getpagesize())
		for _, p := range object.Progs {
			from, to := (base+p.Vaddr+page-1)/page*page, (base+p.Vaddr+p.Filesz)/page*page
			if p.Type == elf.PT_LOAD && p.Flags&elf.PF_W == 0 && from < to {
				_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(from), uintptr(to-from), unix.MADV_DONTNEED) // or else they stay
			}
		}
		return // the first mapping is the file's start
	}
}
