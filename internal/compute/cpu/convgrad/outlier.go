package convgrad

import (
	"image"
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/outlier"
)

// A watch looks for outliers in the windows of a box, as each vector of their channels
// is turned. It looks closely only from the first that has large values.
type watch[T isa.Float] struct {
	dy              images[T]
	frame           frame
	set             int
	windows         box
	rows, cols      int // of results in each image
	turned, largest []T // the second has the largest in each lane of the first
	ceiling         float64
	passed          int // vectors
}

func (w *winogradInput[T]) newWatch(dy []T, set int, b box, turned, room []T) watch[T] {
	wanted := tiles.of(b)
	return watch[T]{
		dy: w.outputs(dy), frame: w.dy, set: set, windows: w.reads.of(b), turned: turned, largest: room[:b.images.count*w.dy.image],
		rows: wanted.rows.within(w.H.Size).count, cols: wanted.cols.within(w.W.Size).count,
	}
}

func (w *watch[T]) look(vector int) {
	f, b := w.frame, w.windows
	if vector == 0 {
		known := image.Rect(0, 0, w.dy.cols, w.dy.rows).Sub(image.Pt(b.cols.first, b.rows.first)).Intersect(image.Rect(0, 0, b.cols.count, b.rows.count))
		w.ceiling = math.Inf(1)
		for i := range b.images.count {
			w.ceiling = min(w.ceiling, outlier.Ceiling(w.turned[i*f.image:], w.dy.lanes, f.col, f.row, known, w.rows, w.cols))
		}
	}
	if w.passed == vector {
		if w.ceiling > 0 && largestOf(w.turned, f, b.extent()) < w.ceiling {
			w.passed++
			return
		}
		clear(w.largest)
	}
	outlier.Raise(w.largest, w.turned)
}

// finish reports whether there were no outliers.
func (w *watch[T]) finish(all *outlier.Sample[T], blanks []outlier.Blanks) bool {
	if w.passed == w.dy.vectors() {
		return true
	}
	for vector := range w.passed {
		w.dy.read(w.turned, w.frame, w.set, vector, w.windows)
		outlier.Raise(w.largest, w.turned)
	}
	sizes := outlier.NewSizes(w.turned, w.windows.images.count, w.frame.image/w.frame.row, w.frame.row/w.frame.col)
	sizes.Add(w.largest, w.dy.lanes, w.frame.col)
	return sizes.Examine(w.rows, w.cols, all, blanks)
}

// clearBlanks rids a row of tiles of the rounding errors where they read only zeros.
func (w *winogradInput[T]) clearBlanks(turned []T, blanks []outlier.Blanks) {
	for tile, marked := range blanks {
		for i := 0; marked != 0 && i < tileSide*tileSide; i++ {
			if row, col := i/tileSide, tile*tileSide+i%tileSide; marked.Has(row, col) {
				clear(turned[row*w.dx.row+col*w.dx.col:][:w.lanes])
			}
		}
	}
}

func (m images[T]) sample() *outlier.Sample[T] {
	return &outlier.Sample[T]{Data: m.data, Channels: m.groups * m.channels, Plane: m.rows * m.cols, Planar: true}
}

// magnitudes are the largest so far.
type magnitudes struct{ x, dy float64 }

// largestOf returns the largest magnitude in a turned box. The frame may have room for more.
func largestOf[T isa.Float](turned []T, f frame, e extent) (largest float64) {
	runs, length := e.images*e.rows, e.cols*f.col
	if length == f.row && e.rows*f.row == f.image {
		return outlier.Largest(turned[:runs*length])
	}
	for run := range runs {
		largest = max(largest, outlier.Largest(turned[run/e.rows*f.image+run%e.rows*f.row:][:length]))
	}
	return largest
}
