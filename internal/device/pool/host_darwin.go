package pool

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func adviseHugePages(_, _ uintptr) {}
func mergeHugePage(uintptr)        {}

func discardPages(_, _ uintptr) bool { return false }

func untouchedBytes(span) int64 { return 0 }

func readHostMemory() hostMemory {
	total, _ := unix.SysctlUint64("hw.memsize")
	m := hostMemory{total: int64(total), resident: residentBytes()}
	m.available = m.total - m.resident
	// The percentage that memory_pressure(1) reports as free.
	if level, err := unix.SysctlUint32("kern.memorystatus_level"); err == nil {
		m.available = m.total / 100 * int64(level)
	}
	return m
}

// residentBytes is proc_pidinfo(PROC_PIDTASKINFO), for which x/sys has no wrapper.
func residentBytes() int64 {
	const callPIDInfo, taskInfo = 2, 4
	var info struct {
		virtual, resident uint64
		_                 [80]byte
	}
	//nolint:staticcheck // The C library's wrapper would need cgo.
	_, _, errno := unix.Syscall6(unix.SYS_PROC_INFO, callPIDInfo, uintptr(os.Getpid()), taskInfo, 0,
		uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	if errno != 0 {
		return 0
	}
	return int64(info.resident)
}
