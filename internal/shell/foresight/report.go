package foresight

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
	"github.com/gox-notebook/gox/internal/shell/memory"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

// A Report is a prediction. Its JSON form is that of "%%fit --json".
type Report struct {
	Devices  []Device `json:"devices"`
	Estimate bool     `json:"estimate"`
	Notes    []Note   `json:"notes,omitempty"`
	Growths  []Growth `json:"growth,omitempty"`
	Remedies []Remedy `json:"suggestions,omitempty"`

	quote func(callctx.Site) string
}

// A Device is the prediction for one, in bytes.
type Device struct {
	Device string `json:"device"`
	Peak   int64  `json:"peak"`
	Fits   bool   `json:"fits"`
	Limit  int64  `json:"limit"`
	Start  int64  `json:"start"` // live before the cell
	Cell   int    `json:"cell"`  // with the line that reaches the peak; 0 if live never rises
	Line   int    `json:"line"`
	Parts  Parts  `json:"parts"`
	// Recomputes says that it fits only so. Unlimited is then the peak with memory enough.
	Recomputes bool  `json:"recomputes,omitempty"`
	Unlimited  int64 `json:"unlimited_peak,omitempty"`
	// Allowance is the part of a Card that is not the pool's.
	Card      int64 `json:"card,omitempty"`
	Allowance int64 `json:"allowance,omitempty"`

	limited pool.Prediction
	lines   map[pool.Role]callctx.Site // that made most of each part
}

// Parts add up to a peak.
type Parts struct {
	Weights     int64 `json:"weights"`
	Gradients   int64 `json:"gradients"`
	Optimiser   int64 `json:"optimiser"`
	Activations int64 `json:"activations"`
	Caches      int64 `json:"caches"`
	Workspace   int64 `json:"workspace"`
	Other       int64 `json:"other"`
}

