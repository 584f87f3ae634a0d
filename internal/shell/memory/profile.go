package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/chart"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

// profileRows is how many lines, and how many ops, a profile lists one by one.
const profileRows = 12

// A lineCost is what one line of code took.
type lineCost struct {
	name              string
	site              callctx.Site
	ops, other        time.Duration
	allocated, atPeak int64
}

type opCost struct {
	name string
	profile.Total
}

// Profile returns a profile's tables, and then a picture for each device whose memory changed.
func (in *Inspector) Profile(r profile.Result) []output.Data {
	var all profile.Total
	for _, total := range r.Totals {
		all = all.Plus(total)
	}
	heading := fmt.Sprintf("%s, with %s in %s", duration(r.Wall), duration(all.Time), textfmt.Plural(all.Calls, "op"))
	lines := &costTable{columns: []string{"line", "in ops", "other", "allocated", "at the peak"}}
	for _, l := range in.lineCosts(r) {
		lines.add([]markup.Part{{Size: int64(l.ops), Colour: markup.Blue}, {Size: int64(l.other), Colour: markup.Grey}},
			l.name, blankIf0(l.ops, duration), blankIf0(l.other, duration), blankIf0(l.allocated, size), blankIf0(l.atPeak, size))
	}
	ops := &costTable{columns: []string{"op", "calls", "time", "GFLOP/s", "GB/s"}}
	for _, o := range opCosts(r) {
		rate := func(amount float64) string { return textfmt.ThreeFigures(amount / float64(max(o.Time, 1))) }
		ops.add([]markup.Part{{Size: int64(o.Time), Colour: markup.Blue}},
			o.name, textfmt.Count(o.Calls), duration(o.Time), blankIf0(o.Flops, rate), blankIf0(float64(o.Moved), rate))
	}
	bundles := []output.Data{markup.Bundle(heading+lines.text()+ops.text(), markup.Format("<div><b>%s</b></div>%s%s", heading, lines.html(), ops.html()))}
	for _, device := range pool.InUse() {
		if m := r.Memory[device]; m != nil {
			bundles = append(bundles, liveChart(device, m, r.Wall).Bundle())
		}
	}
	return bundles
}

func duration(d time.Duration) string { return textfmt.Seconds(d.Seconds()) }

func blankIf0[T comparable](value T, format func(T) string) string {
	if value == *new(T) {
		return ""
	}
	return format(value)
}

// lineCosts lists, in the order of the code, the lines with the greatest share of the time or of the peak.
func (in *Inspector) lineCosts(r profile.Result) []lineCost {
	bySite, peaks := map[callctx.Site]*lineCost{}, int64(1)
	at := func(site callctx.Site) *lineCost {
		if bySite[site] == nil {
			bySite[site] = &lineCost{site: site}
		}
		return bySite[site]
	}
	for key, total := range r.Totals {
		at(key.Site).ops += total.Time
	}
	for site, other := range r.Other {
		at(site).other = other
	}
	for _, m := range r.Memory {
		for site, bytes := range m.Allocated {
			at(site).allocated += bytes
			at(site).atPeak += m.Peak.Made[site]
		}
		peaks += m.Peak.Live
	}
	inOrder := func(a, b *lineCost) int { return cmp.Or(a.site.Cell-b.site.Cell, a.site.Line-b.site.Line) }
	share := func(l *lineCost) float64 {
		return max(float64(l.ops+l.other)/float64(r.Wall), float64(l.atPeak)/float64(peaks))
	}
	all := slices.SortedFunc(maps.Values(bySite), func(a, b *lineCost) int { return cmp.Or(cmp.Compare(share(b), share(a)), inOrder(a, b)) })
	listed := all[:min(len(all), profileRows)]
	slices.SortFunc(listed, inOrder)
	costs := lists.Map(listed, func(l *lineCost) lineCost {
		l.name = markup.Clip(in.Quote(l.site), 72)
		return *l
	})
	if len(all) > len(listed) {
		rest := lineCost{name: textfmt.Plural(len(all)-len(listed), "more line")}
		for _, l := range all[len(listed):] {
			rest.ops, rest.other, rest.allocated, rest.atPeak = rest.ops+l.ops, rest.other+l.other, rest.allocated+l.allocated, rest.atPeak+l.atPeak
		}
		costs = append(costs, rest)
	}
	return costs
}

