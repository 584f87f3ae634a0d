//go:build cuda

package driver

/*
#cgo LDFLAGS: -L${SRCDIR}/link -ldl
#cgo CFLAGS: -I/usr/local/cuda/include -I/opt/cuda/include
#cgo noescape gox_launch
#cgo nocallback gox_launch
#include <stdlib.h>
#include "native.h"
*/
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"unsafe"

	"gorgonia.org/cu"
)

// A Module is compiled PTX.
type Module = cu.Module

// A Function is a kernel of a Module.
type Function = cu.Function

type (
	event      = cu.Event
	blasHandle = C.uintptr_t
)

// statusOf undoes package cu's wrapping of a CUresult, whose type it does not export.
func statusOf(err error) status {
	for ; err != nil; err = errors.Unwrap(err) {
		if value := reflect.ValueOf(err); value.Type() == reflect.TypeOf(cu.Success) {
			return status(value.Int())
		} else if errors.Unwrap(err) == nil {
			return C.CUDA_ERROR_UNKNOWN
		}
	}
	return success
}

// raw returns the driver's handle, which is the one field of each of cu's types.
func raw[Handle any, Wrapper cu.CUContext | cu.Stream | cu.Function](w Wrapper) Handle {
	return *(*Handle)(unsafe.Pointer(&w))
}

func (s status) describe() string {
	var name, text *C.char
	if C.cuGetErrorName(C.CUresult(s), &name) != 0 || C.cuGetErrorString(C.CUresult(s), &text) != 0 {
		return fmt.Sprint("error ", int(s))
	}
	return fmt.Sprintf("%s (%d: %s)", C.GoString(name), int(s), C.GoString(text))
}

func load() error {
	runtime.LockOSThread() // dlerror's text is the thread's
	defer runtime.UnlockOSThread()
	if reason := C.gox_load(); reason != nil {
		return fmt.Errorf("no NVIDIA driver was found (%s)", C.GoString(reason))
	}
	return nil
}

func initialise() (int, status) {
	if s := status(C.gox_init()); s != success {
		return 0, s
	}
	n, err := cu.NumDevices()
	return n, statusOf(err)
}

func version() int { return cu.Version() }

func describe(index int) (Card, status) {
	device, err := cu.GetDevice(index)
	if err != nil {
		return Card{}, statusOf(err)
	}
	var card Card
	var errs [5]error
	card.Name, errs[0] = device.Name()
	card.Major, errs[1] = device.Attribute(cu.ComputeCapabilityMajor)
	card.Minor, errs[2] = device.Attribute(cu.ComputeCapabilityMinor)
	card.Multiprocessors, errs[3] = device.Attribute(cu.MultiprocessorCount)
	card.Total, errs[4] = device.TotalMem()
	return card, statusOf(cmp.Or(errs[:]...))
}

type context struct {
	device cu.Device
	handle cu.CUContext
	stream cu.Stream
}

func (c *context) open(index int) status {
	var err error
	if c.device, err = cu.GetDevice(index); err != nil {
		return statusOf(err)
	}
	if c.handle, err = c.device.RetainPrimaryCtx(); err != nil {
		return statusOf(err)
	}
	s := c.do(func() (err error) {
		c.stream, err = cu.MakeStream(cu.NonBlocking)
		return err
	})
	if s != success {
		_ = c.device.ReleasePrimaryCtx() // the first error is the one to report
	}
	return s
}

// do makes calls with the context current.
func (c *context) do(calls func() error) status {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(c.handle); err != nil {
		return statusOf(err)
	}
	return statusOf(calls())
}

func (c *context) memory() (free, total int64, s status) {
	s = c.do(func() (err error) {
		free, total, err = cu.MemInfo()
		return err
	})
	return free, total, s
}

func (c *context) alloc(bytes int64) (Ptr, status) {
	var p cu.DevicePtr
	s := c.do(func() (err error) {
		p, err = cu.MemAlloc(bytes)
		return err
	})
	return Ptr(p), s
}

func (c *context) free(p Ptr) status {
	return c.do(func() error { return cu.MemFree(cu.DevicePtr(p)) })
}

func (c *context) wait() status { return c.do(c.stream.Synchronize) }

// transfer waits for a copy that involves host memory. The driver may or may not
// have finished with such memory when an asynchronous copy returns.
func (c *context) transfer(host []byte, queue func(host unsafe.Pointer, bytes int64) error) status {
	var pin runtime.Pinner
	pin.Pin(&host[0])
	defer pin.Unpin()
	return c.do(func() error {
		if err := queue(unsafe.Pointer(&host[0]), int64(len(host))); err != nil {
			return err
		}
		return c.stream.Synchronize()
	})
}

