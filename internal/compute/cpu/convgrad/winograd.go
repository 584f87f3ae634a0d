package convgrad

import (
	"image"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/cpu/winograd"
)

// Rounding errors are relative to the largest values in a tile, rather than to each
// result's own terms. On random data they stay within 32 epsilons of the largest result.
// Package winograd says which data are too uneven.
const tileSide, points = winograd.Tile, 36

var tiles = footprint{{tileSide, 0, tileSide}, {tileSide, 0, tileSide}}

func tilesOf(batch, rows, cols int) extent {
	return extent{batch, ceilDiv(rows, tileSide), ceilDiv(cols, tileSide)}
}

// windowsOf returns the footprint of tiles that read from the given row and column on.
func windowsOf(row, col int) footprint {
	return footprint{{tileSide, row, tileSide + 2}, {tileSide, col, tileSide + 2}}
}

// winogradPays compares costs, in multiply-adds, for tiles over planes of the given size.
func winogradPays[T isa.Float](l layer[T], rows, cols int) bool {
	if !winograd.Applies(&l.H, &l.W) || l.in.lanewise {
		return false
	}
	const tileCost, kernelCost = 500, 300 // of one channel's transform, and one kernel's
	ins, outs := float64(l.in.vectors()*l.lanes), float64(l.out.vectors()*l.lanes)
	count := float64(tilesOf(l.Batch, rows, cols).size())
	direct := float64(l.Batch*rows*cols) * float64(l.Depth()*l.out.channels)
	return count*(points*ins*outs+tileCost*(ins+outs))+kernelCost*ins*outs < direct
}

// atPoints returns squares whose 36 vectors are a stride apart.
func atPoints[T isa.Float](data []T, stride, step int) squares[T] {
	return squares[T]{data, 6 * stride, stride, step}
}

// eachRowOfTiles visits the tiles of a turned box, with the number of those before.
func eachRowOfTiles[T isa.Float](turned []T, f frame, e extent, do func(row squares[T], before int)) {
	for image := range e.images {
		for row := range e.rows {
			do(squares[T]{turned[image*f.image+row*tileSide*f.row:], f.row, f.col, tileSide * f.col}, (image*e.rows+row)*e.cols)
		}
	}
}

// toPoints transforms the tiles or windows of a turned box.
func (t transformer[T]) toPoints(by transform, dst squares[T], turned []T, f frame, e extent) {
	eachRowOfTiles(turned, f, e, func(row squares[T], before int) {
		t.apply(by, squares[T]{dst.data[before*dst.step:], dst.row, dst.col, dst.step}, row, e.cols)
	})
}

func pixelsOf[T isa.Float](turned []T, f frame, b box) *winograd.Pixels[T] {
	return &winograd.Pixels[T]{Data: turned, Images: b.images.count, Rows: b.rows.count, Cols: b.cols.count, Image: f.image, Row: f.row, Col: f.col}
}

func (m images[T]) sample() *winograd.Sample[T] {
	return &winograd.Sample[T]{Data: m.data, Channels: m.groups * m.channels, Plane: m.rows * m.cols, Planar: true}
}

// magnitudes are the largest so far.
type magnitudes struct{ x, dy float64 }

// following returns the n elements after the first n, if data has them.
func following[T isa.Float](data []T, n int) []T { return data[min(n, len(data)):min(2*n, len(data))] }

// winogradInput has a row for each tile of the input, and a term for each output
// channel. The transformed kernels are four times the size of the weights. If they
// are small they are shared; otherwise a task makes each piece as it needs it.
type winogradInput[T isa.Float] struct {
	layer[T]
	budget[T]
	grid
	reads   footprint
	dy, dx  frame
	outStep int                 // vectors of output channels in a product
	limit   float64             // of a weight's magnitude
	sample  *winograd.Sample[T] // of dy
	failed  atomic.Bool
	// The strides between the points of the windows, of the kernels and of the sums.
	windowPoint, kernelPoint, sumPoint int

	turned, windows, kernels, sums, rows, terms, transformer room[T]
}

const (
	sharedKernelBytes     = 4 << 20
	sharedTiles, ownTiles = 48, 64 // in a box; a task that transforms kernels has more, to pay for them
	winogradTerms         = 64
)

