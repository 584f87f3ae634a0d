package convgrad

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

const (
	minTaskWork  = 1 << 19 // multiply-adds that pay for handing a task over
	taskElements = 1 << 14 // in a task that only moves or adds
)

// A room is where a buffer lies in a worker's scratch space.
type room[T isa.Float] span

func (r room[T]) in(scratch []T) []T { return scratch[r.first:][:r.count:r.count] }

type budget[T isa.Float] struct{ tiling.Budget[T] }

// reserve adds n elements to what each worker has.
func (b *budget[T]) reserve(n int) room[T] {
	r := room[T]{b.Each, n}
	b.Each += tiling.RoundUp(n, 16)
	return r
}

// share shortens the step through n panels or vectors until the workers have
// nearly equal numbers of tasks. Each piece repeats some work, so it stops there.
func (b *budget[T]) share(otherTasks, n, step int) int {
	for step > 1 {
		tasks := otherTasks * ceilDiv(n, step)
		if idle := (b.Workers - tasks%b.Workers) % b.Workers; 7*idle <= tasks {
			break
		}
		step = tiling.EvenStep(n, step-1)
	}
	return step
}

// A weightCut divides a weight gradient into blocks of channels. Its sums run over
// all boxes, so if the blocks are few the boxes are split into parts, each with a
// gradient of its own.
type weightCut[T isa.Float] struct {
	layer[T]
	budget[T]
	grid
	parts             int
	inStep, panelStep int // a block's vectors of input channels, and panels of output channels
}

// A weightTask is one part of one block.
type weightTask[T isa.Float] struct {
	result             []T
	set                int
	ins, panels, boxes span
}

func newWeightCut[T isa.Float](l layer[T], g grid, inChannels, outChannels int) weightCut[T] {
	const wantedTasks, partsElements = 16, 1 << 20
	c := weightCut[T]{
		layer: l, grid: g,
		inStep: tiling.EvenStep(l.in.vectors(), inChannels/l.lanes), panelStep: tiling.EvenStep(l.out.panels(), outChannels/(l.out.panel()*l.lanes)),
	}
	weights, blocks := l.Out*l.Depth(), l.sets*c.inPieces()*c.outPieces()
	c.parts = max(1, min(ceilDiv(wantedTasks, blocks), g.boxes(), partsElements/weights, int(l.work()/minTaskWork)))
	if c.parts > 2 {
		c.parts &^= 1
	}
	c.Shared = tiling.RoundUp((c.parts-1)*weights, 16)
	c.Workers = min(tiling.Workers(l.work(), minTaskWork), c.parts*l.sets*l.in.vectors()*l.out.panels())
	return c
}

func (c *weightCut[T]) inPieces() int  { return ceilDiv(c.in.vectors(), c.inStep) }
func (c *weightCut[T]) outPieces() int { return ceilDiv(c.out.panels(), c.panelStep) }

// sum runs the tasks and adds up their parts in result.
func (c *weightCut[T]) sum(ctx *callctx.Context, result, work []T, do func(s []T, t weightTask[T])) {
	c.Fit(work)
	c.panelStep = c.share(c.parts*c.sets*c.inPieces(), c.out.panels(), c.panelStep)
	c.inStep = c.share(c.parts*c.sets*c.outPieces(), c.in.vectors(), c.inStep)
	down, across := c.outPieces(), c.inPieces()
	c.ForEach(ctx, work, c.parts*c.sets*down*across, func(s []T, task int) {
		part := task / (c.sets * down * across)
		first, end := part*c.boxes()/c.parts, (part+1)*c.boxes()/c.parts
		t := weightTask[T]{
			result: result, set: task / (down * across) % c.sets, boxes: span{first, end - first},
			ins: piece(task%across, c.inStep, c.in.vectors()), panels: piece(task/across%down, c.panelStep, c.out.panels()),
		}
		if part > 0 {
			t.result = work[(part-1)*len(result):][:len(result)]
		}
		do(s, t)
	})
	if c.parts > 1 {
		parallel.Ranges(ctx, len(result), taskElements/2, func(lo, hi int) {
			for part := range c.parts - 1 {
				vec.Add(result[lo:hi], result[lo:hi], work[part*len(result):][lo:hi])
			}
		})
	}
}
