package convgrad

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// directWeight has a row for each input channel and tap, and a term for each
// position of the output.
type directWeight[T isa.Float] struct {
	weightCut[T]
	reads footprint
	x, dy frame

	window, grads, sums, rows, terms room[T]
}

var positions = footprint{{1, 0, 1}, {1, 0, 1}}

// A task sums about so many rows for so many output channels.
const blockRows, blockChannels = 576, 256

func newDirectWeight[T isa.Float](s window.Conv) *directWeight[T] {
	l, ok := newLayer[T](s, s.Out)
	if !ok {
		return nil
	}
	d, g := new(directWeight[T]), newGrid(extent{s.Batch, s.H.Out(), s.W.Out()}, boxPositions)
	for i, a := range [...]window.Axis{s.H, s.W} {
		d.reads[i] = reach{a.Stride, -a.Padding, a.Reach(1)}
	}
	if !l.isCompact(g, d.reads) {
		return nil
	}
	d.weightCut = newWeightCut(l, g, min(256, blockRows/l.taps), blockChannels)
	d.x, d.dy = newFrame[T](g, d.reads, l.lanes), newFrame[T](g, positions, l.out.panel()*l.lanes)
	rows := l.in.channelsOf(span{0, d.inStep}).count * l.taps
	d.window, d.grads, d.sums = d.reserve(d.inStep*d.x.size), d.reserve(d.dy.size), d.reserve(d.panelStep*rows*d.dy.col)
	d.rows, d.terms = d.reserve(tableSize[T](rows)), d.reserve(tableSize[T](g.step.size()))
	return d
}

func (d *directWeight[T]) run(ctx *callctx.Context, dWeight, dy, x, work []T) bool {
	d.sum(ctx, dWeight, work, func(s []T, t weightTask[T]) {
		ins := d.in.channelsOf(t.ins)
		sums := func(panel int) []T { return d.sums.in(s)[panel*ins.count*d.taps*d.dy.col:] }
		p := product[T]{rows: d.listRows(s, ins.count), lanewise: d.in.lanewise}
		var listed extent
		for i := range t.boxes.count {
			b := d.box(t.boxes.first + i)
			if p.accumulate = i > 0; b.extent() != listed {
				listed, p.terms = b.extent(), d.listTerms(s, b.extent())
			}
			for v := range t.ins.count {
				d.inputs(x).read(d.window.in(s)[v*d.x.size:], d.x, t.set, t.ins.first+v, d.reads.of(b))
			}
			for panel := range t.panels.count {
				parallel.Check(ctx)
				vectors := d.out.vectorsOf(t.panels.first + panel)
				for v := range vectors.count {
					d.outputs(dy).read(d.grads.in(s)[v*d.lanes:], d.dy, t.set, vectors.first+v, b)
				}
				p.vectors = vectors.count
				p.multiply(sums(panel), d.window.in(s), d.grads.in(s), nil)
			}
		}
		for panel := range t.panels.count {
			d.writeWeights(t.result, sums(panel), t.set, ins, t.panels.first+panel, false)
		}
	})
	return true
}

func (d *directWeight[T]) listRows(s []T, channels int) table[T] {
	rows := newTable(d.rows.in(s))
	for in := range channels {
		for i := range d.H.Kernel {
			rows = rows.add(d.W.Kernel, d.in.offset(in, d.x.size)+i*d.H.Dilation*d.x.row, d.W.Dilation*d.x.col, len(rows)*d.dy.col, d.dy.col)
		}
	}
	return rows.even()
}

func (d *directWeight[T]) listTerms(s []T, e extent) table[T] {
	terms := newTable(d.terms.in(s))
	for image := range e.images {
		for row := range e.rows {
			terms = terms.add(e.cols, image*d.x.image+row*d.H.Stride*d.x.row, d.W.Stride*d.x.col, image*d.dy.image+row*d.dy.row, d.dy.col)
		}
	}
	return terms
}
