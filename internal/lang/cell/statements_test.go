package cell

import (
	"fmt"
	"testing"
)

func TestStatements(t *testing.T) {
	for code, want := range map[string]string{ // lines, reads, assigns, replaces
		"x := x.Add(y)":                            "1-1 [x y] [] [x];",
		"a, b.c = f(); d += 1":                     "1-1 [b f] [a] [a];1-1 [d] [] [];",
		"for i := 0; i < n; i++ {\nx = f(i)\nx }":  "1-3 [n f] [x] [];",
		"if ok { x = f() } else { g(x) }":          "1-1 [ok f g x] [x] [];",
		"// x\nfunc (T) M(x U) { x = y }\nvar z T": "2-2 [T M U y] [] [];3-3 [T] [] [z];",
		"!ls data/*\n%time x = f()":                "2-2 [f] [x] [x];",
		"%%timeit -n 3\nx := f()":                  "2-2 [f] [] [];",
		"%timeit -n 3 x.Sum()\n%del a b":           "1-1 [n x Sum] [] [];2-2 [a b] [] [];",
	} {
		got := ""
		for _, s := range Statements(Source{Line: 1, Text: code}) {
			got += fmt.Sprintf("%d-%d %v %v %v;", s.First, s.Last, s.Reads, s.Assigns, s.Replaces)
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", code, got, want)
		}
	}
}
