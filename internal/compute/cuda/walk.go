package cuda

import (
	"cmp"
	"math/bits"
	"slices"
)

// divisorOf takes 0 for 1, since nothing is located along an empty axis.
func divisorOf(n int) divisor {
	d := uint64(max(n, 1))
	shift := bits.Len64(d - 1)
	magic, _ := bits.Div64(1<<shift-d, 0, d)
	return divisor{int64(d), magic + 1, int64(shift)}
}

func smallDivisorOf(n int) smallDivisor {
	d := divisorOf(n)
	return smallDivisor{int32(d.value), uint32((d.magic-1)>>32) + 1, int32(d.shift)}
}

// set takes the axes along a line, and those from line to line.
func (w *walk) set(steps, lines extents) {
	add := func(list extents) {
		for _, e := range list.orOne() {
			w.axes[w.rank].size = divisorOf(e.size)
			w.axes[w.rank].stride = [3]int64{int64(e.strides[0]), int64(e.strides[1]), int64(e.strides[2])}
			w.rank++
		}
	}
	w.rank = 0
	add(steps)
	w.split = w.rank
	add(lines)
}

// strides has one for each operand of a kernel.
type strides = [1 + MaxOperands]int

// An extent is an axis that some operands share.
type extent struct {
	size    int
	strides strides
}

// extents lists axes from the one that moves fastest.
type extents []extent

// usualRank is how many extents are kept off the heap.
const usualRank = 6

// with appends a slower axis, or joins it to the last if they are evenly spaced.
func (list extents) with(size int, strides ...int) extents {
	if size == 1 {
		return list
	}
	next := extent{size: size}
	copy(next.strides[:], strides)
	if len(list) > 0 && list[len(list)-1].continuedBy(&next) {
		list[len(list)-1].size *= size
		return list
	}
	return append(list, next)
}

func (e *extent) continuedBy(next *extent) bool {
	for i, stride := range e.strides {
		if next.strides[i] != stride*e.size {
			return false
		}
	}
	return true
}

// inMemoryOrder sorts the axes by the first operand's strides, with those along
// which it is broadcast last.
func (list extents) inMemoryOrder() extents {
	if len(list) < 2 {
		return list
	}
	slices.SortStableFunc(list, func(a, b extent) int { return cmp.Compare(uint(a.strides[0]-1), uint(b.strides[0]-1)) })
	joined := list[:0]
	for _, e := range list {
		joined = joined.with(e.size, e.strides[:]...)
	}
	return joined
}

var oneExtent = extents{{size: 1}}

func (list extents) orOne() extents {
	if len(list) == 0 {
		return oneExtent
	}
	return list
}

func (list extents) count() int {
	n := 1
	for i := range list {
		n *= list[i].size
	}
	return n
}

// gap returns how far apart neighbours are in the first operand. Axes that do not
// move through its memory count as farthest.
func (list extents) gap() uint {
	stride := list.orOne()[0].strides[0]
	return uint(max(stride, -stride) - 1)
}
