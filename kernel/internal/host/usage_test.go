package host

import (
	"os"
	"testing"
)

var ballast []byte

func TestUsageFollowsTheProcess(t *testing.T) {
	var meter Meter
	before := meter.Read()
	const size = 64 << 20
	ballast = make([]byte, size)
	userSeconds := func() float64 {
		times, err := meter.self.Times()
		if err != nil {
			t.Fatal(err)
		}
		return times.User
	}
	for start := userSeconds(); userSeconds()-start < 0.03; {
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
