package pool

import (
	"testing"
	"testing/fstest"

	"github.com/gox-notebook/gox/internal/device/cgroup"
)

func TestContainerLimits(t *testing.T) {
	const v2Mount = "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"
	for name, c := range map[string]struct {
		files            map[string]string
		total, available int64
	}{
		"no cgroup": {nil, 8192000, 4096000},
		"version 2 without a limit": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": v2Mount, "sys/fs/cgroup/memory.max": "max\n",
		}, 8192000, 4096000},
		"version 2, limited by a parent": {map[string]string{
			"proc/self/cgroup": "0::/pod/app\n", "proc/self/mountinfo": v2Mount,
			"sys/fs/cgroup/pod/app/memory.max": "900000\n", "sys/fs/cgroup/pod/app/memory.current": "1000\n",
			"sys/fs/cgroup/pod/memory.max": "1000000\n", "sys/fs/cgroup/pod/memory.current": "700000\n",
			"sys/fs/cgroup/pod/memory.stat": "anon 5\ninactive_file 20000\nactive_file 3000\n",
		}, 900000, 323000},
		"version 1, with only its own part mounted": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/x\n4:memory:/docker/abc\n",
			"proc/self/mountinfo":                        "40 30 0:35 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "500000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "200000\n",
			"sys/fs/cgroup/memory/memory.stat":           "inactive_file 1\ntotal_inactive_file 50000\n",
		}, 500000, 350000},
		"version 1, limited by a parent that is not mounted": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/ecs/task/app\n",
			"proc/self/mountinfo":                        "40 30 0:35 /ecs/task/app /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "200000\n",
			"sys/fs/cgroup/memory/memory.stat":           "hierarchical_memory_limit 600000\nhierarchical_memsw_limit 700000\ntotal_active_file 50000\n",
		}, 600000, 450000},
		"version 2, throttled below its limit": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": v2Mount,
			"sys/fs/cgroup/memory.max": "900000\n", "sys/fs/cgroup/memory.high": "800000\n", "sys/fs/cgroup/memory.current": "1000\n",
		}, 800000, 799000},
		"version 2, throttled with no limit": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": v2Mount,
			"sys/fs/cgroup/memory.max": "max\n", "sys/fs/cgroup/memory.high": "800000\n", "sys/fs/cgroup/memory.current": "1000\n",
		}, 800000, 799000},
		"version 2, full of directory entries": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": v2Mount,
			"sys/fs/cgroup/memory.max": "900000\n", "sys/fs/cgroup/memory.high": "max\n", "sys/fs/cgroup/memory.current": "890000\n",
			"sys/fs/cgroup/memory.stat": "slab_reclaimable 600000\nslab_unreclaimable 7000\nslab 607000\n",
		}, 900000, 610000},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 8000 kB\nMemFree: 10 kB\nMemAvailable: 4000 kB\n")}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := readProcMemory(root).within(cgroup.Find(root, "memory")); got.total != c.total || got.available != c.available {
			t.Errorf("%s: got %+v, want total %d and available %d", name, got, c.total, c.available)
		}
	}
}
