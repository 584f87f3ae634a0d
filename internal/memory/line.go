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

	"github.com/gox-notebook/gox/internal/pool"
)

// A Meter writes the memory line, which compares live with its previous reading.
type Meter struct{ live map[*pool.Device]int64 }

// Read returns a line for each device in use, or "" if there is none.
func (m *Meter) Read() string {
	var lines []string
	for _, device := range pool.InUse() {
		stats := device.Stats()
		lines = append(lines, line(device, stats, stats.Live-m.live[device]))
		if m.live == nil {
			m.live = map[*pool.Device]int64{}
		}
		m.live[device] = stats.Live
	}
	return strings.Join(lines, "\n")
}

func line(device *pool.Device, s pool.Stats, change int64) string {
	live := pool.FormatBytes(s.Live)
	if change > 0 {
		live += " (+" + pool.FormatBytes(change) + ")"
	} else if change < 0 {
		live += " (" + pool.FormatBytes(change) + ")"
	}
	return fmt.Sprintf("%v  live %s · cached %s · pool %s · peak %s │ used %s", device, live,
		pool.FormatBytes(s.Cached), pool.FormatBytes(s.Pool), pool.FormatBytes(s.Peak), usedOfTotal(s))
}

// usedOfTotal gives the unit once if both figures have the same.
func usedOfTotal(s pool.Stats) string {
	used, total := pool.FormatBytes(s.Used), pool.FormatBytes(s.Total)
	if figure, unit, _ := strings.Cut(used, " "); strings.HasSuffix(total, " "+unit) {
		used = figure
	}
	return used + " of " + total
}