func newWinogradInput[T isa.Float](l layer[T]) *winogradInput[T] {
	w := &winogradInput[T]{layer: l, reads: windowsOf(l.H.Padding-2, l.W.Padding-2), outStep: tiling.EvenStep(l.out.vectors(), winogradTerms/l.lanes)}
	width, outs := l.in.panel()*l.lanes, w.outStep*l.lanes
	w.kernelPoint = tiling.OddLines[T](outs * width)
	whole := tilesOf(l.Batch, l.H.Size, l.W.Size)
	if all := l.sets * l.in.panels() * w.outPieces() * points * w.kernelPoint; all*isa.Size[T]() <= sharedKernelBytes && whole.size() > ownTiles {
		w.Shared, w.grid = all, newGrid(whole, sharedTiles)
	} else {
		w.kernels, w.grid = w.reserve(points*w.kernelPoint), newGrid(whole, ownTiles)
	}
	count := w.step.size()
	w.dy, w.dx = newFrame[T](w.grid, w.reads, l.lanes), newFrame[T](w.grid, tiles, l.lanes)
	w.windowPoint, w.sumPoint = tiling.OddLines[T](count*outs), tiling.OddLines[T](count*width)
	w.turned = w.reserve(max(w.dy.size, outs*l.taps*l.lanes))
	w.windows, w.sums = w.reserve(w.outPieces()*points*w.windowPoint), w.reserve(points*w.sumPoint)
	w.rows, w.terms, w.transformer = w.reserve(tableSize[T](count)), w.reserve(tableSize[T](outs)), w.reserve(transformerSize[T]())
	w.Workers = min(tiling.Workers(l.work()/3, minTaskWork), l.sets*w.boxes()*l.in.panels())
	return w
}

func (w *winogradInput[T]) outPieces() int { return ceilDiv(w.out.vectors(), w.outStep) }

// sharedKernels returns those of a panel and a piece of the output channels, and all after them.
func (w *winogradInput[T]) sharedKernels(work []T, set, panel, outPiece int) []T {
	return work[((set*w.in.panels()+panel)*w.outPieces()+outPiece)*points*w.kernelPoint : w.Shared]
}

// transformKernels turns each kernel half way round, and takes it to the points.
func (w *winogradInput[T]) transformKernels(s []T, dst, weight []T, set, panel, outPiece int) {
	outs, vectors, turned := w.out.channelsOf(span{outPiece * w.outStep, w.outStep}), w.in.vectorsOf(panel), w.turned.in(s)
	for v := range vectors.count {
		w.readWeights(turned, w.lanes, weight, set, outs, vectors.first+v)
		if !(winograd.Largest(turned[:outs.count*w.taps*w.lanes]) <= w.limit) {
			w.failed.Store(true)
		}
		backwards := squares[T]{turned[8*w.lanes:], -3 * w.lanes, -w.lanes, 9 * w.lanes}
		transformer[T](w.transformer.in(s)).apply(fromKernelVector, atPoints(dst[v*w.lanes:], w.kernelPoint, w.in.panel()*w.lanes), backwards, outs.count)
	}
}

func (w *winogradInput[T]) run(ctx *callctx.Context, dx, dy, weight, work []T) bool {
	w.Fit(work)
	w.limit, w.sample = winograd.WeightLimit(weight), w.outputs(dy).sample()
	w.failed.Store(false)
	panels, outPieces := w.in.panels(), w.outPieces()
	if w.Shared > 0 {
		w.ForEach(ctx, work, w.sets*panels*outPieces, func(s []T, task int) {
			set, panel, outPiece := task/(panels*outPieces), task/outPieces%panels, task%outPieces
			w.transformKernels(s, w.sharedKernels(work, set, panel, outPiece), weight, set, panel, outPiece)
		})
	}
	step := w.share(w.sets*w.boxes(), panels, panels)
	pieces := ceilDiv(panels, step)
	w.ForEach(ctx, work, w.sets*w.boxes()*pieces, func(s []T, task int) {
		set, b, own := task/(w.boxes()*pieces), w.box(task/pieces%w.boxes()), piece(task%pieces, step, panels)
		if !w.failed.Load() && !w.compute(ctx, s, dx, dy, weight, work, set, b, own) {
			w.failed.Store(true)
		}
	})
	return !w.failed.Load()
}

