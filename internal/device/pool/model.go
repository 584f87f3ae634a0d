package pool

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// A Model is the devices of a dry run. Each starts as a copy of a real one, block for block,
// and has the same policies, but its addresses lead nowhere. Under the run's call context,
// this package's functions give these in place of the real ones.
type Model struct {
	options ModelOptions

	mu         sync.Mutex
	devices    []*Device
	byDefault  *Device
	from, onto *Device             // if what is on one is taken to be on the other
	copies     map[*Buffer]*Buffer // by the real buffer, until Start
	moved      map[*Buffer]*Buffer
}

// ModelOptions say how a model differs from the machine.
type ModelOptions struct {
	// Device has Size bytes, unless that is 0. It is the default device if it is "". If it is
	// another and is empty, it takes the default device's place and its tensors.
	Device string
	Size   int64
	// Limits replace those of the named devices, and Unlimited lifts all others.
	Limits    map[string]int64
	Unlimited bool
	// Classify, unless it is nil, is called by each goroutine that allocates, with the device locked.
	Classify func() Role
}

const (
	// modelBase is above every address that a process or a card can have.
	modelBase = 1 << 56
	// boundless is the size of a device that has no limit.
	boundless = 1 << 52
	// contextAllowance is for a card's context, its kernels and its libraries, until those can be measured.
	contextAllowance = 512 << 20
)

// IsModelled reports whether an address is one of a model's.
func IsModelled(address uintptr) bool { return uint64(address)/modelBase == 1 }

// Modelled reports whether d is one of a Model's, and so has no memory for a kernel to touch.
func (d *Device) Modelled() bool { return d.model != nil }

// Belongs reports whether d is of the caller's dry run, or is real as the caller is.
func (d *Device) Belongs() bool {
	if d.model == nil {
		return currentModel() == nil
	}
	return d.model.Model == currentModel()
}

func currentModel() *Model {
	if run := callctx.Dry(); run != nil {
		return run.Devices.(*Model)
	}
	return nil
}

// NewModel copies the devices, which the caller has swept. It is in no dry run.
func NewModel(options ModelOptions) (*Model, error) {
	m := &Model{options: options, copies: map[*Buffer]*Buffer{}, moved: map[*Buffer]*Buffer{}}
	kind, index, err := parseName(cmp.Or(options.Device, Default().name))
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= maxCPUs {
		return nil, deviceErrorf("there is no device %s", options.Device)
	}
	m.options.Device = nameOf(kind, index)
	for _, d := range Devices() {
		if err := d.Configure(); err != nil {
			return nil, err
		}
		m.devices = append(m.devices, m.copyOf(d))
	}
	m.byDefault = m.Of(Default())
	chosen, err := m.device(kind, index)
	if err != nil {
		return nil, err
	}
	if chosen.inUse.Store(true); chosen != m.byDefault && chosen.ledger.Live == 0 {
		m.from, m.onto, m.byDefault = m.byDefault, chosen, chosen
	}
	return m, nil
}

// Of returns the model of a real device.
func (m *Model) Of(d *Device) *Device {
	modelled, _ := m.device(d.kind, d.index) // it exists, so there is no error
	return modelled
}

// device adds the device if it is new.
func (m *Model) device(kind Kind, index int) (*Device, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := nameOf(kind, index)
	at, found := slices.BinarySearchFunc(m.devices, name, func(d *Device, _ string) int { return d.compare(kind, index) })
	if found {
		return m.devices[at], nil
	}
	var like source = host
	system := host.figures()
	if kind == KindGPU {
		size := m.sizeOf(name)
		if size == 0 {
			card, err := driver.Describe(index) // which, unlike opening it, takes none of its memory
			if err != nil {
				return nil, deviceErrorf("cannot use %s: %v; to size a card that this machine lacks, give its memory, as in %%%%fit %[1]s 24GiB", name, err)
			}
			size = card.Total
		}
		like, system = gpuSource{pages: &driver.Pages{Size: gpuPage}}, cardOf(size)
	}
	d := m.newDevice(kind, index, like, system, 0)
	if err := d.configure(); err != nil {
		return nil, err
	}
	d.model.assumed = kind == KindGPU
	m.limit(d)
	m.devices = slices.Insert(m.devices, at, d)
	return d, nil
}

