package pool

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// maxCPUs bounds the index of a CPU device. A device lasts as long as the process.
const maxCPUs = 1024

var (
	firstCPU      = newDevice(KindCPU, 0, "cpu:0", host)
	defaultDevice atomic.Pointer[Device]

	// Changing devices takes both locks, and reading it either. So the devices can be
	// listed while a GPU's context is made, which is slow.
	opening, devicesMu sync.Mutex
	devices            = []*Device{firstCPU} // by kind, then index
)

// CPU returns the pool in host memory with the given index.
func CPU(index int) (*Device, error) {
	if index == 0 && callctx.Dry() == nil {
		return firstCPU, nil
	}
	if index < 0 || index >= maxCPUs {
		return nil, deviceErrorf("there is no device cpu:%d; the index must be from 0 to %d", index, maxCPUs-1)
	}
	return findOrOpen(KindCPU, index, func() (*Device, error) {
		return newDevice(KindCPU, index, fmt.Sprint("cpu:", index), host), nil
	})
}

// findOrOpen returns a device, which open makes if it is not there yet.
func findOrOpen(kind Kind, index int, open func() (*Device, error)) (*Device, error) {
	if m := currentModel(); m != nil {
		return m.device(kind, index)
	}
	opening.Lock()
	defer opening.Unlock()
	at, found := slices.BinarySearchFunc(devices, index, func(d *Device, index int) int { return d.compare(kind, index) })
	if !found {
		d, err := open()
		if err != nil {
			return nil, err
		}
		devicesMu.Lock()
		defer devicesMu.Unlock()
		devices = slices.Insert(devices, at, d)
	}
	return devices[at], nil
}

func (d *Device) compare(kind Kind, index int) int {
	return cmp.Or(cmp.Compare(d.kind, kind), cmp.Compare(d.index, index))
}

// Parse returns the device with a name such as "cpu:1". "cpu" means "cpu:0".
func Parse(name string) (*Device, error) {
	kind, index, err := parseName(name)
	if err != nil {
		return nil, err
	} else if kind == KindGPU {
		return GPU(index)
	}
	return CPU(index)
}

func parseName(name string) (Kind, int, error) {
	kind, number, hasIndex := strings.Cut(name, ":")
	index, err := strconv.Atoi(number)
	switch {
	case hasIndex && err != nil:
	case kind == "cpu":
		return KindCPU, index, nil
	case kind == "gpu":
		return KindGPU, index, nil
	}
	return 0, 0, deviceErrorf("%q is not a device; want a name such as cpu:0 or gpu:0", name)
}

// Devices returns cpu:0 and every other device that has been asked for.
func Devices() []*Device {
	if m := currentModel(); m != nil {
		return m.all()
	}
	devicesMu.Lock()
	defer devicesMu.Unlock()
	return slices.Clone(devices)
}

// InUse returns the devices on which an allocation has ever been tried.
func InUse() []*Device {
	return slices.DeleteFunc(Devices(), func(d *Device) bool { return !d.inUse.Load() })
}

// Default returns the device on which tensors are made unless another is named.
func Default() *Device {
	if m := currentModel(); m != nil {
		return m.byDefault
	}
	if d := defaultDevice.Load(); d != nil {
		return d
	}
	return firstCPU
}

// SetDefault changes the default device for the whole process. Nil means cpu:0.
func SetDefault(d *Device) {
	if m := currentModel(); m != nil {
		m.byDefault = cmp.Or(d, m.Of(firstCPU))
	} else {
		defaultDevice.Store(d)
	}
}

// ShareHost makes cpu:0's default limit one of so many equal parts of the free memory.
// Each process would otherwise count on the same pages, and the system would kill one.
func ShareHost(processes int) {
	if processes < 2 {
		return
	}
	d := firstCPU
	room := d.source.figures().room
	d.mu.Lock()
	defer d.mu.Unlock()
	d.share = max(1, d.ledger.Pool+room/int64(processes))
	d.limit = cmp.Or(d.limit, d.share)
}

// reclaimHostMemory hands back what competes with d for the machine's memory:
// the caches of other CPU devices, and the Go heap's spare pages.
func reclaimHostMemory(d *Device) {
	d.mu.Lock()
	capped := d.limit > 0 && d.limit-d.ledger.Pool < d.source.figures().room
	d.mu.Unlock()
	if !capped {
		emptyHostCaches()
	}
}

func emptyHostCaches() {
	for _, other := range InUse() {
		if other.kind == KindCPU {
			other.EmptyCache()
		} else if other.gpu != nil {
			other.gpu.FreeStages()
		}
	}
	debug.FreeOSMemory()
}

// HostHas reports whether the system can give that many more bytes, and still leave the CPU's pools room to work.
func HostHas(bytes int64) bool { return bytes+minAllowance <= host.figures().room }

// CheckGoHeap returns an error if the system could not give the Go heap that
// many more bytes, even with the CPU devices' caches emptied.
func CheckGoHeap(bytes int64) *OutOfMemoryError {
	if bytes < minAllowance || bytes <= host.figures().room {
		return nil
	}
	collect()
	emptyHostCaches()
	if bytes <= host.figures().room {
		return nil
	}
	firstCPU.mu.Lock()
	err := firstCPU.outOfMemory(bytes)
	err.Limit, err.Capped = firstCPU.ledger.Pool+host.figures().room, false
	firstCPU.mu.Unlock()
	return explained(err, callctx.Current().Site())
}
