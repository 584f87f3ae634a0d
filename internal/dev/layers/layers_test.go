package layers

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/gox-notebook/gox/internal/base/testenv"
)

const module = "github.com/gox-notebook/gox/"

// rows has the wings from the bottom up, with the public packages between them.
var rows = []string{
	"internal/base",
	"internal/device",
	"storage",
	"internal/compute",
	"internal/formats",
	"internal/graph",
	"tensor",
	"internal/show",
	"display",
	"internal/lang",
	"internal/shell",
	"kernel repl",
	"cmd bench e2e internal/dev",
}

// apart has folders that must not import each other.
var apart = [][2]string{{"internal/compute/cpu", "internal/compute/cuda"}, {"kernel", "repl"}}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", module+folder+"/") }

func rowOf(path string) int {
	if path+"/" == module { // it has the source, for the command
		return len(rows) - 1
	}
	return slices.IndexFunc(rows, func(row string) bool {
		return slices.ContainsFunc(strings.Fields(row), func(folder string) bool { return within(path, folder) })
	})
}

func TestImportsPointDown(t *testing.T) {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports, Dir: testenv.Root}, "./...")
	if err != nil || len(all) < len(rows) {
		t.Fatalf("got %d packages and the error %v", len(all), err)
	}
	for _, p := range all {
		if rowOf(p.PkgPath) < 0 {
			t.Errorf("%s is in no wing", p.PkgPath)
		}
		for path := range p.Imports {
			if rowOf(path) > rowOf(p.PkgPath) {
				t.Errorf("%s imports %s, which is above it", p.PkgPath, path)
			}
			for _, pair := range apart {
				if within(p.PkgPath, pair[0]) && within(path, pair[1]) || within(p.PkgPath, pair[1]) && within(path, pair[0]) {
					t.Errorf("%s imports %s, but the two must stay apart", p.PkgPath, path)
				}
			}
		}
	}
}

func TestTensorsLinkNoHTTPClient(t *testing.T) {
	config := &packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps, Dir: testenv.Root}
	roots, err := packages.Load(config, "./tensor", "./storage")
	if err != nil || len(roots) != 2 {
		t.Fatalf("got %d packages and the error %v", len(roots), err)
	}
	for p := range packages.Postorder(roots) {
		if p.Imports["net/http"] != nil {
			t.Errorf("%s imports net/http", p.PkgPath)
		}
	}
}

func TestAProgramThatRunsALanguageModelNeedsNoC(t *testing.T) {
	program := filepath.Join(t.TempDir(), "main.go")
	source := `package main; import "` + module + `tensor/nlp"; func main() { _, err := nlp.LoadLM("./none.gguf"); println(err.Error()) }`
	if err := os.WriteFile(program, []byte(source), 0o666); err != nil {
		t.Fatal(err)
	}
	run := exec.Command("go", "run", program)
	run.Dir, run.Env = testenv.Root, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := run.CombinedOutput(); err != nil || !strings.Contains(string(out), "load language model ./none.gguf") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

// Whatever links purego needs the C library, and so is no longer static.
func TestOnlyClusterLinksMPI(t *testing.T) {
	for _, c := range []struct {
		tags    string
		pattern []string
		links   bool
	}{
		{"", []string{"./tensor", "./storage", "./display", "./tensor/nn", "./tensor/optim", "./tensor/dataset"}, false},
		{"nompi", []string{"./cmd/gox"}, false},
		{"", []string{"./tensor/cluster"}, true},
	} {
		roots, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps, Dir: testenv.Root,
			Env: append(os.Environ(), "GOOS=linux", "GOARCH=amd64"), BuildFlags: []string{"-tags=" + c.tags}}, c.pattern...)
		links := slices.ContainsFunc(slices.Collect(packages.Postorder(roots)), func(p *packages.Package) bool { return p.Name == "purego" })
		if err != nil || links != c.links {
			t.Errorf("%v with the tags %q links purego: %v, with the error %v", c.pattern, c.tags, links, err)
		}
	}
}

func TestInternalHasOnlyWings(t *testing.T) {
	entries, err := os.ReadDir(filepath.Join(testenv.Root, "internal"))
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if rowOf(module+"internal/"+entry.Name()) < 0 {
			t.Errorf("internal/%s is no wing", entry.Name())
		}
	}
}