func opCosts(r profile.Result) (costs []opCost) {
	byName := map[string]profile.Total{}
	for key, total := range r.Totals {
		if key.Device != pool.Default() {
			key.Name += " on " + key.Device.String()
		}
		byName[key.Name] = byName[key.Name].Plus(total)
	}
	for name, total := range byName {
		costs = append(costs, opCost{name, total})
	}
	slices.SortFunc(costs, func(a, b opCost) int { return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.name, b.name)) })
	if len(costs) <= profileRows+1 {
		return costs
	}
	rest := opCost{name: textfmt.Plural(len(costs)-profileRows, "more op")}
	for _, c := range costs[profileRows:] {
		rest.Total = rest.Plus(profile.Total{Calls: c.Calls, Time: c.Time})
	}
	return append(costs[:profileRows], rest)
}

// A costTable has a name, figures and a bar in each row.
type costTable struct {
	columns []string
	rows    [][]string
	bars    [][]markup.Part
	longest int64
}

func (t *costTable) add(bar []markup.Part, cells ...string) {
	t.rows, t.bars = append(t.rows, cells), append(t.bars, bar)
	t.longest = max(t.longest, lists.Sum(bar, func(p markup.Part) int64 { return p.Size }))
}

// text has the names last, since they are long.
func (t *costTable) text() string {
	if t.rows == nil {
		return ""
	}
	return "\n\n" + strings.Join(lists.Map(append([][]string{t.columns}, t.rows...), func(cells []string) string {
		return fmt.Sprintf("%9s %9s %10s %12s  %s", cells[1], cells[2], cells[3], cells[4], cells[0])
	}), "\n")
}

func (t *costTable) html() markup.HTML {
	if t.rows == nil {
		return ""
	}
	row := func(tag markup.HTML, cells []string, font string, bar markup.HTML) markup.HTML {
		all := markup.Format(`<%s style="padding:2px 8px;text-align:left;font-family:%s">%s</%[1]s>`, tag, font, cells[0])
		for _, cell := range cells[1:] {
			all += markup.Format(`<%s style="padding:2px 8px;text-align:right;white-space:nowrap">%s</%[1]s>`, tag, cell)
		}
		return markup.Format(`<tr>%s<%s style="padding:2px 8px"><div style="width:90px">%s</div></%[2]s></tr>`, all, tag, bar)
	}
	body := row("th", t.columns, "inherit", "")
	for i, cells := range t.rows {
		body += row("td", cells, "monospace", markup.Bar(t.bars[i], t.longest, 8))
	}
	return `<table style="margin:6px 0;font-size:12px;border-collapse:collapse"><tbody>` + body + `</tbody></table>`
}

func liveChart(device *pool.Device, m *profile.Memory, wall time.Duration) chart.Chart {
	unit, label := time.Second, "seconds"
	if wall < time.Second {
		unit, label = time.Millisecond, "milliseconds"
	}
	live := chart.Series{Colour: markup.Blue}
	add := func(at time.Duration, levels ...int64) {
		for _, bytes := range levels {
			live.Points = append(live.Points, chart.Point{X: float64(at) / float64(unit), Y: float64(bytes)})
		}
	}
	last := m.Before
	add(0, last)
	for _, s := range m.Stretches {
		add(s.Start, last, s.High)
		add(s.End, s.Low, s.Last)
		last = s.Last
	}
	add(wall, last)
	title := fmt.Sprintf("live on %v, peak %s", device, size(max(m.Peak.Live, m.Before)))
	return chart.Chart{Title: title, XLabel: label, Bytes: true, Height: 240, Width: 640, Series: []chart.Series{live}}
}
