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
		d := newDevice(KindGPU, index, name, gpuSource{gpu})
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

// DriverRow shows how a GPU's pool and the driver's figure for the card add up.
func DriverRow(pool, used int64) string {
	if used == 0 { // not even a context
		return "the driver gives no figures"
	}
	return fmt.Sprintf("pool %s + rest %s (context and other processes) = used %s", FormatBytes(pool), FormatBytes(used-pool), FormatBytes(used))
}

// gpuSource takes memory from the driver.
type gpuSource struct{ gpu *driver.GPU }

// The driver serves large requests in whole pages, and small ones from shared pages.
const (
	gpuPage      = 2 << 20
	gpuAlignment = 512
)

func (gpuSource) granule(size int64) int64 {
	if size > gpuPage/2 {
		return gpuPage
	}
	return gpuAlignment
}

func (gpuSource) divisible() bool { return false }

func (s gpuSource) take(size int64) (uintptr, bool) {
	if size > s.figures().room {
		return 0, false
	}
	p, err := s.gpu.Alloc(size)
	return uintptr(p), err == nil
}

func (s gpuSource) give(addr uintptr, _ int64) bool { return s.gpu.Free(driver.Ptr(addr)) == nil }

// figures leaves the driver a reserve. It needs memory to load and to launch a
// kernel, so on a full card nothing could be so much as printed.
func (s gpuSource) figures() systemFigures {
	free, total, err := s.gpu.Memory()
	if err != nil {
		return systemFigures{total: s.gpu.Total}
	}
	reserve := min(total/32, 256<<20)
	return systemFigures{used: total - free, total: total, room: max(0, free-reserve) / gpuPage * gpuPage}
}