func (c *context) upload(dst Ptr, src []byte) status {
	return c.transfer(src, func(host unsafe.Pointer, bytes int64) error {
		return cu.MemcpyHtoDAsync(cu.DevicePtr(dst), host, bytes, c.stream)
	})
}

func (c *context) download(dst []byte, src Ptr) status {
	return c.transfer(dst, func(host unsafe.Pointer, bytes int64) error {
		return cu.MemcpyDtoHAsync(host, cu.DevicePtr(src), bytes, c.stream)
	})
}

func (c *context) fill(dst Ptr, value byte, bytes int64) status {
	return c.do(func() error { return cu.MemsetD8Async(cu.DevicePtr(dst), value, bytes, c.stream) })
}

func (c *context) copy(dst, src Ptr, bytes int64) status {
	return c.do(func() error { return cu.MemcpyDtoDAsync(cu.DevicePtr(dst), cu.DevicePtr(src), bytes, c.stream) })
}

func (c *context) copyPeer(dst Ptr, from *context, src Ptr, bytes int64) status {
	return c.do(func() error {
		return cu.MemcpyPeerAsync(cu.DevicePtr(dst), c.handle, cu.DevicePtr(src), from.handle, bytes, c.stream)
	})
}

func (c *context) reach(peer *context) {
	if can, err := c.device.CanAccessPeer(peer.device); err == nil && can != 0 {
		c.do(func() error { return peer.handle.EnablePeerAccess(0) })
	}
}

// mark returns an event for the work queued so far, which the caller drops.
func (c *context) mark() (e event, s status) {
	s = c.do(func() (err error) {
		if e, err = cu.MakeEvent(cu.DisableTiming); err != nil {
			return err
		}
		if err = e.Record(c.stream); err != nil {
			_ = cu.DestroyEvent(&e) // the first error is the one to report
		}
		return err
	})
	return e, s
}

func (c *context) await(e event) status { return c.do(func() error { return c.stream.Wait(e, 0) }) }

// drop may come before the event has happened: the driver keeps it until then.
func (c *context) drop(e event) { c.do(func() error { return cu.DestroyEvent(&e) }) }

func (c *context) load(ptx string) (m Module, s status) {
	s = c.do(func() (err error) {
		m, err = cu.LoadData(ptx)
		return err
	})
	return m, s
}

func (c *context) function(m Module, name string) (f Function, s status) {
	s = c.do(func() (err error) {
		f, err = m.Function(name)
		return err
	})
	return f, s
}

// launch does without cu's Launch, which allocates, and cuts each parameter to 8
// bytes. Within one C call the goroutine cannot change threads.
func (c *context) launch(f Function, grid, block Dim, args unsafe.Pointer, size uintptr) status {
	return status(C.gox_launch(raw[C.CUcontext](c.handle), raw[C.CUstream](c.stream), raw[C.CUfunction](f),
		C.uint(grid.X), C.uint(grid.Y), C.uint(grid.Z), C.uint(block.X), C.uint(block.Y), C.uint(block.Z),
		(*C.char)(args), C.size_t(size)))
}

// loadBLAS returns the major release of CUDA that the library is for.
func loadBLAS(name string) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	text := C.CString(name)
	defer C.free(unsafe.Pointer(text))
	var release C.int
	if reason := C.gox_load_blas(text, &release); reason != nil {
		return 0, errors.New(C.GoString(reason))
	}
	return int(release), nil
}

func (c *context) startBLAS() (blasHandle, bool) {
	handle := C.gox_start_blas(raw[C.CUcontext](c.handle), raw[C.CUstream](c.stream))
	return handle, handle != 0
}

func (c *context) gemm(handle blasHandle, p *Gemm) blasStatus {
	return blasStatus(C.gox_gemm(raw[C.CUcontext](c.handle), handle, C.gox_product{
		is_double: C.bool(p.Double), transpose_a: C.bool(p.TransposeA), transpose_b: C.bool(p.TransposeB), accumulate: C.bool(p.Accumulate),
		m: C.int(p.M), n: C.int(p.N), k: C.int(p.K), batch: C.int(p.Batch),
		lead_a: C.int(p.LeadA), lead_b: C.int(p.LeadB), lead_c: C.int(p.LeadC),
		stride_a: C.longlong(p.StrideA), stride_b: C.longlong(p.StrideB), stride_c: C.longlong(p.StrideC),
		a: C.uintptr_t(p.A), b: C.uintptr_t(p.B), c: C.uintptr_t(p.C),
		work: C.uintptr_t(p.Work), work_bytes: C.size_t(p.WorkBytes),
	}))
}
