package parallel

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestMovingLeavesTheAffinityAsItWas(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		t.Fatal(err)
	}
	for cpu := range 8 {
		if !before.IsSet(cpu) {
			continue
		}
		others := before
		others.Clear(cpu)
		if got := moveOff(&others); int(got) != cpu {
			t.Errorf("got processor %d, want %d, the only free one", got, cpu)
		}
	}
	moveOff(&before) // there is nowhere to go
	if err := unix.SchedGetaffinity(0, &after); err != nil || after != before {
		t.Errorf("the affinity went from %x to %x: %v", before, after, err)
	}
}
