// Package chart draws plots: with gonum/plot as PNG, SVG or PDF, and in characters.
//
// Invariants:
//   - A Chart holds no tensor, and a bounded amount of data whatever it was made from.
//   - Copies of a Chart share their slices, so none is ever written in place.
//   - Any Chart can be drawn, whatever its numbers. What it leaves out, it says.
//   - Misuse panics with an *errs.Error.
package chart

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/show/render/markup"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

// MaxSeries is how many series a chart can have.
const MaxSeries = 64

// A Chart is series on a pair of axes, a heat map, or images.
type Chart struct {
	Title, XLabel, YLabel string
	Width, Height         int // in pixels, or 0 for what suits
	LogY                  bool
	Bytes                 bool // the vertical axis is in bytes, from 0
	Series                []Series

	heat   *heatMap
	images *imageGrid
	notes  []string
}

// A Kind is a way to draw a series.
type Kind int

// The kinds of series.
const (
	Line Kind = iota
	Dots
	Bars // from 0 up to each point
	Crosses
	Triangles
)

// A Series is some points that are drawn alike. One that is not finite breaks a line.
type Series struct {
	Kind   Kind
	Name   string
	Colour markup.Colour // or zero for the next of the palette
	Points []Point

	halfWidth float64 // of a bar
	base      float64 // where bars stand, in a frame
}

// A Point is a place on the axes.
type Point struct{ X, Y float64 }

func (p Point) finite() bool { return numbers.Finite(p.X) && numbers.Finite(p.Y) }

// palette has ten colours, since so many data sets have ten classes.
var palette = []markup.Colour{
	markup.Blue, markup.Orange, markup.Green, markup.Red, markup.Purple, markup.Teal, markup.Pink, markup.Olive,
	{R: 0x96, G: 0x5e, B: 0x3c, A: 255}, markup.Grey,
}

func (c Chart) colour(series int) markup.Colour {
	if own := c.Series[series].Colour; own.A != 0 {
		return own
	}
	return palette[series%len(palette)]
}

// NeedSeries panics if the chart is not one of series.
func (c Chart) NeedSeries(caller string) {
	if c.heat != nil || c.images != nil {
		panic(errs.Errorf(caller, errs.ErrValue, "it is for lines, dots and histograms, not for a heat map or images"))
	}
}

// Name names the series, or the images.
func (c *Chart) Name(names []string) {
	if c.images != nil {
		if len(names) < len(c.images.tiles) || len(names) > c.images.total {
			panic(errs.Errorf("Names", errs.ErrValue, "got %d names for %d images", len(names), c.images.total))
		}
		grid := *c.images
		grid.captions, c.images = names[:len(grid.tiles)], &grid
		return
	}
	if len(names) != len(c.Series) {
		panic(errs.Errorf("Names", errs.ErrValue, "got %d names for %d series", len(names), len(c.Series)))
	}
	c.Series = slices.Clone(c.Series)
	for i, name := range names {
		c.Series[i].Name = name
	}
}

// Overlay adds another chart's series.
func (c *Chart) Overlay(other Chart) {
	c.NeedSeries("With")
	other.NeedSeries("With")
	checkSeries("With", len(c.Series)+len(other.Series))
	c.Series, c.notes = slices.Concat(c.Series, other.Series), slices.Concat(c.notes, other.notes)
}

func checkSeries(caller string, n int) {
	if n > MaxSeries {
		panic(errs.Errorf(caller, errs.ErrShape, "that makes %d series, and the limit is %d; a matrix has one for each column", n, MaxSeries))
	}
}

func (c *Chart) noteLeftOut(n int) {
	if n > 0 {
		c.notes = append(c.notes, textfmt.Count(n)+" NaN or infinite left out")
	}
}

func (c *Chart) noteSample(read, total int) {
	if read < total {
		c.notes = append(c.notes, "a sample of "+textfmt.Count(read)+" from "+textfmt.Count(total))
	}
}
