package session

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/shell/assist"
	"github.com/gox-notebook/gox/internal/shell/magic"
)

func TestIsComplete(t *testing.T) {
	n := newNotebook(t, Options{})
	for code, want := range map[string]struct {
		Completeness
		indent string
	}{
		"":                          {Complete, ""},
		"x := 1":                    {Complete, ""},
		"x++ // done":               {Complete, ""},
		"!echo 'unbalanced (":       {Complete, ""},
		"fmt.Println?":              {Complete, ""},
		"x := 1 +":                  {Incomplete, "\t"},
		"x.":                        {Incomplete, "\t"},
		"f(func() {":                {Incomplete, "\t"},
		"for {\nif x {":             {Incomplete, "\t\t"},
		"s := `raw":                 {Incomplete, ""},
		"/* comment":                {Incomplete, ""},
		"#| cap: a ` (\nx := 1":     {Complete, ""},
		"//go:embed a.txt":          {Incomplete, ""},
		"outer:":                    {Incomplete, ""},
		"%%time\nx := 1":            {Incomplete, ""},
		"%%time\nx := 1\n":          {Complete, ""},
		"x := }":                    {Invalid, ""},
		"x := 1 2":                  {Invalid, ""},
		`s := "no closing quote`:    {Invalid, ""},
		"func f() {}\nfunc() {}()":  {Complete, ""},
		"import \"a\"\nx := a.B(1)": {Complete, ""},
	} {
		if got, indent := n.IsComplete(code); got != want.Completeness || indent != want.indent {
			t.Errorf("%q: got %s %q, want %s %q", code, got, indent, want.Completeness, want.indent)
		}
	}
}

func TestCompletionSeesTheSession(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.run("type Point struct{ height int }\npoint, weights := Point{}, tensor.Ones(2)")
	n.run("func (p Point) Heading() {}")
	for code, want := range map[string]string{
		"poi": "point", "point.he": "height", "point.He": "Heading", "weights.Add(1).MatM": "MatMul",
		"strings.ToUpperS": "ToUpperSpecial", "filepa": "filepath", "%empt": "%empty_cache", "Displ": "Display",
		"(2*weights + 1).MatM": "MatMul", "y := -weights[1:]\nz := y[y > 0]\nz.MatM": "MatMul", "weights[0] += weights[1].MatM": "MatMul",
	} {
		matches, _, _ := n.Complete(code, len(code))
		if !slices.ContainsFunc(matches, func(m assist.Match) bool { return m.Text == want }) {
			t.Errorf("%q: got %v, want %s among them", code, matches, want)
		}
	}
}

func (n *notebook) completions(code string) (texts []string) {
	matches, start, _ := n.Complete(code, len(code))
	for _, m := range matches {
		texts = append(texts, code[strings.LastIndexAny(code, " \n")+1:start]+m.Text)
	}
	return texts
}

func TestAMagicCompletesItsOwnWords(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GOX_SOME_NAME", "value")
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect(`type Net struct{ layers []int }
func (Net) launch() {}
func tidy() {}
tiny, net := 1, Net{}
go func() { select {} }()`, "")
	if os.Mkdir("data", 0o700) != nil || os.WriteFile("demo.gox", nil, 0o600) != nil {
		t.Fatal("cannot make the files")
	}
	for code, want := range map[string]string{
		"%mem ti":                "timeline tiny",
		"tick := 1\n%mem tic":    "tick",
		"%mem --":                "--json",
		"%mem net.la":            "net.layers",
		"%mem map ":              "",
		"%mem auto ":             "off on",
		"%mem auto on ":          "",
		"%mem pool b":            "bestfit",
		"%mem pool cpu:":         "cpu:0",
		"%mem pool cpu:0 ":       "bestfit naive round unpooled",
		"%mem limit cpu:0 ":      "off",
		"%mem snapshot d":        "data/ demo.gox",
		"%device cp":             "cpu:0",
		"%device cpu:0 ":         "",
		"%del net ti":            "tidy tiny",
		"%del net,tin":           "net,tiny",
		"%del Net.la":            "Net.launch",
		"%del le":                "",
		"%who ti":                "",
		"%nosuch ti":             "",
		"%cd d":                  "data/",
		"%save ":                 "-f data/ demo.gox",
		"%save -f a.gox ":        "",
		"%%writefile -a de":      "demo.gox",
		"!cat de":                "demo.gox",
		"%env GOX_SOME":          "GOX_SOME_NAME",
		"%goroutines ":           "stop",
		"%goroutines stop ":      "1 all",
		"%goroutines stop 1 ":    "",
		"%timeit -":              "-n -r",
		"%timeit -n ":            "",
		"%timeit -n 3 net.laun":  "net.launch",
		"%timeit -r 2 1 + tin":   "tiny",
		"%%timeit -n 3 ":         "-r",
		"%%timeit -n 3\nnet.lay": "net.layers",
		"%help empt":             "%empty_cache",
	} {
		got := n.completions(code)
		if strings.Contains(want, "cpu:0") { // other tests make devices
			got = got[:min(1, len(got))]
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", code, got, want)
		}
	}
}

func TestEveryWordOfAUsageIsOffered(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	for _, m := range magic.All() {
		offered := n.completions(m.Name + " ")
		for _, word := range regexp.MustCompile(`-*\b[a-z]+`).FindAllString(m.Arguments, -1) {
			if !slices.Contains(offered, word) && (len(offered) == 0 || !slices.Contains(n.completions(m.Name+" "+offered[0]+" "), word)) {
				t.Errorf("%s does not offer %s", m.Usage(), word)
			}
		}
	}
}

func TestSilentCellsLeaveNoTrace(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	if failure := n.Execute(Cell{Code: "x := 6; x", Silent: true}, printer{}); failure != nil {
		t.Fatal(failure)
	}
	if data, failure := n.Evaluate("x * 7"); failure != nil || text(data) != "42" {
		t.Errorf("got %v, %v, want 42", data, failure)
	}
	n.expect("x", "=> 6")
	if history := n.History(); !slices.Equal(history, []HistoryEntry{{1, "x"}}) {
		t.Errorf("the history is %v", history)
	}
}