// compute sets some panels of a box of tiles, unless it meets an outlier or a result that is not finite.
func (w *winogradInput[T]) compute(ctx *callctx.Context, s []T, dx, dy, weight, work []T, set int, b box, panels span) bool {
	t, turned, windows, sums := newTransformer(w.transformer.in(s)), w.turned.in(s), w.windows.in(s), w.sums.in(s)
	count, width := b.extent().size(), w.in.panel()*w.lanes
	reads, wanted := w.reads.of(b), tiles.of(b)
	read := func(vector int) { w.outputs(dy).read(turned, w.dy, set, vector, reads) }
	watch := winograd.Watch[T]{
		Pixels: *pixelsOf(turned, w.dy, reads), Room: sums, Lanewise: true,
		ResultRows: wanted.rows.within(w.H.Size).count, ResultCols: wanted.cols.within(w.W.Size).count,
		Known: image.Rect(0, 0, w.W.Out(), w.H.Out()).Sub(image.Pt(reads.cols.first, reads.rows.first)).Intersect(image.Rect(0, 0, reads.cols.count, reads.rows.count)),
	}
	for v := range w.out.vectors() {
		parallel.Check(ctx)
		read(v)
		watch.Look(w.lanes)
		dst := windows[v/w.outStep*points*w.windowPoint+v%w.outStep*count*w.lanes:]
		t.toPoints(fromWindowVector, atPoints(dst, w.windowPoint, w.lanes), turned, w.dy, b.extent())
	}
	var blanks [ownTiles]winograd.Blanks
	if !watch.Finish(w.sample, blanks[:], read) {
		return false
	}
	p := product[T]{rows: newTable(w.rows.in(s)).add(count, 0, w.lanes, 0, width).even(), terms: newTable(w.terms.in(s))}
	for v := range w.outStep {
		p.terms = p.terms.add(w.lanes, v*count*w.lanes, 1, v*w.lanes*width, width)
	}
	for panel := panels.first; panel < panels.end(); panel++ {
		vectors := w.in.vectorsOf(panel)
		for i := range w.outPieces() {
			parallel.Check(ctx)
			kernels := w.kernels.in(s)
			if w.Shared > 0 {
				kernels = w.sharedKernels(work, set, panel, i)
			} else {
				w.transformKernels(s, kernels, weight, set, panel, i)
			}
			p.terms, p.vectors, p.accumulate = p.terms[:w.out.channelsOf(span{i * w.outStep, w.outStep}).count], vectors.count, i > 0
			for point := range points {
				own := kernels[point*w.kernelPoint:]
				p.multiply(sums[point*w.sumPoint:], windows[(i*points+point)*w.windowPoint:], own, following(own, w.kernelPoint))
			}
		}
		for v := range vectors.count {
			eachRowOfTiles(turned, w.dx, b.extent(), func(row squares[T], before int) {
				t.apply(toTileVector, row, atPoints(sums[before*width+v*w.lanes:], w.sumPoint, width), b.cols.count)
				for r := range tileSide {
					winograd.ClearBlanks(row.data[r*row.row:], w.lanes, blanks[before:][:b.cols.count], r)
				}
			})
			w.inputs(dx).write(turned, w.dx, set, vectors.first+v, tiles.of(b))
		}
	}
	return t.finite()
}

// winogradWeight has a row for each input channel, and a term for each tile of the output.
type winogradWeight[T isa.Float] struct {
	weightCut[T]
	reads   footprint
	x, dy   frame
	rowStep int // vectors of input channels in a product
	// The strides between the points of the windows, of the tiles and of the sums.
	windowPoint, tilePoint, sumPoint int

	turned, windows, tiles, sums, rows, terms, transformer room[T]
}

func newWinogradWeight[T isa.Float](l layer[T]) *winogradWeight[T] {
	const boxTiles, productRows = 128, 48
	g := newGrid(tilesOf(l.Batch, l.H.Out(), l.W.Out()), boxTiles)
	w := &winogradWeight[T]{weightCut: newWeightCut(l, g, blockChannels, blockChannels), reads: windowsOf(-l.H.Padding, -l.W.Padding)}
	w.rowStep = tiling.EvenStep(w.inStep, productRows/l.lanes)
	count, width, rows := g.step.size(), l.out.panel()*l.lanes, w.rowStep*l.lanes
	w.x, w.dy = newFrame[T](g, w.reads, l.lanes), newFrame[T](g, tiles, l.lanes)
	w.windowPoint, w.tilePoint, w.sumPoint = tiling.OddLines[T](count*rows), tiling.OddLines[T](count*width), tiling.OddLines[T](rows*width)
	w.turned, w.windows = w.reserve(max(w.x.size, rows*l.taps*width)), w.reserve(ceilDiv(w.inStep, w.rowStep)*points*w.windowPoint)
	w.tiles, w.sums = w.reserve(points*w.tilePoint), w.reserve(points*w.sumPoint)
	w.rows, w.terms, w.transformer = w.reserve(tableSize[T](rows)), w.reserve(tableSize[T](count)), w.reserve(transformerSize[T]())
	return w
}

