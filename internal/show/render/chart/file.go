package chart

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"golang.org/x/text/encoding/charmap"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

const (
	pixel = vg.Inch / 96
	// density is how many of a PNG's pixels lie along one of the screen's.
	density = 2
)

func raster(width, height int, background color.Color) *vgimg.Canvas {
	return vgimg.NewWith(vgimg.UseWH(vg.Length(width)*pixel, vg.Length(height)*pixel), vgimg.UseDPI(96*density), vgimg.UseBackgroundColor(background))
}

// Bundle returns the chart as text and as a PNG. Unlike an SVG, that shows in a
// notebook that is not trusted, and does not grow with the points. It has no
// background, and its grey reads on white and on black.
func (c Chart) Bundle() output.Data {
	width, height := c.size()
	canvas := raster(width, height, color.Transparent)
	c.draw(canvas, markup.Grey)
	img := canvas.Image()
	if drawing, ok := img.(*image.RGBA); ok && c.images == nil {
		img = Paletted(drawing)
	}
	return output.Data{
		Data:     map[string]any{"image/png": Encode(img), output.Plain: c.Text()},
		Metadata: map[string]any{"image/png": map[string]any{"width": width, "height": height}},
	}
}

// Save writes the chart on white, in the format that a path ends in.
func (c Chart) Save(path string) error {
	width, height := c.size()
	w, h := vg.Length(width)*pixel, vg.Length(height)*pixel
	var canvas vg.CanvasWriterTo
	switch strings.ToLower(filepath.Ext(path)) {
	case ".png":
		canvas = vgimg.PngCanvas{Canvas: raster(width, height, color.White)}
	case ".svg":
		canvas = svgCanvas{vgsvg.New(w, h)}
	case ".pdf":
		canvas = pdfCanvas{vgpdf.New(w, h)}
	default:
		return fmt.Errorf("save %s: want a name that ends in .png, .svg or .pdf", path)
	}
	canvas.SetColor(color.White)
	canvas.Fill(vg.Rectangle{Max: vg.Point{X: w, Y: h}}.Path())
	c.draw(canvas, color.Gray{0x28})
	return atomicfile.Write(path, func(f io.Writer) error {
		_, err := canvas.WriteTo(f)
		return err
	})
}

// An svgCanvas names other fonts of the same widths. Where Liberation Sans is absent,
// as on macOS and Windows, a browser would take a serif one.
type svgCanvas struct{ *vgsvg.Canvas }

// WriteTo changes only attributes, since quotes in text are escaped.
func (c svgCanvas) WriteTo(w io.Writer) (int64, error) {
	const font = `style="font-family:Liberation Sans`
	var svg strings.Builder
	if _, err := c.Canvas.WriteTo(&svg); err != nil {
		return 0, err
	}
	n, err := io.WriteString(w, strings.ReplaceAll(svg.String(), font, font+",Helvetica,Arial,sans-serif"))
	return int64(n), err
}

// A pdfCanvas makes vgpdf draw as the other canvases do.
type pdfCanvas struct{ *vgpdf.Canvas }

// DrawImage turns the image over, since vgpdf mirrors the page and the image with it.
func (c pdfCanvas) DrawImage(area vg.Rectangle, img image.Image) {
	bounds := img.Bounds()
	turned := image.NewNRGBA(bounds)
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		draw.Draw(turned, image.Rect(bounds.Min.X, y, bounds.Max.X, y+1), img, image.Pt(bounds.Min.X, bounds.Min.Y+bounds.Max.Y-1-y), draw.Src)
	}
	c.SetColor(color.Black) // or it would have the opacity of the last colour
	c.Canvas.DrawImage(area, turned)
}

// SetColor passes channels that are not multiplied by opacity, which vgpdf takes them for.
func (c pdfCanvas) SetColor(colour color.Color) {
	c.Canvas.SetColor(color.RGBA(color.NRGBAModel.Convert(colour).(color.NRGBA)))
}

// FillString writes in the one code page that vgpdf's fonts have, and draws other text as shapes.
func (c pdfCanvas) FillString(face font.Face, at vg.Point, text string) {
	if encoded, err := charmap.Windows1252.NewEncoder().String(text); err == nil {
		c.Canvas.FillString(face, at, encoded)
		return
	}
	for i, r := range text {
		if path := outline(face, r, vg.Point{X: at.X + face.Width(text[:i]), Y: at.Y}); path != nil {
			c.Fill(path)
		}
	}
}

// outline returns the shape of a character, or nil if it has none.
func outline(face font.Face, r rune, at vg.Point) (path vg.Path) {
	em := face.Face.UnitsPerEm()
	index, _ := face.Face.GlyphIndex(nil, r)
	segments, _ := face.Face.LoadGlyph(nil, index, fixed.Int26_6(em), nil)
	var from vg.Point
	for _, s := range segments {
		var p [3]vg.Point
		for i, arg := range s.Args {
			p[i] = at.Add(vg.Point{X: vg.Length(arg.X), Y: -vg.Length(arg.Y)}.Scale(face.Font.Size / vg.Length(em)))
		}
		switch s.Op {
		case sfnt.SegmentOpMoveTo:
			path.Move(p[0])
		case sfnt.SegmentOpLineTo:
			path.Line(p[0])
		case sfnt.SegmentOpQuadTo: // PDF has only cubic curves
			path.CubeTo(from.Add(p[0].Scale(2)).Scale(1.0/3), p[1].Add(p[0].Scale(2)).Scale(1.0/3), p[1])
		case sfnt.SegmentOpCubeTo:
			path.CubeTo(p[0], p[1], p[2])
		}
		from = path[len(path)-1].Pos
	}
	return path
}
