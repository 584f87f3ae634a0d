package chart

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/show/render/markup"
)

func TestHistogramCounts(t *testing.T) {
	for _, c := range []struct {
		values []float64
		bins   int
		want   []Point
	}{
		{[]float64{0, 0.5, 1, 2, 2, math.NaN()}, 2, []Point{{0.5, 2}, {1.5, 3}}}, // as numpy.histogram has it
		{[]float64{3, 6, 3, 4}, 0, []Point{{3, 2}, {4, 1}, {5, 0}, {6, 1}}},
		{[]float64{10, 10}, 0, []Point{{10, 2}}},
	} {
		if got := Histogram(c.values, c.bins).Series[0].Points; !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.values, got, c.want)
		}
	}
}

func TestTraceKeepsEndsExtremesAndOrder(t *testing.T) {
	for _, n := range []int{3, maxRuns, maxRuns + 1, 100_003} {
		var trace Trace
		for i := range n {
			trace.Add(Point{float64(i), math.Sin(float64(i)) + map[int]float64{n / 3: 9, n - 1: -9}[i]})
		}
		points := trace.points()
		has := func(i int) bool { return slices.ContainsFunc(points, func(p Point) bool { return p.X == float64(i) }) }
		if len(points) > 4*maxRuns || n <= maxRuns && len(points) != n || !has(0) || !has(n/3) || !has(n-1) ||
			!slices.IsSortedFunc(points, func(a, b Point) int { return int(a.X - b.X) }) {
			t.Errorf("%d points became %d, which lack an end or the spike, or are out of order", n, len(points))
		}
	}
}

func TestHeatMapAveragesBlocks(t *testing.T) {
	matrix := [2][2 * maxCells]float64{}
	matrix[0][0], matrix[0][1], matrix[1][3] = 1, 4, math.Inf(1)
	if h := HeatMap(matrix).heat; len(h.cells) != 2*maxCells || h.cells[0] != 2.5 || h.cells[1] != 0 || !math.IsNaN(h.cells[maxCells+1]) {
		t.Errorf("got %v", h.cells)
	}
}

// The extremes of a run say nothing of the way that it took between them.
func TestLineThatTurnsBackKeepsItsShape(t *testing.T) {
	for _, n := range []int{20_000, 200_000} {
		x, y := make([]float64, n), make([]float64, n)
		var trace Trace
		for i := range n {
			x[i], y[i] = math.Sincos(float64(i) / float64(n) * 2000)
			trace.Add(Point{x[i], y[i]})
		}
		c := Lines([]any{x, y})
		points := c.Series[0].Points
		for i, p := range points[1:] {
			if step := math.Hypot(p.X-points[i].X, p.Y-points[i].Y); step > 0.15 {
				t.Fatalf("a circle of %d points has a chord of %v", n, step)
			}
		}
		if noted := strings.Contains(c.Text(), "a sample of"); noted != (len(points) < n) {
			t.Errorf("%d points of %d have the notes %q", len(points), n, c.notes)
		}
		if c := Traced([]*Trace{&trace}); !strings.Contains(c.Text(), "thinned") {
			t.Errorf("a trace of %d points has the notes %q", n, c.notes)
		}
		// Times that are only a little out of order still keep a spike.
		for i := range x {
			x[i] = float64(i + i%3*2)
		}
		y[n/2+1] = 9
		if c := Lines([]any{x, y}); c.notes != nil || !slices.Contains(c.Series[0].Points, Point{x[n/2+1], 9}) {
			t.Errorf("%d points lost their spike, or have the notes %q", n, c.notes)
		}
	}
}

func TestTenClassesLookDifferent(t *testing.T) {
	c := Scatter([]any{[1][10]int{}})
	colours, glyphs := map[markup.Colour]bool{}, map[rune]bool{}
	for i := range c.Series {
		colours[c.colour(i)], glyphs[markers[i%len(markers)]] = true, true
	}
	if len(colours) != 10 || len(glyphs) != 10 {
		t.Errorf("got %d colours and %d markers", len(colours), len(glyphs))
	}
	c = Scatter([]any{[1][11]int{}})
	if c.Name(strings.Split("abcdefghijk", "")); !strings.Contains(c.Text(), "repeat after 10 series") {
		t.Errorf("the legend is ambiguous:\n%s", c.Text())
	}
}
