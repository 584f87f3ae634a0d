package host

import (
	"os"
	"testing"
	"time"
)

var ballast []byte

func TestUsageFollowsTheProcess(t *testing.T) {
	meter := NewMeter()
	before := meter.Read()
	const size = 64 << 20
	ballast = make([]byte, size)
	for start := takeSample().processCPU; takeSample().processCPU-start < 30*time.Millisecond; {
		for i := 0; i < size; i += 4096 {
			ballast[i]++
		}
	}
	after := meter.Read()
	if after.KernelMemory < before.KernelMemory+size*9/10 || after.KernelCPU == 0 {
		t.Errorf("touching %d bytes took the figures from %+v to %+v", size, before, after)
	}
	if m := after.HostMemory; after.PID != os.Getpid() || m.Total < after.KernelMemory || m.Used+m.Available != m.Total || after.HostCPU != nil && *after.HostCPU > 100 {
		t.Errorf("inconsistent figures: %+v", after)
	}
}
