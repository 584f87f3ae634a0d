package pool

import (
	"cmp"
	"math"
	"runtime"
	"sync"
	"weak"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// A Handle is one count on a buffer that is released by Drop or, once the
// object that contains the Handle is unreachable, by a sweep.
type Handle struct {
	slot   int
	serial uint64
}

// A slot of the table. A weak pointer costs as much as a small op, and many
// handles are dropped young, so a slot holds its handle strongly until a sweep.
type slot struct {
	serial uint64 // 0 if vacant
	buffer *Buffer
	young  *Handle
	old    weak.Pointer[Handle]
}

// minHandleAllowance is how many handles may always be made between sweeps.
// Views and tiny buffers fill the Go heap long before they add up to pressure.
const minHandleAllowance = 1 << 15

var handles struct {
	sync.Mutex
	slots      []slot
	vacant     []int
	count      int
	base       int // the lowest count since the last sweep
	lastSerial uint64
}

// sweeping is held for the length of a sweep.
var sweeping sync.Mutex

// Hold makes h, which must be new, the owner of one of the caller's counts on b.
func (h *Handle) Hold(b *Buffer) { h.hold(b, 0) }

// HoldAs is Hold for a handle that has another's serial, since it stands for that in a dry run. b may be nil.
func (h *Handle) HoldAs(other *Handle, b *Buffer) {
	if h.slot, h.serial = math.MaxInt, other.serial; b != nil {
		h.hold(b, other.serial)
	}
}

func (h *Handle) hold(b *Buffer, serial uint64) {
	t := &handles
	t.Lock()
	if n := len(t.vacant); n > 0 {
		h.slot, t.vacant = t.vacant[n-1], t.vacant[:n-1]
	} else {
		h.slot, t.slots = len(t.slots), append(t.slots, slot{})
	}
	t.lastSerial++
	if h.serial = t.lastSerial; serial != 0 {
		h.serial = serial
		t.base++ // so that the run is swept when a real one would be
	}
	t.slots[h.slot] = slot{serial: h.serial, buffer: b, young: h}
	t.count++
	crowded := t.count-t.base > max(minHandleAllowance, t.base)
	if crowded {
		t.base = t.count // so that only this goroutine sweeps
	}
	t.Unlock()
	if crowded {
		collect()
	}
}

// Serial identifies the handle for the life of the process. It is 0 before Hold.
func (h *Handle) Serial() uint64 { return h.serial }

// LastSerial returns the serial of the newest handle.
func LastSerial() uint64 {
	handles.Lock()
	defer handles.Unlock()
	return handles.lastSerial
}

// heldSlot returns h's slot, or nil if h was dropped. The table is locked.
func (h *Handle) heldSlot() *slot {
	if h.serial == 0 || h.slot >= len(handles.slots) || handles.slots[h.slot].serial != h.serial {
		return nil
	}
	return &handles.slots[h.slot]
}

// Drop releases the handle's count, if it still has it.
func (h *Handle) Drop() {
	handles.Lock()
	var b *Buffer
	if h.heldSlot() != nil {
		b = vacate(h.slot)
	}
	handles.Unlock()
	if b != nil {
		b.Release()
	}
}

// Retarget gives h one of the caller's counts on b in place of the one that it
// has. If h was dropped it reports false, and the count stays with the caller.
func (h *Handle) Retarget(b *Buffer) bool {
	handles.Lock()
	s := h.heldSlot()
	if s != nil {
		s.buffer, b = b, s.buffer
	}
	handles.Unlock()
	if s != nil {
		b.Release()
	}
	return s != nil
}

func vacate(i int) *Buffer {
	t := &handles
	b := t.slots[i].buffer
	t.slots[i] = slot{}
	t.vacant = append(t.vacant, i)
	t.count--
	t.base = min(t.base, t.count)
	return b
}

// WithHandles calls f with every handle that has its count. No sweep runs
// meanwhile, so f must not allocate a buffer.
func WithHandles(f func([]*Handle)) {
	sweeping.Lock()
	defer sweeping.Unlock()
	handles.Lock()
	all := make([]*Handle, 0, handles.count)
	for _, s := range handles.slots {
		if h := cmp.Or(s.young, s.old.Value()); h != nil {
			all = append(all, h)
		}
	}
	handles.Unlock()
	f(all)
}

// EvictedHandles returns the handles on evicted buffers, for the caller to drop.
// It drops those that are unreachable itself.
func EvictedHandles() (reachable []*Handle) {
	var orphaned []*Buffer
	handles.Lock()
	for i, s := range handles.slots {
		if s.serial == 0 || !s.buffer.Evicted() {
			continue
		}
		if h := cmp.Or(s.young, s.old.Value()); h != nil {
			reachable = append(reachable, h)
		} else {
			orphaned = append(orphaned, vacate(i))
		}
	}
	handles.Unlock()
	for _, b := range orphaned {
		b.Release()
	}
	return reachable
}

// Swept is what a sweep found.
type Swept struct {
	Handles int   // unreachable handles
	Buffers int   // buffers that they were the last to hold
	Bytes   int64 // in those buffers, on all devices
}

// Collect releases the count of every handle that was unreachable when it was
// called. It runs Go's collector, unless there is no handle at all.
func Collect() Swept {
	defer AfterCollect()
	return collect()
}

// AfterCollect follows Collect, but not the sweeps that the pool makes by itself, so
// it may allocate. It is set during initialisation.
var AfterCollect = func() {}

func collect() Swept {
	sweeping.Lock()
	defer sweeping.Unlock()
	return sweep()
}

func sweep() Swept {
	if run := callctx.Dry(); run != nil {
		run.Swept()
	}
	var swept Swept
	if weakenHandles() {
		runtime.GC()
	}
	for _, b := range vacateUnreachable() {
		swept.Handles++
		if b.Release() {
			swept.Buffers++
			swept.Bytes += b.size
		}
	}
	for _, d := range InUse() {
		d.mu.Lock()
		d.pressure.reset(d.ledger.Live)
		d.mu.Unlock()
	}
	return swept
}

// weakenHandles reports whether there are any.
func weakenHandles() bool {
	handles.Lock()
	defer handles.Unlock()
	for i := range handles.slots {
		if s := &handles.slots[i]; s.young != nil {
			s.young, s.old = nil, weak.Make(s.young)
		}
	}
	return handles.count > 0
}

func vacateUnreachable() (buffers []*Buffer) {
	t := &handles
	t.Lock()
	defer t.Unlock()
	end := 0
	for i := range t.slots {
		switch s := &t.slots[i]; {
		case s.serial == 0:
		case s.young == nil && s.old.Value() == nil:
			buffers = append(buffers, vacate(i))
		default:
			end = i + 1
		}
	}
	t.base = t.count

	// Shrink the table, and have its low slots used first so that it can again.
	t.slots, t.vacant = t.slots[:end], t.vacant[:0]
	if len(buffers) == 0 && cap(t.slots) > 4*end+1024 {
		t.slots, t.vacant = append([]slot(nil), t.slots...), nil
	}
	for i := end - 1; i >= 0; i-- {
		if t.slots[i].serial == 0 {
			t.vacant = append(t.vacant, i)
		}
	}
	return buffers
}
