package session

import (
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/assist"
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

func TestHighlight(t *testing.T) {
	code := "%time 1\nfor range len(\"é\") + 2 { x.len() } // c"
	var got []string
	for _, span := range Highlight(code) {
		kind := map[SpanKind]string{Keyword: "k", Builtin: "b", String: "s", Number: "n", Comment: "c", Magic: "m"}[span.Kind]
		got = append(got, kind+":"+code[span.Start:span.End])
	}
	if want := []string{"m:%time 1", "k:for", "k:range", "b:len", `s:"é"`, "n:2", "c:// c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCompletionSeesTheSession(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.run("type Point struct{ height int }\npoint, weights := Point{}, tensor.Ones(2)")
	n.run("func (p Point) Heading() {}")
	for code, want := range map[string]string{
		"poi": "point", "point.he": "height", "point.He": "Heading", "weights.Add(1).MatM": "MatMul",
		"strings.ToUpperS": "ToUpperSpecial", "filepa": "filepath", "%empt": "%empty_cache", "Displ": "Display",
	} {
		matches, _, _ := n.Complete(code, len(code))
		if !slices.ContainsFunc(matches, func(m assist.Match) bool { return m.Text == want }) {
			t.Errorf("%q: got %v, want %s among them", code, matches, want)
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
