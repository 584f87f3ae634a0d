// Package display shows values in a notebook or a terminal: plots, progress, and
// MIME bundles. The bundles and renderers are those of gophernotes, whose
// notebooks run unchanged.
//
// Invariants:
//   - Whatever it makes has a "text/plain" form, which a terminal shows.
//   - It keeps no tensor, and allocates nothing on a device.
//   - Everything is safe from any goroutine.
package display

// MIMEMap holds one representation of a value for each MIME type.
type MIMEMap = map[string]any

// Data is a MIME bundle, as in Jupyter's display_data message. It is an alias
// of an unnamed struct, so a library can return one without importing gox.
type Data = struct {
	Data      MIMEMap
	Metadata  MIMEMap
	Transient MIMEMap
}

// The MIME types that have functions of their own. Every front end can show
// MIMETypeText.
const (
	MIMETypeHTML       = "text/html"
	MIMETypeJavaScript = "application/javascript"
	MIMETypeJPEG       = "image/jpeg"
	MIMETypeJSON       = "application/json"
	MIMETypeLatex      = "text/latex"
	MIMETypeMarkdown   = "text/markdown"
	MIMETypePDF        = "application/pdf"
	MIMETypePNG        = "image/png"
	MIMETypeSVG        = "image/svg+xml"
	MIMETypeText       = "text/plain"
)

// A value that has any of these methods, or is an [image.Image], is shown as all
// that they return together.
type (
	// A Renderer gives a whole bundle.
	Renderer = interface{ Render() Data }
	// A SimpleRenderer gives a bundle without metadata.
	SimpleRenderer = interface{ SimpleRender() MIMEMap }
	// An HTMLer gives HTML.
	HTMLer = interface{ HTML() string }
	// A JavaScripter gives a script for the browser to run.
	JavaScripter = interface{ JavaScript() string }
	// A JPEGer gives the bytes of a JPEG file.
	JPEGer = interface{ JPEG() []byte }
	// A JSONer gives a JSON object.
	JSONer = interface{ JSON() map[string]any }
	// A Latexer gives LaTeX, with its own dollar signs.
	Latexer = interface{ Latex() string }
	// A Markdowner gives Markdown.
	Markdowner = interface{ Markdown() string }
	// A PDFer gives the bytes of a PDF file.
	PDFer = interface{ PDF() []byte }
	// A PNGer gives the bytes of a PNG file.
	PNGer = interface{ PNG() []byte }
	// An SVGer gives an SVG document.
	SVGer = interface{ SVG() string }
)
