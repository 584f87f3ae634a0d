// Package markup writes the HTML and the bars that gox's own displays share.
//
// Invariants:
//   - A string becomes HTML only through Format, which escapes it.
//   - The HTML needs no script, network or style sheet, and JupyterLab's sanitizer
//     keeps all of it: styles are attributes, and pictures are images with data URLs.
//   - Text takes the theme's colour, and the colours here suit light and dark alike.
package markup

import (
	"encoding/base64"
	"fmt"
	"html"
	"image/color"
	"strings"
	"unicode"

	"github.com/gox-notebook/gox/internal/show/output"
)

// HTML is text that is markup already.
type HTML string

// Format is Sprintf with every argument escaped, but for HTML and numbers.
func Format(format HTML, args ...any) HTML {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg.(type) {
		case HTML, int, int64, float64:
			safe[i] = arg
		default:
			safe[i] = html.EscapeString(Printable(fmt.Sprint(arg)))
		}
	}
	return HTML(fmt.Sprintf(string(format), safe...))
}

// Printable returns text as one line that a terminal and XML both take as it is.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || r == '\r':
			return ' '
		case unicode.IsControl(r) || r == 0xfffe || r == 0xffff:
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Clip returns text as one printable line of at most width characters.
func Clip(text string, width int) string {
	runes := []rune(Printable(text))
	if len(runes) > width {
		return string(runes[:max(width-1, 0)]) + "…"
	}
	return string(runes)
}

// Bundle returns a bundle of both forms. The classes keep MathJax from taking
// dollar signs for formulas.
func Bundle(text string, body HTML) output.Data {
	whole := `<div class="tex2jax_ignore mathjax_ignore" style="font-size:13px;line-height:1.5">` + body + `</div>`
	return output.Data{Data: map[string]any{output.Plain: text, "text/html": string(whole)}}
}

// Quiet returns a line of text that draws less attention than the rest.
func Quiet(text string) HTML { return Format(`<div style="opacity:0.7">%s</div>`, text) }

// Warning returns a line of text that draws more.
func Warning(text string) HTML {
	return Format(`<div style="color:%s;font-weight:bold">Warning: %s</div>`, Red, text)
}

// Image returns a picture, from the content of its file, at a size in pixels.
func Image(mimeType string, content []byte, width, height int, alt string) HTML {
	return Format(`<img alt="%s" style="display:block;margin:0;width:%dpx;height:%dpx" src="data:%s;base64,%s">`,
		alt, width, height, mimeType, HTML(base64.StdEncoding.EncodeToString(content)))
}

// A Colour is red, green, blue and opacity. It is a color.Color, and prints as CSS.
type Colour color.NRGBA

// The colours.
var (
	Blue   = Colour{0x35, 0x84, 0xe4, 255}
	Orange = Colour{0xe8, 0x87, 0x1e, 255}
	Green  = Colour{0x2e, 0xa0, 0x6e, 255}
	Red    = Colour{0xe0, 0x4a, 0x4a, 255}
	Purple = Colour{0x9d, 0x6b, 0xd8, 255}
	Teal   = Colour{0x1f, 0xa8, 0xbd, 255}
	Pink   = Colour{0xd9, 0x5f, 0xad, 255}
	Olive  = Colour{0x9c, 0x9a, 0x22, 255}
	Grey   = Colour{0x7d, 0x7d, 0x7d, 255}
	Faint  = Grey.Faded(0.2)
)

// Faded returns the colour with an opacity from 0 to 1.
func (c Colour) Faded(opacity float64) Colour {
	c.A = uint8(255 * opacity)
	return c
}

// RGBA implements color.Color.
func (c Colour) RGBA() (r, g, b, a uint32) { return color.NRGBA(c).RGBA() }

func (c Colour) String() string {
	if c.A == 255 {
		return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)
	}
	return fmt.Sprintf("rgba(%d,%d,%d,%.2f)", c.R, c.G, c.B, float64(c.A)/255)
}
