package pool

import (
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/device/cgroup"
)

// keyedField returns the word after key in lines such as "MemTotal: 12 kB", or "".
func keyedField(text, key string) string {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, key) {
			continue
		}
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
			return fields[1]
		}
	}
	return ""
}

func keyedNumber(text, key string) (int64, bool) {
	n, err := strconv.ParseInt(keyedField(text, key), 10, 64)
	return n, err == nil
}

func readProcMemory(root fs.FS) hostMemory {
	info := cgroup.ReadText(root, "proc/meminfo")
	total, _ := keyedNumber(info, "MemTotal:")
	available, ok := keyedNumber(info, "MemAvailable:")
	if !ok {
		available, _ = keyedNumber(info, "MemFree:")
	}
	m := hostMemory{total: total << 10, available: available << 10}
	if fields := strings.Fields(cgroup.ReadText(root, "proc/self/statm")); len(fields) > 1 {
		pages, _ := strconv.ParseInt(fields[1], 10, 64)
		m.resident = pages * int64(os.Getpagesize())
	}
	return m
}

// within lowers m to what the groups allow.
func (m hostMemory) within(groups []cgroup.Group) hostMemory {
	machine := m.total
	for _, g := range groups {
		stat := g.Read("memory.stat")
		// Past memory.high nothing is killed, but the process is slowed to a crawl.
		limits, usageFile := []string{g.Read("memory.max"), g.Read("memory.high")}, "memory.current"
		// Usage includes what the kernel drops before it kills.
		reclaimable := []string{"inactive_file", "active_file", "slab_reclaimable"}
		if g.Version == 1 {
			// The second is the only sign of an ancestor that is not mounted.
			limits = []string{g.Read("memory.limit_in_bytes"), keyedField(stat, "hierarchical_memory_limit")}
			usageFile, reclaimable = "memory.usage_in_bytes", []string{"total_inactive_file", "total_active_file"}
		}
		limit := machine
		for _, text := range limits {
			if n, err := strconv.ParseInt(text, 10, 64); err == nil {
				limit = min(limit, n)
			}
		}
		if limit == machine { // "max", or version 1's huge number
			continue
		}
		usage, _ := strconv.ParseInt(g.Read(usageFile), 10, 64)
		for _, key := range reclaimable {
			bytes, _ := keyedNumber(stat, key)
			usage -= bytes
		}
		m.total = min(m.total, limit)
		m.available = min(m.available, limit-max(0, usage))
	}
	return m
}
