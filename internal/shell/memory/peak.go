package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// WatchPeak sweeps, and returns a function to call once, which describes each
// device's peak since now.
func (in *Inspector) WatchPeak() (report func() string) {
	pool.Collect()
	end := pool.WatchPeaks(nil)
	return func() string {
		lines := lists.FlatMap(end(), in.describePeak)
		if len(lines) == 0 {
			return "live never rose above where it started"
		}
		return strings.Join(lines, "\n")
	}
}

// describePeak gives a heading, then rows that add up to the peak.
func (in *Inspector) describePeak(peak pool.Peak) []string {
	const mostSites = 8
	lines := []string{fmt.Sprintf("%v  peak %s (+%s), made up of", peak.Device, size(peak.Live), size(peak.Rise))}
	row := func(bytes int64, what string) {
		if bytes > 0 {
			lines = append(lines, fmt.Sprintf("  %8s  %s", size(bytes), what))
		}
	}
	sites := slices.SortedFunc(maps.Keys(peak.Made), func(a, b callctx.Site) int {
		return cmp.Or(cmp.Compare(peak.Made[b], peak.Made[a]), cmp.Compare(a.Cell, b.Cell), cmp.Compare(a.Line, b.Line))
	})
	earlier, others := peak.Live, int64(0)
	for i, site := range sites {
		if earlier -= peak.Made[site]; i < mostSites {
			row(peak.Made[site], in.Quote(site))
		} else {
			others += peak.Made[site]
		}
	}
	row(others, textfmt.Plural(len(sites)-mostSites, "more line"))
	row(earlier, "live before the cell")
	return lines
}
