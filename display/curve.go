package display

import (
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/chart"
)

// A Curve is a line plot that grows in place, such as that of a loss. It is drawn
// seldom enough to take a twentieth of the time at most, and its memory is bounded
// however many points it is given.
type Curve struct {
	live output.Live

	mu     sync.Mutex
	title  string
	names  []string
	traces []*chart.Trace
}

// NewCurve returns a curve, which appears with its first point.
func NewCurve(title string) *Curve { return &Curve{title: title} }

// Add appends a point to the series of a name, which it starts if need be.
func (c *Curve) Add(name string, step int, value float64) {
	c.add(name, chart.Point{X: float64(step), Y: value})
	c.live.Changed(c.frame)
}

func (c *Curve) add(name string, point chart.Point) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.names, name)
	if i < 0 {
		if i = len(c.names); i == chart.MaxSeries {
			panic(errs.Errorf("Add", errs.ErrValue, "%q would be series %d of the curve; the limit is %d", name, i+1, i))
		}
		c.names, c.traces = append(c.names, name), append(c.traces, new(chart.Trace))
	}
	c.traces[i].Add(point)
}

// Done shows the curve as it stands, and leaves it there. A cell's end does the same.
func (c *Curve) Done() { c.live.Finish() }

// Plot returns the curve as it stands, to be changed or saved.
func (c *Curve) Plot() *Plot {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (&Plot{chart.Traced(c.traces)}).Names(c.names...).Title(c.title).XLabel("step")
}

// Render returns the curve as it stands.
func (c *Curve) Render() Data { return c.Plot().Render() }

// String draws the curve in characters.
func (c *Curve) String() string { return c.Plot().String() }

func (c *Curve) frame() Data {
	if !output.Rich() {
		return output.Text(c.String())
	}
	return c.Render()
}