// A Note is what the run did otherwise than a real one.
type Note struct {
	Kind string `json:"kind"` // estimate, skipped or loop
	Cell int    `json:"cell"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// A kindOfPart is how a role is shown.
type kindOfPart struct {
	role   pool.Role
	name   string
	in     func(*Parts) *int64
	colour markup.Colour
	glyph  rune
}

var kindsOfPart = []kindOfPart{
	{pool.Weights, "weights", func(p *Parts) *int64 { return &p.Weights }, markup.Blue, '█'},
	{pool.Gradients, "gradients", func(p *Parts) *int64 { return &p.Gradients }, markup.Orange, '▓'},
	{pool.OptimiserState, "optimiser state", func(p *Parts) *int64 { return &p.Optimiser }, markup.Purple, '▚'},
	{pool.Activations, "activations", func(p *Parts) *int64 { return &p.Activations }, markup.Green, '▒'},
	{pool.Caches, "caches", func(p *Parts) *int64 { return &p.Caches }, markup.Teal, '▄'},
	{pool.Workspace, "workspace", func(p *Parts) *int64 { return &p.Workspace }, markup.Pink, '▀'},
	{pool.Other, "other tensors", func(p *Parts) *int64 { return &p.Other }, markup.Grey, '░'},
}

// newReport takes the run under the limits and, if that was short or had to recompute, one with none.
func newReport(in *memory.Inspector, limited, free *trial) *Report {
	r, shown := &Report{quote: in.Quote}, limited
	if limited.short() {
		shown = free
	}
	for _, p := range shown.devices {
		d := Device{Device: p.Device, Peak: p.Peak, Start: p.Start, Cell: p.Site.Cell, Line: p.Site.Line, limited: limited.on(p.Device)}
		if d.limited.Device == "" { // the run failed before it came to this one
			d.limited = p
		}
		d.Limit, d.Card, d.Allowance = d.limited.Room, d.limited.Card, d.limited.Allowance
		d.Fits = !isShort(d.limited) && !isShort(p) && (shown == limited || d.Peak <= d.Limit)
		if d.Recomputes = p.Recomputed.Bytes > 0; d.Recomputes {
			d.Unlimited = free.on(p.Device).Peak
		}
		d.divide(p.Parts)
		r.Devices = append(r.Devices, d)
	}
	for _, n := range shown.notes {
		if kind := map[callctx.NoteKind]string{callctx.Guessed: "estimate", callctx.Skipped: "skipped", callctx.Repeated: "loop"}[n.Kind]; kind != "" {
			r.Notes, r.Estimate = append(r.Notes, Note{kind, n.Site.Cell, n.Site.Line, n.Text}), r.Estimate || n.Kind == callctx.Guessed
		}
	}
	r.Growths = shown.growths
	return r
}

func (d *Device) divide(parts []pool.Part) {
	made := map[pool.Role]map[callctx.Site]int64{}
	add := func(role pool.Role, site callctx.Site, bytes int64) {
		if made[role] == nil {
			made[role] = map[callctx.Site]int64{}
		}
		made[role][site] += bytes
	}
	for _, p := range parts {
		add(p.Role, p.Site, p.Bytes-p.Workspace)
		add(pool.Workspace, p.Site, p.Workspace)
	}
	d.lines = map[pool.Role]callctx.Site{}
	for _, k := range kindsOfPart {
		sites := made[k.role]
		for _, site := range slices.SortedFunc(maps.Keys(sites), func(a, b callctx.Site) int {
			return cmp.Or(cmp.Compare(sites[a], sites[b]), cmp.Compare(a.Cell, b.Cell), cmp.Compare(a.Line, b.Line))
		}) {
			*k.in(&d.Parts) += sites[site]
			d.lines[k.role] = site
		}
	}
}

var size = pool.FormatBytes

func (d Device) verdict() string {
	switch {
	case d.Recomputes:
		return "fits, by recomputing"
	case d.Fits:
		return "fits"
	}
	return "does not fit"
}

func (r *Report) figures(d Device) string {
	text := "peak " + size(d.Peak)
	if r.Estimate {
		text += " (an estimate)"
	}
	if text += " of " + size(d.Limit); d.Peak > d.Limit {
		text += ", " + size(d.Peak-d.Limit) + " over"
	}
	return text
}

// remarks are the lines under a device's heading.
func (r *Report) remarks(d Device) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if on := d.limited; d.Cell == 0 {
		add("live never rises above where it starts")
	} else if add("reached at %s", r.quote(callctx.Site{Cell: d.Cell, Line: d.Line})); on.Shortages > 0 && on.FirstShortage != (callctx.Site{Cell: d.Cell, Line: d.Line}) {
		add("runs out at %s", r.quote(on.FirstShortage))
	}
	if !d.Fits && d.Peak <= d.Limit && d.limited.Shortages > 0 {
		add("the pool needs more than live, for rounding and for gaps between buffers")
	}
	if done := d.limited.Recomputed; d.Recomputes {
		add("%s is computed again, for about %.0f%% more work; with memory enough the peak would be %s", size(done.Bytes), max(1, 100*done.Work/max(done.Usual, 1)), size(d.Unlimited))
	}
	if d.limited.Assumed {
		add("a card of %s, less an allowance of %s for the context, libraries and driver, which is assumed", size(d.Card), size(d.Allowance))
	} else if d.Card > 0 {
		add("a card of %s, less %s that the context, the driver and other processes have now", size(d.Card), size(d.Allowance))
	}
	if d.limited.Brought > 0 {
		add("the %s that variables hold on %s is taken to be on %s", size(d.limited.Brought), d.limited.From, d.Device)
	}
	return lines
}

// rows returns the parts that a device has, each with the line that made most of it.
func (r *Report) rows(d Device) (parts []markup.Part, names, origins []string) {
	for _, k := range kindsOfPart {
		if bytes := *k.in(&d.Parts); bytes > 0 {
			parts = append(parts, markup.Part{Size: bytes, Label: k.name + " " + size(bytes), Colour: k.colour, Glyph: k.glyph})
			names, origins = append(names, k.name), append(origins, r.quote(d.lines[k.role]))
		}
	}
	return parts, names, origins
}

// footnotes returns the label and the text of each.
func (r *Report) footnotes() (all [][2]string) {
	for _, g := range r.Growths {
		all = append(all, [2]string{"grows", fmt.Sprintf("by %s per iteration on %s, at %s", size(g.Rate), g.Device, r.quote(callctx.Site{Cell: g.Cell, Line: g.Line}))})
	}
	const most = 12
	for _, n := range r.Notes[:min(most, len(r.Notes))] {
		all = append(all, [2]string{n.Kind, fmt.Sprintf("%s, at %s", n.Text, r.quote(callctx.Site{Cell: n.Cell, Line: n.Line}))})
	}
	if len(r.Notes) > most {
		all = append(all, [2]string{"and", textfmt.Plural(len(r.Notes)-most, "more note")})
	}
	return all
}

// advice returns the remedies under their headings.
func (r *Report) advice() (headings []string, groups [][]Remedy) {
	for _, fits := range []bool{true, false} {
		heading := "not enough"
		if fits && slices.ContainsFunc(r.Devices, func(d Device) bool { return !d.Fits }) {
			heading = "what would fit"
		} else if fits {
			heading = "what would fit without recomputing"
		}
		if group := lists.Filter(r.Remedies, func(each Remedy) bool { return each.Fits == fits }); group != nil {
			headings, groups = append(headings, heading), append(groups, group)
		}
	}
	return headings, groups
}

func (r Remedy) String() string {
	if r.Recomputes && r.Limit == 0 {
		return r.Text + ", by recomputing"
	}
	return r.Text
}

// String lays the report out for a terminal.
func (r *Report) String() string {
	const barWidth = 60
	var text strings.Builder
	for _, d := range r.Devices {
		fmt.Fprintf(&text, "%s  %s: %s\n", d.Device, d.verdict(), r.figures(d))
		for _, line := range r.remarks(d) {
			text.WriteString("  " + line + "\n")
		}
		parts, names, origins := r.rows(d)
		if parts != nil {
			text.WriteString("  " + markup.TextBar(parts, max(d.Peak, d.Limit), barWidth) + "\n")
		}
		text.WriteString(textfmt.Table(lists.Map(lists.Range(0, len(parts)), func(i int) string {
			return fmt.Sprintf("    %c %s\t%8s\t%s", parts[i].Glyph, names[i], size(parts[i].Size), origins[i])
		})))
	}
	for _, note := range r.footnotes() {
		text.WriteString(note[0] + ": " + note[1] + "\n")
	}
	headings, groups := r.advice()
	for i, group := range groups {
		text.WriteString(headings[i] + ":\n")
		for _, each := range group {
			fmt.Fprintf(&text, "  peak %8s  %v\n", size(each.Peak), each)
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// Bundle returns the report as text and as a picture.
func (r *Report) Bundle() output.Data {
	const (
		table  = `<table style="margin:4px 0;font-size:12px;border-collapse:collapse"><tbody>`
		cell   = `<td style="padding:2px 8px;text-align:left`
		figure = `<td style="padding:2px 8px;text-align:right;white-space:nowrap">`
	)
	var body markup.HTML
	for _, d := range r.Devices {
		colour := markup.Green
		if d.Recomputes {
			colour = markup.Orange
		} else if !d.Fits {
			colour = markup.Red
		}
		body += markup.Format(`<div><b>%s</b> <b style="color:%s">%s</b> <span style="opacity:0.7">%s</span></div>`, d.Device, colour, d.verdict(), r.figures(d))
		parts, names, origins := r.rows(d)
		scale := max(d.Peak, d.Limit)
		body += memory.Labelled(markup.Bar(parts, scale, 14), "peak "+size(d.Peak))
		if d.Peak > d.Limit {
			body += memory.Labelled(markup.Bar([]markup.Part{{Size: d.Limit, Colour: markup.Grey}, {Size: d.Peak - d.Limit, Colour: markup.Red}}, scale, 6), "limit "+size(d.Limit))
		} else if 0 < d.Peak && d.Peak < scale/4 { // too small to make out
			body += memory.Labelled(markup.Bar(parts, d.Peak, 14), "the peak, enlarged")
		}
		body += table
		for i, p := range parts {
			body += markup.Format(`<tr>`+cell+`;white-space:nowrap">%s</td>`+figure+`%s</td>`+cell+`;opacity:0.7">%s</td></tr>`,
				markup.Legend([]markup.Part{{Label: names[i], Colour: p.Colour}}), size(p.Size), origins[i])
		}
		body += "</tbody></table>"
		for _, line := range r.remarks(d) {
			body += markup.Quiet(line)
		}
	}
	for _, note := range r.footnotes() {
		body += markup.Format(`<div><b>%s:</b> %s</div>`, note[0], note[1])
	}
	headings, groups := r.advice()
	for i, group := range groups {
		body += markup.Format(`<div style="margin-top:4px"><b>%s</b></div>`, headings[i]) + table
		for _, each := range group {
			body += markup.Format(`<tr>`+figure+`peak %s</td>`+cell+`">%s</td></tr>`, size(each.Peak), each)
		}
		body += "</tbody></table>"
	}
	return markup.Bundle(r.String(), body)
}
