package cgroup

import (
	"testing"
	"testing/fstest"
)

func TestCPUs(t *testing.T) {
	version2 := func(own, parent string) map[string]string {
		return map[string]string{
			"proc/self/cgroup":              "0::/pod/app\n",
			"proc/self/mountinfo":           "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
			"sys/fs/cgroup/pod/app/cpu.max": own + " 100000\n",
			"sys/fs/cgroup/pod/cpu.max":     parent + " 100000\n",
		}
	}
	version1 := func(quota string) map[string]string {
		return map[string]string{
			"proc/self/cgroup":                            "5:cpuset:/x\n4:cpu,cpuacct:/docker/abc\n",
			"proc/self/mountinfo":                         "40 30 0:35 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  quota + "\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "50000\n",
		}
	}
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no cgroup":                    {nil, 16},
		"version 2 without a limit":    {version2("max", "max"), 16},
		"version 2, half a processor":  {version2("50000", "max"), 1},
		"version 2, set by the parent": {version2("800000", "250000"), 3},
		"version 2, above the machine": {version2("6400000", "max"), 16},
		"version 1 without a limit":    {version1("-1"), 16},
		"version 1":                    {version1("200000"), 4},
	} {
		root := fstest.MapFS{}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := CPUs(root, 16); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
