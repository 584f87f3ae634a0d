// Package cgroup finds the Linux control groups that may limit this process.
// Each function reads below root, which stands for /. Where a file is missing,
// as on other systems, there is no group and no limit.
package cgroup

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A Group is the folder of one control group.
type Group struct {
	root    fs.FS
	dir     string
	Version int // 1 or 2
}

// Read returns one of the group's files without its line end, or "".
func (g Group) Read(name string) string { return ReadText(g.root, path.Join(g.dir, name)) }

// ReadText returns "" for a file that cannot be read: which of them exist depends on
// the kernel and the container.
func ReadText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(data))
}

// Find returns the process's group for a controller, such as "memory", and its
// visible ancestors.
func Find(root fs.FS, controller string) (groups []Group) {
	var v1Path, v2Path string
	for line := range strings.Lines(ReadText(root, "proc/self/cgroup")) {
		switch parts := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(parts) < 3:
		case parts[1] == "":
			v2Path = parts[2]
		case slices.Contains(strings.Split(parts[1], ","), controller):
			v1Path = parts[2]
		}
	}
	for line := range strings.Lines(ReadText(root, "proc/self/mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, system := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(system) < 3 {
			continue
		}
		own, version := v2Path, 2
		if system[0] == "cgroup" && slices.Contains(strings.Split(system[2], ","), controller) {
			own, version = v1Path, 1
		} else if system[0] != "cgroup2" {
			continue
		}
		// A container often has only its own part of the hierarchy mounted.
		below, inside := strings.CutPrefix(own+"/", strings.TrimSuffix(mount[3], "/")+"/")
		if !inside {
			below = ""
		}
		for below = path.Clean("/" + below); ; below = path.Dir(below) {
			groups = append(groups, Group{root, path.Join(mount[4], below)[1:], version})
			if below == "/" {
				break
			}
		}
	}
	return groups
}

// CPUs lowers most to the processors' worth of time that the process may use,
// rounded up.
func CPUs(root fs.FS, most int) int {
	for _, g := range Find(root, "cpu") {
		limit := g.Read("cpu.max")
		if g.Version == 1 {
			limit = g.Read("cpu.cfs_quota_us") + " " + g.Read("cpu.cfs_period_us")
		}
		var quota, period int64 // no limit is "max", or -1
		if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
			most = int(min(int64(most), (quota+period-1)/period))
		}
	}
	return most
}
