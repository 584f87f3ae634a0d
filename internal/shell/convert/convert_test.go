package convert

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/shell/magic"
)

func TestTheProgramReadsWell(t *testing.T) {
	p, err := toGo(newEngine(t), read(t, "testdata/readable.gox"))
	if err != nil {
		t.Fatal(err)
	}
	if want := read(t, "testdata/readable.txt"); string(p.Source) != want {
		t.Errorf("got\n%s\nwant\n%s", p.Source, want)
	}
}

func TestAProgramStaysAsItIs(t *testing.T) {
	const text = `// Greet greets.
package main

import "fmt"

var (
	// who is greeted.
	who    = name()
	unused int // so far
)

func name() string { return "world" }

func init() { fmt.Println("init") }

// main does it.
func main() {
	defer fmt.Println("hello,", who) // at last
}
`
	if p, err := toGo(newEngine(t), text); err != nil {
		t.Fatal(err)
	} else if string(p.Source) != text {
		t.Errorf("got\n%s", p.Source)
	}
}

// In refused.txt, a comment on the line at fault has a part of the message.
func TestWhatWouldDifferIsRefusedAtItsLine(t *testing.T) {
	e := newEngine(t)
	for _, s := range sections(t, "testdata/refused.txt") {
		before, after, _ := strings.Cut(s.text, " // refused: ")
		want, rest, _ := strings.Cut(after, "\n")
		line := fmt.Sprintf("a.gox:%d:", strings.Count(before, "\n")+1)
		if _, err := toGo(e, before+"\n"+rest); err == nil || !strings.HasPrefix(err.Error(), line) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %s … %s", s.name, err, line, want)
		}
	}
}

// On a GPU, the error of a bad label comes at a wait, as at the end of a cell.
func TestTrainingOnAGPUEndsWithAWait(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFiles(t, ".", map[string]string{
		"go.mod":     "module example.com/app\ngo 1.26\n",
		"app.go":     "package app\nimport \"example.com/app/net\"\nfunc Train() { net.Step() }\n",
		"net/net.go": "package net\nimport \"github.com/gox-notebook/gox/tensor\"\nfunc Step() { tensor.Grad(nil, nil) }\n",
		"plain/a.go": "package plain\nfunc F() {}\n",
	})
	const grad, wait = "tensor.Grad(nil, nil)", "\ttensor.WaitAll()\n"
	e := newEngine(t)
	for _, test := range []struct{ text, end string }{
		{"%device gpu\nfor range 2 { " + grad + " }", "\t}\n" + wait + "}\n"},
		{"%device gpu\nfor range 2 { " + grad + "; return }", "\t}()\n" + wait + "}\n"},
		{"func main() { storage.SetDefault(storage.Devices()[1]); " + grad + " }", "\trun()\n" + wait + "}\n"},
		{"%device gpu\nstep := func() { " + grad + " }\n// %%\nstep()", "\tstep()\n" + wait + "}\n"},
		{"%device gpu\n// %% {\"tags\":[\"raises-exception\"]}\nfor range 2 { " + grad + " }", "\t" + wait + "\t})\n\tstorage.Collect()\n}\n"},
		{"import \"example.com/app\"\napp.Train()", "\tapp.Train()\n" + wait + "}\n"},
		{"import \"example.com/app/plain\"\n%device gpu\nplain.F()", ""},
		{"for range 2 { " + grad + " }", ""},
	} {
		p, err := toGo(e, test.text)
		if err != nil {
			t.Fatal(err)
		}
		if text := string(p.Source); !strings.Contains(text, test.end) || test.end == "" && strings.Contains(text, wait) {
			t.Errorf("want a main that ends with %q, got\n%s", test.end, text)
		}
	}
}

func TestBuildTakesModulesFromVendor(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	t.Chdir(t.TempDir())
	t.Setenv("GOPROXY", "off")
	writeFiles(t, ".", map[string]string{
		"go.mod": "module example.com/app\ngo 1.26\nrequire (\nexample.com/far v1.0.0\nexample.com/far/near v1.1.0\nexample.com/unused v1.0.0\n)\n" +
			"replace example.com/far/near => ./near\n",
		"vendor/modules.txt": "# example.com/far v1.0.0\n## explicit; go 1.22\nexample.com/far\n" +
			"# example.com/far/near v1.1.0 => ./near\n## explicit\nexample.com/far/near\n" +
			"# example.com/unused v1.0.0\n## explicit\n# example.com/far/near => ./near\n",
		"vendor/example.com/far/a.go":      "package far\nimport \"example.com/far/near\"\nfunc Greet() { for range 1 { println(near.Name) } }\n",
		"vendor/example.com/far/near/a.go": "package near\nconst Name = \"patched\"\n",
		"near/go.mod":                      "module example.com/far/near\n",
		"near/a.go":                        "package near\nconst Name = \"original\"\n",
	})
	p, err := toGo(newEngine(t), "import \"example.com/far\"\nfar.Greet()")
	if err != nil {
		t.Fatal(err)
	}
	if got := runIn(t, nil, exec.Command(build(t, p))); got != (outcome{stderr: "patched\n"}) {
		t.Errorf("got %+v", got)
	}
}

func TestEveryMagicHasATranslation(t *testing.T) {
	for _, m := range magic.All() {
		if translations[m.Name] == nil {
			t.Errorf("magics.go does not say what a program does for %s", m.Name)
		}
	}
}

func TestBuildUsesTheFoldersModulesAndFiles(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	root := t.TempDir()
	files := map[string]string{
		"go.work":               "go 1.26\nuse ./app\nreplace example.com/far => ./far\n",
		"far/go.mod":            "module example.com/far\n",
		"far/far.go":            "package far\nconst Name = \"far\"\n",
		"app/go.mod":            "module example.com/app\ngo 1.26\nrequire example.com/far v1.0.0\n",
		"app/internal/own/a.go": "package own\nimport \"example.com/far\"\nconst Name = far.Name + \" and own\"\n",
		"app/registers/a.go":    "package registers\nimport \"os\"\nfunc init() { os.Setenv(\"REGISTERED\", \"yes\") }\n",
		"app/some text/a.txt":   "embedded",
		"app/part.gox":          "func part() []string { return os.Args }\nfmt.Println(part())",
	}
	writeFiles(t, root, files)
	t.Chdir(filepath.Join(root, "app"))
	p, err := toGo(newEngine(t), `import ("example.com/app/internal/own"; "example.com/app/registers")
fmt.Println(own.Name, os.Getenv("REGISTERED"), tensor.Ones(2).Size())
// %%
//go:embed "some text/a.txt"
var text string
fmt.Println(text)
text = "changed"
// %%
//go:embed "some text/a.txt"
var text string
%run part.gox 1 2
fmt.Println(text, len(part()))`)
	if err != nil {
		t.Fatal(err)
	}
	const want = "far and own yes 2\nembedded\n[part.gox 1 2]\nembedded 1\n"
	if got := runIn(t, nil, exec.Command(build(t, p))); got != (outcome{stdout: want}) {
		t.Errorf("got %+v, want %q from\n%s", got, want, p.Source)
	}
	for _, name := range []string{"go.work.sum", "app/go.sum"} {
		if _, err := os.Stat(filepath.Join(root, name)); err == nil {
			t.Errorf("the build wrote %s", name)
		}
	}
}
