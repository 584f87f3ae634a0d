package nhwc

import (
	"image"
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/outlier"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// transformInputs takes every chunk to its points, and reports whether they are free of
// outliers. It looks at each while it is in the cache, and closely only if it has large values.
func (t *task) transformInputs() bool {
	size, staged := t.bandOf(t.tiles()), t.scratch[band]
	sizes := outlier.NewSizes(t.scratch[outputPoints], size.images, size.rows, size.cols)
	ceiling, passed := 0.0, 0 // channels
	for channel := 0; channel < t.channels(); channel += t.chunkStep {
		parallel.Check(t.ctx)
		t.transformInput(channel)
		channels := min(t.chunkStep, t.channels()-channel)
		if channel == 0 {
			ceiling = t.ceiling(size, channels)
		}
		// What lies between a short chunk's pixels is left over from an earlier one, if any.
		if passed == channel && t.chunkStep == t.pitch() && outlier.Largest(staged[:size.count()*t.pitch()]) < ceiling {
			passed += channels
		} else {
			sizes.Add(staged, channels, t.pitch())
		}
	}
	if passed == t.channels() {
		return true
	}
	for channel := 0; channel < passed; channel += t.chunkStep {
		t.stage(size, t.group*t.channels()+channel, t.chunkStep)
		sizes.Add(staged, t.chunkStep, t.pitch())
	}
	return sizes.Examine(t.region.rows, t.region.cols, &t.sample, t.blanks[:])
}

func (t *task) ceiling(size extent, channels int) float64 {
	top, bottom := t.H.Overlap(t.row-t.H.Padding, size.rows)
	left, right := t.W.Overlap(t.col-t.W.Padding, size.cols)
	known, row, ceiling := image.Rect(left, top, right, bottom), size.cols*t.pitch(), math.Inf(1)
	for i := range size.images {
		ceiling = min(ceiling, outlier.Ceiling(t.scratch[band][i*size.rows*row:], channels, t.pitch(), row, known, t.region.rows, t.region.cols))
	}
	return ceiling
}

// clearBlanks rids a row of results of the rounding errors where they read only zeros.
func (t *task) clearBlanks(pixels []float32, pitch, image, row int) {
	tiles := t.tiles()
	blanks := t.blanks[(image*tiles.rows+row/tileSide)*tiles.cols:]
	for col := range t.region.cols {
		if blanks[col/tileSide].Has(row, col) {
			pixel := pixels[col*pitch:][:pitch]
			vec.Sub(pixel, pixel, pixel) // which keeps a NaN
		}
	}
}
