package display_test

import (
	"errors"
	"image"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gox-notebook/gox/display"
)

type rendered display.MIMEMap

func (r rendered) SimpleRender() display.MIMEMap { return r }

type both struct{ n int }

func (*both) HTML() string { return "own" }
func (*both) Render() display.Data {
	return display.MIME(display.MIMEMap{"text/html": "general", "text/markdown": "m"}, display.MIMEMap{"k": 1})
}

func TestBundles(t *testing.T) {
	type parts = display.MIMEMap
	const file = "\x89PNG\r\n\x1a\nrest"
	for i, c := range []struct {
		got  display.Data
		want parts
	}{
		{display.Latex("$$x$"), parts{"text/latex": "$x$", "text/plain": "$$x$"}},
		{display.Math("x"), parts{"text/latex": "$$x$$", "text/plain": "x"}},
		{display.MakeData("text/plain", 5), parts{"text/plain": "5"}},
		{display.JSON(parts{"a": 1}), parts{"application/json": parts{"a": 1}, "text/plain": "map[a:1]"}},
		{display.Auto("<b>"), parts{"text/plain": "<b>"}},
		{display.Auto([]byte("words")), parts{"text/plain": "words"}},
		{display.Auto(strings.NewReader(file)), parts{"image/png": []byte(file), "text/plain": "PNG image, 12 bytes"}},
		{display.Auto([]byte("<html>")), parts{"text/html": []byte("<html>"), "text/plain": "<html>"}},
		{display.Any("text/csv", "a,b"), parts{"text/csv": "a,b", "text/plain": "a,b"}},
		{display.Auto(&both{3}), parts{"text/html": "own", "text/markdown": "m", "text/plain": "&{3}"}},
		{display.Auto((*both)(nil)), parts{"text/plain": "<nil>"}},
		{display.Auto(image.Black), parts{"text/plain": "&{{0}}"}},
	} {
		if !reflect.DeepEqual(c.got.Data, c.want) {
			t.Errorf("case %d: got %q, want %q", i, c.got.Data, c.want)
		}
	}
}

func TestJunkIsAnError(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	for want, junk := range map[string]rendered{
		"SimpleRender method returned an empty bundle": {},
		`the key "html", which is not a MIME type`:     {"html": "x"},
		"0 bytes that are not a PNG image":             {"image/png": []byte(nil)},
		"a chan int for text/html":                     {"text/html": make(chan int)},
		"no JSON form: json: unsupported value: NaN":   {"application/json": math.NaN()},
		"encountered a cycle":                          {"application/json": cycle},
	} {
		panics(t, want, func() { display.Auto(junk) })
	}
	panics(t, "the image is nil", func() { display.Image((*image.Gray)(nil)) })
	panics(t, "the image is 0×0", func() { display.Image(new(image.Gray)) })
	panics(t, "display: open missing", func() { display.File("", "missing") })
	panics(t, "display: broken", func() { display.Auto(iotest.ErrReader(errors.New("broken"))) })
}
