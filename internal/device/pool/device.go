package pool

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// A Kind says which back end can use a device's memory.
type Kind uint8

// The kinds of device.
const (
	KindCPU Kind = iota
	KindGPU
)

// A Device is one pool of memory and its ledger.
type Device struct {
	self   *Device // to tell a device from a copy or a zero value
	kind   Kind
	index  int
	name   string
	source source
	gpu    *driver.GPU // nil for a CPU device
	model  *modelled   // nil for a real device
	inUse  atomic.Bool
	// lossTold is set once a caller has been given the GPU's sticky error.
	lossTold atomic.Bool

	mu         sync.Mutex
	configured bool // the environment has been read
	settings   settings
	// policy places new buffers. The others in policies were in use before, and
	// may still have some.
	policy   policy
	policies []policy
	history  history
	buffers  *Buffer // the live ones, newest first
	ledger   Ledger
	limit    int64 // 0 for the default
	share    int64 // the default limit, if other ranks use the same memory
	ceiling  ceiling
	pressure pressure
	strain   strain
	refuse   func() bool // see Intercept
}

// A Ledger is a device's own figures, in bytes.
type Ledger struct {
	Live, Slack, Cached, Pool, Peak int64
	SystemAllocs                    int64 // a count
}

// Stats has the fields of storage.Stats, which documents them.
type Stats struct {
	Live, Slack, Cached, Pool, Peak, Limit, LargestFree, SystemAllocs, Used, Total int64
}

func newDevice(kind Kind, index int, name string, from source) *Device {
	d := &Device{kind: kind, index: index, name: name}
	d.self, d.source = d, recordedSource{from, &d.history}
	d.policy = &bestFit{source: d.source}
	d.policies = []policy{d.policy}
	return d
}

// Valid reports whether d came from this package.
func (d *Device) Valid() bool { return d != nil && d.self == d }

// Kind returns the device's kind.
func (d *Device) Kind() Kind { return d.kind }

// String returns a name such as "cpu:0".
func (d *Device) String() string { return d.name }

// Ledger returns the device's own figures. Unlike Stats it asks nothing of the
// system.
func (d *Device) Ledger() Ledger {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ledger
}

// Stats returns the ledger together with the system's figures.
func (d *Device) Stats() Stats {
	system := d.lockWithFigures()
	defer d.mu.Unlock()
	return d.statsLocked(system)
}

// lockWithFigures locks d. A GPU's figures must add up with its pool, so they are
// read under the lock; the host's are slow to read, and need not.
func (d *Device) lockWithFigures() systemFigures {
	if d.kind == KindGPU {
		d.mu.Lock()
		return d.source.figures()
	}
	defer d.mu.Lock()
	return d.source.figures()
}

func (d *Device) statsLocked(system systemFigures) Stats {
	_ = d.configure() // Alloc reports a bad setting; until then the defaults stand
	l, limit := d.ledger, d.limit
	if limit == 0 {
		limit = l.Pool + system.room
	}
	return Stats{
		Live: l.Live, Slack: l.Slack, Cached: l.Cached, Pool: l.Pool, Peak: l.Peak,
		Limit: limit, LargestFree: d.policy.largestFree(), SystemAllocs: l.SystemAllocs,
		Used: system.used, Total: system.total,
	}
}

// ResetPeak sets the peak to what is live now.
func (d *Device) ResetPeak() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ledger.Peak, d.strain.total = d.ledger.Live, Recomputed{}
}

