package chart

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/show/render/markup"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

// maxCells is how many a heat map has along a side.
const maxCells = 256

type heatMap struct {
	rows, columns int // of the matrix
	width, height int // of cells
	cells         []float64
	span          numbers.Range
}

// HeatMap returns the chart of display.HeatMap.
func HeatMap(matrix any) (c Chart) {
	all := numbers.Of("HeatMap", matrix)
	if len(all.Shape) != 2 {
		panic(errs.Errorf("HeatMap", errs.ErrShape, "got shape %v, want a matrix", all.Shape))
	}
	if all.Len() == 0 {
		return c
	}
	sample := all.Thinned(maxRead / 4)
	rows, columns := sample.Shape[0], sample.Shape[1]
	h := &heatMap{rows: all.Shape[0], columns: all.Shape[1], width: min(columns, maxCells), height: min(rows, maxCells), span: numbers.NoRange()}
	h.cells = make([]float64, h.width*h.height)
	counts, row, column, spoilt := make([]float64, len(h.cells)), 0, 0, 0
	sample.Each(func(run []float64) {
		for _, v := range run {
			cell := row*h.height/rows*h.width + column*h.width/columns
			if !numbers.Finite(v) {
				if spoilt++; len(h.cells) < all.Len() { // a cell of its own shows its value
					v = math.NaN()
				}
			}
			counts[cell]++
			h.cells[cell] += v/counts[cell] - h.cells[cell]/counts[cell]
			if column++; column == columns {
				row, column = row+1, 0
			}
		}
	})
	h.span.Add(h.cells...)
	c.notes = flatNote("the matrix", h.span)
	if len(h.cells) < all.Len() {
		c.notes = append(c.notes, fmt.Sprintf("averaged to %d×%d", h.height, h.width))
	}
	if spoilt > 0 {
		c.notes = append(c.notes, textfmt.Count(spoilt)+" NaN or infinite, marked")
	}
	c.noteSample(sample.Len(), all.Len())
	c.heat = h
	return c
}

// A scale gives each value a colour.
type scale struct {
	span  numbers.Range
	stops []color.NRGBA
}

var (
	// Lightness rises steadily along sequential, so it also reads in grey.
	sequential = []color.NRGBA{{0x2b, 0x1d, 0x6b, 255}, {0x2a, 0x5c, 0xa8, 255}, {0x1f, 0x9a, 0x9a, 255}, {0x74, 0xcc, 0x62, 255}, {0xfa, 0xea, 0x48, 255}}
	diverging  = []color.NRGBA{{0x1c, 0x4f, 0xb0, 255}, {0x74, 0xa4, 0xe8, 255}, {0xe4, 0xe2, 0xdf, 255}, {0xee, 0xa2, 0x58, 255}, {0xb4, 0x48, 0x0c, 255}}
	notFinite  = color.NRGBA{0xff, 0x10, 0xc8, 255}
)

// scaleFor centres on 0 a range that reaches well to both sides of it.
func scaleFor(r numbers.Range) scale {
	if far := max(-r.Lo, r.Hi); !r.Empty() && min(-r.Lo, r.Hi) > far/10 {
		return scale{numbers.Range{Lo: -far, Hi: far}, diverging}
	}
	return scale{widened(r), sequential}
}

// shades is few enough to make a PNG small, and enough to look smooth.
const shades = 63

// palette has the shades, and then the colour of what is not finite.
func (s scale) palette() color.Palette {
	colours := make(color.Palette, shades, shades+1)
	for i := range colours {
		at := float64(i) / (shades - 1) * float64(len(s.stops)-1)
		k := min(int(at), len(s.stops)-2)
		from, to := s.stops[k], s.stops[k+1]
		mix := func(a, b uint8) uint8 { return uint8(float64(a) + (float64(b)-float64(a))*(at-float64(k))) }
		colours[i] = color.NRGBA{mix(from.R, to.R), mix(from.G, to.G), mix(from.B, to.B), 255}
	}
	return append(colours, notFinite)
}

func (s scale) shade(v float64) uint8 {
	if !numbers.Finite(v) {
		return shades
	}
	return uint8(s.span.Bin(v, shades))
}

// paint stretches cells, in rows of a length, over an image of a size. Whoever draws
// that need not stretch it much more, which would blur it.
func (s scale) paint(cells []float64, length, width, height int) *image.Paletted {
	img, rows := image.NewPaletted(image.Rect(0, 0, width, height), s.palette()), len(cells)/length
	for y := range height {
		row := cells[y*rows/height*length:]
		for x := range width {
			img.Pix[y*img.Stride+x] = s.shade(row[x*length/width])
		}
	}
	return img
}

// Thumbnail returns a small heat map of the last two axes or, if they are long, of
// elements from all over them.
func Thumbnail(matrix numbers.Array, span numbers.Range) (picture markup.HTML, sampled bool) {
	const wholeAxis, sampledAxis, side = 96, 48, 144.0
	step := func(n int) int {
		if n <= wholeAxis {
			return 1
		}
		return ((n-1)/sampledAxis + 1) | 1 // odd, so that data that alternates shows both kinds
	}
	last := len(matrix.Shape) - 1
	rows, columns := matrix.Shape[last-1], matrix.Shape[last]
	size := func(n int) int { return int(max(side*float64(n)/float64(max(rows, columns)), side/3)) }
	sample := matrix.Slice(last-1, 0, rows, step(rows)).Slice(last, 0, columns, step(columns))
	img := scaleFor(span).paint(sample.Floats(), sample.Shape[last], 2*size(columns), 2*size(rows))
	return markup.Image("image/png", Encode(img), size(columns), size(rows), "heat map"), sample.Len() < matrix.Len()
}

// SmallHistogram draws the counts of equal bins, in the colours of a Thumbnail.
func SmallHistogram(counts []int, span numbers.Range) markup.HTML {
	const width, height = 160, 48
	s, most := scaleFor(span), slices.Max(counts)
	colours := s.palette()
	svg := markup.Format(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d"><g stroke="%s" stroke-width="0.5"><path d="M0 %[2]dH%[1]d"/>`, width, height, markup.Grey)
	for i, n := range counts {
		if each := width / float64(len(counts)); n > 0 {
			fill := markup.Colour(colours[s.shade(span.At((float64(i)+0.5)/float64(len(counts))))].(color.NRGBA))
			svg += markup.Format(`<path d="M%.1f %dv-%.1fh%.1fV%[2]d" fill="%[5]s"/>`, each*float64(i), height, max(1, (height-1)*float64(n)/float64(most)), each, fill)
		}
	}
	return markup.Image("image/svg+xml", []byte(svg+"</g></svg>"), width, height, "histogram")
}
