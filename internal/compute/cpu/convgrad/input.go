package convgrad

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/window"
)

const (
	// boxPositions is about how many positions a task works on at once.
	boxPositions = 256
	// productTerms is about how many terms a product has: their vectors stay in the first cache.
	productTerms = 144
)

// directInput has a row for each position of the input, and a term for each output
// channel and tap. Its grid is of cells, which are a stride high and wide and so
// have one position of each pair of phases.
type directInput[T isa.Float] struct {
	layer[T]
	budget[T]
	grid
	phases       [2][]window.Phase
	gaps         bool // no tap reaches some positions
	reads, fills footprint
	dy, dx       frame

	window, results, rows, terms room[T]
}

func newDirectInput[T isa.Float](s window.Conv) *directInput[T] {
	l, ok := newLayer[T](s, s.In)
	if !ok {
		return nil
	}
	d := &directInput[T]{layer: l}
	for i, a := range [...]window.Axis{s.H, s.W} {
		phases, all := a.Phases()
		if len(phases) == 0 {
			return nil
		}
		first, last := phases[0].Origin, phases[0].Origin
		for _, p := range phases {
			first, last = min(first, p.Origin+(p.Taps-1)*p.Step), max(last, p.Origin)
		}
		d.phases[i], d.gaps = phases, d.gaps || !all
		d.reads[i], d.fills[i] = reach{1, first, last - first + 1}, reach{a.Stride, 0, a.Stride}
	}
	cells := extent{s.Batch, ceilDiv(s.H.Size, s.H.Stride), ceilDiv(s.W.Size, s.W.Stride)}
	d.grid = newGrid(cells, min(boxPositions, max(24, 4*boxPositions/(s.H.Stride*s.W.Stride))))
	if !l.isCompact(d.grid, d.reads) {
		return nil
	}
	d.dy, d.dx = newFrame[T](d.grid, d.reads, l.lanes), newFrame[T](d.grid, d.fills, l.in.panel()*l.lanes)
	d.Shared = tiling.RoundUp(l.sets*l.in.panels()*d.panelWeights(), 16)
	d.window, d.results = d.reserve(l.out.vectors()*d.dy.size), d.reserve(d.dx.size)
	d.rows, d.terms = d.reserve(tableSize[T](d.step.size())), d.reserve(tableSize[T](max(productTerms, l.lanes*l.taps)))
	d.Workers = min(tiling.Workers(l.work(), minTaskWork), l.sets*d.boxes()*l.in.panels())
	return d
}

// isCompact reports whether the footprint of a box is no larger than its patch matrix, or nearly.
func (l *layer[T]) isCompact(g grid, f footprint) bool {
	return f.of(g.box(0)).extent().size() <= max(8, l.taps)*g.step.size()
}

// panelWeights is the size of the turned weights of one panel.
func (d *directInput[T]) panelWeights() int { return d.out.channels * d.taps * d.dx.col }

func (d *directInput[T]) run(ctx *callctx.Context, dx, dy, weight, work []T) bool {
	d.Fit(work)
	turned, panels := work[:d.Shared], d.in.panels()
	d.turnWeights(ctx, turned, weight)
	step := d.share(d.sets*d.boxes(), panels, panels)
	pieces := ceilDiv(panels, step)
	d.ForEach(ctx, work, d.sets*d.boxes()*pieces, func(s []T, task int) {
		set, cells, own := task/(d.boxes()*pieces), d.box(task/pieces%d.boxes()), piece(task%pieces, step, panels)
		for v := range d.out.vectors() {
			parallel.Check(ctx)
			d.outputs(dy).read(d.window.in(s)[v*d.dy.size:], d.dy, set, v, d.reads.of(cells))
		}
		for panel := own.first; panel < own.end(); panel++ {
			vectors := d.in.vectorsOf(panel)
			if d.gaps {
				clear(d.results.in(s))
			}
			for _, h := range d.phases[0] {
				for _, w := range d.phases[1] {
					d.computePhase(ctx, s, cells, h, w, turned[(set*panels+panel)*d.panelWeights():][:d.panelWeights()], vectors.count)
				}
			}
			for v := range vectors.count {
				d.inputs(dx).write(d.results.in(s)[v*d.lanes:], d.dx, set, vectors.first+v, d.fills.of(cells))
			}
		}
	})
	return true
}

// turnWeights lays them out by set, panel, output channel and tap.
func (d *directInput[T]) turnWeights(ctx *callctx.Context, turned, weight []T) {
	panels, each := d.in.panels(), d.taps*d.dx.col
	step := tiling.EvenStep(d.out.channels, taskElements/each)
	pieces := ceilDiv(d.out.channels, step)
	parallel.Ranges(ctx, d.sets*pieces*panels, taskElements/(step*each), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			set, outs, panel := i/(pieces*panels), piece(i/panels%pieces, step, d.out.channels), i%panels
			dst, vectors := turned[(set*panels+panel)*d.panelWeights()+outs.first*each:], d.in.vectorsOf(panel)
			for v := range vectors.count {
				d.readWeights(dst[v*d.lanes:], d.dx.col, weight, set, outs, vectors.first+v)
			}
		}
	})
}

// computePhase sets the results at one position of each cell.
func (d *directInput[T]) computePhase(ctx *callctx.Context, s []T, cells box, h, w window.Phase, weights []T, vectors int) {
	p := product[T]{rows: newTable(d.rows.in(s)), terms: newTable(d.terms.in(s)), vectors: vectors, lanewise: d.out.lanewise}
	rows, cols := cells.rows.within(h.Positions).count, cells.cols.within(w.Positions).count
	if rows <= 0 || cols <= 0 {
		return
	}
	for image := range cells.images.count {
		for row := range rows {
			result := image*d.dx.image + (row*d.H.Stride+h.Start)*d.dx.row + w.Start*d.dx.col
			p.rows = p.rows.add(cols, image*d.dy.image+row*d.dy.row, d.dy.col, result, d.W.Stride*d.dx.col)
		}
	}
	p.rows = p.rows.even()

	// One table of terms serves for each piece of the output channels.
	taps := h.Taps * w.Taps
	step := tiling.EvenStep(d.out.vectors(), productTerms/(taps*d.out.perVector()))
	corner := (h.Origin-d.reads[0].first)*d.dy.row + (w.Origin-d.reads[1].first)*d.dy.col
	for out := range d.out.channelsOf(span{0, step}).count {
		for i := range h.Taps {
			tap := out*d.taps + (h.FirstTap+i*h.TapInterval)*d.W.Kernel + w.FirstTap
			p.terms = p.terms.add(w.Taps, d.out.offset(out, d.dy.size)+corner+i*h.Step*d.dy.row, w.Step*d.dy.col, tap*d.dx.col, w.TapInterval*d.dx.col)
		}
	}
	for v := 0; v < d.out.vectors(); v += step {
		parallel.Check(ctx)
		outs, each := d.out.channelsOf(span{v, step}), d.taps*d.dx.col
		next := weights[outs.end()*each:]
		p.terms, p.accumulate = p.terms[:outs.count*taps], v > 0
		p.multiply(d.results.in(s), d.window.in(s)[v*d.dy.size:], weights[outs.first*each:], next[:min(len(next), outs.count*each)])
	}
}
