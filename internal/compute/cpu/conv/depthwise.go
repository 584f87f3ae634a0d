package conv

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// With one channel and one filter in each group, a patch is used only once, so
// copying it costs more than the arithmetic. These paths read the images where
// they lie, a few channels at a time.
const (
	depthwiseChannels = 4
	depthwiseColumns  = 2048
	depthwiseTaps     = 1024 // the most, which bounds the time between interrupt checks
)

func (p *patches[T]) isDepthwise(groups, filters int) bool {
	return isa.AVX2 && filters == 1 && groups == p.channels && groups >= depthwiseChannels &&
		p.taps() <= depthwiseTaps && p.w.Stride*isa.Size[T]() <= 8 && fitsLanes(&p.h) && fitsLanes(&p.w)
}

// firstChannel returns the first of the channels that are computed for a block.
// The last block reaches back if it has too few, and ignores the extra results.
func (p *patches[T]) firstChannel(b block) int { return min(b.group, p.channels-depthwiseChannels) }

// slide runs the assembly over the block's columns, a row of positions at a time.
// w has each channel's weights, and out gets the results, which may spill over by a vector.
func (p *patches[T]) slide(b block, out []T, outChannel int, w []T) {
	size, channel := isa.Size[T](), p.firstChannel(b)
	w = w[:depthwiseChannels*p.taps()]
	plane, c := p.h.Size*p.w.Size, p.cursor(b.column)
	for j := 0; j < b.columns; {
		n := min(b.columns-j, p.w.Positions-c.col)
		row, col, _ := p.corner(c)
		first, rows := tapsInside(&p.h, row)
		var src []T
		if rows > 0 {
			src = p.data[(c.image*p.channels+channel)*plane+(row+first*p.h.Step)*p.w.Size:]
		}
		depthwiseAVX2(isa.Addr(&out[j]), outChannel*size, isa.Start(src), plane*size,
			isa.Start(w[first*p.w.Taps:]), p.taps()*size, n*size,
			rows, p.h.Step*p.w.Size*size, p.w.Taps, col, p.w.Step, p.w.Size-1, p.w.Stride == 2, isa.Wide[T]())
		p.advance(&c, n)
		j += n
	}
}

// tapsInside returns the taps that fall in the image when the first is at start.
func tapsInside(s *window.Sweep, start int) (first, count int) {
	outside := func(tap int) bool { return uint(start+tap*s.Step) >= uint(s.Size) }
	end := s.Taps
	for first < end && outside(first) {
		first++
	}
	for first < end && outside(end-1) {
		end--
	}
	return first, end - first
}

func (c *correlation[T]) depthwiseStride() int {
	return tiling.OddLines[T](min(c.source.columns(), depthwiseColumns) + 32/isa.Size[T]()) // with a vector to spill into
}

func (c *correlation[T]) runDepthwise(ctx *callctx.Context, budget tiling.Budget[T], work []T) {
	columns, stride := c.source.columns(), c.depthwiseStride()
	across := ceilDiv(columns, depthwiseColumns)
	budget.ForEach(ctx, work, ceilDiv(c.groups, depthwiseChannels)*across, func(results []T, task int) {
		b := block{group: task / across * depthwiseChannels, filters: 1, column: task % across * depthwiseColumns}
		b.groups, b.columns = min(depthwiseChannels, c.groups-b.group), min(depthwiseColumns, columns-b.column)
		channel := c.source.firstChannel(b)
		c.source.slide(b, results, stride, c.weight[channel*c.depth():])
		c.store(b, results[(b.group-channel)*stride:], stride)
	})
}
