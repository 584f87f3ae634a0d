//go:build cuda

package driver

/*
#include <stdlib.h>
#include "native.h"
*/
import "C"

import (
	"errors"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"
)

// loading makes a call that opens a library, and returns why it failed or nil.
func loading(name string, call func(*C.char) *C.char) error {
	runtime.LockOSThread() // dlerror's text is the thread's
	defer runtime.UnlockOSThread()
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	if reason := call(text); reason != nil {
		return errors.New(C.GoString(reason))
	}
	return nil
}

func loadPart(name string) error {
	return loading(name, func(name *C.char) *C.char { return C.gox_load_part(name) })
}

func loadFamily(f family, name string) (Library, error) {
	var found C.gox_library
	err := loading(name, func(name *C.char) *C.char { return C.gox_load_family(C.int(f), name, &found) })
	if err != nil {
		return Library{}, err
	}
	if !strings.Contains(name, "/") {
		name = filepath.Join(filepath.Dir(C.GoString(found.path)), name)
	}
	path, err := filepath.Abs(name)
	return Library{path, int(found.version), int(found.cuda / 1000)}, err
}

func (c *context) native() C.CUcontext { return raw[C.CUcontext](c.handle) }

func made(m C.gox_made) (uintptr, outcome) { return uintptr(m.address), outcome(m.outcome) }

func (c *context) startLibrary(f family) (uintptr, outcome) {
	return made(C.gox_start_library(C.int(f), c.native()))
}

func (t terms) native() (native C.gox_terms) {
	native.work_bytes, native.adds, native.tf32 = C.int64_t(t.workBytes), C.bool(t.adds), C.bool(t.tf32)
	for i, bytes := range t.alignments {
		native.alignments[i] = C.uint32_t(bytes)
	}
	return native
}

func (c *context) planGemm(handle uintptr, g Gemm, t terms) (uintptr, outcome) {
	return made(C.gox_plan_gemm(c.native(), C.uintptr_t(handle), C.gox_gemm{
		in: C.int(g.In), out: C.int(g.Out), m: C.int(g.M), n: C.int(g.N), k: C.int(g.K), batch: C.int(g.Batch),
		leads:       [3]C.int64_t{C.int64_t(g.LeadA), C.int64_t(g.LeadB), C.int64_t(g.LeadC)},
		strides:     [3]C.int64_t{C.int64_t(g.StrideA), C.int64_t(g.StrideB), C.int64_t(g.StrideC)},
		transpose_a: C.bool(g.TransposeA), transpose_b: C.bool(g.TransposeB),
	}, t.native()))
}

func (c *context) planConv(handle uintptr, v Conv, t terms) (uintptr, outcome) {
	native := C.gox_conv{element: C.int(v.Element), computed: C.int(v.Computed), channels_last: C.bool(v.ChannelsLast), axes: C.int64_t(v.Axes)}
	for i, shape := range v.Shapes {
		for axis, size := range shape {
			native.shapes[i][axis] = C.int64_t(size)
		}
	}
	for i := range v.Axes {
		native.before[i], native.after[i] = C.int64_t(v.Before[i]), C.int64_t(v.After[i])
		native.stride[i], native.dilation[i] = C.int64_t(v.Stride[i]), C.int64_t(v.Dilation[i])
	}
	return made(C.gox_plan_conv(c.native(), C.uintptr_t(handle), native, t.native()))
}

func (c *context) runPlan(f family, on stream, handle, plan uintptr, call *Call) outcome {
	native := C.gox_call{work: C.uintptr_t(call.Work), work_bytes: C.size_t(call.WorkBytes)}
	for i, p := range call.Operands {
		native.operands[i] = C.uintptr_t(p)
	}
	return outcome(C.gox_run_plan(C.int(f), c.native(), raw[C.CUstream](on), C.uintptr_t(handle), C.uintptr_t(plan), native))
}

func (c *context) forgetPlan(f family, plan uintptr) {
	C.gox_forget_plan(C.int(f), c.native(), C.uintptr_t(plan))
}
