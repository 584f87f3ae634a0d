package pool

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// committed has the bytes still in use in each reservation, which can be
// released only whole. The host's lock guards it.
var committed = map[uintptr]uintptr{}

func mapPages(size uintptr) (uintptr, error) {
	addr, err := windows.VirtualAlloc(0, size, windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err == nil {
		committed[addr] = size
	}
	return addr, err
}

func unmapPages(addr, size uintptr) error {
	var info windows.MemoryBasicInformation
	if err := windows.VirtualQuery(addr, &info, unsafe.Sizeof(info)); err != nil {
		return err
	}
	base := info.AllocationBase
	if committed[base] == size {
		err := windows.VirtualFree(base, 0, windows.MEM_RELEASE)
		if err == nil {
			delete(committed, base)
		}
		return err
	}
	err := windows.VirtualFree(addr, size, windows.MEM_DECOMMIT)
	if err == nil {
		committed[base] -= size
	}
	return err
}

func discardPages(_, _ uintptr) bool { return false }

func untouchedBytes(span) int64 { return 0 }

var (
	kernel32             = windows.NewLazySystemDLL("kernel32.dll")
	globalMemoryStatusEx = kernel32.NewProc("GlobalMemoryStatusEx")
	getProcessMemoryInfo = kernel32.NewProc("K32GetProcessMemoryInfo")
)

func readHostMemory() hostMemory {
	var status struct { // MEMORYSTATUSEX
		length, _            uint32
		totalPhys, availPhys uint64
		_                    [5]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	var counters struct { // PROCESS_MEMORY_COUNTERS
		length, _     uint32
		_, workingSet uintptr
		_             [6]uintptr
	}
	counters.length = uint32(unsafe.Sizeof(counters))

	// Neither call fails when it is given the right length.
	_, _, _ = globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&status)))
	_, _, _ = getProcessMemoryInfo.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&counters)), uintptr(counters.length))
	return hostMemory{resident: int64(counters.workingSet), total: int64(status.totalPhys), available: int64(status.availPhys)}
}

func adviseHugePages(_, _ uintptr) {}
func mergeHugePage(uintptr)        {}
