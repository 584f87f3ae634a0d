package pool

import (
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// A Buffer is a counted run of a device's memory. It starts with one count, and
// its contents are undefined until written.
type Buffer struct {
	device *Device
	addr   uintptr
	size   int64
	id     uint64
	site   callctx.Site
	tenant *callctx.Tenant

	counts  atomic.Int64
	version atomic.Uint64
	awaited atomic.Uint64
	isCache atomic.Bool
	isAhead atomic.Bool

	// Vetted belongs to package core. It is 1 more than the version whose values passed an op.Vetter.
	Vetted atomic.Uint64

	// Relied belongs to package core. It counts the Grads that must be told before the contents change.
	Relied atomic.Int32

	// These belong to package core too. See its layer.go.
	Name atomic.Pointer[WeightName]
	Made Whereabouts // of the op that made the contents

	// Marks and Doubt belong to package core, which reads and writes them atomically.
	Marks, Doubt unsafe.Pointer

	// Guarded by the device's lock.
	block      *block // nil if size is 0
	prev, next *Buffer
}

var lastBufferID atomic.Uint64

// LastBufferID returns the highest ID so far.
func LastBufferID() uint64 { return lastBufferID.Load() }

// ID is unique in the process, never 0, and rises with each allocation.
func (b *Buffer) ID() uint64 { return b.id }

// Device returns the device that the buffer is on.
func (b *Buffer) Device() *Device { return b.device }

// Size returns the bytes asked for.
func (b *Buffer) Size() int64 { return b.size }

// Data returns the first byte, or nil if there is none. It is valid while the
// caller holds a count.
func (b *Buffer) Data() unsafe.Pointer { return pointer(b.addr) }

// pointer converts an address outside the Go heap, which cannot move.
func pointer(addr uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }

// Retain takes a count. It reports false if the buffer has already gone.
func (b *Buffer) Retain() bool {
	for {
		n := b.counts.Load()
		if n <= 0 {
			return false
		}
		if b.counts.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// Release gives up a count, and reports whether it was the last.
func (b *Buffer) Release() (last bool) {
	n := b.counts.Add(-1)
	if n < 0 {
		panic("pool: a buffer was released more often than it was retained")
	}
	if n == 0 {
		b.device.free(b)
	}
	return n == 0
}

// Counts returns how many counts are held.
func (b *Buffer) Counts() int64 { return b.counts.Load() }

// Evicted reports whether the tenant that it was allocated for has given it up.
func (b *Buffer) Evicted() bool { return b.id <= b.tenant.Evicted.Load() }

// Version changes with each call of MarkWritten.
func (b *Buffer) Version() uint64 { return b.version.Load() }

// MarkWritten records a change to a buffer that others may have read.
func (b *Buffer) MarkWritten() { b.version.Add(1) }

// MarkReused records a whole change at once, as two calls of MarkWritten around it would.
func (b *Buffer) MarkReused() { b.version.Add(2) }

// Awaited returns the highest number that MarkAwaited was given, or 0.
func (b *Buffer) Awaited() uint64 { return b.awaited.Load() }

// MarkAwaited records that the reader with that number has put off reading the buffer.
func (b *Buffer) MarkAwaited(reader uint64) {
	for old := b.awaited.Load(); old < reader && !b.awaited.CompareAndSwap(old, reader); {
		old = b.awaited.Load()
	}
}

// BufferInfo describes a live buffer without holding it.
type BufferInfo struct {
	ID         uint64
	Bytes      int64
	Counts     int64
	Device     *Device
	Site       callctx.Site // where it was allocated
	Evicted    bool
	KVCache    bool
	Prefetched bool
}

// MarkKVCache has reports list the buffer as part of a key-value cache.
func (b *Buffer) MarkKVCache() { b.isCache.Store(true) }

// MarkPrefetched says whether reports are to list the buffer as a loader's.
func (b *Buffer) MarkPrefetched(is bool) { b.isAhead.Store(is) }

func (b *Buffer) info() BufferInfo {
	return BufferInfo{ID: b.id, Bytes: b.size, Counts: b.Counts(), Device: b.device, Site: b.site, Evicted: b.Evicted(), KVCache: b.isCache.Load(), Prefetched: b.isAhead.Load()}
}
