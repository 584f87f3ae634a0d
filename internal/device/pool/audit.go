package pool

import (
	"cmp"
	"fmt"
	"slices"
)

// Audit recounts the device's memory from its buffers and free blocks, and
// reports any way in which that differs from the ledger.
func (d *Device) Audit() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var cached int64
	for _, b := range d.freeBlocks() {
		switch {
		case !b.free:
			return fmt.Errorf("%s: block %#x is cached but in use", d, b.addr)
		case b.prev != nil && (b.prev.next != b || b.prev.end() != b.addr),
			b.next != nil && (b.next.prev != b || b.next.addr != b.end()):
			return fmt.Errorf("%s: block %#x does not meet its neighbours", d, b.addr)
		case b.prev != nil && b.prev.free:
			return fmt.Errorf("%s: block %#x was not merged with its free neighbour", d, b.addr)
		}
		cached += b.size
	}
	counted := Ledger{Cached: cached, Peak: max(d.ledger.Peak, d.ledger.Live), SystemAllocs: d.ledger.SystemAllocs}
	var used []*block
	for b := d.buffers; b != nil; b = b.next {
		if b.size == 0 {
			continue
		}
		if b.block.free || b.block.size < b.size || b.addr != b.block.addr || b.addr%Alignment != 0 {
			return fmt.Errorf("%s: buffer %d of %d bytes is in a bad block: %+v", d, b.id, b.size, *b.block)
		}
		counted.Live += b.size
		counted.Slack += b.block.size - b.size
		used = append(used, b.block)
	}
	counted.Pool = counted.Live + counted.Slack + counted.Cached
	if counted != d.ledger {
		return fmt.Errorf("%s: counted %+v, but the ledger has %+v", d, counted, d.ledger)
	}
	slices.SortFunc(used, func(a, b *block) int { return cmp.Compare(a.addr, b.addr) })
	for i := 1; i < len(used); i++ {
		if used[i-1].end() > used[i].addr {
			return fmt.Errorf("%s: two buffers overlap at %#x", d, used[i].addr)
		}
	}
	return nil
}

// Intercept lets a test see each allocation that needs memory, and fail it by
// returning true. refuse is called with the device locked. Nil ends this.
func (d *Device) Intercept(refuse func() bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refuse = refuse
}
