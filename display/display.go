package display

import (
	"errors"
	"fmt"

	"github.com/gox-notebook/gox/internal/output"
	"github.com/gox-notebook/gox/internal/render"
)

// HTML returns a bundle that a notebook renders as HTML. The markup is not escaped.
func HTML(html string) Data { return markup("text/html", html) }

// Markdown returns a bundle that a notebook renders as Markdown.
func Markdown(markdown string) Data { return markup("text/markdown", markdown) }

// SVG returns a bundle that a notebook draws.
func SVG(svg string) Data { return markup("image/svg+xml", svg) }

// PNG returns a bundle that a notebook draws, from the bytes of a PNG file.
func PNG(png []byte) Data {
	return Data{Data: MIMEMap{"image/png": png, MIMETypeText: fmt.Sprintf("PNG image, %d bytes", len(png))}}
}

func markup(mimeType, text string) Data {
	return Data{Data: MIMEMap{mimeType: text, MIMETypeText: text}}
}

// Display shows a bundle now. Cells can call it without the package's name.
func Display(data Data) error {
	if len(data.Data) == 0 {
		return errors.New("display: the bundle is empty")
	}
	output.Current().Display(data, false)
	return nil
}

// Show shows a value now, as a cell shows its last expression.
func Show(value any) { output.Current().Display(render.Value(value), false) }

// Update shows a value in place of those shown with the same id. The first call
// in a cell also gives it a place beneath that cell, so that a cell can be run
// again. A terminal prints each value in turn.
func Update(id string, value any) {
	data := render.Value(value)
	data.Transient = MIMEMap{"display_id": id}
	output.Current().Display(data, output.Seen(id))
}

// Clear erases the cell's output. With wait it does so only when more arrives,
// which avoids flicker.
func Clear(wait bool) { output.Current().ClearOutput(wait) }
