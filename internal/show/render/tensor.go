package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/chart"
	"github.com/gox-notebook/gox/internal/show/render/markup"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
	"github.com/gox-notebook/gox/tensor"
)

const (
	// glanceable elements are few enough to need no picture, and no figures in text.
	glanceable = 32
	// An axis longer than wholeAxis shows only its edges in a table.
	wholeAxis, edge = 10, 4
	histogramBins   = 32
)

// A card is what is shown of a tensor.
type card struct {
	tensor *tensor.Tensor
	core.Info
	summary numbers.Summary
}

func tensorBundle(t *tensor.Tensor) output.Data {
	c := card{tensor: t}
	info, usable := (*core.Tensor)(t).Info()
	if c.Info = info; !usable || tensor.Try(func() { core.Peek(func() { c.summary = numbers.Summarise("Show", t) }) }) != nil {
		return output.Text(t.String())
	}
	if !output.Rich() {
		return output.Text(c.text())
	}
	return markup.Bundle(c.text(), c.html())
}

func (c card) text() string {
	lines := []string{c.tensor.String()}
	if c.Len() > glanceable {
		line := strings.Join(append([]string{c.size()}, c.figures()...), " · ")
		if counts := c.summary.Histogram(histogramBins / 2); counts != nil {
			if line += "  " + markup.Sparkline(counts); c.summary.Sampled {
				line += " (sampled)"
			}
		}
		lines = append(lines, line)
		if warning := c.warning(); warning != "" {
			lines = append(lines, "warning: "+warning)
		}
	}
	return strings.Join(lines, "\n")
}

func (c card) html() markup.HTML {
	facts := slices.Concat([]string{c.DType.String(), c.Device.String(), c.size()}, c.figures())
	body := markup.Format(`<div><b>tensor %s</b> <span style="opacity:0.7">%s</span></div>`, fmt.Sprint(c.Shape), strings.Join(facts, " · "))
	if warning := c.warning(); warning != "" {
		body += markup.Warning(warning)
	}
	if c.Len() == 0 {
		return body
	}
	return body + markup.Format(`<div style="display:flex;flex-wrap:wrap;align-items:flex-start;gap:16px;margin-top:4px">%s%s</div>`, c.table(), c.pictures())
}

func (c card) size() string {
	if c.Bytes() != c.BufferBytes {
		return fmt.Sprintf("%s, a view of %s", pool.FormatBytes(c.Bytes()), pool.FormatBytes(c.BufferBytes))
	}
	return pool.FormatBytes(c.Bytes())
}

func (c card) figures() []string {
	if c.Len() < 2 || c.summary.Empty() {
		return nil
	}
	lo, hi := c.extremes()
	return []string{"min " + lo, "max " + hi, "mean " + numbers.Format(c.summary.Mean, c.summary.Digits())}
}

func (c card) extremes() (lo, hi string) {
	if !c.DType.IsFloat() {
		return strconv.FormatInt(c.summary.Least, 10), strconv.FormatInt(c.summary.Greatest, 10)
	}
	return c.summary.Ends()
}

func (c card) warning() string {
	var kinds []string
	if n := c.summary.NaNs; n > 0 {
		kinds = append(kinds, textfmt.Count(n)+" NaN")
	}
	if n := c.summary.Infinities; n > 0 {
		kinds = append(kinds, textfmt.Count(n)+" infinite")
	}
	if kinds == nil {
		return ""
	}
	warning := strings.Join(kinds, " and ") + " of " + textfmt.Count(c.Len())
	if c.figures() != nil {
		warning += "; min, max and mean are of the rest"
	}
	return warning
}

// matrix is the size of what the table and the heat map show: the first matrix in
// the last two axes.
func (c card) matrix() (rows, columns int) {
	shape := append([]int{1, 1}, c.Shape...)
	return shape[len(shape)-2], shape[len(shape)-1]
}

const gap = -1

// shown returns the indexes that a table has of an axis, with a gap among them.
func shown(n int) (indexes []int) {
	for i := 0; i < n; i++ {
		if i == edge && n > wholeAxis {
			indexes, i = append(indexes, gap), n-edge
		}
		indexes = append(indexes, i)
	}
	return indexes
}

func (c card) table() markup.HTML {
	height, width := c.matrix()
	rows, columns := shown(height), shown(width)
	var positions []int
	for _, row := range rows {
		for _, column := range columns {
			if row != gap && column != gap {
				positions = append(positions, row*width+column)
			}
		}
	}
	cells := c.cells(positions)
	const padding = `padding:1px 7px;text-align:right;white-space:nowrap`
	index := func(i int) markup.HTML {
		label := "…"
		if i != gap {
			label = strconv.Itoa(i)
		}
		return markup.Format(`<th style="`+padding+`;font-weight:normal;opacity:0.6">%s</th>`, label)
	}
	table := markup.HTML(`<table style="margin:0;font-size:12px;font-family:monospace;border-collapse:collapse">`)
	if c.Rank() > 0 {
		table += "<thead><tr>"
		if c.Rank() > 1 {
			table += "<th></th>"
		}
		for _, column := range columns {
			table += index(column)
		}
		table += "</tr></thead>"
	}
	table += "<tbody>"
	for _, row := range rows {
		if table += "<tr>"; c.Rank() > 1 {
			table += index(row)
		}
		for _, column := range columns {
			cell := markup.HTML("…")
			if row != gap && column != gap {
				cell, cells = cells[0], cells[1:]
			}
			table += `<td style="` + padding + `">` + cell + "</td>"
		}
		table += "</tr>"
	}
	table += "</tbody></table>"
	if c.Rank() > 2 {
		table += markup.Quiet(fmt.Sprintf("At(%s0), of %s matrices", strings.Repeat("0, ", c.Rank()-3), textfmt.Count(c.Len()/(height*width))))
	}
	return `<div style="max-width:100%;overflow-x:auto">` + table + "</div>"
}

func (c card) cells(positions []int) (cells []markup.HTML) {
	values := core.Sample("Show", (*core.Tensor)(c.tensor), positions)
	for i, text := range array.Format(values) {
		if numbers.Finite(values[i].Float()) {
			cells = append(cells, markup.Format("%s", text))
		} else {
			cells = append(cells, markup.Format(`<b style="color:%s">%s</b>`, markup.Red, text))
		}
	}
	return cells
}

func (c card) pictures() (pictures markup.HTML) {
	counts := c.summary.Histogram(histogramBins)
	if c.Len() <= glanceable || counts == nil {
		return ""
	}
	// Large integers that differ can be one float64, and so one colour.
	if rows, columns := c.matrix(); min(rows, columns) > 1 && c.summary.Lo < c.summary.Hi {
		first := numbers.Of("Show", c.tensor)
		for axis := range c.Rank() - 2 {
			first = first.Slice(axis, 0, 1, 1)
		}
		picture, sampled := chart.Thumbnail(first, c.summary.Range)
		pictures = captioned(picture, "", sampled, "")
	}
	lo, hi := c.extremes()
	return pictures + captioned(chart.SmallHistogram(counts, c.summary.Range), lo, c.summary.Sampled, hi)
}

func captioned(picture markup.HTML, left string, sampled bool, right string) markup.HTML {
	middle := ""
	if sampled {
		middle = "sampled"
	}
	caption := markup.HTML("")
	for _, word := range []string{left, middle, right} {
		if word != "" {
			caption += markup.Format("<span>%s</span>", word)
		}
	}
	return markup.Format(`<div>%s<div style="display:flex;justify-content:space-between;gap:8px;font-size:11px;opacity:0.7">%s</div></div>`, picture, caption)
}