func (w *winogradWeight[T]) run(ctx *callctx.Context, dWeight, dy, x, work []T) bool {
	var failed atomic.Bool
	var mu sync.Mutex
	var all magnitudes
	w.sum(ctx, dWeight, work, func(s []T, t weightTask[T]) {
		var own magnitudes
		for i := 0; i < t.boxes.count && !failed.Load(); i++ {
			if !w.compute(ctx, s, t, dy, x, w.box(t.boxes.first+i), i > 0, &own) {
				failed.Store(true)
			}
		}
		mu.Lock()
		all = magnitudes{max(all.x, own.x), max(all.dy, own.dy)}
		mu.Unlock()
	})
	// All tiles go into the same sums, so an outlier does harm only if it dwarfs some of those.
	return !failed.Load() && (all.x*all.dy <= winograd.ProductLimit(dWeight) ||
		!w.inputs(x).sample().Excludes(all.x) && !w.outputs(dy).sample().Excludes(all.dy))
}

// compute stores or adds one box's share of a block, and reports whether it is finite.
func (w *winogradWeight[T]) compute(ctx *callctx.Context, s []T, task weightTask[T], dy, x []T, b box, accumulate bool, seen *magnitudes) bool {
	t, turned, windows, grads, sums := newTransformer(w.transformer.in(s)), w.turned.in(s), w.windows.in(s), w.tiles.in(s), w.sums.in(s)
	count, width := b.extent().size(), w.out.panel()*w.lanes
	for v := range task.ins.count {
		w.inputs(x).read(turned, w.x, task.set, task.ins.first+v, w.reads.of(b))
		if task.panels.first == 0 {
			seen.x = max(seen.x, pixelsOf(turned, w.x, w.reads.of(b)).Largest())
		}
		dst := windows[v/w.rowStep*points*w.windowPoint+v%w.rowStep*count*w.lanes:]
		t.toPoints(fromWindowVector, atPoints(dst, w.windowPoint, w.lanes), turned, w.x, b.extent())
	}
	p := product[T]{terms: newTable(w.terms.in(s)).add(count, 0, w.lanes, 0, width)}
	for panel := task.panels.first; panel < task.panels.end(); panel++ {
		vectors := w.out.vectorsOf(panel)
		for v := range vectors.count {
			w.outputs(dy).read(turned, w.dy, task.set, vectors.first+v, tiles.of(b))
			if task.ins.first == 0 {
				seen.dy = max(seen.dy, pixelsOf(turned, w.dy, tiles.of(b)).Largest())
			}
			t.toPoints(fromTileVector, atPoints(grads[v*w.lanes:], w.tilePoint, width), turned, w.dy, b.extent())
		}
		for i := range ceilDiv(task.ins.count, w.rowStep) {
			parallel.Check(ctx)
			own := piece(i, w.rowStep, task.ins.count)
			ins := w.in.channelsOf(span{task.ins.first + own.first, own.count})
			p.rows, p.vectors = newTable(w.rows.in(s)), vectors.count
			for v := range own.count {
				p.rows = p.rows.add(piece(v, w.lanes, ins.count).count, v*count*w.lanes, 1, v*w.lanes*width, width)
			}
			p.rows = p.rows.even()
			for point := range points {
				tile := grads[point*w.tilePoint:]
				p.multiply(sums[point*w.sumPoint:], windows[(i*points+point)*w.windowPoint:], tile, following(tile, w.tilePoint))
			}
			for v := range vectors.count {
				kernels := squares[T]{turned[v*w.lanes:], 3 * width, width, 9 * width}
				t.apply(toKernelVector, kernels, atPoints(sums[v*w.lanes:], w.sumPoint, width), ins.count)
			}
			w.writeWeights(task.result, turned, task.set, ins, panel, accumulate)
		}
	}
	return t.finite()
}
