package convgrad

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

const (
	minTaskWork  = 1 << 19 // multiply-adds that pay for handing a task over
	taskElements = 1 << 14 // in a task that only moves or adds
)

// A room is where a buffer lies in a worker's scratch space.
type room = span

// A budget is a method's workspace: a shared part, and then each worker's own.
type budget[T isa.Float] struct {
	shared, each int
	workers      int // that the work can keep busy
}

func wholeLines(n int) int { return ceilDiv(n, 16) * 16 }

// reserve adds n elements to what each worker has.
func (b *budget[T]) reserve(n int) room {
	r := room{b.each, n}
	b.each += wholeLines(n)
	return r
}

func (b *budget[T]) employ(work float64, mostTasks int) {
	b.workers = int(max(1, min(float64(min(parallel.Threads(), mostTasks)), work/minTaskWork)))
}

func (b *budget[T]) workspace() int { return b.shared + b.workers*b.each }

// fit lays off the workers for whom work has no room.
func (b *budget[T]) fit(work []T) {
	if len(work) < b.shared+b.each {
		panic(fmt.Sprintf("convgrad: the workspace has %d elements, want at least %d", len(work), b.shared+b.each))
	}
	b.workers = min(b.workers, (len(work)-b.shared)/b.each)
}

// scratch is one worker's part of the workspace.
type scratch[T isa.Float] []T

func (s scratch[T]) in(r room) []T { return s[r.first:r.end():r.end()] }

func (b *budget[T]) forEach(ctx *callctx.Context, work []T, tasks int, do func(s scratch[T], task int)) {
	parallel.ForWorkers(ctx, b.workers, tasks, func(worker, task int) { do(work[b.shared+worker*b.each:][:b.each], task) })
}

// share shortens the step through n panels or vectors until the workers have
// nearly equal numbers of tasks. Each piece repeats some work, so it stops there.
func (b *budget[T]) share(otherTasks, n, step int) int {
	for step > 1 {
		tasks := otherTasks * ceilDiv(n, step)
		if idle := (b.workers - tasks%b.workers) % b.workers; 7*idle <= tasks {
			break
		}
		step = evenStep(n, step-1)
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
		inStep: evenStep(l.in.vectors(), inChannels/l.lanes), panelStep: evenStep(l.out.panels(), outChannels/(l.out.panel()*l.lanes)),
	}
	weights, blocks := l.Out*l.depth(), l.sets*c.inPieces()*c.outPieces()
	c.parts = max(1, min(ceilDiv(wantedTasks, blocks), g.boxes(), partsElements/weights, int(l.work()/minTaskWork)))
	if c.parts > 2 {
		c.parts &^= 1
	}
	c.shared = wholeLines((c.parts - 1) * weights)
	c.employ(l.work(), c.parts*l.sets*l.in.vectors()*l.out.panels())
	return c
}

func (c *weightCut[T]) inPieces() int  { return ceilDiv(c.in.vectors(), c.inStep) }
func (c *weightCut[T]) outPieces() int { return ceilDiv(c.out.panels(), c.panelStep) }

// sum runs the tasks and adds up their parts in result.
func (c *weightCut[T]) sum(ctx *callctx.Context, result, work []T, do func(s scratch[T], t weightTask[T])) {
	c.fit(work)
	c.panelStep = c.share(c.parts*c.sets*c.inPieces(), c.out.panels(), c.panelStep)
	c.inStep = c.share(c.parts*c.sets*c.outPieces(), c.in.vectors(), c.inStep)
	down, across := c.outPieces(), c.inPieces()
	c.forEach(ctx, work, c.parts*c.sets*down*across, func(s scratch[T], task int) {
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
