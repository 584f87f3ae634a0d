package display

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/show/render/chart"
)

// A Plot is a picture of some numbers. It is shown as a cell's last expression or
// by [Show]. It never changes: a method that returns a *Plot returns a new one.
//
// The functions that make one take tensors, of any dtype and on any device, and Go
// slices and arrays of numbers, nested for more axes. They copy what they need, so
// later changes to the numbers do not show. NaN and infinities are left out, with
// a note on the plot. Misuse panics with a *tensor.Error, as in an op.
type Plot struct{ chart chart.Chart }

// Line joins points in order. Line(y) plots y against its indexes, and
// Line(x, y1, y2) plots each y against x, which may be nil for the indexes. A y
// that is a matrix gives a series for each column. A long series is thinned in a
// way that keeps its extremes or, if x turns back, is sampled.
func Line(values ...any) *Plot { return &Plot{chart.Lines(values)} }

// Scatter is like [Line], but draws a dot for each point. Past 5,000 points it
// shades by their density.
func Scatter(values ...any) *Plot { return &Plot{chart.Scatter(values)} }

// Histogram counts values, of any shape, in bins of equal width. With 0 bins it
// chooses how many.
func Histogram(values any, bins int) *Plot { return &Plot{chart.Histogram(values, bins)} }

// HeatMap colours the elements of a matrix, with its first row at the top. A large
// one is averaged in blocks.
func HeatMap(matrix any) *Plot { return &Plot{chart.HeatMap(matrix)} }

// ImageGrid draws the first 64 of some images: [n, channels, height, width] or
// [n, height, width, channels] with 1, 3 or 4 channels, or grey [n, height, width].
// [height, width], [3, height, width] and [height, width, channels] are single
// images. Bytes run from 0 to 255. Other numbers run from 0 to 1 if all are in that
// range, and else from the least to the greatest.
func ImageGrid(images any) *Plot { return &Plot{chart.ImageGrid(images)} }

func (p *Plot) changed(change func(*chart.Chart)) *Plot {
	q := *p
	change(&q.chart)
	return &q
}

// Title returns the plot with a title.
func (p *Plot) Title(title string) *Plot {
	return p.changed(func(c *chart.Chart) { c.Title = title })
}

// XLabel returns the plot with a label on its horizontal axis.
func (p *Plot) XLabel(label string) *Plot {
	return p.changed(func(c *chart.Chart) { c.XLabel = label })
}

// YLabel returns the plot with a label on its vertical axis.
func (p *Plot) YLabel(label string) *Plot {
	return p.changed(func(c *chart.Chart) { c.YLabel = label })
}

// Names returns the plot with a name for each series, in a legend, or for each
// image, beneath it.
func (p *Plot) Names(names ...string) *Plot {
	return p.changed(func(c *chart.Chart) { c.Name(slices.Clone(names)) })
}

// LogY returns the plot with a logarithmic vertical axis. Values that are not
// positive are left out.
func (p *Plot) LogY() *Plot {
	return p.changed(func(c *chart.Chart) {
		c.NeedSeries("LogY")
		c.LogY = true
	})
}

// Size returns the plot at a size in screen pixels, each from 160 to 4,000. The
// default is 640 by 360, or what suits a heat map or images.
func (p *Plot) Size(width, height int) *Plot {
	if min(width, height) < 160 || max(width, height) > 4000 {
		panic(errs.Errorf("Size", errs.ErrValue, "got %d by %d pixels, want each from 160 to 4000", width, height))
	}
	return p.changed(func(c *chart.Chart) { c.Width, c.Height = width, height })
}

// With returns the plot with the lines, dots and histograms of others on its axes.
func (p *Plot) With(others ...*Plot) *Plot {
	return p.changed(func(c *chart.Chart) {
		for _, other := range others {
			if other == nil {
				panic(errs.Errorf("With", errs.ErrValue, "a plot is nil"))
			}
			c.Overlay(other.chart)
		}
	})
}

// Save writes the plot, on white, to a file that ends in .png, .svg or .pdf. If it
// fails, the old file is left whole.
func (p *Plot) Save(path string) error { return p.chart.Save(path) }

// Render returns the plot as a PNG that suits light and dark themes, and as text.
func (p *Plot) Render() Data { return p.chart.Bundle() }

// String draws the plot in characters.
func (p *Plot) String() string { return p.chart.Text() }
