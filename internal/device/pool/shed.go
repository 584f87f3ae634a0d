package pool

// Shed asks every Grad under way to drop about so many bytes of what it has saved on a
// device, and can compute again. It reports whether any were. It is set during
// initialisation, and called with none of this package's locks held.
var Shed = func(d *Device, bytes int64) bool { return false }

// A strain is a device's state while a Grad lives at its limit. Nearly every request then
// finds the pool full, and to sweep and empty the cache each time would cost more than the ops.
type strain struct {
	grads    int // that have had to shed, and have not ended
	unswept  int // how often they may still shed before the next sweep
	patience int // what that was after the last one
	total    Recomputed
}

// swept notes whether a sweep found much. After each that does not, the next is put off for twice as long.
func (s *strain) swept(fruitful bool) {
	if s.patience = min(max(2, 2*s.patience), 256); fruitful {
		s.patience = 0
	}
	s.unswept = s.patience
}

// Recomputed is what the Grads that had to shed have done about it. Work is an estimate, from shapes.
type Recomputed struct {
	Bytes       int64   // that were made again
	Work, Usual float64 // of that, and of those Grads with memory enough
}

// BeginStrain notes that a Grad has had to shed on d.
func (d *Device) BeginStrain() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strain = strain{grads: d.strain.grads + 1, total: d.strain.total}
}

// EndStrain notes that it has ended, and what it did.
func (d *Device) EndStrain(r Recomputed) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.strain.grads--
	t := &d.strain.total
	t.Bytes, t.Work, t.Usual = t.Bytes+r.Bytes, t.Work+r.Work, t.Usual+r.Usual
}

// Recomputed returns the sum of what EndStrain was given since ResetPeak.
func (d *Device) Recomputed() Recomputed {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.strain.total
}

// squeeze is place for a pool that cannot grow. It drops the lock while it sweeps or sheds.
func (d *Device) squeeze(size int64) *block {
	for {
		if b := d.placeStrained(size); b != nil {
			return b
		}
		if b := d.placeAfterSweep(size); b != nil || !d.shed(size) {
			return b
		}
	}
}

func (d *Device) placeStrained(size int64) *block {
	for swept := false; d.strain.grads > 0; {
		if b := d.repack(size); b != nil {
			return b
		}
		if swept = !swept && d.strain.unswept <= 0; swept {
			before := d.ledger.Live
			d.mu.Unlock()
			collect()
			d.mu.Lock()
			d.strain.swept(before-d.ledger.Live > before/32)
		} else if d.strain.unswept--; !d.shed(size) {
			break
		}
	}
	return nil
}

// repack serves a request from the cache, or in exchange for as little of it as will do.
func (d *Device) repack(size int64) *block {
	if b := d.cachedBlock(size); b != nil {
		return b
	}
	_, segment := d.policy.segmentSizes(size)
	lacking := segment
	if d.limit > 0 && d.ledger.Pool+segment > d.limit {
		lacking = d.ledger.Pool + segment - d.limit
	}
	if d.ledger.Cached < lacking {
		return d.grow(size)
	}
	d.shrank(d.policy.makeRoom(segment, lacking))
	if b := d.grow(size); b != nil {
		return b
	}
	d.emptyLocked()
	return d.grow(size)
}

// ShedForDriver is the step after Reclaim. It reports whether a Grad gave anything up.
func (d *Device) ShedForDriver() bool {
	defer d.EmptyCache()
	return Shed(d, 1)
}

// shed spares the Grads a request that nothing could make room for.
func (d *Device) shed(size int64) bool {
	if d.limit > 0 && size > d.limit || d.limit == 0 && size > d.ledger.Pool && size > d.ledger.Pool+d.source.figures().room {
		return false
	}
	d.mu.Unlock()
	defer d.mu.Lock()
	return Shed(d, size)
}
