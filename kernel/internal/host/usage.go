package host

import (
	"math"
	"os"
	"runtime"
	"sync"
	"time"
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

// A sample is one reading of the system's counters.
type sample struct {
	processCPU         time.Duration
	resident           uint64
	hostBusy, hostTime uint64 // in any one unit
	memory             Memory // without Used and Percent
}

// A Meter measures processor use between one Read and the next.
type Meter struct {
	mu   sync.Mutex
	last sample
	when time.Time
}

// NewMeter starts the first interval.
func NewMeter() *Meter { return &Meter{last: takeSample(), when: time.Now()} }

// Read returns the present figures. Any goroutine may call it.
func (m *Meter) Read() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, now := takeSample(), time.Now()
	hostname, _ := os.Hostname() // empty if unknown
	u := Usage{
		Hostname:     hostname,
		PID:          os.Getpid(),
		KernelCPU:    percent(float64(s.processCPU-m.last.processCPU), float64(now.Sub(m.when))),
		KernelMemory: s.resident,
		CPUCount:     runtime.NumCPU(),
		HostMemory:   s.memory,
	}
	if s.hostTime > 0 {
		u.HostCPU = new(percent(float64(s.hostBusy)-float64(m.last.hostBusy), float64(s.hostTime)-float64(m.last.hostTime)))
	}
	u.HostMemory.Used = s.memory.Total - min(s.memory.Available, s.memory.Total)
	u.HostMemory.Percent = percent(float64(u.HostMemory.Used), float64(s.memory.Total))
	m.last, m.when = s, now
	return u
}

func percent(part, whole float64) float64 {
	if part <= 0 || whole <= 0 {
		return 0
	}
	return math.Round(1000*part/whole) / 10
}
