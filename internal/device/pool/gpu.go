package pool

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// GPU returns the graphics card with the given index. The first call loads the driver.
func GPU(index int) (*Device, error) {
	return findOrOpen(KindGPU, index, func() (*Device, error) {
		name := fmt.Sprint("gpu:", index)
		gpu, err := driver.Open(index)
		if err != nil {
			return nil, deviceErrorf("cannot use %s: %v", name, err)
		}
		pages, _ := gpu.Pages() // "gox devices" says why there are none
		d := newDevice(KindGPU, index, name, gpuSource{gpu, pages})
		d.gpu = gpu
		return d, nil
	})
}

// Driver returns a GPU's context, or nil for a CPU device.
func (d *Device) Driver() *driver.GPU { return d.gpu }

// Lost reports whether a sticky error has made a GPU unusable.
func (d *Device) Lost() bool { return d.gpu != nil && d.gpu.Lost() != nil }

// CheckLost panics with that error, if there has been one.
func (d *Device) CheckLost() {
	if d.Lost() {
		panic(d.Failure(d.gpu.Lost()))
	}
}

// Failure returns an error of the driver's as one to panic with. It names no op,
// since what failed may have been queued long before.
func (d *Device) Failure(err error) *errs.Error {
	d.lossTold.Store(d.Lost())
	return errs.Errorf("CUDA", errs.ErrDevice, "on %v, %v", d, err)
}

// Reclaim sweeps and empties the cache, for the sake of something that takes its
// memory from the driver itself.
func (d *Device) Reclaim() {
	collect()
	d.EmptyCache()
}

// Exhausted describes a failure to get such memory even after Reclaim.
func (d *Device) Exhausted(doing string) *OutOfMemoryError {
	d.mu.Lock()
	err := d.outOfMemory(0)
	d.mu.Unlock()
	err.Op = doing
	return explained(err, callctx.Current().Site())
}

// WaitAll returns when every device has finished the work queued on it. It panics
// if some of that work failed. A sticky error that was reported before is not
// reported again, so that the other devices can still be waited for.
func WaitAll() {
	var failed error
	for _, d := range Devices() {
		if d.gpu == nil || d.lossTold.Load() {
			continue
		}
		if err := d.gpu.Wait(); err != nil && failed == nil {
			failed = d.Failure(err)
		}
	}
	if failed != nil {
		panic(failed)
	}
}

// gpuSource takes memory from the driver: as mapped pages if it can, and otherwise as
// allocations, which go back only whole. Less than a page is always an allocation.
type gpuSource struct {
	gpu   *driver.GPU
	pages *driver.Pages // or nil
}

// The driver serves large allocations in whole pages, and small ones from shared pages.
const (
	gpuPage      = 2 << 20
	gpuAlignment = 512
)

func (s gpuSource) granule(size int64) int64 {
	if size > gpuPage/2 {
		return max(gpuPage, s.page())
	}
	return gpuAlignment
}

func (s gpuSource) page() int64 {
	if s.pages == nil {
		return 0
	}
	return s.pages.Size
}

func (s gpuSource) mapped(size int64) bool { return s.pages != nil && size >= s.pages.Size }

func (s gpuSource) take(size int64) (uintptr, bool) {
	if size > s.figures().room {
		return 0, false
	}
	take := s.gpu.Alloc
	if s.mapped(size) {
		take = s.pages.Map
	}
	p, err := take(size)
	return uintptr(p), err == nil
}

func (s gpuSource) give(addr uintptr, size int64) bool {
	if s.mapped(size) {
		return s.pages.Unmap(driver.Ptr(addr), size) == nil
	}
	return s.gpu.Free(driver.Ptr(addr)) == nil
}

// figures leaves the driver a reserve. It needs memory to load and to launch a
// kernel, so on a full card nothing could be so much as printed.
func (s gpuSource) figures() systemFigures {
	free, total, err := s.gpu.Memory()
	if err != nil {
		return systemFigures{total: s.gpu.Total}
	}
	return cardFigures(free, total)
}

func cardFigures(free, total int64) systemFigures {
	reserve := min(total/32, 256<<20)
	return systemFigures{used: total - free, total: total, room: max(0, free-reserve) / gpuPage * gpuPage}
}