func (m *Model) sizeOf(name string) int64 {
	if name == m.options.Device {
		return m.options.Size
	}
	return 0
}

// cardOf returns the figures of a card on which nothing else runs.
func cardOf(total int64) systemFigures {
	context := min(contextAllowance, total/8)
	return cardFigures(total-context, total)
}

func (m *Model) newDevice(kind Kind, index int, like source, system systemFigures, pool int64) *Device {
	from := &modelSource{source: like, system: system, taken: pool, capacity: pool + system.room, next: modelBase + boundless*8}
	d := newDevice(kind, index, nameOf(kind, index), from)
	d.model = &modelled{Model: m, source: from, parts: map[*Buffer]*Part{}}
	return d
}

// limit gives a device the size that the options say.
func (m *Model) limit(d *Device) {
	from := d.model.source
	if size := m.sizeOf(d.name); size > 0 && d.kind == KindGPU {
		from.system, d.model.assumed = cardOf(size), true
		from.capacity, d.limit = from.system.room, 0
	} else if size > 0 {
		from.capacity, d.limit = size, 0
	}
	if d.kind == KindGPU {
		d.model.card, d.model.allowance = from.system.total, from.system.total-from.capacity
	}
	d.model.room = min(cmp.Or(d.limit, from.capacity), from.capacity)
	if limit, ok := m.options.Limits[d.name]; ok {
		from.capacity, d.limit = limit, 0
	} else if m.options.Unlimited {
		from.capacity, d.limit = boundless, 0
	}
	d.share = max(from.capacity, 1)
	d.limit = min(cmp.Or(d.limit, d.share), d.share)
}

// copyOf returns a model of a real device as it is now.
func (m *Model) copyOf(real *Device) *Device {
	system := real.lockWithFigures()
	defer real.mu.Unlock()
	d := m.newDevice(real.kind, real.index, real.source, system, real.ledger.Pool)
	d.inUse.Store(real.inUse.Load())
	d.configured, d.settings, d.ledger, d.limit, d.ceiling, d.pressure = true, real.settings, real.ledger, real.limit, real.ceiling, real.pressure

	blocks := map[*block]*block{nil: nil}
	add := func(b *block) *block {
		blocks[b] = &block{addr: b.addr + modelBase, size: b.size, free: b.free, small: b.small}
		return blocks[b]
	}
	d.policies = d.policies[:0]
	for _, p := range real.policies {
		if _, ok := p.(*bestFit); ok {
			own := &bestFit{source: d.source}
			for _, b := range p.freeBlocks() {
				own.cache(add(b))
			}
			d.policies = append(d.policies, own)
			continue
		}
		own := &buckets{d.source, p.name(), d.settings, map[int64][]*block{}}
		for _, b := range p.freeBlocks() {
			own.free[b.size] = append(own.free[b.size], add(b))
		}
		d.policies = append(d.policies, own)
	}
	d.policy = d.policies[slices.Index(real.policies, real.policy)]
	for b := real.buffers; b != nil; b = b.next {
		own := b.copyOn(d)
		own.counts.Store(max(b.Counts(), 1))
		if b.block != nil {
			own.block = add(b.block)
			own.addr, own.block.owner = own.block.addr, d.policies[slices.Index(real.policies, b.block.owner)]
		}
		d.enlist(own)
		m.copies[b], d.model.parts[own] = own, &Part{Role: Other, Site: b.site, Bytes: b.size}
	}
	for b, own := range blocks {
		if b != nil {
			own.prev, own.next = blocks[b.prev], blocks[b.next]
		}
	}
	m.limit(d)
	return d
}

// copyOn keeps the ID and the version, so that whatever was cached by them still serves.
func (b *Buffer) copyOn(d *Device) *Buffer {
	own := &Buffer{device: d, size: b.size, id: b.id, site: b.site, tenant: b.tenant}
	own.version.Store(b.Version())
	own.isCache.Store(b.isCache.Load())
	return own
}

