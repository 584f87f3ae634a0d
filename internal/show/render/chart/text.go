package chart

import (
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/show/render/markup"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

// The size of a chart's body in characters.
const textColumns, textRows = 64, 10

var (
	greys   = []rune(" ░▒▓█")
	markers = []rune("•+xo*#%@=~")
)

// Text draws the chart in characters.
func (c Chart) Text() string {
	var lines []string
	add := func(line string) {
		if line != "" {
			lines = append(lines, markup.Clip(line, 120))
		}
	}
	add(c.Title)
	note := strings.Join(c.notes, " · ")
	switch {
	case c.heat != nil:
		lines = append(lines, c.heat.text()...)
		labels := []string{"rows: " + c.YLabel, "columns: " + c.XLabel}
		add(strings.Join(slices.DeleteFunc(labels, func(s string) bool { return strings.HasSuffix(s, ": ") }), " · "))
	case c.images != nil:
		lines = append(lines, c.images.text()...)
	default:
		f := c.frame()
		add(c.YLabel)
		lines, note = append(lines, f.text(markup.Clip(c.XLabel, textColumns))...), f.note
		add(f.textLegend())
	}
	add(note)
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n")
}

// A sheet is a chart's body. Its first row is the lowest.
type sheet [textRows][textColumns]rune

func cell(fraction float64, n int) int { return numbers.Range{Lo: 0, Hi: 1}.Bin(fraction, n) }

// dot sets one of the eight dots of a Braille character.
func (s *sheet) dot(p Point) {
	x, y := cell(p.X, 2*textColumns), cell(p.Y, 4*textRows)
	s[y/4][x/2] |= 0x2800 | [2][4]rune{{0x40, 4, 2, 1}, {0x80, 0x20, 0x10, 8}}[x%2][y%4]
}

func (s *sheet) bar(p Point, halfWidth float64) {
	eighths := int(math.Ceil(p.Y * 8 * textRows))
	first := cell(p.X-halfWidth+0.5/textColumns, textColumns)
	for x := first; x <= max(first, cell(p.X+halfWidth-0.5/textColumns, textColumns)); x++ {
		for y := 0; y < textRows && 8*y < eighths; y++ {
			s[y][x] = max(s[y][x], '▁'+rune(min(eighths-8*y, 8)-1))
		}
	}
}

// sheet uses fine strokes for a single series, and else a marker for each.
func (f frame) sheet() *sheet {
	var s sheet
	for i, series := range f.series {
		mark := s.dot
		if len(f.series) > 1 {
			mark = func(p Point) { s[cell(p.Y, textRows)][cell(p.X, textColumns)] = markers[i%len(markers)] }
		}
		for _, stretch := range stretches(series.Points) {
			for k, p := range stretch {
				switch {
				case series.Kind == Bars && len(f.series) == 1:
					s.bar(p, series.halfWidth)
				case series.Kind == Bars && p.Y <= series.base:
				case series.Kind == Line && k > 0:
					from := stretch[k-1]
					steps := math.Ceil(max(math.Abs(p.X-from.X)*2*textColumns, math.Abs(p.Y-from.Y)*4*textRows, 1))
					for step := 1.0; step <= steps; step++ {
						mark(Point{from.X + (p.X-from.X)*step/steps, from.Y + (p.Y-from.Y)*step/steps})
					}
				default:
					mark(p)
				}
			}
		}
	}
	return &s
}

func (f frame) text(xLabel string) (lines []string) {
	var labels [textRows]string
	indent := 0
	for _, t := range f.y.ticks(textRows / 2) {
		labels[cell(t.Value, textRows)], indent = t.Label, max(indent, len(t.Label))
	}
	body := f.sheet()
	for y := textRows - 1; y >= 0; y-- {
		edge := "┤"
		if labels[y] == "" {
			edge = "│"
		}
		lines = append(lines, fmt.Sprintf("%*s %s%s", indent, labels[y], edge, strings.ReplaceAll(string(body[y][:]), "\x00", " ")))
	}
	rule, beneath := slices.Repeat([]rune{'─'}, textColumns), ""
	for _, t := range f.x.ticks(6) {
		x := cell(t.Value, textColumns)
		if start := indent + 2 + x - len(t.Label)/2; start > len(beneath) {
			rule[x], beneath = '┬', fmt.Sprintf("%-*s%s", start, beneath, t.Label)
		}
	}
	return append(lines, fmt.Sprintf("%*s └%s", indent, "", string(rule)), beneath+"  "+xLabel)
}

func (f frame) textLegend() string {
	var entries []string
	for i, s := range f.series {
		if s.Name != "" && len(f.series) == 1 {
			return s.Name
		} else if s.Name != "" {
			entries = append(entries, string(markers[i%len(markers)])+" "+markup.Clip(s.Name, 24))
		}
	}
	return strings.Join(entries, "  ")
}

func (h *heatMap) text() (lines []string) {
	rows, columns := min(h.height, 2*textRows), min(2*h.width, textColumns)
	for y := range rows {
		line := make([]rune, columns)
		for x := range line {
			line[x] = '!'
			if mean := h.mean(x, y, columns, rows); numbers.Finite(mean) {
				line[x] = greys[h.span.Bin(mean, len(greys))]
			}
		}
		lines = append(lines, "│"+string(line)+"│")
	}
	key := fmt.Sprintf("%d×%d", h.rows, h.columns)
	if !h.span.Empty() {
		lo, hi := h.span.Ends()
		key += fmt.Sprintf(", from %s [%s] to %s", lo, string(greys), hi)
	}
	return append(lines, key)
}

// mean is that of the cells under one of columns×rows characters.
func (h *heatMap) mean(x, y, columns, rows int) (mean float64) {
	left, top := x*h.width/columns, y*h.height/rows
	right, bottom := max((x+1)*h.width/columns, left+1), max((y+1)*h.height/rows, top+1)
	for row := top; row < bottom; row++ {
		for _, v := range h.cells[row*h.width+left : row*h.width+right] {
			mean += v / float64((right-left)*(bottom-top))
		}
	}
	return mean
}

// text draws the first few images side by side.
func (g *imageGrid) text() []string {
	size, count := g.tiles[0].Rect.Size(), min(len(g.tiles), 4)
	columns := min(76/count-1, 4*size.X)
	rows := min(max(columns*size.Y/size.X/2, 1), 2*textRows)
	columns = min(columns, max(2*rows*size.X/size.Y, 2))
	lines := make([]string, rows+1)
	for i, tile := range g.tiles[:count] {
		small := stretched(tile, columns, rows)
		for y := range rows {
			for x := range columns {
				lines[y] += string(greys[int(color.GrayModel.Convert(small.At(x, y)).(color.Gray).Y)*len(greys)/256])
			}
			lines[y] += "│"
		}
		if g.captions != nil {
			lines[rows] += fmt.Sprintf("%-*s ", columns, markup.Clip(g.captions[i], columns))
		}
	}
	if g.captions == nil {
		lines = lines[:rows]
	}
	if count < len(g.tiles) {
		lines = append(lines, fmt.Sprintf("and %d more in a notebook or a file", len(g.tiles)-count))
	}
	return lines
}
