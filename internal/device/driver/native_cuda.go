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
	"sync"
	"unsafe"

	"gorgonia.org/cu"
)

// A Module is compiled PTX.
type Module = cu.Module

// A Function is a kernel of a Module.
type Function = cu.Function

type stream = cu.Stream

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
	peers  sync.Map // the GPUs whose memory this one has asked to reach directly
}

func (g *GPU) open(index int) (err error) {
	const doing = "making its context"
	if g.device, err = cu.GetDevice(index); err == nil {
		g.handle, err = g.device.RetainPrimaryCtx()
	}
	if err != nil {
		return failure(statusOf(err), doing)
	}
	if g.stream, err = ask(g, doing, func() (cu.Stream, error) { return cu.MakeStream(cu.NonBlocking) }); err != nil {
		g.close()
	}
	return err
}

// close gives up a context that is not to be used.
func (g *GPU) close() { _ = g.device.ReleasePrimaryCtx() }

// run makes calls with the context current.
func (c *context) run(calls func() error) status {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cu.SetCurrentContext(c.handle); err != nil {
		return statusOf(err)
	}
	return statusOf(calls())
}

// check turns a status into an error, and keeps the first sticky one.
func (g *GPU) check(s status, doing string) error {
	if s == success {
		return g.Lost()
	}
	e := &Error{doing, s}
	if e.Sticky() {
		g.lost.CompareAndSwap(nil, e)
	}
	return cmp.Or(g.Lost(), error(e))
}

// do is run and check, for calls that take their place in the stream's order.
func (g *GPU) do(doing string, calls func() error) error {
	if err := g.settle(); err != nil {
		return err
	}
	return g.check(g.run(calls), doing)
}

// call is do for a function that package cu lacks.
func (g *GPU) call(doing string, f func() C.CUresult) error {
	if err := g.settle(); err != nil {
		return err
	}
	return g.aside(doing, f)
}

// aside is call for what has no place in that order.
func (g *GPU) aside(doing string, f func() C.CUresult) error {
	return g.onThread(doing, func() error { return g.result(f(), doing) })
}

func (g *GPU) result(r C.CUresult, doing string) error { return g.check(status(r), doing) }

// onThread is run for calls that check their own results.
func (g *GPU) onThread(doing string, calls func() error) (err error) {
	s := g.run(func() error {
		err = calls()
		return nil
	})
	return cmp.Or(err, g.check(s, doing))
}

// ask is aside for one of cu's calls that has a result.
func ask[T any](g *GPU, doing string, call func() (T, error)) (result T, err error) {
	s := g.run(func() (err error) {
		result, err = call()
		return err
	})
	return result, g.check(s, doing)
}

// makeStream sets s, unless it has been.
func (g *GPU) makeStream(s *stream) error {
	if *s != (stream{}) {
		return nil
	}
	made, err := ask(g, "making a stream", func() (stream, error) { return cu.MakeStream(cu.NonBlocking) })
	if err == nil {
		*s = made
	}
	return err
}

// Memory returns the free and total bytes of the whole card.
func (g *GPU) Memory() (free, total int64, err error) {
	free, err = ask(g, "asking for free memory", func() (free int64, err error) {
		free, total, err = cu.MemInfo()
		return free, err
	})
	return free, total, err
}

// Alloc takes memory from the driver.
func (g *GPU) Alloc(bytes int64) (Ptr, error) {
	p, err := ask(g, "allocating", func() (cu.DevicePtr, error) { return cu.MemAlloc(bytes) })
	return Ptr(p), err
}

// Free waits for queued work, which may use the memory, and then hands it back.
func (g *GPU) Free(p Ptr) error {
	if err := g.Wait(); err != nil {
		return err
	}
	g.frees.Add(1)
	return g.do("freeing memory", func() error { return cu.MemFree(cu.DevicePtr(p)) })
}

// Wait returns when all the work queued so far is done.
func (g *GPU) Wait() error { return g.do("waiting for queued work", g.stream.Synchronize) }

