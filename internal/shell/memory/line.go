// Package memory reports on the pools: the line after each cell, who holds what,
// why an allocation failed, what leaks, and snapshots for PyTorch's viewer.
//
// Invariants:
//   - On each device, the holders' bytes add up to live.
//   - A report runs none of the user's code, keeps no tensor, and can be made from
//     any goroutine while others go on working.
package memory

import (
	"fmt"
	"strings"
	"sync"

	"github.com/gox-notebook/gox/internal/device/job"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

// A Meter reads the devices after each cell, for the memory line and the timeline.
type Meter struct {
	mu       sync.Mutex
	readings map[*pool.Device][]reading // the latest, oldest first
	short    map[string]bool            // the devices that have refused a request since
}

// NoteShortage records that a device has refused a request, whatever comes of the error.
func (m *Meter) NoteShortage(device string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.short == nil {
		m.short = map[string]bool{}
	}
	m.short[device] = true
}

// outcomeOn is what a cell's outcome was to one device.
func (m *Meter) outcomeOn(device *pool.Device, outcome Outcome) Outcome {
	switch short := m.short[device.String()]; {
	case short && outcome == Succeeded:
		return caught
	case short:
		return OutOfMemory
	case outcome == OutOfMemory && len(m.short) > 0: // on another device
		return Failed
	}
	return outcome
}

// Read returns the memory line, which has a row for each device in use and compares
// live with its previous reading. It reports false if there is none.
func (m *Meter) Read(cell int, outcome Outcome) (output.Data, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer clear(m.short)
	return memoryLine(func(device *pool.Device, stats pool.Stats) int64 {
		return m.record(device, cell, m.outcomeOn(device, outcome), stats)
	})
}

// SoFar returns the memory line of a running cell, and keeps no reading.
func (m *Meter) SoFar() output.Data {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, _ := memoryLine(func(device *pool.Device, stats pool.Stats) int64 { return stats.Live - m.lastLive(device) })
	return data
}

func memoryLine(change func(*pool.Device, pool.Stats) int64) (output.Data, bool) {
	var lines []string
	var body markup.HTML
	for _, device := range pool.InUse() {
		stats := device.Stats()
		for row := range strings.SplitSeq(line(device, stats, change(device, stats)), "\n") {
			lines, body = append(lines, row), body+markup.Format(`<div style="font-size:11px;opacity:0.6;white-space:pre-wrap">%s</div>`, row)
		}
	}
	return markup.Bundle(strings.Join(lines, "\n"), body), lines != nil
}

func line(device *pool.Device, s pool.Stats, change int64) string {
	live := pool.FormatBytes(s.Live)
	if change > 0 {
		live += " (+" + pool.FormatBytes(change) + ")"
	} else if change < 0 {
		live += " (" + pool.FormatBytes(change) + ")"
	}
	name := job.Prefix("  ") + device.String()
	text := fmt.Sprintf("%s  live %s · cached %s · pool %s · peak %s │ used %s", name, live,
		pool.FormatBytes(s.Cached), pool.FormatBytes(s.Pool), pool.FormatBytes(s.Peak), usedOfTotal(s))
	if device.Kind() == pool.KindGPU {
		text += "\n" + strings.Repeat(" ", len(name)+2) + driverRow(device.Rest(), s.Pool, s.Used, device.Lost())
	}
	if r := device.Recomputed(); r.Bytes > 0 {
		text += fmt.Sprintf("\n%*sto fit, Grad dropped and recomputed %s, for about %.0f%% more work", len(name)+2, "",
			pool.FormatBytes(r.Bytes), max(1, 100*r.Work/r.Usual))
	}
	return text
}

// driverRow accounts for all that is used on a GPU.
func driverRow(rest pool.Rest, pooled, used int64, lost bool) string {
	if lost {
		return "a sticky error has made this GPU unusable until the process restarts"
	}
	return rest.Row(pooled, used, 0)
}

// usedOfTotal gives the unit once if both figures have the same.
func usedOfTotal(s pool.Stats) string {
	used, total := pool.FormatBytes(s.Used), pool.FormatBytes(s.Total)
	if s.Used == 0 { // the system would not say
		used = "?"
	}
	if figure, unit, _ := strings.Cut(used, " "); strings.HasSuffix(total, " "+unit) {
		used = figure
	}
	return used + " of " + total
}
