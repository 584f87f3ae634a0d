package docindex

import (
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	for _, c := range []struct{ path, name, decl, doc string }{
		{"strings", "", `package strings // import "strings"`, "Package strings"},
		{"strings", "Repeat", "func Repeat(s string, count int) string", "count copies"},
		{"strings", "Builder.Grow", "func (b *Builder) Grow(n int)", "capacity"},
		{"slices", "Sort", "func Sort[S ~[]E, E cmp.Ordered](x S)", "ascending"},
		{"math/rand/v2", "IntN", "func IntN(n int) int", "pseudo-random"},
		{"io", "EOF", `var EOF = errors.New("EOF")`, "no more input"},
		{"io", "Reader.Read", "func (Reader) Read(p []byte) (n int, err error)", ""},
		{"net/http", "Request.Method", "field Request.Method string", "HTTP method"},
		{"encoding/binary", "littleEndian.Uint32", "func (littleEndian) Uint32(b []byte) uint32", "b[0:4]"},
		{Builtin, "append", "func append(slice []Type, elems ...Type) []Type", "end of a slice"},
		{"github.com/gox-notebook/gox/display", "MIMEMap", "type MIMEMap = map[string]any", "MIME type"},
	} {
		entry, found := Lookup(c.path, c.name)
		if !found || entry.Decl != c.decl || !strings.Contains(entry.Doc, c.doc) {
			t.Errorf("Lookup(%q, %q) = %q, %v; want %q with %q", c.path, c.name, entry, found, c.decl, c.doc)
		}
	}
}

func TestLookupMisses(t *testing.T) {
	for _, c := range [][2]string{{"strings", "Nope"}, {"strings", "explode"}, {"nope", "Repeat"}, {"", ""}, {"../x", ""}, {"internal/abi", ""}, {"cmd/go", ""}} {
		if entry, found := Lookup(c[0], c[1]); found {
			t.Errorf("Lookup(%q, %q) = %q", c[0], c[1], entry)
		}
	}
}
