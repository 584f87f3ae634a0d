package chart

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

// maxRuns is about one for each pixel across a chart.
const maxRuns = 1024

// A Trace gathers a line of any length in bounded memory. It cuts the points into
// runs of equal length, and keeps those of each that lie furthest in each direction.
type Trace struct {
	runs    []run
	doubled int // how many times runs have been merged in pairs
	count   int
	leftOut int

	lastX      float64
	rose, fell bool // along x
}

type numbered struct {
	Point
	index int
}

type run struct {
	left, right, bottom, top numbered
	filled                   bool // it has a finite point
}

// Add appends a point.
func (t *Trace) Add(p Point) {
	if t.count>>t.doubled == maxRuns {
		for i := range maxRuns / 2 {
			merged, second := t.runs[2*i], t.runs[2*i+1]
			if second.filled {
				for _, q := range second.extremes() {
					merged.add(q)
				}
			}
			t.runs[i] = merged
		}
		t.runs, t.doubled = t.runs[:maxRuns/2], t.doubled+1
	}
	if t.count>>t.doubled == len(t.runs) {
		t.runs = append(t.runs, run{})
	}
	if p.finite() {
		if t.count > t.leftOut {
			t.rose, t.fell = t.rose || p.X > t.lastX, t.fell || p.X < t.lastX
		}
		t.lastX = p.X
		t.runs[len(t.runs)-1].add(numbered{p, t.count})
	} else {
		t.leftOut++
	}
	t.count++
}

func (r *run) add(p numbered) {
	if !r.filled {
		*r = run{p, p, p, p, true}
	}
	if p.X < r.left.X {
		r.left = p
	}
	if p.X >= r.right.X {
		r.right = p
	}
	if p.Y < r.bottom.Y {
		r.bottom = p
	}
	if p.Y > r.top.Y {
		r.top = p
	}
}

func (r *run) extremes() []numbered { return []numbered{r.left, r.right, r.bottom, r.top} }

// distorted reports whether the extremes miss the line's shape. They do if it turns
// back along x, as an orbit does, and a run is wide enough to see.
func (t *Trace) distorted() bool {
	if t.doubled < 2 || !t.rose || !t.fell { // a run of two is kept whole
		return false
	}
	span, widest := numbers.NoRange(), 0.0
	for _, r := range t.runs {
		if r.filled {
			span.Add(r.left.X, r.right.X)
			widest = max(widest, r.right.X-r.left.X)
		}
	}
	return widest > (span.Hi-span.Lo)/(maxRuns/4)
}

func (t *Trace) points() (points []Point) {
	for _, r := range t.runs {
		if !r.filled {
			points = append(points, Point{math.NaN(), math.NaN()})
			continue
		}
		extremes := r.extremes()
		slices.SortFunc(extremes, func(a, b numbered) int { return a.index - b.index })
		for _, p := range slices.Compact(extremes) {
			points = append(points, p.Point)
		}
	}
	return points
}