// Twin returns the model of a real buffer, with a count for the caller in place of a real holder's.
func (m *Model) Twin(real *Buffer) *Buffer {
	b := m.copies[real]
	if b != nil && b.device != m.from {
		part := b.device.model.parts[b]
		if part.claims++; part.claims > b.Counts() {
			b.Retain()
		}
		return b
	}
	// It moves, or was made since the devices were copied.
	device := m.Of(real.device)
	if device == m.from {
		device = m.onto
	}
	if m.moved[real] == nil {
		m.moved[real] = device.force(real.copyOn(device))
	}
	if b != nil && b.Counts() > 0 {
		b.Release()
	}
	m.moved[real].counts.Add(1)
	return m.moved[real]
}

// force places a buffer whatever the limit, and without a sweep.
func (d *Device) force(b *Buffer) *Buffer {
	d.mu.Lock()
	defer d.mu.Unlock()
	limit, capacity := d.limit, d.model.source.capacity
	d.limit, d.model.source.capacity = 0, boundless
	if b.size > 0 {
		if b.block = d.policy.find(b.size); b.block == nil {
			b.block = d.grow(b.size)
		}
		d.charge(b)
	}
	d.limit, d.model.source.capacity = limit, capacity
	d.enlist(b)
	d.model.parts[b] = &Part{Role: Other, Site: b.site, Bytes: b.size}
	return b
}

// Start begins the measuring, once Twin has been called for all that variables hold.
func (m *Model) Start() {
	for _, d := range m.all() {
		d.mu.Lock()
		if d == m.onto {
			d.emptyLocked()
			d.model.brought = d.ledger.Live
		} else if d == m.from || d.overLimit() {
			d.emptyLocked()
		}
		d.ledger.Peak, d.model.start, d.model.peak, d.model.overfull = d.ledger.Live, d.ledger.Live, d.ledger.Live, d.overLimit()
		d.mu.Unlock()
	}
	m.copies, m.moved = nil, nil
}

// Close forgets the run's handles, so that its tensors need no sweep. None is used afterwards.
func (m *Model) Close() {
	handles.Lock()
	defer handles.Unlock()
	for i, s := range handles.slots {
		if s.buffer != nil && m.has(s.buffer) {
			vacate(i)
		}
	}
}

func (m *Model) has(b *Buffer) bool { return b.device.model != nil && b.device.model.Model == m }

func (m *Model) all() []*Device {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.devices)
}

// Level returns the sums over the devices of live and of its highest value.
func (m *Model) Level() (live, peak int64) {
	for _, d := range m.all() {
		d.mu.Lock()
		live, peak = live+d.ledger.Live, peak+d.model.peak
		d.mu.Unlock()
	}
	return live, peak
}

// Kept returns, by device, what would be live after a sweep. It makes none, since that would lower the peak.
func (m *Model) Kept() map[string]int64 {
	sweeping.Lock()
	defer sweeping.Unlock()
	if weakenHandles() {
		runtime.GC()
	}
	kept, dropped := map[string]int64{}, map[*Buffer]int64{}
	for _, d := range m.all() {
		kept[d.name] = d.Ledger().Live
	}
	handles.Lock()
	defer handles.Unlock()
	for _, s := range handles.slots {
		if b := s.buffer; b != nil && s.young == nil && m.has(b) && s.old.Value() == nil {
			if dropped[b]++; dropped[b] == b.Counts() {
				kept[b.device.name] -= b.size
			}
		}
	}
	return kept
}

func nameOf(kind Kind, index int) string {
	return fmt.Sprint(map[Kind]string{KindCPU: "cpu:", KindGPU: "gpu:"}[kind], index)
}

// A modelSource hands out addresses, in the units of the source that it stands for.
type modelSource struct {
	source
	system          systemFigures
	taken, capacity int64
	next            uintptr // they descend, as a system's do
}

func (s *modelSource) take(size int64) (uintptr, bool) {
	if size > s.capacity-s.taken {
		return 0, false
	}
	s.taken, s.next = s.taken+size, s.next-uintptr(roundUp(size, max(gpuPage, s.page())))
	return s.next, true
}

func (s *modelSource) give(_ uintptr, size int64) bool {
	s.taken -= size
	return true
}

func (s *modelSource) figures() systemFigures {
	return systemFigures{used: s.system.used, total: s.system.total, room: max(0, s.capacity-s.taken)}
}
