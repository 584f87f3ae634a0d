package memory

import (
	"fmt"
	"testing"

	"github.com/gox-notebook/gox/internal/lang/cell"
)

func TestAssignmentsAt(t *testing.T) {
	for code, want := range map[string]string{ // each is asked about its second line
		"\nx = f()":                                "[{x false}]",
		"\nx, err := f(x)":                         "[{x true} {err false}]",
		"var x T = T{\nf(),\n}":                    "[{x false}]",
		"for range 2 {\nx = f() }":                 "[{x false}]",
		"!ls (\n%time x = f()":                     "[{x false}]",
		"x = f()\ng()":                             "[]",
		"\nx.y, z[x] = f()":                        "[]",
		"func f() { x := g()\nx = g() }":           "[]",
		"func f() { x := g() }\nx = g()":           "[{x false}]",
		"for _, x := range all {\nx = g() }":       "[]",
		"for i := 0; i < 2; i++ {\nx = g(x, i) }":  "[{x true}]",
		"\nfmt.Println(\"x = y\") // x = f(), too": "[]",
	} {
		if got := fmt.Sprint(assignmentsAt(cell.Source{Line: 10, Text: code}, 11)); got != want {
			t.Errorf("%q: got %s, want %s", code, got, want)
		}
	}
}

func TestGrowthIsToldFromWavering(t *testing.T) {
	for _, c := range []struct {
		readings series
		grows    bool
	}{
		{series{1, 2, 3}, true},
		{series{0, 0, 0, 5, 5, 5, 10, 10, 10, 15, 15}, true},
		{series{10, 22, 19, 41, 50, 48, 70}, true},
		{series{7, 7, 7, 7, 7}, false},
		{series{1, 2, 3, 3, 3, 3, 3}, false},
		{series{5, 9, 2, 7, 3, 8, 9}, false},
	} {
		if c.readings.grows() != c.grows {
			t.Errorf("%v: want grows = %v", c.readings, c.grows)
		}
	}
}
