package diagram

import (
	"fmt"
	"image"
	"image/color"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/render/chart"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

func (d diagram) planParts() (parts []markup.Part, total int64) {
	add := func(name string, bytes int64, colour markup.Colour, glyph rune) {
		if total += bytes; bytes > 0 {
			parts = append(parts, markup.Part{Size: bytes, Label: name + " " + pool.FormatBytes(bytes), Colour: colour, Glyph: glyph})
		}
	}
	add("parameters", d.Parameters, markup.Blue, '█')
	add("packed", d.Packed, markup.Teal, '▚')
	add("gradients", d.Gradients, markup.Purple, '▓')
	add("activations", d.Activations, markup.Green, '▒')
	add("workspace", d.Workspace, markup.Orange, '░')
	add("outputs", d.Outputs, markup.Pink, '▄')
	return parts, total
}

func (d diagram) planHTML() markup.HTML {
	parts, total := d.planParts()
	return markup.Format(`<div style="max-width:720px;margin-top:4px;margin-bottom:6px">%s%s%s%s</div>`,
		markup.Quiet("plan: "+pool.FormatBytes(total)+" in all"), markup.Bar(parts, total, 14), markup.Legend(parts), d.arena())
}

// arena draws where each activation lies, upwards, and for which calls, across.
func (d diagram) arena() markup.HTML {
	const width, height = 720, 96
	stays, forward, backward := d.Program.Layout()
	if len(stays) == 0 {
		return ""
	}
	shades := color.Palette{markup.Faint, markup.Green, markup.Green.Faded(0.6), markup.Purple, markup.Purple.Faded(0.6)}
	img := image.NewPaletted(image.Rect(0, 0, 2*width, 2*height), shades)
	x := func(call int) int { return call * 2 * width / (forward + backward) }
	y := func(offset int64) int { return int(float64(offset) / float64(d.Program.Activations) * 2 * height) }
	for i, s := range stays {
		shade := uint8(1 + i%2)
		if s.First >= forward {
			shade += 2
		}
		for row := y(s.Offset); row < max(y(s.Offset+s.Bytes), y(s.Offset)+1); row++ {
			for column := x(s.First); column < max(x(s.Last+1), x(s.First)+1); column++ {
				img.SetColorIndex(column, 2*height-1-row, shade)
			}
		}
	}
	caption := fmt.Sprintf("activations: each one's place in %s (up) through %d calls (across)", pool.FormatBytes(d.Program.Activations), forward+backward)
	if backward > 0 {
		caption += "; the backward pass's own are purple"
	}
	return `<div style="margin-top:6px">` + markup.Quiet(caption) + markup.Image("image/png", chart.Encode(img), width, height, "arena") + "</div>"
}
