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
