package assist

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func wantCompletions(t *testing.T, cases map[string]string) {
	t.Helper()
	s := newScope(t)
	for marked, want := range cases {
		code, cursor := cutCursor(marked)
		matches, _ := complete(s, code, cursor)
		var texts []string
		for _, match := range matches {
			texts = append(texts, match.Text)
		}
		if got := strings.Join(texts, " "); got != want {
			t.Errorf("%q: got %q, want %q", marked, got, want)
		}
	}
}

func TestCompleteNames(t *testing.T) {
	wantCompletions(t, map[string]string{
		"x":                                 "x xs",
		"gr":                                "größe",
		"1 + grö":                           "größe",
		"ten":                               "tensor",
		"ra":                                "rand range",
		"app":                               "append",
		"go":                                "go goto",
		"import":                            "import",
		"func":                              "func",
		"total := 1\ntot":                   "total",
		"total := 1; tot":                   "total",
		"total := tot":                      "",
		"tot‸\ntotal := 1":                  "",
		"if total := 1; true {}\ntot":       "",
		"for total := range 3 {\n\ttot":     "total",
		"for total := 0; tot":               "total",
		"func f(total int) { tot‸ }":        "total",
		"func f(total int) {}\ntot":         "",
		"func f() { tot‸ }\ntotal := 1":     "total",
		"lat‸\nfunc later() {}":             "later",
		"this is ) not Go\ntotal := 1\ntot": "total",
		"!echo ` /*\n%time total := 1\ntot": "total",
		"%%time\ntotal := 1\ntot":           "total",
		"ok := true &&\n!ori":               "origin",
		"import abbrev \"strings\"\nabb":    "abbrev",
		"shape{na":                          "name",
		"shape{name: \"\", na":              "",
		"[]http.Request{{Me":                "Method",
		"#| cap: a `\ntotal := 1\ntot":      "total",
		"#| cap: ori":                       "",
		"#| cap: -\n%m":                     "%mem",
		"// ori":                            "",
		"/* ori":                            "",
		"// note\r\nori":                    "origin",
		"1.":                                "",
		"\"a\"":                             "",
		"'o":                                "",
		"import o":                          "",
		"%%writefile a.go\nori":             "",
		"s := `\n%ti":                       "",
	})
}

func TestCompleteMembers(t *testing.T) {
	wantCompletions(t, map[string]string{
		"strings.":                       "Builder Repeat Replace",
		"strings.rep":                    "Repeat Replace",
		"strings.Rep‸eat(\"\", 1)":       "Repeat Replace",
		"b.":                             "Grow Len",
		"x.":                             "Add Take Tanh",
		"x.\n\tTan":                      "Tanh",
		"x.Add(1).Ta":                    "Take Tanh",
		"x.Take().":                      "",
		"tensor.Ones(2).Add(x.Tanh()).A": "Add",
		"tensor.Tensor.A":                "Add",
		"xs[\"a\"][0].A":                 "Add",
		"origin(1).":                     "x y",
		"p := origin(1)\np.":             "move x y",
		"s := &shape{}\ns.":              "Lock Mutex move name point x y",
		"var v box[point]\nv.item.m":     "move",
		"y, err := x.Take()\nerr.":       "Error",
		"x := 1\nx := b\nx.G":            "Grow",
		"x := x.A":                       "Add",
		"strings := x\nstrings.A":        "Add",
		"type spot point\nspot{}.":       "x y",
		"type spot = point\nfunc (s spot) f() { s.m": "move",
		"nothing.":                         "",
		"rand.":                            "IntN",
		"import \"math/rand\"\nrand.":      "Intn",
		"import r \"math/rand/v2\"\nr.":    "IntN",
		"import \"x.test/rand\"\nrand.":    "",
		"if x.A":                           "Add",
		"if y := x; y.A‸ {\n}":             "Add",
		"for _, v := range xs[\"\"] { v.A": "Add",
		"switch {\ncase x.A":               "Add",
		"switch v := any(x).(type) {\ncase point:\n\tv.m": "move",
		"defer x.A":                                 "Add",
		"go func() { defer x.A":                     "Add",
		"println(1, x.A‸)":                          "Add",
		"unknown(x.Tanh().A":                        "Add",
		"m := map[string]*tensor.T":                 "Tensor",
		"func f(t *tensor.T":                        "Tensor",
		"func (s shape) f() { s.n":                  "name",
		"func(p point) int { return p.m":            "move",
		"y := x\nfunc f() {\n\ty.A":                 "Add",
		"type pair struct{ a, b int }\npair{}.":     "a b",
		"type point struct{ z int }\npoint{}.":      "z",
		"type loop struct{ *loop; n int }\nloop{}.": "loop n",
		"func f[T interface{ Do() }](v T) { v.":     "Do",
		"%time x.A":                                 "Add",
	})
}

