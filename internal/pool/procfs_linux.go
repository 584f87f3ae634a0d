package pool

import (
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/cgroup"
)

// readText returns "" for a file that cannot be read: which of these files
// exist depends on the kernel and the container.
func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

// keyedNumber returns the number after key in lines such as "MemTotal: 12 kB".
func keyedNumber(text, key string) (int64, bool) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, key) {
			continue
		}
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
			n, err := strconv.ParseInt(fields[1], 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}

func readProcMemory(root fs.FS) hostMemory {
	info := readText(root, "proc/meminfo")
	total, _ := keyedNumber(info, "MemTotal:")
	available, ok := keyedNumber(info, "MemAvailable:")
	if !ok {
		available, _ = keyedNumber(info, "MemFree:")
	}
	m := hostMemory{total: total << 10, available: available << 10}
	if fields := strings.Fields(readText(root, "proc/self/statm")); len(fields) > 1 {
		pages, _ := strconv.ParseInt(fields[1], 10, 64)
		m.resident = pages * int64(os.Getpagesize())
	}
	return m
}

// within lowers m to what the groups allow.
func (m hostMemory) within(groups []cgroup.Group) hostMemory {
	machine := m.total
	for _, g := range groups {
		// The keys of memory.stat that include descendants have a prefix in version 1.
		limitFile, usageFile, statPrefix := "memory.max", "memory.current", ""
		if g.Version == 1 {
			limitFile, usageFile, statPrefix = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
		}
		limit, err := strconv.ParseInt(g.Read(limitFile), 10, 64)
		if err != nil || limit >= machine { // "max", or version 1's huge number
			continue
		}
		usage, _ := strconv.ParseInt(g.Read(usageFile), 10, 64)
		// Usage includes the page cache, which the kernel drops before it kills.
		stat := g.Read("memory.stat")
		inactive, _ := keyedNumber(stat, statPrefix+"inactive_file")
		active, _ := keyedNumber(stat, statPrefix+"active_file")
		m.total = min(m.total, limit)
		m.available = min(m.available, limit-max(0, usage-inactive-active))
	}
	return m
}
