package plan

import "slices"

// A Stay is a run of the arena that one value has for a span of kernel calls.
type Stay struct {
	Offset, Bytes int64
	First, Last   int
}

// Layout returns every stay, oldest first, and how many calls each pass makes. The
// backward pass's are numbered after the forward pass's.
func (p *Program) Layout() (stays []Stay, forward, backward int) {
	index := map[*block]int{}
	for i, c := range slices.Concat(p.forward, p.backward) {
		for _, v := range slices.Concat(c.in, c.out) {
			if k, known := index[v.block]; known {
				stays[k].Last = i
			} else if v.block.home.kind == inArena && v.block.bytes > 0 {
				index[v.block], stays = len(stays), append(stays, Stay{v.block.home.offset, v.block.bytes, i, i})
			}
		}
	}
	return stays, len(p.forward), len(p.backward)
}