func TestCompleteMagicsAndImports(t *testing.T) {
	wantCompletions(t, map[string]string{
		"%m":                        "%mem",
		"x := 1\n  %ti":             "%time %%time",
		"%%":                        "%%time %%writefile",
		"%del grö":                  "größe",
		"%mem au":                   "auto",
		"%mem auto of":              "off",
		"%help me":                  "%mem",
		"1 %lim":                    "limit",
		`import "math/r`:            "math/rand math/rand/v2",
		"import (\n\ts \"str‸\"\n)": "strings",
	})
}

func TestCompleteFiles(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HOME", filepath.Join(dir, "data"))
	t.Setenv("USERPROFILE", filepath.Join(dir, "data"))
	if err := os.Mkdir("data", 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"data/a.csv", "data/.hidden", "demo.gox", "my $x's.gox"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantCompletions(t, map[string]string{
		"%run d":            "data/ demo.gox",
		"%run data/":        "data/a.csv",
		"%run data/.":       "data/.hidden",
		"%run ~/":           "~/a.csv",
		"%run m":            `'my $x'"'"'s.gox'`,
		`%run "my `:         `'my $x'"'"'s.gox'`,
		"%%writefile -a de": "demo.gox",
		"!cat <de":          "demo.gox",
		`open("data/‸")`:    "data/a.csv",
		"open(`my ":         "my $x's.gox",
		`open("\x64e`:       "demo.gox",
		`open("~/`:          "",
		`%time open("de`:    "demo.gox",
	})
}

func TestMatchDetails(t *testing.T) {
	s := newScope(t)
	for _, c := range []struct {
		code     string
		replaced string
		want     Match
	}{
		{"größe + strings.Repe‸at", "Repe", Match{"Repeat", "function", "func(s string, count int) string"}},
		{"b.Gr", "Gr", Match{"Grow", "method", "func(n int)"}},
		{"x.Tan", "Tan", Match{"Tanh", "method", "func() *tensor.Tensor"}},
		{"total := x.Add(1)\ntot", "tot", Match{"total", "variable", "*tensor.Tensor"}},
		{"ori", "ori", Match{"origin", "function", "func(scale int) point"}},
		{"request.M", "M", Match{"Method", "field", "string"}},
		{"lim", "lim", Match{"limit", "constant", "untyped int"}},
		{"poi", "poi", Match{"point", "type", ""}},
		{"le", "le", Match{"len", "function", "func(v Type) int"}},
		{"ten", "ten", Match{"tensor", "module", ""}},
		{"swi", "swi", Match{"switch", "keyword", ""}},
		{" %r", "%r", Match{"%run", "magic", "%run FILE"}},
		{`import "str`, "str", Match{"strings", "module", ""}},
	} {
		code, cursor := cutCursor(c.code)
		matches, start, end := Complete(s, code, cursor)
		if !slices.Equal(matches, []Match{c.want}) || code[start:end] != c.replaced {
			t.Errorf("%q: got %q for %q, want %q for %q", c.code, matches, code[start:end], c.want, c.replaced)
		}
	}
}

func TestCursorOutOfRange(t *testing.T) {
	s := newScope(t)
	if matches, start, end := Complete(s, "ori", 99); len(matches) != 1 || start != 0 || end != 3 {
		t.Errorf("past the end: got %v, %d, %d", matches, start, end)
	}
	if _, start, end := Complete(s, "ori", -1); start != 0 || end != 0 {
		t.Errorf("before the start: got %d, %d", start, end)
	}
}

// The unexported functions are used so that no panic is recovered.
func TestAnyTextGetsAnAnswer(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	s := newScope(t)
	before := s.pkg.Scope().Names()
	word := rapid.SampledFrom(append([]string{"#|"}, strings.Split("x|point|origin|strings|box|f|é|.|.|,|(|)|[|]|{|}| |\n|\r|\"|`|'|//|/*|%|%time |%run |!|:=|=|:|;|*|1|\xff|"+
		"func |type |var |const |import |package |if |for |range |switch |case |go |struct |interface ", "|")...))
	rapid.Check(t, func(t *rapid.T) {
		code := strings.Join(rapid.SliceOfN(word, 4, 16).Draw(t, "words"), "")
		for cursor := range len(code) + 1 {
			if _, start := complete(s, code, cursor); start < 0 || start > cursor {
				t.Fatalf("start %d with the cursor at %d", start, cursor)
			}
			inspect(s, code, cursor, cursor%2 == 0)
		}
	})
	if after := s.pkg.Scope().Names(); !slices.Equal(before, after) {
		t.Errorf("the session's names changed from %q to %q", before, after)
	}
}
