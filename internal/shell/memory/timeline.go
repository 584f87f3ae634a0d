package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/chart"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

const (
	// keptReadings is how many cells a device's timeline goes back.
	keptReadings = 1000
	// listedReadings is how many of those its text form has.
	listedReadings = 20
)

// An Outcome is how a cell ended.
type Outcome string

// The outcomes.
const (
	Succeeded   Outcome = ""
	Failed      Outcome = "failed"
	OutOfMemory Outcome = "out of memory"
	caught      Outcome = "out of memory, caught"
)

// A reading is a device's figures at the end of a cell.
type reading struct {
	cell                   int
	outcome                Outcome
	live, pool, used, peak int64
	// spiked is set if the peak lay well above live at both ends of the cell.
	spiked bool
}

// record keeps a reading, and returns by how much live has changed since the last.
func (m *Meter) record(device *pool.Device, cell int, outcome Outcome, s pool.Stats) (change int64) {
	readings, before := m.readings[device], m.lastLive(device)
	if m.readings == nil {
		m.readings = map[*pool.Device][]reading{}
	}
	ends := max(before, s.Live)
	m.readings[device] = append(readings[max(len(readings)+1-keptReadings, 0):],
		reading{cell, outcome, s.Live, s.Pool, s.Used, s.Peak, s.Peak > ends+ends/20})
	return s.Live - before
}

func (m *Meter) lastLive(device *pool.Device) int64 {
	if readings := m.readings[device]; len(readings) > 0 {
		return readings[len(readings)-1].live
	}
	return 0
}

// Timeline returns a bundle for each device that has been in use at a cell's end.
func (m *Meter) Timeline() (bundles []output.Data) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, device := range pool.InUse() {
		readings := m.readings[device]
		if len(readings) == 0 {
			continue
		}
		data := output.Text("")
		if output.Rich() {
			data = timelineChart(device, readings).Bundle()
		}
		data.Data[output.Plain] = timelineText(device, readings)
		bundles = append(bundles, data)
	}
	return bundles
}

func timelineChart(device *pool.Device, readings []reading) chart.Chart {
	c := chart.Chart{Title: device.String() + " after each cell", XLabel: "cell", Bytes: true, Height: 320, Width: 640}
	add := func(name string, kind chart.Kind, colour markup.Colour, value func(reading) (int64, bool)) {
		s := chart.Series{Name: name, Kind: kind, Colour: colour}
		for _, r := range readings {
			if y, ok := value(r); ok {
				s.Points = append(s.Points, chart.Point{X: float64(r.cell), Y: float64(y)})
			}
		}
		if s.Points != nil {
			c.Series = append(c.Series, s)
		}
	}
	add("used", chart.Line, markup.Grey, func(r reading) (int64, bool) { return r.used, true })
	add("pool", chart.Line, markup.Green, func(r reading) (int64, bool) { return r.pool, true })
	add("live", chart.Line, markup.Blue, func(r reading) (int64, bool) { return r.live, true })
	add("peak within the cell", chart.Triangles, markup.Orange, func(r reading) (int64, bool) { return r.peak, r.spiked })
	add(string(Failed), chart.Crosses, markup.Purple, func(r reading) (int64, bool) { return r.live, r.outcome == Failed })
	add(string(OutOfMemory), chart.Crosses, markup.Red, func(r reading) (int64, bool) { return r.peak, r.outcome == OutOfMemory })
	add(string(caught), chart.Crosses, markup.Pink, func(r reading) (int64, bool) { return r.peak, r.outcome == caught })
	return c
}

func timelineText(device *pool.Device, readings []reading) string {
	const width = 24
	row := func(cells ...any) string {
		return strings.TrimRight(fmt.Sprintf("%5v  %-24s  %8s  %8s  %8s  %8s  %s", cells...), " ")
	}
	highest := slices.MaxFunc(readings, func(a, b reading) int { return cmp.Compare(a.peak, b.peak) })
	lines := []string{
		fmt.Sprintf("%v  highest peak %s, in cell %d", device, size(highest.peak), highest.cell),
		row("cell", "█ live ▒ pool ▲ peak", "live", "pool", "used", "peak", ""),
	}
	readings = readings[max(len(readings)-listedReadings, 0):]
	scale := int64(1)
	for _, r := range readings {
		scale = max(scale, r.pool, r.peak)
	}
	for _, r := range readings {
		bar := []rune(markup.TextBar([]markup.Part{{Size: r.live, Glyph: '█'}, {Size: r.pool - r.live, Glyph: '▒'}}, scale, width))
		if r.spiked {
			bar[min(int(float64(r.peak)/float64(scale)*width), width-1)] = '▲'
		}
		lines = append(lines, row(r.cell, string(bar), size(r.live), size(r.pool), size(r.used), size(r.peak), r.outcome))
	}
	return strings.Join(lines, "\n")
}