// SetLimit caps the pool; 0 restores the default. A pool that is over the new
// limit empties its cache, and can grow again only once it is under it.
func (d *Device) SetLimit(bytes int64) {
	if bytes < 0 {
		panic(deviceErrorf("SetLimit: the limit on %s is %d bytes; want a positive size, or 0 for the default", d, bytes))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.configure(); err != nil {
		panic(err)
	}
	if d.model != nil && d.model.options.Unlimited {
		return
	}
	d.limit = cmp.Or(bytes, d.share)
	if d.overLimit() {
		d.emptyLocked()
	}
}

func (d *Device) overLimit() bool { return d.limit > 0 && d.ledger.Pool > d.limit }

// EmptyCache hands free memory to the system and returns how many bytes of the pool that was.
// A GPU also gives back what it keeps beside the pool.
func (d *Device) EmptyCache() int64 {
	if d.gpu != nil {
		d.gpu.GiveBack()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.emptyLocked()
}

func (d *Device) emptyLocked() int64 {
	var released int64
	for _, p := range d.policies {
		released += p.empty()
	}
	d.shrank(released)
	d.ceiling = ceiling{highWater: d.ledger.Live}
	d.pressure = pressure{base: d.pressure.base, sweeps: d.pressure.sweeps} // it has swept nothing, so garbage still counts
	return released
}

func (d *Device) shrank(bytes int64) {
	d.ledger.Cached -= bytes
	d.ledger.Pool -= bytes
}

// Buffers describes the live buffers, oldest first. Their bytes add up to live.
func (d *Device) Buffers() []BufferInfo {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.buffersLocked()
}

// Census returns Stats and Buffers as of one instant.
func (d *Device) Census() (Stats, []BufferInfo) {
	system := d.lockWithFigures()
	defer d.mu.Unlock()
	return d.statsLocked(system), d.buffersLocked()
}

func (d *Device) buffersLocked() []BufferInfo {
	var infos []BufferInfo
	for b := d.buffers; b != nil; b = b.next {
		infos = append(infos, b.info())
	}
	slices.Reverse(infos)
	return infos
}

// MaxBuffer is the largest size that Alloc takes. It leaves room for rounding.
const MaxBuffer = math.MaxInt64 / 4

// Alloc returns a buffer of size bytes, from 0 to MaxBuffer, with one count.
// It may run the collector, so the caller must not hold a lock that Release needs.
// It panics with a *DeviceError while the environment has a bad setting, and
// as CheckLost does if that is why there is no memory.
func (d *Device) Alloc(size int64, site callctx.Site) (*Buffer, *OutOfMemoryError) {
	if size < 0 || size > MaxBuffer {
		panic("pool: buffer size out of range")
	}
	if !d.inUse.Load() {
		d.inUse.Store(true)
	}
	ctx := callctx.Current()
	if ctx.Dry() != nil && d.model == nil {
		callctx.Refuse("it uses a tensor or a device that no variable holds")
	}
	b := &Buffer{device: d, size: size, site: site, tenant: ctx.Tenant()}
	b.counts.Store(1)

	if err := d.admit(b); err != nil {
		d.CheckLost()
		return nil, explained(err, site)
	}
	return b, nil
}

// admit gives a new buffer its memory and enters it in the ledger.
func (d *Device) admit(b *Buffer) *OutOfMemoryError {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.configure(); err != nil {
		panic(err)
	}
	if b.size > 0 {
		if d.refuse == nil || !d.refuse() {
			b.block = d.place(b.size)
		}
		if b.block == nil {
			err := d.outOfMemory(b.size)
			d.history.add(Event{Action: OutOfMemory, Size: b.size, Site: b.site, Room: max(0, err.Limit-d.ledger.Pool)})
			return err
		}
		d.charge(b)
	}
	b.id = lastBufferID.Add(1)
	d.tellWatches(b, b.size)
	d.enlist(b)
	return nil
}

// charge enters a buffer that has just got its block in the ledger.
func (d *Device) charge(b *Buffer) {
	b.addr, b.block.owner = b.block.addr, d.policy
	d.ledger.Cached -= b.block.size
	d.ledger.Slack += b.block.size - b.size
	d.ledger.Live += b.size
	d.ledger.Peak = max(d.ledger.Peak, d.ledger.Live)
	d.ceiling.highWater = max(d.ceiling.highWater, d.ledger.Live)
	d.history.add(Event{Action: Allocated, Address: b.addr, Size: b.size, Site: b.site})
}

func (d *Device) enlist(b *Buffer) {
	if b.next = d.buffers; b.next != nil {
		b.next.prev = b
	}
	d.buffers = b
}

// place finds a block by ever dearer means. It drops the lock while it sweeps.
func (d *Device) place(size int64) *block {
	d.ceiling.note(size)
	relieved := d.pressure.due(d.ledger.Live)
	if relieved {
		d.relieve()
	}
	if b := d.cachedBlock(size); b != nil {
		return b
	}
	if !relieved && d.pressure.dueBeforeGrowing(d.ledger.Live, size) {
		d.relieve()
		if b := d.cachedBlock(size); b != nil {
			return b
		}
	}
	if b := d.grow(size); b != nil {
		return b
	}
	return d.squeeze(size)
}

// placeAfterSweep finds a block with all that nothing holds given back.
func (d *Device) placeAfterSweep(size int64) *block {
	d.mu.Unlock()
	collect()
	d.mu.Lock()
	if b := d.cachedBlock(size); b != nil {
		return b
	}
	if d.emptyLocked(); d.gpu != nil && (d.limit == 0 || d.limit-d.ledger.Pool >= d.source.figures().room) {
		d.gpu.GiveBack() // which cannot help if it is the limit that is short
	}
	if b := d.grow(size); b != nil || d.kind != KindCPU || d.model != nil {
		return b
	}
	d.mu.Unlock()
	reclaimHostMemory(d)
	d.mu.Lock()
	return d.grow(size)
}

func (d *Device) cachedBlock(size int64) *block {
	if d.overLimit() {
		// The limit was lowered under live buffers. What they have freed since
		// goes back to the system rather than to new ones.
		if d.emptyLocked(); d.overLimit() {
			return nil
		}
	}
	return d.policy.find(size)
}

// grow takes a new segment from the source, or returns nil.
func (d *Device) grow(size int64) *block {
	preferred, least := d.policy.segmentSizes(size)
	frugal := least // the segment to take when near the ceiling
	if size <= smallMax {
		frugal = preferred
	}
	ceiling, looping := d.ceiling.before(size, d.ledger.Live, d.ledger.Pool+frugal, d.ledger.Pool+preferred)
	if looping { // it would want back whatever went to make room for more
		preferred = frugal
	}
	d.shrank(d.policy.makeRoom(preferred, d.ledger.Pool+preferred-ceiling))
	if d.ledger.Pool+preferred > ceiling {
		preferred = frugal
	}
	for _, segment := range slices.Compact([]int64{preferred, least}) {
		if d.limit > 0 && d.ledger.Pool+segment > d.limit {
			continue
		}
		if addr, ok := d.source.take(segment); ok {
			d.ledger.Pool += segment
			d.ledger.Cached += segment
			d.ledger.SystemAllocs++
			return d.policy.adopt(addr, segment, size)
		}
	}
	return nil
}

func (d *Device) free(b *Buffer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if b.block != nil {
		d.ledger.Live -= b.size
		d.ledger.Slack -= b.block.size - b.size
		d.ledger.Cached += b.block.size
		d.history.add(Event{Action: Freed, Address: b.addr, Size: b.size, Site: b.site})
		d.shrank(b.block.owner.put(b.block, b.block.owner == d.policy))
		d.pressure.fell(d.ledger.Live, d.ceiling.highWater)
		d.tellWatches(b, -b.size)
	}
	if b.next != nil {
		b.next.prev = b.prev
	}
	if b.prev != nil {
		b.prev.next = b.next
	} else {
		d.buffers = b.next
	}
	b.block, b.prev, b.next = nil, nil, nil
}

// Checked returns d, or panics in op's name if it is not Valid.
func (d *Device) Checked(op string) *Device {
	if !d.Valid() {
		panic(errs.Errorf(op, errs.ErrDevice, "want a device from storage.CPU or storage.GPU"))
	}
	return d
}
