package host

import (
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32             = windows.NewLazySystemDLL("kernel32.dll")
	getSystemTimes       = kernel32.NewProc("GetSystemTimes")
	globalMemoryStatusEx = kernel32.NewProc("GlobalMemoryStatusEx")
	getProcessMemoryInfo = kernel32.NewProc("K32GetProcessMemoryInfo")
)

// ticks counts units of 100 ns.
func ticks(t windows.Filetime) uint64 { return uint64(t.HighDateTime)<<32 | uint64(t.LowDateTime) }

// takeSample leaves zero the figures of a call that fails.
func takeSample() (s sample) {
	var created, exited, idle, system, user windows.Filetime
	if windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &system, &user) == nil {
		s.processCPU = time.Duration(100 * (ticks(system) + ticks(user)))
	}
	if ok, _, _ := getSystemTimes.Call(uintptr(unsafe.Pointer(&idle)), uintptr(unsafe.Pointer(&system)), uintptr(unsafe.Pointer(&user))); ok != 0 {
		s.hostTime = ticks(system) + ticks(user) // system time includes idle time
		s.hostBusy = s.hostTime - ticks(idle)
	}

	var machine struct { // MEMORYSTATUSEX
		size, _          uint32
		total, available uint64
		_                [5]uint64
	}
	machine.size = uint32(unsafe.Sizeof(machine))
	if ok, _, _ := globalMemoryStatusEx.Call(uintptr(unsafe.Pointer(&machine))); ok != 0 {
		s.memory = Memory{Total: machine.total, Available: machine.available, Free: machine.available}
	}

	var process struct { // PROCESS_MEMORY_COUNTERS
		_, _          uint32
		_, workingSet uintptr
		_             [6]uintptr
	}
	if ok, _, _ := getProcessMemoryInfo.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&process)), unsafe.Sizeof(process)); ok != 0 {
		s.resident = uint64(process.workingSet)
	}
	return s
}
