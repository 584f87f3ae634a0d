package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/show/output"
)

// A renderer is one of the methods by which a value renders itself.
type renderer struct {
	name string
	// bind returns nil if the value lacks the method.
	bind func(value any) func() output.Data
}

// by makes the renderer for the values that have interface I.
func by[I any](name string, bundle func(I) output.Data) renderer {
	return renderer{name, func(value any) func() output.Data {
		if v, ok := value.(I); ok {
			return func() output.Data { return bundle(v) }
		}
		return nil
	}}
}

func as(mimeType string, part any) output.Data {
	return output.Data{Data: map[string]any{mimeType: part}}
}

// renderers are the interfaces that package display exports. They go from the general
// to the particular, since a later one wins.
var renderers = []renderer{
	{"image.Image", bindImage},
	by("Render", func(v interface{ Render() output.Data }) output.Data { return v.Render() }),
	by("SimpleRender", func(v interface{ SimpleRender() map[string]any }) output.Data {
		return output.Data{Data: v.SimpleRender()}
	}),
	by("HTML", func(v interface{ HTML() string }) output.Data { return as("text/html", v.HTML()) }),
	by("JavaScript", func(v interface{ JavaScript() string }) output.Data {
		return as("application/javascript", v.JavaScript())
	}),
	by("JPEG", func(v interface{ JPEG() []byte }) output.Data { return as("image/jpeg", v.JPEG()) }),
	by("JSON", func(v interface{ JSON() map[string]any }) output.Data { return as("application/json", v.JSON()) }),
	by("Latex", func(v interface{ Latex() string }) output.Data { return as("text/latex", v.Latex()) }),
	by("Markdown", func(v interface{ Markdown() string }) output.Data { return as("text/markdown", v.Markdown()) }),
	by("PDF", func(v interface{ PDF() []byte }) output.Data { return as("application/pdf", v.PDF()) }),
	by("PNG", func(v interface{ PNG() []byte }) output.Data { return as("image/png", v.PNG()) }),
	by("SVG", func(v interface{ SVG() string }) output.Data { return as("image/svg+xml", v.SVG()) }),
}

// RendersItself reports whether a value is a bundle or has a method that gives one.
func RendersItself(value any) bool {
	_, isBundle := value.(output.Data)
	return isBundle || !isNil(value) && slices.ContainsFunc(renderers, func(r renderer) bool { return r.bind(value) != nil })
}

func isNil(value any) bool {
	v := reflect.ValueOf(value)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// selfRendered merges what all of a value's renderers give. It panics if one of
// them gives what no front end could show.
func selfRendered(value any) output.Data {
	all := output.Data{Data: map[string]any{}, Metadata: map[string]any{}, Transient: map[string]any{}}
	for _, r := range renderers {
		call := r.bind(value)
		if call == nil {
			continue
		}
		data := call()
		if err := check(data); err != nil {
			panic(fmt.Errorf("cannot show a %T: its %s method returned %w", value, r.name, err))
		}
		maps.Copy(all.Data, data.Data)
		maps.Copy(all.Metadata, data.Metadata)
		maps.Copy(all.Transient, data.Transient)
	}
	if all.Data[output.Plain] == nil {
		all.Data[output.Plain] = Text(value)
	}
	return all
}

// formats are the binary types: what each is called, and how its files begin.
var formats = map[string]struct{ name, signature string }{
	"image/png":       {"PNG image", "\x89PNG\r\n\x1a\n"},
	"image/jpeg":      {"JPEG image", "\xff\xd8\xff"},
	"application/pdf": {"PDF document", "%PDF-"},
}

func check(data output.Data) error {
	if len(data.Data) == 0 {
		return errors.New("an empty bundle")
	}
	for _, mimeType := range slices.Sorted(maps.Keys(data.Data)) {
		if !strings.Contains(mimeType, "/") {
			return fmt.Errorf("a bundle with the key %q, which is not a MIME type", mimeType)
		}
		switch part := data.Data[mimeType].(type) {
		case string, []string:
		case []byte:
			if format, known := formats[mimeType]; known && !bytes.HasPrefix(part, []byte(format.signature)) {
				return fmt.Errorf("%d bytes that are not a %s", len(part), format.name)
			}
		default:
			if !strings.HasSuffix(mimeType, "json") {
				return fmt.Errorf("a %T for %s, want a string or a []byte", part, mimeType)
			} else if _, err := json.Marshal(part); err != nil {
				return fmt.Errorf("a value for %s that has no JSON form: %w", mimeType, err)
			}
		}
	}
	return nil
}

// TextOf returns the text form of one part of a bundle.
func TextOf(mimeType string, part any) string {
	switch part := part.(type) {
	case string:
		return part
	case []byte:
		if format, known := formats[mimeType]; known {
			return fmt.Sprintf("%s, %d bytes", format.name, len(part))
		} else if strings.HasPrefix(mimeType, "text/") {
			return string(part)
		}
		return fmt.Sprintf("%s, %d bytes", mimeType, len(part))
	}
	return Text(part)
}

const maxPixels = 1 << 26

// drawable rules out such images as image.Uniform, which is all but endless.
func drawable(bounds image.Rectangle) bool {
	return bounds.Dx() > 0 && bounds.Dy() > 0 && bounds.Dx() <= maxPixels/bounds.Dy()
}

// Image renders an image as a PNG.
func Image(img image.Image) (output.Data, error) {
	if isNil(img) {
		return output.Data{}, errors.New("the image is nil")
	}
	bounds := img.Bounds()
	if !drawable(bounds) {
		return output.Data{}, fmt.Errorf("the image is %d×%d; want from 1 to %d pixels", bounds.Dx(), bounds.Dy(), maxPixels)
	}
	var file bytes.Buffer
	if err := png.Encode(&file, img); err != nil {
		return output.Data{}, err
	}
	return output.Data{
		Data:     map[string]any{"image/png": file.Bytes(), output.Plain: fmt.Sprintf("image, %d×%d", bounds.Dx(), bounds.Dy())},
		Metadata: map[string]any{"image/png": map[string]any{"width": bounds.Dx(), "height": bounds.Dy()}},
	}, nil
}

func bindImage(value any) func() output.Data {
	img, ok := value.(image.Image)
	if !ok || !drawable(img.Bounds()) {
		return nil
	}
	return func() output.Data {
		data, err := Image(img)
		if err != nil {
			panic(fmt.Errorf("cannot show a %T: %w", value, err))
		}
		return data
	}
}
