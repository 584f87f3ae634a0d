package pool

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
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

// A cgroup is a control group that may cap this process's memory.
type cgroup struct {
	dir          string
	limit, usage string // file names
	statPrefix   string // of the keys in memory.stat that include descendants
}

// findCgroups returns the process's memory cgroup and its visible ancestors.
func findCgroups(root fs.FS) (groups []cgroup) {
	var v1Path, v2Path string
	for line := range strings.Lines(readText(root, "proc/self/cgroup")) {
		switch parts := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(parts) < 3:
		case parts[1] == "":
			v2Path = parts[2]
		case slices.Contains(strings.Split(parts[1], ","), "memory"):
			v1Path = parts[2]
		}
	}
	for line := range strings.Lines(readText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		var group cgroup
		var own string
		switch {
		case system[0] == "cgroup2":
			own, group = v2Path, cgroup{limit: "memory.max", usage: "memory.current"}
		case system[0] == "cgroup" && slices.Contains(strings.Split(system[2], ","), "memory"):
			own, group = v1Path, cgroup{limit: "memory.limit_in_bytes", usage: "memory.usage_in_bytes", statPrefix: "total_"}
		default:
			continue
		}
		// A container often has only its own part of the hierarchy mounted.
		below, inside := strings.CutPrefix(own+"/", strings.TrimSuffix(mount[3], "/")+"/")
		if !inside {
			below = ""
		}
		for below = path.Clean("/" + below); ; below = path.Dir(below) {
			group.dir = path.Join(mount[4], below)[1:]
			groups = append(groups, group)
			if below == "/" {
				break
			}
		}
	}
	return groups
}

// within lowers m to what the groups allow.
func (m hostMemory) within(root fs.FS, groups []cgroup) hostMemory {
	machine := m.total
	for _, g := range groups {
		read := func(name string) string { return strings.TrimSpace(readText(root, path.Join(g.dir, name))) }
		limit, err := strconv.ParseInt(read(g.limit), 10, 64)
		if err != nil || limit >= machine { // "max", or version 1's huge number
			continue
		}
		usage, _ := strconv.ParseInt(read(g.usage), 10, 64)
		// Usage includes the page cache, which the kernel drops before it kills.
		stat := read("memory.stat")
		inactive, _ := keyedNumber(stat, g.statPrefix+"inactive_file")
		active, _ := keyedNumber(stat, g.statPrefix+"active_file")
		m.total = min(m.total, limit)
		m.available = min(m.available, limit-max(0, usage-inactive-active))
	}
	return m
}
