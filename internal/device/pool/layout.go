package pool

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
)

// An Action is what an Event records.
type Action uint8

// The actions.
const (
	Allocated Action = iota
	Freed
	SegmentTaken
	SegmentGiven
	OutOfMemory
)

// An Event is one change to a device's memory.
type Event struct {
	Action  Action
	Address uintptr
	Size    int64
	Site    callctx.Site // where the buffer was asked for
	Room    int64        // for OutOfMemory: how far the pool was from its limit
}

const historyLength = 10_000

// A history is a ring of the latest events. It is made whole at once, so that
// filling it does not look like a leak.
type history struct {
	events []Event
	count  int // ever
}

func (h *history) add(e Event) {
	if h.events == nil {
		h.events = make([]Event, historyLength)
	}
	h.events[h.count%historyLength] = e
	h.count++
}

func (h *history) inOrder() []Event {
	next := h.count % historyLength
	return slices.Concat(h.events[next:min(h.count, historyLength)], h.events[:next])
}

// A recordedSource notes what passes through it. Its device's lock is held for
// take and give.
type recordedSource struct {
	source
	history *history
}

func (s recordedSource) take(size int64) (uintptr, bool) {
	addr, ok := s.source.take(size)
	if ok {
		s.history.add(Event{Action: SegmentTaken, Address: addr, Size: size})
	}
	return addr, ok
}

func (s recordedSource) give(addr uintptr, size int64) bool {
	ok := s.source.give(addr, size)
	if ok {
		s.history.add(Event{Action: SegmentGiven, Address: addr, Size: size})
	}
	return ok
}

// A Segment is a run of memory taken from the system.
type Segment struct {
	Small  bool    // kept for small buffers
	Blocks []Block // by address, with no gap
}

// A Block is part of a Segment.
type Block struct {
	Address uintptr
	Size    int64
	Buffer  BufferInfo // zero if the block is free
}

// Layout returns the pool's segments by address, and the latest events that led to them.
func (d *Device) Layout() ([]Segment, []Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	blocks := d.freeBlocks()
	buffers := map[*block]BufferInfo{}
	for b := d.buffers; b != nil; b = b.next {
		if b.block != nil {
			blocks, buffers[b.block] = append(blocks, b.block), b.info()
		}
	}
	slices.SortFunc(blocks, func(a, b *block) int { return cmp.Compare(a.addr, b.addr) })
	var segments []Segment
	for _, b := range blocks {
		if b.prev == nil {
			segments = append(segments, Segment{Small: b.small})
		}
		last := &segments[len(segments)-1]
		last.Blocks = append(last.Blocks, Block{b.addr, b.size, buffers[b]})
	}
	return segments, d.history.inOrder()
}

func (d *Device) freeBlocks() []*block {
	return slices.Concat(lists.Map(d.policies, policy.freeBlocks)...)
}
