package memory

import (
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/device/job"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

// textBarWidth is in characters.
const textBarWidth = 60

func poolParts(live, slack, cached int64) []markup.Part {
	return []markup.Part{
		{Size: live, Label: "live " + size(live), Colour: markup.Blue, Glyph: '█'},
		{Size: slack, Label: "slack " + size(slack), Colour: markup.Orange, Glyph: '▓'},
		{Size: cached, Label: "cached " + size(cached), Colour: markup.Green.Faded(0.6), Glyph: '▒'},
	}
}

// parts are the pool's, and the rest of what is used. Pages of the pool that have
// never been touched are not used yet, so the pool can be the greater.
func (d Device) parts() []markup.Part {
	rest := max(d.Used-d.Pool, 0)
	return append(poolParts(d.Live, d.Slack, d.Cached), markup.Part{Size: rest, Label: "rest " + size(rest), Colour: markup.Grey, Glyph: '░'})
}

// Bundle returns the report as text and as a picture.
func (r Report) Bundle() output.Data {
	var body markup.HTML
	for _, d := range r.Devices {
		body += markup.Format(`<div><b>%s</b> <span style="opacity:0.7">%s · pool %s · peak %s · limit %s · largest free block %s</span></div>`,
			job.Prefix(" ")+d.Device, d.PoolType, size(d.Pool), size(d.Peak), size(d.Limit), size(d.LargestFree))
		if d.Lost {
			body += markup.Warning(driverRow(d.Split, d.Pool, d.Used, d.Lost))
		}
		bars := Labelled(markup.Bar(d.parts(), d.Total, 14), "used "+usedOfTotal(pool.Stats{Used: d.Used, Total: d.Total}))
		if 0 < d.Pool && d.Pool < d.Total/4 { // too small to make out
			bars += Labelled(markup.Bar(d.parts()[:3], d.Pool, 14), "the pool, enlarged")
		}
		body += bars + markup.Legend(d.parts())
		if d.onGPU() {
			body += markup.Quiet(driverRow(d.Split, d.Pool, d.Used, d.Lost))
		}
		body += holderTable(r.holdersOn(d), d.Live)
		if len(d.Kept) > 0 {
			body += markup.Quiet(keptHeading) + holderTable(d.keptRows(), lists.Sum(d.Kept, func(h Holder) int64 { return h.Bytes }))
		}
	}
	if note := strings.TrimSpace(unfinishedNote(r.unfinished)); note != "" {
		body += markup.Quiet(note)
	}
	return markup.Bundle(r.String(), body+markup.Quiet("Go heap "+size(r.GoHeap)))
}

// Labelled puts a label beside a bar.
func Labelled(bar markup.HTML, label string) markup.HTML {
	return markup.Format(`<div style="display:flex;align-items:center;gap:8px;max-width:760px">`+
		`<div style="flex-grow:1;width:0">%s</div><div style="width:170px;font-size:12px;opacity:0.7">%s</div></div>`, bar, label)
}

func holderTable(holders []Holder, live int64) markup.HTML {
	if len(holders) == 0 {
		return ""
	}
	const cell = `<td style="padding:2px 8px;text-align:left;max-width:420px`
	table := markup.HTML(`<table style="margin:6px 0;font-size:12px;border-collapse:collapse"><tbody>`)
	for _, h := range holders {
		share := markup.Bar([]markup.Part{{Size: h.Bytes, Colour: markup.Blue}}, live, 8)
		table += markup.Format(`<tr>`+cell+`;font-family:monospace">%s</td><td style="padding:2px 8px;text-align:right;white-space:nowrap">%s</td>`+
			cell+`"><div style="width:80px">%s</div></td>`+cell+`">%s</td>`+cell+`;white-space:nowrap;opacity:0.7">%s</td>`+cell+`">%s</td></tr>`,
			h.Name, size(h.Bytes), share, h.contents, h.origin, h.note)
	}
	return table + "</tbody></table>"
}
