package cuda

import (
	"errors"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// A Ptr is an address in a GPU's memory.
type Ptr = driver.Ptr

// Addr returns the address of a view's first element, or 0 if it has no memory.
func Addr(v *array.View) Ptr { return Ptr(uintptr(v.Pointer(0))) }

// A Workspace is pooled scratch memory for one op. It is aligned to 64 bytes, and
// its contents are undefined.
type Workspace struct {
	Base  Ptr
	Bytes int64
}

// A Stream is a GPU's queue of work. All goroutines share it.
type Stream struct {
	device *pool.Device
	gpu    *driver.GPU

	modules *modules
	kernels sync.Map // the functions that are ready, by *kernel
	trust   trust
	trial   *Trial // if it is one's stream
	faults  faultTable
	staging staging
}

var streams sync.Map // by device

// StreamOf returns the stream of a GPU.
func StreamOf(device *pool.Device) *Stream {
	s, ok := streams.Load(device)
	if !ok {
		fresh := &Stream{device: device, gpu: device.Driver(), modules: &modules{loaded: map[string]driver.Module{}}}
		s, _ = streams.LoadOrStore(device, fresh)
	}
	return s.(*Stream)
}

// Download waits for the queued work, and copies to the host.
func (s *Stream) Download(dst []byte, src Ptr) {
	s.must(func() error { return s.gpu.Download(dst, src) })
}

// must makes a call of the driver, which may need memory of its own. It treats a
// lack of that as the pool does: collect, empty the cache, and try again.
func (s *Stream) must(call func() error) {
	err := call()
	if err == nil {
		return
	} else if s.trial != nil { // whoever asked for the trial does the rest, without its lock
		panic(err)
	}
	if driver.IsOutOfMemory(err) {
		s.device.Reclaim()
		err = call()
	}
	for driver.IsOutOfMemory(err) && s.device.ShedForDriver() {
		err = call()
	}
	if failed, ok := errors.AsType[*driver.Error](err); ok && driver.IsOutOfMemory(failed) {
		panic((*storage.OutOfMemoryError)(s.device.Exhausted(failed.Doing)))
	} else if err != nil {
		panic(s.device.Failure(err))
	}
}

// ask is must for a call with a result.
func ask[T any](s *Stream, call func() (T, error)) (result T) {
	s.must(func() (err error) {
		result, err = call()
		return err
	})
	return result
}

// reserve takes memory outside the pool for good, unless at already has it.
func (s *Stream) reserve(at *Ptr, bytes int64) {
	if *at == 0 {
		*at = ask(s, func() (Ptr, error) { return s.gpu.Alloc(bytes) })
	}
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
