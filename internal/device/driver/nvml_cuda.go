//go:build cuda

package driver

/*
#include <stdlib.h>
#include "native.h"
*/
import "C"

import "errors"

func loadNVML(name string) error {
	return loading(name, func(name *C.char) *C.char { return C.gox_load_nvml(name) })
}

// listProcesses returns those with a context for graphics, or those with one for computing.
func (g *GPU) listProcesses(graphics bool) ([]Process, error) {
	for room := C.uint(32); ; {
		list, count := make([]C.gox_process, room), room
		if reason := C.gox_nvml_processes(C.CUdevice(g.device), C.bool(graphics), &list[0], &count); reason != nil {
			return nil, errors.New(C.GoString(reason))
		}
		if count > room {
			room = 2 * count
			continue
		}
		processes := make([]Process, count)
		for i := range processes {
			processes[i] = Process{int(list[i].pid), int64(list[i].bytes)}
		}
		return processes, nil
	}
}
