package convgrad

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// A layer is a shape, with its channels dealt out to lanes. It is computed as
// independent sets: groups or, if lanewise, a vector's worth of groups.
type layer[T isa.Float] struct {
	window.Conv
	in, out    side
	sets, taps int
	lanes      int
}

// A side is the input's or the output's channels.
type side struct {
	channels, groups, lanes int // channels in each group
	lanewise                bool
}

// Past these limits, a product would delay an interrupt, or a box be mostly gaps.
const maxTaps, maxStride, maxReach = 1024, 16, 1024

// newLayer lays out s for results that have so many channels, over all groups. It
// reports false if conv does better.
func newLayer[T isa.Float](s window.Conv, results int) (layer[T], bool) {
	s.MustBeValid()
	l := layer[T]{Conv: s, sets: s.Groups, taps: s.H.Kernel * s.W.Kernel, lanes: isa.Lanes[T]()}
	for _, a := range [...]window.Axis{s.H, s.W} {
		if min(a.Size, a.Out()) == 0 || a.Kernel > maxTaps || a.Stride > maxStride || a.Dilation > maxReach/a.Kernel {
			return l, false
		}
	}
	if !isa.AVX2 || min(s.Batch, s.In, s.Out) == 0 || l.taps > maxTaps {
		return l, false
	}
	vectors, lanewiseVectors := s.Groups*ceilDiv(results/s.Groups, l.lanes), ceilDiv(s.Groups, l.lanes)*(results/s.Groups)
	lanewise := lanewiseVectors < vectors
	if lanewise {
		vectors, l.sets = lanewiseVectors, ceilDiv(s.Groups, l.lanes)
	}
	l.in, l.out = side{s.In / s.Groups, s.Groups, l.lanes, lanewise}, side{s.Out / s.Groups, s.Groups, l.lanes, lanewise}
	return l, 4*results >= vectors*l.lanes
}

// work is the number of multiply-adds.
func (l *layer[T]) work() float64 {
	return float64(l.Batch*l.H.Out()*l.W.Out()) * float64(l.Out) * float64(l.Depth()+turnCost)
}

// turnCost is how many multiply-adds take as long as turning an element.
const turnCost = 32

func (l *layer[T]) inputs(data []T) images[T]  { return images[T]{data, l.in, l.H.Size, l.W.Size} }
func (l *layer[T]) outputs(data []T) images[T] { return images[T]{data, l.out, l.H.Out(), l.W.Out()} }

// perVector returns how many of a group's channels a vector holds.
func (s side) perVector() int {
	if s.lanewise {
		return 1
	}
	return s.lanes
}

// vectors returns how many hold a set's channels.
func (s side) vectors() int { return ceilDiv(s.channels, s.perVector()) }

// panel returns how many vectors go through a product together.
func (s side) panel() int { return tiling.EvenStep(s.vectors(), panelVectors()) }

func (s side) panels() int { return ceilDiv(s.vectors(), s.panel()) }

// vectorsOf returns the vectors of a panel.
func (s side) vectorsOf(panel int) span { return piece(panel, s.panel(), s.vectors()) }

// channelsOf returns the channels of a group that some vectors hold.
func (s side) channelsOf(vectors span) span {
	first := vectors.first * s.perVector()
	return span{first, min(vectors.count*s.perVector(), s.channels-first)}
}

// lanesOf returns the channels, counted through all groups, in a vector's lanes.
func (s side) lanesOf(set, vector int) (first, step, count int) {
	if s.lanewise {
		return set*s.lanes*s.channels + vector, s.channels, min(s.lanes, s.groups-set*s.lanes)
	}
	return set*s.channels + vector*s.lanes, 1, min(s.lanes, s.channels-vector*s.lanes)
}

// offset returns where a group's channel is, if its vectors are stride apart.
func (s side) offset(channel, stride int) int {
	return channel/s.perVector()*stride + channel%s.perVector()
}

// A span is count consecutive numbers.
type span struct{ first, count int }

func (s span) end() int { return s.first + s.count }

// within returns the part of s in [0, n), whose count may be negative.
func (s span) within(n int) span { return span{max(s.first, 0), min(s.end(), n) - max(s.first, 0)} }

// piece returns the i-th of the pieces, a step long, of [0, n).
func piece(i, step, n int) span { return span{i * step, min(step, n-i*step)} }

// An extent is the size of a box.
type extent struct{ images, rows, cols int }

func (e extent) size() int { return e.images * e.rows * e.cols }

// A box is some positions of some images.
type box struct{ images, rows, cols span }

func (b box) extent() extent { return extent{b.images.count, b.rows.count, b.cols.count} }

// A reach says which coordinates some positions touch: stride*p + first and the
// following ones, length in all.
type reach struct{ stride, first, length int }

func (r reach) of(s span) span {
	return span{s.first*r.stride + r.first, (s.count-1)*r.stride + r.length}
}

// A footprint is a reach for rows and one for columns.
type footprint [2]reach

func (f footprint) of(b box) box { return box{b.images, f[0].of(b.rows), f[1].of(b.cols)} }

// A grid cuts positions into boxes.
type grid struct{ whole, step extent }

