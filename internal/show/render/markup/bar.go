package markup

import (
	"math"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// A Part is one stretch of a bar.
type Part struct {
	Size   int64
	Label  string // in the legend, and when the pointer rests on it
	Inside string // written on it, as far as there is room
	Colour Colour
	Glyph  rune // in text
}

// Bar draws parts one after another, on a track that stands for total. A part that
// is not empty is a pixel wide at least.
func Bar(parts []Part, total int64, height int) HTML {
	bar := Format(`<div style="display:flex;height:%dpx;line-height:%[1]dpx;border-radius:3px;overflow:hidden;`+
		`font-size:11px;color:#ffffff;white-space:nowrap;background-color:%s">`, height, Faint)
	var body strings.Builder
	for _, p := range parts {
		if p.Size > 0 {
			body.WriteString(string(Format(`<div title="%s" style="width:%.2f%%;min-width:1px;overflow:hidden;text-indent:4px;background-color:%s">%s</div>`,
				p.Label, 100*float64(p.Size)/float64(max(total, 1)), p.Colour, p.Inside)))
		}
	}
	return bar + HTML(body.String()) + "</div>"
}

// Legend names the parts' colours.
func Legend(parts []Part) HTML {
	legend := HTML(`<div style="display:flex;flex-wrap:wrap;column-gap:14px">`)
	for _, p := range parts {
		legend += Format(`<span><span style="display:inline-block;width:9px;height:9px;margin-right:5px;border-radius:2px;background-color:%s"></span>%s</span>`,
			p.Colour, p.Label)
	}
	return legend + "</div>"
}

// Empty is the glyph of a text bar's track.
const Empty = '·'

// TextBar is Bar in width characters, each that of the part that lies under its middle.
func TextBar(parts []Part, total int64, width int) string {
	bar := slices.Repeat([]rune{Empty}, width)
	var sum float64
	at := 0
	for _, p := range parts {
		sum += float64(max(p.Size, 0))
		for end := min(math.Round(sum/float64(max(total, 1))*float64(width)), float64(width)); at < int(end); at++ {
			bar[at] = p.Glyph
		}
	}
	return string(bar)
}

// TextLegend is Legend for a TextBar.
func TextLegend(parts []Part) string {
	return strings.Join(lists.Map(parts, func(p Part) string { return string(p.Glyph) + " " + p.Label }), "  ")
}

// Sparkline draws some counts as a row of columns. Only a count of 0 is blank.
func Sparkline(counts []int) string {
	levels, most := []rune(" ▁▂▃▄▅▆▇█"), max(slices.Max(counts), 1)
	return string(lists.Map(counts, func(n int) rune { return levels[(n*8+most-1)/most] }))
}
