package repl

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"image"
	_ "image/jpeg" // a bundle may hold one
	"os"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/show/render/chart"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

const (
	// pixelsPerColumn turns a width in a notebook into one in characters, whatever the screen's density.
	pixelsPerColumn = 8
	maxPixels       = 1 << 26
	maxSide         = 2000 // pixels sent, which is more than a window shows
)

// protocols are the ways to send a picture that is to be so many columns wide.
var protocols = map[string]func(picture image.Image, columns int, cell image.Point) string{
	"kitty": kittyPicture, "iterm": itermPicture, "sixel": sixelPicture,
}

func protocolOf(terminal editor.Abilities) string {
	name := strings.ToLower(terminal.Name)
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
	switch chosen := os.Getenv("GOX_PICTURES"); {
	case chosen != "":
		return chosen
	case is("kitty", "ghostty"):
		return "kitty"
	case is("iterm2", "wezterm"):
		return "iterm"
	case terminal.Sixel && !is("tmux"): // which says so whatever it is shown in
		return "sixel"
	}
	return "off"
}

// pictureOf returns what has the terminal draw a bundle, or "" if it cannot.
func pictureOf(data display.Data, term *editor.Terminal) string {
	if term == nil || term.Plain() {
		return ""
	}
	abilities := term.Abilities()
	if min(abilities.Cell.X, abilities.Cell.Y) <= 0 {
		abilities.Cell = image.Pt(pixelsPerColumn, 2*pixelsPerColumn)
	}
	send := protocols[protocolOf(abilities)]
	for _, mime := range []string{display.MIMETypePNG, display.MIMETypeJPEG} {
		file, _ := data.Data[mime].([]byte)
		size, _, err := image.DecodeConfig(bytes.NewReader(file))
		if send == nil || err != nil || size.Width == 0 || size.Height == 0 || size.Width > maxPixels/size.Height {
			continue
		}
		if picture, _, err := image.Decode(bytes.NewReader(file)); err == nil {
			metadata, _ := data.Metadata[mime].(map[string]any)
			width, _ := metadata["width"].(int)
			columns := min(cmp.Or(width, size.Width)/pixelsPerColumn, term.Columns()-1)
			return send(picture, max(columns, 1), abilities.Cell) + "\n"
		}
	}
	return ""
}

// scaled returns a picture at a width, or smaller if it is very tall, over a background.
func scaled(picture image.Image, width int, background image.Image) *image.RGBA {
	size := picture.Bounds().Size()
	width = max(1, min(width, maxSide, maxSide*size.X/size.Y))
	out := image.NewRGBA(image.Rect(0, 0, width, min(max(1, width*size.Y/size.X), maxSide)))
	draw.Draw(out, out.Rect, background, image.Point{}, draw.Src)
	draw.BiLinear.Scale(out, out.Rect, picture, picture.Bounds(), draw.Over, nil)
	return out
}

func base64PNG(picture image.Image) string {
	if size := picture.Bounds().Size(); max(size.X, size.Y) > maxSide {
		picture = scaled(picture, size.X, image.Transparent)
	}
	return base64.StdEncoding.EncodeToString(chart.Encode(picture))
}

// kittyPicture sends a PNG (f=100) in chunks of the greatest size, and asks for no answer (q=2).
func kittyPicture(picture image.Image, columns int, cell image.Point) string {
	var out strings.Builder
	size := picture.Bounds().Size()
	rows := (columns*cell.X*size.Y/size.X + cell.Y/2) / cell.Y // older releases do not work it out
	keys := fmt.Sprintf("a=T,f=100,c=%d,r=%d,", columns, max(rows, 1))
	for rest := base64PNG(picture); rest != ""; keys = "" {
		chunk := rest[:min(len(rest), 4096)]
		rest = rest[len(chunk):]
		fmt.Fprintf(&out, "\x1b_G%sq=2,m=%d;%s\x1b\\", keys, min(len(rest), 1), chunk)
	}
	return out.String()
}

func itermPicture(picture image.Image, columns int, _ image.Point) string {
	return fmt.Sprintf("\x1b]1337;File=inline=1;width=%d:%s\a", columns, base64PNG(picture))
}

// sixelPicture is on white, since a sixel is opaque or absent. Each band of six
// rows is drawn once for each of its colours.
func sixelPicture(picture image.Image, columns int, cell image.Point) string {
	p := chart.Paletted(scaled(picture, columns*cell.X, image.White))
	width, height := p.Rect.Dx(), p.Rect.Dy()
	var out strings.Builder
	fmt.Fprintf(&out, "\x1bP0;1q\"1;1;%d;%d", width, height)
	percent := func(level uint32) uint32 { return (level*100 + 0x7fff) / 0xffff }
	for i, colour := range p.Palette {
		r, g, b, _ := colour.RGBA()
		fmt.Fprintf(&out, "#%d;2;%d;%d;%d", i, percent(r), percent(g), percent(b))
	}
	for top := 0; top < height; top += 6 {
		var bands [256][]byte
		for i, colour := range p.Pix[top*width : min(top+6, height)*width] {
			if bands[colour] == nil {
				bands[colour] = make([]byte, width)
			}
			bands[colour][i%width] |= 1 << (i / width)
		}
		for colour, band := range bands {
			if band != nil {
				fmt.Fprintf(&out, "#%d%s$", colour, sixelRuns(bytes.TrimRight(band, "\x00")))
			}
		}
		if top+6 < height {
			out.WriteByte('-')
		}
	}
	return out.String() + "\x1b\\"
}

func sixelRuns(band []byte) (out []byte) {
	for len(band) > 0 {
		n := 1
		for n < len(band) && band[n] == band[0] {
			n++
		}
		if n > 3 {
			out = fmt.Appendf(out, "!%d", n)
		} else {
			n = 1
		}
		out, band = append(out, '?'+band[0]), band[n:]
	}
	return out
}
