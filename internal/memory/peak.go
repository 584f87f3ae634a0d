package memory

import (
	"fmt"
	"strings"

	"github.com/gox-notebook/gox/internal/pool"
)

// WatchPeak sweeps, and returns a function to call once, which describes each
// device's peak since now. The cell's own peak is not lost.
func (in *Inspector) WatchPeak() (report func() string) {
	pool.Collect()
	start := map[*pool.Device]int64{}
	var restores []func()
	for _, device := range pool.InUse() {
		restores = append(restores, device.SetPeakAside())
		start[device], _ = device.Peak()
	}
	return func() string {
		var lines []string
		for _, device := range pool.InUse() {
			if peak, site := device.Peak(); peak > start[device] {
				lines = append(lines, fmt.Sprintf("%v  peak %s (+%s) at %s", device, size(peak), size(peak-start[device]), in.quote(site)))
			}
		}
		for _, restore := range restores {
			restore()
		}
		if len(lines) == 0 {
			return "live never rose above where it started"
		}
		return strings.Join(lines, "\n")
	}
}
