package diagram

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/graph"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

// Lengths in pixels.
const rowHeight, laneWidth = 20, 9

type diagram struct {
	graph.Outline
	rows  []row
	links []link
	lanes int
}

// Bundle draws an outline.
func Bundle(o graph.Outline) output.Data {
	d := diagram{Outline: o, rows: folded(rowsOf(o))}
	d.links, d.lanes = linksOf(d.rows)
	return markup.Bundle(d.text(), d.html())
}

func (r row) label() string { return markup.Clip(strings.Join(r.ops, " · "), 48) }

func size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return pool.FormatBytes(bytes)
}

func (d diagram) followsAbove(i int) bool { return slices.Contains(d.rows[i].from, i-1) }

func (d diagram) text() string {
	var rows []string
	if d.Lowered != nil {
		rows = append(rows, "\tshape\toutput\tweights\t")
	}
	left := 0 // rows of a block that repeats
	for i, r := range d.rows {
		bracket := ""
		if left > 0 {
			bracket = "│"
		} else if left = r.period; left > 0 {
			bracket = fmt.Sprint("│ ×", r.times)
		}
		left--
		label := r.label()
		if r.input {
			label += " " + markup.Clip(r.name, 24)
		}
		if d.Lowered != nil {
			label += fmt.Sprintf("\t%s\t%s\t%s", r.shape, size(r.output), size(r.weights))
		}
		rows = append(rows, d.textLanes(i)+" "+label+"\t"+bracket)
	}
	lines := []string{markup.Printable(d.Heading)}
	if d.Program != nil {
		parts, total := d.planParts()
		lines = append(lines, markup.TextBar(parts, total, 60)+" total "+pool.FormatBytes(total), markup.TextLegend(parts))
	}
	return strings.TrimSuffix(strings.Join(lines, "\n")+"\n"+textfmt.Table(rows), "\n")
}

// textLanes draws the links that pass a row, and its dot, which is hollow if the
// row above does not feed it.
func (d diagram) textLanes(i int) string {
	const up, down, right, left = 1, 2, 4, 8
	cells := make([]int, d.lanes)
	for _, l := range d.links {
		at := d.lanes - l.lane
		if l.from < i && i <= l.to {
			cells[at] |= up
		}
		if l.from <= i && i < l.to {
			cells[at] |= down
		}
		if l.from == i || l.to == i {
			cells[at] |= right
			for at++; at < d.lanes; at++ {
				cells[at] |= left | right
			}
		}
	}
	line := lists.Map(cells, func(cell int) rune { return []rune("   │ ╰╭├    ─┴┬┼")[cell] })
	if d.followsAbove(i) {
		return string(line) + "●"
	}
	return string(line) + "○"
}

func (d diagram) html() markup.HTML {
	body := markup.Format(`<div><b>%s</b></div>`, d.Heading)
	if d.Program != nil {
		body += d.planHTML()
	}
	largest := int64(1)
	for _, r := range d.rows {
		largest = max(largest, r.output)
	}
	list := d.line("<span></span>", "shape", "", "output", "weights", "first node", "")
	list = `<div style="opacity:0.7">` + list + "</div>"
	left := 0
	for _, r := range d.rows {
		times := ""
		if r.period > 0 {
			left, times = r.period, fmt.Sprint("×", r.times)
			list += markup.Format(`<div style="border-radius:4px;background-color:%s">`, markup.Blue.Faded(0.14))
		}
		label := markup.Format("%s", r.label())
		if r.input || r.result {
			label = "<b>" + label + "</b>"
		}
		bar := markup.Bar([]markup.Part{{Size: r.output, Colour: markup.Green}}, largest, 6)
		list += d.line(label, r.shape, bar, size(r.output), size(r.weights), r.name, times)
		if left--; left == 0 {
			list += "</div>"
		}
	}
	return body + markup.Format(`<div style="display:flex;overflow-x:auto;font-size:12px;white-space:nowrap">%s<div>%s</div></div>`, d.laneImage(), list)
}

// line has a fixed height, so that it stays level with the lanes.
func (d diagram) line(label markup.HTML, shape string, bar markup.HTML, output, weights, name, times string) markup.HTML {
	column := func(width int, style, content markup.HTML) markup.HTML {
		return markup.Format(`<div style="width:%dpx;overflow:hidden;text-overflow:ellipsis%s">%s</div>`, width, style, content)
	}
	line := markup.Format(`<div style="display:flex;align-items:center;gap:8px;padding-left:4px;height:%dpx">`, rowHeight)
	if d.Lowered == nil {
		line += column(300, "", label)
	} else {
		line += column(240, "", label) + column(110, "", markup.Format("%s", shape)) + column(40, "", bar) +
			column(60, ";text-align:right", markup.Format("%s", output)) + column(60, ";text-align:right", markup.Format("%s", weights))
	}
	return line + column(130, ";opacity:0.7", markup.Format("%s", markup.Clip(name, 60))) + column(40, ";font-weight:bold", markup.Format("%s", times)) + "</div>"
}

func (d diagram) laneImage() markup.HTML {
	width, height := (d.lanes+2)*laneWidth, (len(d.rows)+1)*rowHeight
	x, y := width-6, func(i int) int { return (i+1)*rowHeight + rowHeight/2 }
	var lines, dots markup.HTML
	for _, l := range d.links {
		out := (l.lane+1)*laneWidth - 2
		lines += markup.Format("M%d %dq-%d 0 -%[3]d 9V%dq0 9 %[3]d 9", x, y(l.from), out, y(l.to)-9)
	}
	for i, r := range d.rows {
		if d.followsAbove(i) {
			lines += markup.Format("M%d %dv-%d", x, y(i), rowHeight)
		}
		colour := markup.Blue
		if r.input || r.result {
			colour = markup.Orange
		}
		dots += markup.Format(`<circle cx="%d" cy="%d" r="4" fill="%s"/>`, x, y(i), colour)
	}
	svg := markup.Format(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d"><path d="%s" fill="none" stroke="%s" stroke-width="1.3"/>%s</svg>`,
		width, height, lines, markup.Grey, dots)
	return markup.Format(`<div style="min-width:%dpx">%s</div>`, width, markup.Image("image/svg+xml", []byte(svg), width, height, "links"))
}