// newGrid makes boxes of at most so many positions. They have long rows, for the
// sake of memory, but several of them, since their neighbours are read too.
func newGrid(whole extent, positions int) grid {
	cols := tiling.EvenStep(whole.cols, max(1, positions/min(whole.rows, 3)))
	rows := tiling.EvenStep(whole.rows, positions/cols)
	return grid{whole, extent{tiling.EvenStep(whole.images, positions/(rows*cols)), rows, cols}}
}

func (g grid) boxes() int {
	return ceilDiv(g.whole.images, g.step.images) * ceilDiv(g.whole.rows, g.step.rows) * ceilDiv(g.whole.cols, g.step.cols)
}

func (g grid) box(i int) box {
	down, across := ceilDiv(g.whole.rows, g.step.rows), ceilDiv(g.whole.cols, g.step.cols)
	return box{
		piece(i/(down*across), g.step.images, g.whole.images),
		piece(i/across%down, g.step.rows, g.whole.rows), piece(i%across, g.step.cols, g.whole.cols),
	}
}

// A frame is the layout of a turned box: the strides between its vectors.
type frame struct {
	image, row, col int
	size            int
}

// newFrame lays out the footprint of any box of a grid, with width elements at each position.
func newFrame[T isa.Float](g grid, f footprint, width int) frame {
	e := f.of(g.box(0)).extent()
	return frame{e.rows * e.cols * width, e.cols * width, width, tiling.OddLines[T](e.size() * width)}
}

// images is a batch in PyTorch's layout.
type images[T isa.Float] struct {
	data []T
	side
	rows, cols int
}

// eachTurn visits the parts of b that lie in the images, for one vector of a set.
func (m images[T]) eachTurn(set, vector int, b box, f frame, do func(t turn[T], rows []T, vectors int)) {
	rows, cols := b.rows.within(m.rows), b.cols.within(m.cols)
	if rows.count <= 0 || cols.count <= 0 {
		return
	}
	channel, step, count := m.lanesOf(set, vector)
	plane := m.rows * m.cols
	t := turn[T]{
		lanes: count, width: cols.count, count: rows.count, rowStride: step * plane, rowsStep: m.cols,
		vectorStride: f.col, vectorsStep: f.row, ahead: 128 / isa.Size[T](),
	}
	if cols.count == m.cols && f.row == m.cols*f.col {
		t.width, t.count = rows.count*m.cols, 1
	}
	for i := range b.images.count {
		from := ((b.images.first+i)*m.groups*m.channels+channel)*plane + rows.first*m.cols + cols.first
		do(t, m.data[from:], i*f.image+(rows.first-b.rows.first)*f.row+(cols.first-b.cols.first)*f.col)
	}
}

// read turns one vector of a box into dst. If the box overhangs the images, the
// frame must be one vector wide, and has zeros there.
func (m images[T]) read(dst []T, f frame, set, vector int, b box) {
	if b.rows.within(m.rows) != b.rows || b.cols.within(m.cols) != b.cols {
		clear(dst[:(b.images.count-1)*f.image+b.rows.count*f.row])
	}
	m.eachTurn(set, vector, b, f, func(t turn[T], rows []T, at int) { t.toLanes(dst[at:], rows) })
}

// write undoes read.
func (m images[T]) write(src []T, f frame, set, vector int, b box) {
	m.eachTurn(set, vector, b, f, func(t turn[T], rows []T, at int) { t.fromLanes(rows, src[at:], false) })
}

// readWeights turns the kernels that join some output channels of a set to a vector
// of its input channels. Each has a vector for each tap, and they are a stride apart.
func (l *layer[T]) readWeights(dst []T, stride int, weight []T, set int, outs span, vector int) {
	t := turn[T]{
		width: l.taps, count: outs.count, rowStride: l.taps, rowsStep: l.Depth(),
		vectorStride: stride, vectorsStep: l.taps * stride, ahead: l.lanes * l.taps,
	}
	_, _, t.lanes = l.in.lanesOf(set, vector)
	group := set
	if l.in.lanewise {
		group, t.rowStride = set*l.lanes, l.out.channels*l.Depth()
	}
	src := weight[(group*l.out.channels+outs.first)*l.Depth()+vector*l.in.perVector()*l.taps:]
	if t.rowStride > 1 {
		t.toLanes(dst, src)
		return
	}
	for i := range outs.count { // the lanes are side by side already
		to := dst[i*stride:][:l.lanes]
		clear(to[copy(to[:t.lanes], src[i*l.Depth():]):])
	}
}

// writeWeights stores or adds sums that have a row for each tap of some input
// channels, and in each row a panel of output channels.
func (l *layer[T]) writeWeights(weight, sums []T, set int, ins span, panel int, accumulate bool) {
	vectors := l.out.vectorsOf(panel)
	for v := range vectors.count {
		channel, step, count := l.out.lanesOf(set, vectors.first+v)
		t := turn[T]{
			lanes: count, width: ins.count * l.taps, count: 1, rowStride: step * l.Depth(),
			vectorStride: l.out.panel() * l.lanes, ahead: 128 / isa.Size[T](),
		}
		t.fromLanes(weight[channel*l.Depth()+ins.first*l.taps:], sums[v*l.lanes:], accumulate)
	}
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
