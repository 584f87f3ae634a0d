//go:build unix && !linux

package host

import (
	"os"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// takeSample uses macOS's names. Its figures for the machine's processors need cgo.
func takeSample() sample {
	s := sample{processCPU: processCPU()}
	s.memory.Total, _ = unix.SysctlUint64("hw.memsize")
	freePages, _ := unix.SysctlUint32("vm.page_free_count")
	s.memory.Free = uint64(freePages) * uint64(os.Getpagesize())
	percentAvailable, _ := unix.SysctlUint32("kern.memorystatus_level")
	s.memory.Available = max(s.memory.Free, s.memory.Total/100*uint64(percentAvailable))

	text, _ := exec.Command("/bin/ps", "-o", "rss=", "-p", strconv.Itoa(os.Getpid())).Output()
	kibibytes, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	s.resident = kibibytes << 10
	return s
}
