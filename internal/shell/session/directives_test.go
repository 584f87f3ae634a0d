package session

import (
	"os/exec"
	"strings"
	"testing"
)

const assets = `
-- go.mod --
module x.test/app
go 1.26
-- a.txt --
A
-- b c.txt --
B
-- site/index.html --
index
-- site/z/deep.css --
deep
-- site/z.css --
z
-- site/z-y/x --
x
-- site/.hidden --
hidden
-- site/_draft/d.txt --
draft
-- site/inner/go.mod --
module x.test/inner
-- empty/.keep --
-- tool/a.txt --
the tool's
-- tool/main.go --
package main

import (
	"embed"
	"fmt"
	"io/fs"
	"testing/fstest"
)

var early = len(text)

//go:embed a.txt
var text string

type blob []byte

var (
	//go:embed "a.txt"

	// A comment may come between.
	raw blob

	//go:embed site
	//go:embed *.txt a.txt
	some embed.FS

	//go:embed all:site
	all embed.FS
)

func init() { fmt.Printf("%d %q %T %q\n", early, text, raw, raw) }

func main() {
	for _, files := range []embed.FS{some, all} {
		fmt.Println(fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
			content, _ := files.ReadFile(name)
			fmt.Printf("%s %q\n", name, content)
			return err
		}), fstest.TestFS(files, "site/z/deep.css"))
	}
}
`

func TestEmbedAgreesWithTheCompiler(t *testing.T) {
	// The program finds its files beside it, wherever it is run from.
	enter(t, strings.ReplaceAll(assets, "-- site/", "-- tool/site/"))
	want, err := exec.Command("go", "run", "./tool").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, want)
	}
	n := newNotebook(t, Options{NoMemoryLine: true})
	for range 2 {
		if got := n.run("%run tool/main.go"); got != string(want) {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestEmbedInCells(t *testing.T) {
	enter(t, assets)
	t.Cleanup(setArgs([]string{"gox"})) // or %% would reset the test's own flags
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect("//go:embed a.txt\nvar s string\nfunc get() string { return s }\nget()", "=> A\n\n")
	n.expect("//go:embed `b c.txt`\nvar s string\nfmt.Print(s, get())", "B\nB")
	n.expect("fmt.Println(1)\ntype T []byte\n//go:embed a.txt\nvar s T\nfunc size() int { return len(s) }\nfmt.Println(s, size())", "1\n[65 10] 2\nwarning: get no longer compiles...")
	n.expect("x := 1\n//go:embed a.txt\nvar late string\nfunc() { fmt.Print(late) }()", "A")
	n.expect("%cd site\n//go:embed *.html\nvar page embed.FS\ntext, _ := page.ReadFile(`index.html`)\nfmt.Print(string(text))", "...site\nindex")
	n.expect("%cd ..", "...")
	n.expect("//go:embed a.txt\nvar gonb string\n%%\nfmt.Print(gonb)", "A")
	n.expect("%%time\n//go:embed a.txt\nvar timed string\nfmt.Print(timed)", "A\n......")
	n.expect("x = 2\n//go:embed a.txt\nvar jumped string\nif x++; x < 0 { goto end }\nfmt.Print(jumped)\nend:", "A")
	n.expect("//go:embed a.txt\nvar _ string\nfmt.Print(`\n//go:embed none\n`[1:])", "//go:embed none")

	for code, why := range map[string]string{
		"//go:embed none\nvar v string":                 "2:12: pattern none: no matching files found",
		"//go:embed ../a.txt\nvar v string":             "2:12: pattern ../a.txt: invalid pattern syntax",
		"//go:embed empty\nvar v embed.FS":              "...contains no embeddable files",
		"//go:embed site/inner\nvar v embed.FS":         "...in different module",
		"//go:embed *.txt\nvar v string":                "3:5: invalid go:embed: multiple files for type string",
		"//go:embed a.txt\nvar v int":                   "3:5: go:embed cannot apply to var of type int",
		"//go:embed a.txt\nvar v, w string":             "...multiple vars",
		"//go:embed a.txt\nvar v = ``":                  "...var with initializer",
		"//go:embed a.txt\nv := ``":                     "2:12: misplaced go:embed directive",
		"//go:embed a.txt\nfunc f() {}\nvar v string":   "2:12: misplaced go:embed directive",
		"//go:embed a.txt":                              "2:12: misplaced go:embed directive",
		"//go:embed\nvar v string":                      "2:1: usage: //go:embed pattern...",
		"var v string //go:embed a.txt":                 "...misplaced compiler directive",
		"func f() {\n//go:embed a.txt\nvar v string\n}": "...var inside func",
		"//go:linkname v runtime.ncpu\nvar v int32":     "...go:linkname cannot make v stand for runtime.ncpu...",
	} {
		n.expect("fmt.Println(`ran`)\n"+code, "CompileError: cell ...:"+why+"\n......")
	}
	n.expect("%%timeit\n//go:embed a.txt\nvar v string", "CompileError: ...declare it in an earlier cell\n......")
}

func TestDirectivesAboveThePackageClause(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	const program = "package main\nfunc main() { var p []*int; for i := 0; i < 2; i++ { p = append(p, &i) }; fmt.Println(*p[0]) }"
	n.expect("//go:build go1.21\n\n"+program, "2")
	n.expect(program, "0")
	n.expect("//go:debug panicnil=1\n"+program, "CompileError: ...start gox with GODEBUG=panicnil=1\n......")
}

func TestOptionLinesAreComments(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect("#| label: one\n#| fig-cap: \"It's a ` (\"\n1 + 1", "=> 2")
	n.expect("#| echo: false", "")
	n.expect("\n#| a: b\n//| c: d\n# | e: f\n%%time\nfmt.Println(3)", "3\n......")
	n.expect("#| a: b\n%reset\nfunc f() int { return 4 }\nf()", "......\n=> 4")
	n.expect("#| a: b\npackage main\nfunc main() { fmt.Println(5) }", "5")
	n.expect("#| a: b\nmissing", "CompileError: cell ...:2:1: undefined: missing\n......")
	n.expect("1\n#| a: b", "CompileError: cell ...:2:1: ...\n......")
}
