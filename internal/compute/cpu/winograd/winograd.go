// Package winograd has what the users of Winograd's F(4×4, 3×3) share. It needs AVX2, as they do.
//
// That takes a tile of 4×4 positions, the 6×6 window that it reads and a 3×3 kernel
// each to 6×6 points. At a point any two of them multiply to give the third, so a
// convolution or a gradient is 36 matrix products, with a quarter of the definition's
// multiplications. Asmgen writes the transforms, for each user's layout.
//
// They mix all of a window's inputs, and all of a kernel's taps, so the rounding of
// a large one reaches results that never read it. This package finds such outliers.
// Its rules depend only on ratios, and not on how the work is cut into tasks.
package winograd

import (
	"image"
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/window"
)

//go:generate go run ../asmgen
//go:generate go run ../asmgen -avx512

// Tile is the side of a tile.
const Tile = 4

// Applies reports whether the algorithm can slide along both axes.
func Applies(h, w *window.Axis) bool {
	return h.Kernel == 3 && w.Kernel == 3 && max(h.Stride, w.Stride, h.Dilation, w.Dilation) == 1
}

// Pixels are part of some images, with a few channels side by side.
type Pixels[T isa.Float] struct {
	Data               []T
	Images, Rows, Cols int
	Image, Row, Col    int // strides
}

// Largest returns their greatest magnitude.
func (p *Pixels[T]) Largest() (largest float64) {
	runs, length := p.Images*p.Rows, p.Cols*p.Col
	if length == p.Row && p.Rows*p.Row == p.Image {
		return Largest(p.Data[:runs*length])
	}
	for run := range runs {
		largest = max(largest, Largest(p.Data[run/p.Rows*p.Image+run%p.Rows*p.Row:][:length]))
	}
	return largest
}

// A Watch looks for outliers in the windows of some tiles, as each chunk of their
// channels passes through the cache. It looks closely only from the first that has
// large values, and then at each pixel's size: its largest magnitude in any channel.
// One channel alone says little, since a ReLU leaves it zeros and slivers.
type Watch[T isa.Float] struct {
	Pixels[T]
	Known                  image.Rectangle // in each image. The rest is padding.
	ResultRows, ResultCols int             // that are wanted of each image
	// Room has an element for each pixel or, if Lanewise, as many as Data. That
	// keeps the largest in each lane until the end, which is faster for short pixels.
	Room     []T
	Lanewise bool

	ceiling        float64
	chunks, passed int
}

// Look takes in the chunk that is now in Data.
func (w *Watch[T]) Look(channels int) {
	if w.chunks == 0 && channels == w.Col { // or else rubbish lies between the pixels
		w.ceiling = math.Inf(1)
		for i := range w.Images {
			w.ceiling = min(w.ceiling, ceiling(w.Data[i*w.Image:], channels, w.Col, w.Row, w.Known, w.ResultRows, w.ResultCols))
		}
	}
	if w.chunks++; w.passed == w.chunks-1 {
		// What lies between a short last chunk's pixels is left over from one that passed.
		if w.ceiling > 0 && w.Largest() < w.ceiling {
			w.passed++
			return
		}
		if w.Lanewise {
			clear(w.Room[:w.Images*w.Image])
		} else {
			clear(w.sizesIn(w.Room))
		}
	}
	w.take(channels)
}

func (w *Watch[T]) sizesIn(room []T) []size {
	n := w.Images * w.Image / w.Col
	return unsafe.Slice((*size)(unsafe.Pointer(isa.Start(room[:n]))), n)
}

func (w *Watch[T]) take(channels int) {
	if keep, _ := sizeBits[T](); w.Lanewise {
		n := w.Images * w.Image
		raiseVector(isa.Start(w.Room[:n]), isa.Start(w.Data[:n]), n*isa.Size[T](), keep)
	} else {
		raiseByPixel(w.sizesIn(w.Room), w.Data, channels, w.Col)
	}
}

// Finish reports whether there were no outliers, and marks each tile's blanks. It may
// ask for early chunks to be put in Data again, and may overwrite that.
func (w *Watch[T]) Finish(all *Sample[T], blanks []Blanks, reload func(chunk int)) bool {
	if w.passed == w.chunks {
		return true
	}
	for chunk := range w.passed {
		reload(chunk)
		w.take(w.Col)
	}
	sizes := w.sizesIn(w.Room)
	if w.Lanewise {
		sizes = w.sizesIn(w.Data)
		clear(sizes)
		raiseByPixel(sizes, w.Room, w.Col, w.Col)
	}
	return w.examine(sizes, all, blanks)
}
