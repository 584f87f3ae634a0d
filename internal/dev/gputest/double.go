//go:build cuda

package gputest

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

#define CONTROL(name, type) ((type)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "gox_double_" #name))

static void fail(char* call, long skip, long times, int result) {
	CONTROL(fail, void (*)(char*, long, long, int))(call, skip, times, result);
}
static long calls(char* call) { return CONTROL(calls, long (*)(char*))(call); }
static void counters(long* values) { CONTROL(counters, void (*)(long*))(values); }
static long pinned(void) { return CONTROL(pinned, long (*)(void))(); }
static long graphs(void) { return CONTROL(graphs, long (*)(void))(); }
static long queued(int device) { return CONTROL(queued, long (*)(int))(device); }
static void occupy(int device, long bytes) { CONTROL(occupy, void (*)(int, long))(device, bytes); }
*/
import "C"

import (
	"testing"
	"unsafe"
)

// OutOfMemory is a result for Fail to inject.
const OutOfMemory = 2

// Fail has the double let skip calls of a function through, and then fail it with
// result so many times, or until the test ends.
func Fail(t testing.TB, call string, skip, times, result int) {
	NeedDouble(t)
	name := C.CString(call)
	C.fail(name, C.long(skip), C.long(times), C.int(result))
	t.Cleanup(func() {
		C.fail(name, 0, 0, 0)
		C.free(unsafe.Pointer(name))
	})
}

// Calls returns how often a function of the double has been called.
func Calls(call string) int {
	name := C.CString(call)
	defer C.free(unsafe.Pointer(name))
	return int(C.calls(name))
}

// Work is what the host has asked of the double's devices.
type Work struct {
	Kernels    int // launched one by one; a call of a library counts as one
	Graphs     int // launches of graphs; what they contain is in no other field
	Copies     int // fills, and copies within a GPU or between two
	Waits      int // calls that hold the host until queued work is done
	Uploaded   int // bytes from the host
	Downloaded int // bytes to the host
}

// Count returns the work that is asked for, by any goroutine, while f runs.
func Count(t testing.TB, f func()) Work {
	t.Helper()
	NeedDouble(t)
	var before, after [6]C.long
	C.counters(&before[0])
	f()
	C.counters(&after[0])
	more := func(i int) int { return int(after[i] - before[i]) }
	return Work{more(0), more(1), more(2), more(3), more(4), more(5)}
}

// Queued returns how many pieces of work a device of the double has yet to run.
func Queued(device int) int { return int(C.queued(C.int(device))) }

// Pinned returns the bytes of pinned host memory that the double has handed out.
func Pinned() int64 { return int64(C.pinned()) }

// GraphObjects returns how many graphs, executable or not, are yet to be destroyed.
func GraphObjects() int { return int(C.graphs()) }

// Occupy has another process hold bytes of a device of the double until the test ends.
func Occupy(t testing.TB, device int, bytes int64) {
	NeedDouble(t)
	C.occupy(C.int(device), C.long(bytes))
	t.Cleanup(func() { C.occupy(C.int(device), 0) })
}
