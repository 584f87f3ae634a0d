package chart

import (
	"math"
	"slices"
	"testing"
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
