package display

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/gox-notebook/gox/internal/show/render"
)

// HTML returns a bundle that a notebook renders as HTML. The markup is not escaped.
func HTML(html string) Data { return MakeData(MIMETypeHTML, html) }

// Markdown returns a bundle that a notebook renders as Markdown.
func Markdown(markdown string) Data { return MakeData(MIMETypeMarkdown, markdown) }

// Latex returns a bundle that a notebook sets as a formula within a line.
func Latex(latex string) Data {
	return MakeData3(MIMETypeLatex, latex, "$"+strings.Trim(latex, "$")+"$")
}

// Math returns a bundle that a notebook sets as a formula on a line of its own.
func Math(latex string) Data {
	return MakeData3(MIMETypeLatex, latex, "$$"+strings.Trim(latex, "$")+"$$")
}

// JavaScript returns a bundle that a trusted notebook runs in the browser.
func JavaScript(javascript string) Data { return MakeData(MIMETypeJavaScript, javascript) }

// JSON returns a bundle that a notebook shows as a tree.
func JSON(json map[string]any) Data { return MakeData(MIMETypeJSON, json) }

// SVG returns a bundle that a trusted notebook draws.
func SVG(svg string) Data { return MakeData(MIMETypeSVG, svg) }

// PNG returns a bundle that a notebook draws, from the bytes of a PNG file.
func PNG(png []byte) Data { return MakeData(MIMETypePNG, png) }

// JPEG returns a bundle that a notebook draws, from the bytes of a JPEG file.
func JPEG(jpeg []byte) Data { return MakeData(MIMETypeJPEG, jpeg) }

// PDF returns a bundle that a notebook shows, from the bytes of a PDF file.
func PDF(pdf []byte) Data { return MakeData(MIMETypePDF, pdf) }

// Image returns a bundle with an image as a PNG. It panics if the image is nil or
// empty, or has more than 2²⁶ pixels.
func Image(img image.Image) Data { return must(render.Image(img)) }

// MakeData returns a bundle with one representation, and a text form made from it.
func MakeData(mimeType string, data any) Data {
	text := render.TextOf(mimeType, data)
	if mimeType == MIMETypeText {
		data = text
	}
	return MakeData3(mimeType, text, data)
}

// MakeData3 returns a bundle with one representation and the given text form.
func MakeData3(mimeType, plaintext string, data any) Data {
	parts := MIMEMap{MIMETypeText: plaintext}
	parts[mimeType] = data
	return Data{Data: parts}
}

// MIME returns a bundle of exactly the given representations and metadata.
func MIME(data, metadata MIMEMap) Data { return Data{Data: data, Metadata: metadata} }

// Any returns a bundle for a string, a []byte, an [io.Reader] or an [io.WriterTo]
// whose content is of the given MIME type. If that is "", a string is plain text
// and the type of the others is detected. Any other value gives what [Show] would
// show. It panics if reading fails.
func Any(mimeType string, data any) Data {
	if render.RendersItself(data) {
		return render.Value(data)
	}
	var content bytes.Buffer
	switch data := data.(type) {
	case string:
		return MakeData(cmp.Or(mimeType, MIMETypeText), data)
	case []byte:
		content.Write(data)
	case io.Reader:
		must(content.ReadFrom(data))
	case io.WriterTo:
		must(data.WriteTo(&content))
	default:
		return render.Value(data)
	}
	if mimeType == "" {
		mimeType, _, _ = strings.Cut(http.DetectContentType(content.Bytes()), ";")
	}
	return MakeData(mimeType, content.Bytes())
}

// Auto is [Any] with the MIME type left to be detected.
func Auto(data any) Data { return Any("", data) }

// File is [Any] for the content of a file. It panics if that cannot be read.
func File(mimeType, path string) Data { return Any(mimeType, must(os.ReadFile(path))) }

// must is for the functions whose signatures, being gophernotes', have no error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("display: %w", err))
	}
	return value
}
