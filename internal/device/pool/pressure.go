package pool

const (
	// minAllowance is how far live may always grow between sweeps.
	minAllowance = 64 << 20
	// maxPatience is how often that may double while sweeps find little.
	maxPatience = 2
)

// pressure decides when a device is worth a sweep. Go's collector cannot: it
// sees a handle's few bytes, not the buffer behind it.
type pressure struct {
	base     int64 // the lowest live since the last sweep
	patience int
	fruitful bool // the last sweep that pressure caused found much garbage
	sweeps   uint64
}

func (p *pressure) reset(live int64) { *p = pressure{base: live, sweeps: p.sweeps + 1} }

func (p *pressure) allowance() int64 { return max(minAllowance<<p.patience, p.base/2) }

func (p *pressure) due(live int64) bool { return live-p.base > p.allowance() }

// dueBeforeGrowing is asked when the cache cannot serve a request. Fresh pages
// cost more than a sweep, so the request counts. A loop that is known to make
// garbage is swept much sooner, which stops its pool from creeping upward.
func (p *pressure) dueBeforeGrowing(live, request int64) bool {
	return p.due(live+request) || p.fruitful && live+request-p.base > p.allowance()/4
}

// relieve sweeps, unless another goroutine does so first. It drops d's lock
// meanwhile.
func (d *Device) relieve() {
	seen := d.pressure.sweeps
	d.mu.Unlock()
	sweeping.Lock()
	defer sweeping.Unlock()
	d.mu.Lock()
	if d.pressure.sweeps != seen {
		return
	}
	before, liveBefore := d.pressure, d.ledger.Live
	d.mu.Unlock()
	sweep()
	d.mu.Lock()
	if freed := liveBefore - d.ledger.Live; freed > before.allowance()/8 {
		d.pressure.fruitful = true
	} else {
		d.pressure.patience = min(before.patience+1, maxPatience)
	}
}
