package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/ir"
)

// A Stay is a run of the arena that one value has for a span of kernel calls.
type Stay struct {
	Offset, Bytes int64
	First, Last   int
}

// Layout returns every stay, oldest first, and how many calls each pass makes. The
// backward pass's are numbered after the forward pass's.
func (p *Program) Layout() (stays []Stay, forward, backward int) {
	index := map[*ir.Value]int{}
	for i, c := range slices.Concat(p.forward, p.backward) {
		for _, v := range slices.Concat(c.in, c.out) {
			if k, known := index[v.Root]; known {
				stays[k].Last = i
			} else if v.home.kind == inArena && v.Root.View.Bytes() > 0 {
				index[v.Root], stays = len(stays), append(stays, Stay{v.home.offset, v.Root.View.Bytes(), i, i})
			}
		}
	}
	return stays, len(p.forward), len(p.backward)
}
