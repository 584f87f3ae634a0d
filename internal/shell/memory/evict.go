package memory

import (
	"reflect"
	"time"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Evict frees every tensor that a tenant has made, whatever refers to it. An op in
// flight keeps its counts, and may put new handles on its buffers, so it takes more
// than one pass. Evict returns the bytes that such ops still hold after a second, and
// leaves a goroutine to see to those.
func Evict(tenant *callctx.Tenant) (inUse int64) {
	const patience = time.Second
	pause := time.Millisecond
	wait := func() {
		time.Sleep(pause)
		pause = min(2*pause, patience/4)
	}
	deadline := time.Now().Add(patience)
	for range 2 { // the second is for what such ops made and kept, as a plan does its packed weights
		tenant.Evicted.Store(pool.LastBufferID())
		for inUse = freeEvicted(); inUse > 0 && time.Now().Before(deadline); inUse = freeEvicted() {
			wait()
		}
	}
	if inUse > 0 {
		go func() {
			for wait(); freeEvicted() > 0; {
				wait()
			}
		}()
	}
	return inUse
}

// freeEvicted frees the handles on evicted buffers, and returns the bytes that are left.
func freeEvicted() (bytes int64) {
	for _, h := range pool.EvictedHandles() {
		tensorOf(h).Free()
	}
	for _, device := range pool.InUse() {
		for _, b := range device.Buffers() {
			if b.Evicted {
				bytes += b.Bytes
			}
		}
	}
	return bytes
}

// tensorOf relies on a tensor starting with its handle.
func tensorOf(h *pool.Handle) *core.Tensor { return (*core.Tensor)(unsafe.Pointer(h)) }

// HoldsTensor reports whether an addressable value reaches a tensor, freed or not.
func (in *Inspector) HoldsTensor(v reflect.Value) (found bool) {
	searcher(walk.Finder{Captured: in.Captured, Found: func(uintptr, *walk.Path) { found = true }})(v)
	return found
}
