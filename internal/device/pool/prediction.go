package pool

import (
	"cmp"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
)

// A Role is what a model's buffer is for.
type Role uint8

// The roles. Where a buffer has several, the first counts.
const (
	Weights Role = iota
	Caches
	OptimiserState
	Gradients
	Workspace
	Activations
	Other
)

// A Part is one of a model's buffers.
type Part struct {
	Role  Role
	Site  callctx.Site
	Bytes int64
	// Workspace is how many of the bytes are that, whatever the role.
	Workspace int64

	number uint64 // of its allocation in the run, or 0
	claims int64  // the counts that twins have taken over
}

// modelled is what a Model's device has besides. The device's lock guards it.
type modelled struct {
	*Model
	source *modelSource

	card, allowance, room int64
	assumed               bool
	start, brought        int64
	overfull              bool

	parts          map[*Buffer]*Part // the live ones
	allocations    uint64
	peak           int64
	peakNumber     uint64
	peakSite       callctx.Site
	gone           []*Part // those that were live at the peak, and are not now
	shortages      int
	shortAt        callctx.Site
	differentiates bool
}

// note follows a change of live.
func (m *modelled) note(b *Buffer, change, live int64) {
	if change < 0 {
		if part := m.parts[b]; part.number <= m.peakNumber && m.copies == nil {
			m.gone = append(m.gone, part.of(b))
		}
		delete(m.parts, b)
	} else if change > 0 {
		m.allocations++
		part := &Part{Role: Activations, Site: b.site, Bytes: b.size, number: m.allocations}
		if m.parts[b] = part; m.options.Classify != nil {
			part.Role = m.options.Classify()
		}
		if live > m.peak {
			m.peak, m.peakNumber, m.peakSite, m.gone = live, m.allocations, b.site, lists.Emptied(m.gone)
		}
	}
}

func (p *Part) of(b *Buffer) *Part {
	if b.isCache.Load() {
		p.Role = Caches
	}
	return p
}

// Serves tells a model that b has a role. It does nothing to a real buffer.
func (b *Buffer) Serves(role Role) { b.describe(func(p *Part) { p.Role = min(p.Role, role) }) }

// IsParameter tells a model that a Grad follows b.
func (b *Buffer) IsParameter() {
	b.describe(func(p *Part) { p.Role, b.device.model.differentiates = Weights, true })
}

// Overflow tells a model's device that it would fill, whatever its size.
func (d *Device) Overflow() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.model.overfull = true
}

// refused notes a request that has failed.
func (m *modelled) refused() {
	if m.shortages++; m.shortages == 1 {
		m.shortAt = callctx.Current().Site()
	}
}

// HasWorkspace tells a model that so many of b's bytes are workspace.
func (b *Buffer) HasWorkspace(bytes int64) {
	b.describe(func(p *Part) { p.Role, p.Workspace = Activations, min(bytes, p.Bytes) })
}

func (b *Buffer) describe(change func(*Part)) {
	if d := b.device; d.model != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		if part := d.model.parts[b]; part != nil {
			change(part)
		}
	}
}

// A Prediction is what a dry run has done to one device.
type Prediction struct {
	Device      string
	Start, Peak int64
	Site        callctx.Site // that reached the peak
	Parts       []Part       // which add up to it
	// Limit is that of the run, and Room what it is when none is lifted.
	Limit, Room    int64
	FirstShortage  callctx.Site
	Differentiates bool // a Grad has had a parameter on it
	Recomputed     Recomputed
	Shortages      int  // how many requests it refused
	Overfull       bool // it was over its limit from the start
	// Brought is how much of Start is really on the device named From.
	Brought int64
	From    string
	// Card is a GPU's memory, of which Allowance is not the pool's. That is Assumed, or else was measured.
	Card, Allowance int64
	Assumed         bool
}

// Predictions returns those of the device that the options name, and of each other on which the run has allocated.
func (m *Model) Predictions() (all []Prediction) {
	for _, d := range m.all() {
		d.mu.Lock()
		if own := d.model; own.allocations > 0 || own.shortages > 0 || d.name == m.options.Device {
			p := Prediction{
				Device: d.name, Start: own.start, Peak: own.peak, Site: own.peakSite, Parts: lists.Map(own.gone, func(p *Part) Part { return *p }),
				Limit: min(cmp.Or(d.limit, d.share), own.source.capacity), Shortages: own.shortages, Overfull: own.overfull,
				Room: own.room, FirstShortage: own.shortAt, Differentiates: own.differentiates, Recomputed: d.strain.total,
				Brought: own.brought, Card: own.card, Allowance: own.allowance, Assumed: own.assumed,
			}
			if !m.options.Unlimited {
				p.Room = p.Limit
			}
			if own.brought > 0 {
				p.From = m.from.name
			}
			for b, part := range own.parts {
				if part.number <= own.peakNumber {
					p.Parts = append(p.Parts, *part.of(b))
				}
			}
			all = append(all, p)
		}
		d.mu.Unlock()
	}
	return all
}
