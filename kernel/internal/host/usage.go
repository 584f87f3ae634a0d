package host

import (
	"math"
	"os"
	"runtime"
	"sync"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
	"github.com/shirou/gopsutil/v4/process"
)

// Usage is the content of a usage_reply, with the names that ipykernel uses.
type Usage struct {
	Hostname     string   `json:"hostname"`
	PID          int      `json:"pid"`
	KernelCPU    float64  `json:"kernel_cpu"`    // percent of one core
	KernelMemory uint64   `json:"kernel_memory"` // resident bytes
	CPUCount     int      `json:"cpu_count"`
	HostCPU      *float64 `json:"host_cpu_percent,omitempty"` // percent of all cores; nil if unknown
	HostMemory   Memory   `json:"host_virtual_memory"`
}

// Memory is the machine's memory, in bytes.
type Memory struct {
	Total     uint64  `json:"total"`
	Available uint64  `json:"available"`
	Used      uint64  `json:"used"`
	Percent   float64 `json:"percent"`
	Free      uint64  `json:"free"`
	Active    uint64  `json:"active"`
	Inactive  uint64  `json:"inactive"`
}

// A Meter measures processor use between one Read and the next. The zero value is ready.
type Meter struct {
	mu   sync.Mutex
	self process.Process
}

// Read returns the present figures. Any goroutine may call it.
func (m *Meter) Read() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.self.Pid = int32(os.Getpid())
	hostname, _ := os.Hostname()
	busy, _ := m.self.Percent(0)
	u := Usage{Hostname: hostname, PID: os.Getpid(), KernelCPU: tenths(busy), CPUCount: runtime.NumCPU()}
	if info, err := m.self.MemoryInfo(); err == nil {
		u.KernelMemory = info.RSS
	}
	if all, err := cpu.Percent(0, false); err == nil && len(all) == 1 {
		u.HostCPU = new(tenths(all[0]))
	}
	if v, err := mem.VirtualMemory(); err == nil && v.Total > 0 {
		u.HostMemory = Memory{v.Total, v.Available, v.Used, tenths(v.UsedPercent), v.Free, v.Active, v.Inactive}
	}
	return u
}

func tenths(percent float64) float64 { return math.Round(10*percent) / 10 }
