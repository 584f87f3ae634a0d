package chart

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

const (
	// maxRead is how many values a chart reads. Of more, it takes a sample.
	maxRead = 1 << 26
	// maxDots is how many points a scatter plot keeps.
	maxDots = 1 << 20
	// maxPath is how many points are kept of lines that a Trace would distort.
	maxPath = 1 << 15
	maxBins = 1000
)

// A pair is the source of one series. With no x, that is the index.
type pair struct {
	x *numbers.Array
	y numbers.Array // a vector, or one column
}

func pairs(caller string, values []any) (all []pair) {
	if len(values) == 0 {
		panic(errs.Errorf(caller, errs.ErrValue, "got no values; want y, or x and then each y"))
	}
	var x *numbers.Array
	if len(values) > 1 {
		if values[0] != nil {
			x = new(numbers.Of(caller, values[0]))
			if len(x.Shape) == 0 || len(x.Shape) > 2 || len(x.Shape) == 2 && x.Shape[1] != 1 {
				panic(errs.Errorf(caller, errs.ErrShape, "x has shape %v, want a vector", x.Shape))
			}
		}
		values = values[1:]
	}
	for _, value := range values {
		y := numbers.Of(caller, value)
		switch rank := len(y.Shape); {
		case rank == 0 || rank > 2:
			panic(errs.Errorf(caller, errs.ErrShape, "y has shape %v, want a vector, or a matrix with a column for each series", y.Shape))
		case x != nil && x.Shape[0] != y.Shape[0]:
			panic(errs.Errorf(caller, errs.ErrShape, "x has shape %v and y has shape %v; want the same length", x.Shape, y.Shape))
		case rank == 1:
			checkSeries(caller, len(all)+1)
			all = append(all, pair{x, y})
		default:
			checkSeries(caller, len(all)+y.Shape[1])
			for column := range y.Shape[1] {
				all = append(all, pair{x, y.Slice(1, column, column+1, 1)})
			}
		}
	}
	return all
}

// each calls use with at most limit points, evenly spread, and returns how many.
func (p pair) each(limit int, use func(Point)) (read int) {
	const block = 1 << 16
	n := p.y.Shape[0]
	step := (n-1)/limit + 1
	for lo := 0; lo < n; lo += block * step {
		var xs []float64
		if p.x != nil {
			xs = p.x.Slice(0, lo, lo+block*step, step).Floats()
		}
		for i, y := range p.y.Slice(0, lo, lo+block*step, step).Floats() {
			point := Point{float64(lo + i*step), y}
			if xs != nil {
				point.X = xs[i]
			}
			use(point)
			read++
		}
	}
	return read
}

// Lines returns the chart of display.Line.
func Lines(values []any) (c Chart) {
	all := pairs("Line", values)
	read, total, leftOut := 0, 0, 0
	for _, p := range all {
		var trace Trace
		n := p.each(maxRead/len(all), trace.Add)
		points := trace.points()
		if trace.distorted() {
			points = nil
			n = p.each(max(maxPath/len(all), 4*maxRuns), func(point Point) { points = append(points, point) })
		}
		c.Series = append(c.Series, Series{Points: points})
		read, total, leftOut = read+n, total+p.y.Len(), leftOut+trace.leftOut
	}
	c.noteLeftOut(leftOut)
	c.noteSample(read, total)
	return c
}

// Traced returns a chart with a line for each trace.
func Traced(traces []*Trace) (c Chart) {
	leftOut := 0
	for _, t := range traces {
		c.Series, leftOut = append(c.Series, Series{Points: t.points()}), leftOut+t.leftOut
	}
	c.noteLeftOut(leftOut)
	if slices.ContainsFunc(traces, (*Trace).distorted) {
		c.notes = append(c.notes, "thinned, though the steps are out of order")
	}
	return c
}

// Scatter returns the chart of display.Scatter.
func Scatter(values []any) (c Chart) {
	all := pairs("Scatter", values)
	read, total, kept := 0, 0, 0
	for _, p := range all {
		limit := maxDots / len(all)
		points := make([]Point, 0, min(p.y.Len(), limit))
		read += p.each(limit, func(point Point) {
			if point.finite() {
				points = append(points, point)
			}
		})
		c.Series, total, kept = append(c.Series, Series{Kind: Dots, Points: points}), total+p.y.Len(), kept+len(points)
	}
	c.noteLeftOut(read - kept)
	c.noteSample(read, total)
	return c
}

// Histogram returns the chart of display.Histogram.
func Histogram(values any, bins int) (c Chart) {
	if bins < 0 || bins > maxBins {
		panic(errs.Errorf("Histogram", errs.ErrValue, "got %d bins, want from 1 to %d, or 0 to have it choose", bins, maxBins))
	}
	all := numbers.Of("Histogram", values)
	sample, span, whole := all.Thinned(maxRead), numbers.NoRange(), true
	sample.Each(func(run []float64) {
		span.Add(run...)
		for i := 0; whole && i < len(run); i++ {
			whole = run[i] == math.Trunc(run[i]) || math.IsNaN(run[i])
		}
	})
	series, counted := Series{Kind: Bars}, 0
	if !span.Empty() {
		span, bins = chooseBins(span, bins, sample.Len(), whole)
		counts := make([]int, bins)
		sample.Each(func(run []float64) { span.Tally(counts, run) })
		series.halfWidth = (span.Hi/2 - span.Lo/2) / float64(bins)
		for i, n := range counts {
			series.Points = append(series.Points, Point{span.At((float64(i) + 0.5) / float64(bins)), float64(n)})
			counted += n
		}
	}
	c.Series = []Series{series}
	c.noteLeftOut(sample.Len() - counted)
	c.noteSample(sample.Len(), all.Len())
	return c
}

// chooseBins gives each bin equally many whole numbers, if the values are such and
// the choice is its own.
func chooseBins(span numbers.Range, bins, n int, whole bool) (numbers.Range, int) {
	if span.Lo == span.Hi {
		return widened(span), max(bins, 1)
	}
	if bins > 0 {
		return span, bins
	}
	bins = min(max(int(2*math.Cbrt(float64(n))), 5), 100)
	if distinct := span.Hi - span.Lo + 1; whole && max(-span.Lo, span.Hi) < 1<<50 {
		width := math.Ceil(distinct / float64(max(bins, 32)))
		bins = int(math.Ceil(distinct / width))
		span = numbers.Range{Lo: span.Lo - 0.5, Hi: span.Lo - 0.5 + width*float64(bins)}
	}
	return span, bins
}
