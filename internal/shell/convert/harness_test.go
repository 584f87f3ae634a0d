package convert

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	_ "github.com/gox-notebook/gox"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/repl"
)

// TestMain makes the test a gox that runs a script, which is what programs are compared with.
func TestMain(m *testing.M) {
	if path := os.Getenv("GOX_TEST_SCRIPT"); path != "" {
		os.Exit(repl.RunFile(path, repl.Options{NoMemoryLine: true}))
	}
	os.Exit(m.Run())
}

func newEngine(t *testing.T) engine.Engine {
	s, err := session.New(session.Options{Script: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s.Engine()
}

func toGo(e engine.Engine, text string) (*Program, error) {
	nb, err := script.Parse("a.gox", []byte(text))
	if err != nil {
		return nil, err
	}
	return ToGo(e, "a.gox", nb)
}

// An outcome is what a run printed, and whether it failed.
type outcome struct {
	stdout, stderr string
	failed         bool
}

// runIn runs a command in a folder of its own, with a.gox and the files that it is given.
func runIn(t *testing.T, files map[string]string, command *exec.Cmd) outcome {
	command.Dir, _ = filepath.EvalSymlinks(t.TempDir())
	writeFiles(t, command.Dir, files)
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	return outcome{strings.ReplaceAll(stdout.String(), command.Dir, "DIR"), stderr.String(), err != nil}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
}

func runScript(t *testing.T, text string) outcome {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command(self)
	command.Env = append(os.Environ(), "GOX_TEST_SCRIPT=a.gox")
	return runIn(t, map[string]string{"a.gox": text}, command)
}

func build(t *testing.T, p *Program) string {
	var log strings.Builder
	output := filepath.Join(t.TempDir(), "program.exe")
	b, err := NewBuilder(&log)
	if err == nil {
		err = b.Build(t.Context(), p, output)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	return output
}

// startsByItself matches a program that does something before main, and so needs an executable of its own.
var startsByItself = regexp.MustCompile(`func init\(\)|\nvar .*flag\.`)

// buildAll links many programs as packages of one, and returns what runs each.
func buildAll(t *testing.T, programs []*Program) func(t *testing.T, i int) outcome {
	all, own := &Program{Embedded: map[string]string{}, UsesGox: true}, map[int]string{}
	var imports, cases strings.Builder
	for i, p := range programs {
		if p == nil {
			continue
		} else if startsByItself.Match(p.Source) {
			own[i] = build(t, p)
			continue
		}
		name := fmt.Sprint("program", i)
		source := bytes.Replace(p.Source, []byte("package main\n"), []byte("package "+name+"\n"), 1)
		all.Embedded[name+"/main.go"] = string(source) + "\nfunc RunMain() { main() }\n"
		fmt.Fprintf(&imports, "import \"gox-program/main/%s\"\n", name)
		fmt.Fprintf(&cases, "case %q: %[1]s.RunMain()\n", name)
	}
	all.Source = fmt.Appendf(nil, "package main\nimport \"os\"\n%sfunc main() {\nswitch os.Getenv(\"PROGRAM\") {\n%s}\n}\n", &imports, &cases)
	shared := build(t, all)
	return func(t *testing.T, i int) outcome {
		command, name := exec.Command(cmp.Or(own[i], shared)), fmt.Sprint("program", i)
		command.Args, command.Env = []string{"a.gox"}, append(os.Environ(), "PROGRAM="+name)
		got := runIn(t, nil, command)
		got.stdout = strings.NewReplacer("gox-program/main/"+name, "main", name, "main").Replace(got.stdout)
		return got
	}
}
