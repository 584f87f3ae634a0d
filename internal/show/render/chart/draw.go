package chart

import (
	"image/color"
	"math"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/show/render/markup"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

// Lengths in pixels.
const (
	defaultWidth, defaultHeight = 640, 360
	margin                      = 6
	lineHeight                  = 18
	tileGap                     = 6
)

// size returns the width and height in pixels.
func (c Chart) size() (width, height int) {
	switch {
	case c.Width > 0:
		return c.Width, c.Height
	case c.heat != nil:
		aspect := float64(c.heat.columns) / float64(c.heat.rows)
		return int(min(max(130+320*aspect, 300), defaultWidth)), int(min(max(60+510/aspect, 180), 380))
	case c.images != nil:
		g, size := c.images, c.images.tiles[0].Rect.Size()
		zoom := min(float64(defaultWidth/g.columns()-tileGap)/float64(size.X), float64(min(420, 640/g.rows()))/float64(size.Y))
		zoom = min(zoom, max(1, 112/float64(max(size.X, size.Y))))
		each := int(zoom*float64(size.Y)) + 1 + tileGap
		if g.captions != nil {
			each += lineHeight
		}
		width, height = g.columns()*(int(zoom*float64(size.X))+1+tileGap)+2*margin, g.rows()*each+2*margin
		for _, line := range []string{c.Title, strings.Join(c.notes, " · ")} {
			if line != "" {
				width, height = max(width, min(8*len(line), defaultWidth)), height+lineHeight+margin
			}
		}
		return width, height
	}
	return defaultWidth, defaultHeight
}

// A pen draws on what is left of a canvas.
type pen struct {
	draw.Canvas
	ink color.Color
}

func (c Chart) draw(canvas vg.CanvasSizer, ink color.Color) {
	p := &pen{draw.Crop(draw.New(canvas), margin*pixel, -margin*pixel, margin*pixel, -margin*pixel), ink}
	if c.Title != "" {
		p.write(c.Title, 14, vg.Point{X: p.Center().X, Y: p.Max.Y - lineHeight*pixel/2}, draw.XCenter, p.Size().X)
		p.Max.Y -= (lineHeight + margin) * pixel
	}
	switch {
	case c.heat != nil:
		p.footnote(strings.Join(c.notes, " · "))
		p.heatMap(c)
	case c.images != nil:
		p.footnote(strings.Join(c.notes, " · "))
		p.imageGrid(c.images)
	default:
		p.frame(c, c.frame())
	}
}

func (p *pen) frame(c Chart, f frame) {
	p.footnote(f.note)
	p.legend(f.series)
	p.Max.Y -= margin * pixel
	y := f.y.ticks(int(p.Size().Y / (40 * pixel)))
	area := p.axes(c, f.x.ticks(int(p.Size().X/(75*pixel))), y)
	for _, t := range y {
		area.StrokeLine2(draw.LineStyle{Color: markup.Faint, Width: pixel}, area.Min.X, area.Y(t.Value), area.Max.X, area.Y(t.Value))
	}
	for _, s := range f.series {
		s.plot(area, len(f.series) > 1)
	}
}

func (p *pen) style(pixels vg.Length) text.Style {
	face := font.Font{Typeface: "Liberation", Variant: "Sans", Size: pixels * pixel}
	return text.Style{Color: p.ink, Font: face, Handler: plot.DefaultTextHandler}
}

// fitted shortens a line until it is no wider than room.
func fitted(style text.Style, line string, room vg.Length) string {
	line = markup.Clip(line, 200)
	for n := len([]rune(line)); n > 1 && style.Width(line) > room; n-- {
		line = markup.Clip(line, n-1)
	}
	return line
}

// write centres a line on a point's height, and returns its width.
func (p *pen) write(line string, pixels vg.Length, at vg.Point, align text.XAlignment, room vg.Length) vg.Length {
	style := p.style(pixels)
	style.XAlign, style.YAlign = align, draw.YCenter
	line = fitted(style, line, room)
	p.FillText(style, at, line)
	return style.Width(line)
}

func (p *pen) footnote(note string) {
	if note != "" {
		p.write(note, 11, vg.Point{X: p.Min.X, Y: p.Min.Y + lineHeight*pixel/2}, draw.XLeft, p.Size().X)
		p.Min.Y += lineHeight * pixel
	}
}

// legend goes above the axes, where it hides no point, in at most a third of the height.
func (p *pen) legend(series []Series) {
	const key, between = 22 * pixel, 14 * pixel
	x, floor := p.Max.X, p.Max.Y-p.Size().Y/3
	for _, s := range series {
		if s.Name == "" {
			continue
		}
		room := min(200*pixel, p.Size().X-key-between)
		if width := min(p.style(12).Width(markup.Clip(s.Name, 200)), room); x+key+width+between > p.Max.X {
			if p.Max.Y-lineHeight*pixel < floor {
				p.write("…", 12, vg.Point{X: x, Y: p.Max.Y + lineHeight*pixel/2}, draw.XLeft, between)
				return
			}
			x, p.Max.Y = p.Min.X, p.Max.Y-lineHeight*pixel
		}
		y := p.Max.Y + lineHeight*pixel/2
		if s.Kind == Line {
			p.StrokeLine2(draw.LineStyle{Color: s.Colour, Width: 2 * pixel}, x, y, x+key-5*pixel, y)
		} else {
			p.DrawGlyphNoClip(glyph(s, 4*pixel), vg.Point{X: x + key/2, Y: y})
		}
		x += key + p.write(s.Name, 12, vg.Point{X: x + key, Y: y}, draw.XLeft, room) + between
	}
}

func (p *pen) widest(ticks []plot.Tick) (width vg.Length) {
	for _, t := range ticks {
		width = max(width, p.style(12).Width(t.Label))
	}
	return width
}

// apart leaves out ticks, evenly, until the labels along a horizontal axis do not touch.
func (p *pen) apart(ticks []plot.Tick, length vg.Length) (kept []plot.Tick) {
	width := p.widest(ticks)
	for _, t := range ticks {
		if kept == nil || vg.Length(t.Value-kept[len(kept)-1].Value)*(length-width/2) >= width+4*pixel {
			kept = append(kept, t)
		}
	}
	return kept
}

// axes draws axes that both run from 0 to 1, and returns the canvas between them.
func (p *pen) axes(c Chart, x, y []plot.Tick) draw.Canvas {
	axes := plot.New()
	axes.BackgroundColor = nil
	set := func(a *plot.Axis, label string, room vg.Length, ticks []plot.Tick) {
		a.Min, a.Max, a.Padding, a.Color = 0, 1, 0, p.ink
		a.Tick.Marker, a.Tick.Length, a.Tick.Color = plot.ConstantTicks(ticks), 4*pixel, p.ink
		a.Tick.Label.Font, a.Tick.Label.Color = p.style(12).Font, p.ink
		a.Label.TextStyle.Font, a.Label.TextStyle.Color = p.style(13).Font, p.ink
		a.Label.Text, a.Label.Padding = fitted(p.style(13), label, room*3/4), 4*pixel
	}
	const yLabelRoom = 30 * pixel
	set(&axes.X, c.XLabel, p.Size().X, p.apart(x, p.Size().X-p.widest(y)-yLabelRoom))
	set(&axes.Y, c.YLabel, p.Size().Y, y)
	axes.Draw(p.Canvas)
	return axes.DataCanvas(p.Canvas)
}

// snapped puts a rectangle on a PNG's pixels, and gives the size of an image that fills
// it without being resampled.
func snapped(r vg.Rectangle) (_ vg.Rectangle, width, height int) {
	pixels := func(l vg.Length) int { return int(math.Round(float64(l / pixel * density))) }
	snap := func(l vg.Length) vg.Length { return vg.Length(pixels(l)) * pixel / density }
	r = vg.Rectangle{Min: vg.Point{X: snap(r.Min.X), Y: snap(r.Min.Y)}, Max: vg.Point{X: snap(r.Max.X), Y: snap(r.Max.Y)}}
	return r, max(pixels(r.Size().X), 1), max(pixels(r.Size().Y), 1)
}

func (p *pen) heatMap(c Chart) {
	const keyRoom = 76 * pixel
	h, s := c.heat, scaleFor(c.heat.span)
	indexes := func(n int, room vg.Length) []plot.Tick {
		return axis{span: numbers.Range{Lo: -0.5, Hi: float64(n) - 0.5}, whole: true}.ticks(int(room / pixel))
	}
	rows := indexes(h.rows, p.Size().Y/28)
	for i := range rows {
		rows[i].Value = 1 - rows[i].Value
	}
	p.Max.X -= keyRoom
	plotted := p.axes(c, indexes(h.columns, p.Size().X/vg.Length(12+8*len(textfmt.Count(h.columns)))), rows)
	area, width, height := snapped(plotted.Rectangle)
	p.DrawImage(area, s.paint(h.cells, h.width, width, height))
	p.cellValues(h, s, area)

	key, width, height := snapped(vg.Rectangle{Min: vg.Point{X: p.Max.X + 10*pixel, Y: area.Min.Y}, Max: vg.Point{X: p.Max.X + 22*pixel, Y: area.Max.Y}})
	ramp := make([]float64, shades)
	for i := range ramp {
		ramp[i] = s.span.At(1 - (float64(i)+0.5)/shades)
	}
	p.DrawImage(key, s.paint(ramp, 1, width, height))
	for _, t := range (axis{span: s.span}).ticks(int(key.Size().Y / (40 * pixel))) {
		p.write(t.Label, 11, vg.Point{X: key.Max.X + 4*pixel, Y: key.Min.Y + vg.Length(t.Value)*key.Size().Y}, draw.XLeft, keyRoom-22*pixel)
	}
}

// cellValues writes each cell's value on it, if all of them fit.
func (p *pen) cellValues(h *heatMap, s scale, area vg.Rectangle) {
	width, height := area.Size().X/vg.Length(h.width), area.Size().Y/vg.Length(h.height)
	if height < 14*pixel || len(h.cells) < h.rows*h.columns {
		return
	}
	labels := make([]string, len(h.cells))
	for i, v := range h.cells {
		if labels[i] = numbers.Format(v, h.span.Digits()-2); p.style(10).Width(labels[i]) > width-2*pixel {
			return
		}
	}
	colours := s.palette()
	for i, label := range labels {
		on := pen{p.Canvas, color.White}
		if color.GrayModel.Convert(colours[s.shade(h.cells[i])]).(color.Gray).Y > 140 {
			on.ink = color.Black
		}
		on.write(label, 10, vg.Point{X: area.Min.X + width*(vg.Length(i%h.width)+0.5), Y: area.Max.Y - height*(vg.Length(i/h.width)+0.5)}, draw.XCenter, width)
	}
}

func (p *pen) imageGrid(g *imageGrid) {
	across, down := p.Size().X/vg.Length(g.columns()), p.Size().Y/vg.Length(g.rows())
	var caption vg.Length
	if g.captions != nil {
		caption = lineHeight * pixel
	}
	for i, tile := range g.tiles {
		w, h := vg.Length(tile.Rect.Dx()), vg.Length(tile.Rect.Dy())
		zoom := max(min((across-tileGap*pixel)/w, (down-tileGap*pixel-caption)/h), pixel/max(w, h))
		middle, top := p.Min.X+across*(vg.Length(i%g.columns())+0.5), p.Max.Y-down*vg.Length(i/g.columns())
		area, width, height := snapped(vg.Rectangle{Min: vg.Point{X: middle - zoom*w/2, Y: top - max(zoom*h, pixel)}, Max: vg.Point{X: middle + max(zoom*w/2, pixel), Y: top}})
		p.DrawImage(area, stretched(tile, width, height))
		if g.captions != nil {
			p.write(g.captions[i], 11, vg.Point{X: middle, Y: area.Min.Y - caption/2}, draw.XCenter, across-2*pixel)
		}
	}
}
