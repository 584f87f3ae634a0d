package assist

import (
	"strings"
	"testing"
)

func TestInspect(t *testing.T) {
	const (
		repeat = "func Repeat(s string, count int) string\n\nRepeat returns a new string…"
		origin = "func origin(scale int) point\n\norigin returns a corner."
		move   = "func (p *point) move(by int)\n\nmove shifts p."
	)
	// In a wanted text, "…" stands for the rest.
	for marked, want := range map[string]string{
		"strings.Repeat":                        repeat,
		"strings.Re‸peat(\"\", 2)":              repeat,
		"strings.Repeat(":                       repeat,
		"strings.Repeat(\"(\", ‸)":              repeat,
		"strings.Repeat(\"\", größe":            repeat,
		"strings.Repeat(\"\", (1 + ":            repeat,
		"strings.Repeat(origin(1).x, ":          repeat,
		"strings.Repeat(\n\t\"\",\n\t":          repeat,
		"strings.Repeat(\"\", 2)":               repeat,
		"strings.Repeat(\"\", origin(":          origin,
		"strings.Repeat(\"\", origin":           origin,
		"strings.Repeat(\"\", grö‸ße)":          "var größe int",
		"stri‸ngs.Repeat":                       "package strings // import \"strings\"\n\nPackage strings…",
		"import \"str‸ings\"":                   "package strings // import \"strings\"\n\nPackage strings…",
		"tensor":                                `package tensor // import "x.test/tensor"`,
		"rand.IntN":                             "func IntN(n int) int\n\nIntN returns…",
		"b.Grow":                                "func (b *Builder) Grow(n int)\n\nGrow grows…",
		"b":                                     "var b strings.Builder\n\nA Builder is used…",
		"var s shape\ns.Lock":                   "func (m *Mutex) Lock()\n\nLock locks m…",
		"request":                               "var request *http.Request\n\nrequest is the last one.",
		"request.Method":                        "field Method string\n\nMethod specifies…",
		"http.Request{Met‸hod: \"\"}":           "field Method string\n\nMethod specifies…",
		"http.StatusOK":                         "const StatusOK = 200…",
		"x.Add(1).Tanh":                         "func (*tensor.Tensor).Tanh() *tensor.Tensor",
		"append":                                "func append(slice []Type, elems ...Type) []Type\n\nThe append built-in…",
		"origin":                                origin,
		"point.move":                            move,
		"var s shape\ns.move(":                  move,
		"origin(1).y":                           "field y int\n\nin pixels",
		"point":                                 "type point struct {\n\tx, y int // in pixels\n}\n\nA point is a place.\n\nfunc (p *point) move(by int)",
		"limit":                                 "const limit untyped int = 16\n\nin steps",
		"request := 1.5\nrequest":               "var request float64",
		"y‸ := x.Add(1)":                        "var y *tensor.Tensor",
		"// New one.\nfunc origin() {}\norigin": "func origin()\n\nNew one.",

		"type (\nA struct {\nn int // a\n}\nB struct {\nn int // b\n}\n)\nB{}.n": "field n int\n\nb",

		"%mem":            "%mem [--json | auto on|off]\n\nShows memory.",
		"%mem auto":       "%mem [--json…",
		"mem":             "%mem [--json…",
		"%writefile":      "%%writefile [-a] FILE…",
		"%time origin":    origin,
		"":                "",
		"nothing":         "",
		"strings.Nothing": "",
		"nothing.origin":  "",
		"strings.explode": "",
		"\"origin\"":      "",
		"%nothing":        "",
	} {
		code, cursor := cutCursor(marked)
		got, found := Inspect(newScope(t), code, cursor, 0)
		start, partial := strings.CutSuffix(want, "…")
		if found != (want != "") || got != want && (!partial || !strings.HasPrefix(got, start)) {
			t.Errorf("%q: got %q, %v; want %q", marked, got, found, want)
		}
	}
}

func TestInspectInDetail(t *testing.T) {
	for code, want := range map[string]string{
		"origin":  sessionSources["origin"],
		"strings": "\n\ntype Builder\nfunc Repeat(s string, count int) string\nfunc Replace(s, old, new string, n int) string",
		"b":       "\n\nfunc (b *Builder) Grow(n int)\nfunc (b *Builder) Len() int",
	} {
		if got, _ := Inspect(newScope(t), code, len(code), 1); !strings.HasSuffix(got, want) {
			t.Errorf("%q: got %q, want it to end with %q", code, got, want)
		}
	}
}
