//go:build !nosource

package gox

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// filesOfCommand lists what the go command would compile gox from, in a module.
func filesOfCommand(t *testing.T, dir, target string) []string {
	const format = `{{if and .Module .Module.Main}}{{.ImportPath}}: ` +
		`{{.GoFiles}} {{.IgnoredGoFiles}} {{.CgoFiles}} {{.SFiles}} {{.CFiles}} {{.EmbedFiles}}{{end}}`
	system, arch, _ := strings.Cut(target, "/")
	list := exec.Command("go", "list", "-deps", "-f", format, "./cmd/gox")
	list.Dir, list.Env = dir, append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "GOWORK=off")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatalf("in %s: %v", dir, err)
	}
	var files []string
	for line := range strings.Lines(string(out)) {
		path, names, _ := strings.Cut(line, ":")
		for _, name := range strings.FieldsFunc(names, func(r rune) bool { return strings.ContainsRune("[] \n", r) }) {
			if !strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/") {
				files = append(files, path+"/"+name)
			}
		}
	}
	return files
}

func TestTheSourceIsWhole(t *testing.T) {
	t.Setenv("GOX_CACHE", t.TempDir())
	dir, err := ownsource.Dir()
	if err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{"linux/amd64", "darwin/arm64"} {
		unpacked := filesOfCommand(t, dir, target)
		for _, file := range filesOfCommand(t, ".", target) {
			if !slices.Contains(unpacked, file) {
				t.Errorf("no go:embed pattern in source.go matches %s", file)
			}
		}
	}
}
