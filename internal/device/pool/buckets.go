package pool

import (
	"math/bits"
)

// buckets is MXNet's three pools. Each block is a segment of its own, and serves
// only requests that round to its size: nothing is split or merged.
type buckets struct {
	source   source
	poolType string
	settings
	free map[int64][]*block // by size, the last freed last
}

func (p *buckets) name() string { return p.poolType }

// rounded is the size that MXNet would ask the system for.
func (p *buckets) rounded(size int64) int64 {
	switch p.poolType {
	case naivePool:
		if size = roundUp(size, p.pageSize); size > p.largeRounding {
			return roundUp(size, p.largeRounding)
		}
	case roundPool:
		if cutoff := int64(1) << p.linearCutoff; size > cutoff {
			return roundUp(size, cutoff)
		}
		return max(p.pageSize, 1<<bits.Len64(uint64(size-1)))
	}
	return size
}

func (p *buckets) segmentSizes(size int64) (preferred, least int64) {
	size = p.rounded(size)
	size = roundUp(size, p.source.granule(size))
	return size, size
}

func (p *buckets) find(size int64) *block {
	size, _ = p.segmentSizes(size)
	list := p.free[size]
	if len(list) == 0 {
		return nil
	}
	b := list[len(list)-1]
	list[len(list)-1], b.free = nil, false
	p.free[size] = list[:len(list)-1]
	return b
}

// makeRoom applies the reserve, which is no cap: it only empties the cache.
func (p *buckets) makeRoom(segment, _ int64) int64 {
	if len(p.free) == 0 {
		return 0
	}
	if system := p.source.figures(); system.room > segment && system.room-segment >= system.total*p.reserve/100 {
		return 0
	}
	return p.empty()
}

func (p *buckets) adopt(addr uintptr, segment, _ int64) *block {
	return &block{addr: addr, size: segment}
}

func (p *buckets) put(b *block, keep bool) int64 {
	if (!keep || p.poolType == unpooled) && p.source.give(b.addr, b.size) {
		return b.size
	}
	b.free = true
	p.free[b.size] = append(p.free[b.size], b)
	return 0
}

func (p *buckets) empty() (released int64) {
	blocks := p.freeBlocks()
	clear(p.free)
	for _, b := range blocks {
		released += p.put(b, false)
	}
	return released
}

func (p *buckets) freeBlocks() (blocks []*block) {
	for _, list := range p.free {
		blocks = append(blocks, list...)
	}
	return blocks
}

func (p *buckets) largestFree() (largest int64) {
	for size, list := range p.free {
		if len(list) > 0 {
			largest = max(largest, size)
		}
	}
	return largest
}
