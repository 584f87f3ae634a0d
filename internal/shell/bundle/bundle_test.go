package bundle

import (
	"html/template"
	"testing"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/shell/notebook"
)

func TestOnlyJSONTypesHoldMoreThanText(t *testing.T) {
	b := Encode(display.MIME(display.MIMEMap{
		"application/json": 1, "application/x+json": []int{1},
		"image/png": []byte{1}, "text/html": template.HTML("a"), "text/latex": []string{"a", "b"},
		"image/gif": struct{}{}, "text/csv": []any{"a", nil}, "text/markdown": nil, "text/plain": 5,
	}, display.MIMEMap{"isolated": true}))
	got, _ := notebook.Marshal(b.Content())
	want := `{"data":{"application/json":1,"application/x+json":[1],"image/png":"AQ==","text/html":"a","text/latex":["a","b"]},"metadata":{"isolated":true}}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
	want = `gox: cannot display image/gif: got struct {}, want a string or a []byte
gox: cannot display text/csv: got []interface {}, want a string or a []byte
gox: cannot display text/markdown: got <nil>, want a string or a []byte
gox: cannot display text/plain: got int, want a string or a []byte
`
	if b.Problems != want {
		t.Errorf("got %s", b.Problems)
	}
}
