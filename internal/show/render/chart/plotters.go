package chart

import (
	"image"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// maxGlyphs is how many dots are drawn one by one.
const maxGlyphs = 5000

func glyph(s Series, radius vg.Length) draw.GlyphStyle {
	shapes := map[Kind]draw.GlyphDrawer{Line: draw.CircleGlyph{}, Dots: draw.CircleGlyph{}, Bars: draw.BoxGlyph{}, Crosses: cross{}, Triangles: draw.PyramidGlyph{}}
	return draw.GlyphStyle{Color: s.Colour, Radius: radius, Shape: shapes[s.Kind]}
}

// A cross is bolder than draw.CrossGlyph.
type cross struct{}

// DrawGlyph implements draw.GlyphDrawer.
func (cross) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	line, r := draw.LineStyle{Color: style.Color, Width: 2 * pixel}, style.Radius
	c.StrokeLine2(line, at.X-r, at.Y-r, at.X+r, at.Y+r)
	c.StrokeLine2(line, at.X-r, at.Y+r, at.X+r, at.Y-r)
}

func place(c draw.Canvas, p Point) vg.Point { return vg.Point{X: c.X(p.X), Y: c.Y(p.Y)} }

// plot draws a series of a frame. If that is shared with others, they must show through.
func (s Series) plot(c draw.Canvas, shared bool) {
	switch {
	case s.Kind == Line:
		s.line(c)
	case s.Kind == Bars:
		s.bars(c, shared)
	case len(s.Points) > maxGlyphs:
		s.density(c)
	default:
		style := glyph(s, 4.5*pixel)
		if s.Kind == Dots {
			style.Color, style.Radius = s.Colour.Faded(0.75), 3*pixel
			if len(s.Points) > 300 {
				style.Color, style.Radius = s.Colour.Faded(0.55), 1.75*pixel
			}
		}
		for _, p := range s.Points {
			if p.finite() {
				c.DrawGlyphNoClip(style, place(c, p))
			}
		}
	}
}

// stretches returns the parts of a line between its breaks.
func stretches(points []Point) (all [][]Point) {
	for len(points) > 0 {
		end := slices.IndexFunc(points, func(p Point) bool { return !p.finite() })
		if end < 0 {
			return append(all, points)
		} else if end > 0 {
			all = append(all, points[:end])
		}
		points = points[end+1:]
	}
	return all
}

func (s Series) line(c draw.Canvas) {
	// The time to rasterise a jagged path grows with the square of its length.
	const longestPath = 32
	style := draw.LineStyle{Color: s.Colour, Width: 1.75 * pixel}
	if len(s.Points) > 300 {
		style.Width = pixel
	}
	for _, stretch := range stretches(s.Points) {
		path := lists.Map(stretch, func(p Point) vg.Point { return place(c, p) })
		if !slices.ContainsFunc(path, func(p vg.Point) bool { return p != path[0] }) {
			c.DrawGlyphNoClip(glyph(s, 1.5*style.Width), path[0])
		}
		for from := 0; from+1 < len(path); from += longestPath {
			c.StrokeLines(style, path[from:min(from+longestPath+1, len(path))])
		}
	}
}

func (s Series) bars(c draw.Canvas, shared bool) {
	half := vg.Length(s.halfWidth) * c.Size().X
	if half > 2*pixel {
		half -= pixel / 2
	}
	half = max(half, pixel/4)
	if c.SetColor(s.Colour); shared {
		c.SetColor(s.Colour.Faded(0.6))
	}
	base := c.Y(s.base)
	for _, p := range s.Points {
		if top := place(c, p); p.finite() && p.Y > s.base {
			c.Fill(vg.Rectangle{Min: vg.Point{X: top.X - half, Y: base}, Max: vg.Point{X: top.X + half, Y: max(top.Y, base+pixel)}}.Path())
		}
	}
}

// density shades small squares by the logarithm of how many points they hold. A
// single point still shows.
func (s Series) density(c draw.Canvas) {
	const side, levels = 3 * density, 8
	area, width, height := snapped(c.Rectangle)
	across, down := (width+side-1)/side, (height+side-1)/side
	counts := make([]int, across*down)
	for _, p := range s.Points {
		if p.finite() {
			x, y := min(int(p.X*float64(width)), width-1), min(int((1-p.Y)*float64(height)), height-1)
			counts[y/side*across+x/side]++
		}
	}
	squares, most := image.NewNRGBA(image.Rect(0, 0, across, down)), math.Log(float64(max(slices.Max(counts), 2)))
	for i, n := range counts {
		if n > 0 {
			level := math.Round(levels*math.Log(float64(n))/most) / levels
			squares.SetNRGBA(i%across, i/across, color.NRGBA(s.Colour.Faded(0.3+0.7*level)))
		}
	}
	c.DrawImage(area, stretched(squares, across*side, down*side).SubImage(image.Rect(0, 0, width, height)))
}