// transfer waits for a copy that involves host memory. The driver may or may not
// have finished with such memory when an asynchronous copy returns.
func (g *GPU) transfer(doing string, host []byte, queue func(host unsafe.Pointer, bytes int64) error) error {
	if len(host) == 0 {
		return g.Lost()
	}
	var pin runtime.Pinner
	pin.Pin(&host[0])
	defer pin.Unpin()
	return g.do(doing, func() error {
		if err := queue(unsafe.Pointer(&host[0]), int64(len(host))); err != nil {
			return err
		}
		return g.stream.Synchronize()
	})
}

// Upload copies from the host, after the queued work, and waits.
func (g *GPU) Upload(dst Ptr, src []byte) error {
	return g.transfer("copying to the GPU", src, func(host unsafe.Pointer, bytes int64) error {
		return cu.MemcpyHtoDAsync(cu.DevicePtr(dst), host, bytes, g.stream)
	})
}

// Download copies to the host, after the queued work, and waits.
func (g *GPU) Download(dst []byte, src Ptr) error {
	return g.transfer("copying from the GPU", dst, func(host unsafe.Pointer, bytes int64) error {
		return cu.MemcpyDtoHAsync(host, cu.DevicePtr(src), bytes, g.stream)
	})
}

// Fill queues the setting of each byte to value.
func (g *GPU) Fill(dst Ptr, value byte, bytes int64) error {
	if bytes == 0 {
		return g.Lost()
	}
	return g.do("filling memory", func() error { return cu.MemsetD8Async(cu.DevicePtr(dst), value, bytes, g.stream) })
}

// Copy queues a copy from memory of this GPU or another. It comes after the work
// queued on both, and before what is queued on either later.
func (g *GPU) Copy(dst Ptr, from *GPU, src Ptr, bytes int64) error {
	if bytes == 0 {
		return g.Lost()
	}
	if from == g {
		return g.do("copying memory", func() error { return cu.MemcpyDtoDAsync(cu.DevicePtr(dst), cu.DevicePtr(src), bytes, g.stream) })
	}
	if _, asked := g.peers.LoadOrStore(from, true); !asked {
		if can, err := g.device.CanAccessPeer(from.device); err == nil && can != 0 && from.pages.share(g) == nil {
			g.run(func() error { return from.handle.EnablePeerAccess(0) }) // without it, the driver copies through the host
		}
	}
	const doing = "copying between GPUs"
	if err := g.follow(g.stream, from, from.stream, doing); err != nil {
		return err
	}
	err := g.do(doing, func() error {
		return cu.MemcpyPeerAsync(cu.DevicePtr(dst), g.handle, cu.DevicePtr(src), from.handle, bytes, g.stream)
	})
	if err != nil {
		return err
	}
	if err = from.follow(from.stream, g, g.stream, doing); err != nil {
		_ = g.Wait() // the source must not be reused under the copy
	}
	return err
}

// follow makes the later work on a stream of g's wait for what is now queued on one of leader's.
func (g *GPU) follow(waiting cu.Stream, leader *GPU, ahead cu.Stream, doing string) error {
	mark, err := ask(leader, doing, func() (cu.Event, error) { return cu.MakeEvent(cu.DisableTiming) })
	if err != nil {
		return err
	}
	// This may come before the event has happened: the driver keeps it until then.
	defer leader.run(func() error { return cu.DestroyEvent(&mark) })
	if err := leader.do(doing, func() error { return mark.Record(ahead) }); err != nil {
		return err
	}
	return g.do(doing, func() error { return waiting.Wait(mark, 0) })
}

// Load compiles PTX for the GPU.
func (g *GPU) Load(name, ptx string) (Module, error) {
	return ask(g, "loading the kernels of "+name, func() (Module, error) { return cu.LoadData(ptx) })
}

// Function finds a kernel.
func (g *GPU) Function(m Module, name string) (Function, error) {
	return ask(g, "loading the kernel "+name, func() (Function, error) { return m.Function(name) })
}

// launch does without cu's Launch, which allocates, and cuts each parameter to 8 bytes.
// Within its one call into C the goroutine cannot change threads.
func (g *GPU) launch(s *step, args []byte) error {
	return g.check(status(C.gox_launch(raw[C.CUcontext](g.handle), raw[C.CUstream](g.stream), raw[C.CUfunction](s.function),
		C.uint(s.blocks), C.uint(s.threads), (*C.char)(unsafe.Pointer(unsafe.SliceData(args))), C.size_t(len(args)))), "launching a kernel")
}
