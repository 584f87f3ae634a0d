package outline

import (
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Each goroutine panics with what it was given, so the program ends unless all are guarded.
const wild = "\ufeff" + `package main

import ("log"; "os"; "runtime"; "sync"; "time")

type flag bool
type worker struct{ name string }

func (w worker) run(n int8, more ...string) { panic(w.name + string('0'+byte(n)) + join(more)) }
func join(words []string) (all string)      { for _, w := range words { all += w }; return all }
func generic[T any](v T, _ *int)            { panic(v) }
func line() int                             { _, _, n, _ := runtime.Caller(1); return n }

var heard = make(chan any)
var leave = os.Exit

func main() {
	_gox_hooks.report = func(v any) { heard <- v }
	_gox_hooks.exit = func(status int) { panic(string('0' + byte(status))) }
	hear := func() { print((<-heard).(string), " ") }
	w, words := worker{"a"}, []string{"x", "y"}
	go w.run(
		1, // a constant has no type of its own
		words...,
	)
	w.name, words = "b", nil
	hear()
	go generic(w.name, nil); hear()
	go func() { go w.run(2) }(); hear()
	go panic(w.name + "!"); hear()
	new(sync.WaitGroup).Go(func() { leave(3) }); hear()
	time.AfterFunc(0, func() { log.New(os.Stdout, "", 0).Fatalf("%d", 4) }); hear()
	take := func(flag) {}
	go take(len(words) == 0) // in a variable it would be a bool
	print(line())
}
`

func TestGuardsKeepMeaningAndLines(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "wild.go")
	write := func(name string, content []byte) {
		if err := os.WriteFile(name, content, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	write(name, []byte(wild))
	archives := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		file, _ := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
		return os.Open(strings.TrimSpace(string(file)))
	})
	table, guarded := Write(Package{Path: "main", Files: []string{name}, Importer: archives})
	write(name, guarded[name])
	write(filepath.Join(dir, "table.go"), table)
	output, err := exec.Command("go", "run", name, filepath.Join(dir, "table.go")).CombinedOutput()
	if want := "a1xy b b2 b! 3 4\n1 34"; err != nil || strings.TrimSpace(string(output)) != want {
		t.Errorf("got %v and %q, want %q, from:\n%s", err, output, want, guarded[name])
	}
}
