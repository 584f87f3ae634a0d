package modules

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// published gives the rest of each module's go.mod.
var published = map[string]string{
	"x.test/lib v1.0.0":    "go 1.21",
	"x.test/lib v1.1.0":    "go 1.22",
	"x.test/lib v1.2.0":    "",
	"x.test/Fork v1.5.0":   "go 1.23",
	"x.test/raises v1.0.0": "go 1.21\nrequire x.test/lib v1.1.0",
	"x.test/old v1.0.0":    "go 1.15\nrequire x.test/lib v1.2.0",
}

const requiresLib = "go 1.24\nrequire x.test/lib v1.0.0\n"

// In each scenario app imports x.test/lib, whose one file is named for its origin.
var scenarios = []struct {
	name     string
	app      string // the rest of its go.mod
	other    string // that of the workspace's second module
	work     string // the rest of go.work
	env      string
	vendor   bool
	then     string // app's go.mod once all is downloaded
	want     string // the file, or "" if go build fails
	needsGo  bool
	complain string // if there is no go command
}{
	{name: "required", app: requiresLib, want: "v1.0.0"},
	{name: "no go line", app: "go 1.24\nrequire x.test/lib v1.2.0", want: "v1.2.0"},
	{name: "general replace first", app: requiresLib + "replace x.test/lib => ../a\nreplace x.test/lib v1.0.0 => ../b", want: "b"},
	{name: "general replace last", app: requiresLib + "replace x.test/lib v1.0.0 => ../b\nreplace x.test/lib => ../a", want: "b"},
	{name: "another version replaced", app: requiresLib + "replace x.test/lib v1.1.0 => ../b", want: "v1.0.0"},
	{name: "replaced by a module", app: requiresLib + "replace x.test/lib => x.test/Fork v1.5.0", want: "v1.5.0"},
	{name: "replaced twice", app: requiresLib, then: requiresLib + "replace x.test/lib => ../a\nreplace x.test/lib => ../b", complain: "replaced twice"},
	{name: "replaced by nothing", app: requiresLib, then: requiresLib + "replace x.test/lib => ../none", complain: "none"},
	{name: "not downloaded", app: requiresLib, then: "go 1.24\nrequire x.test/lib v1.1.0", complain: "go mod download"},
	{name: "-modfile", app: requiresLib, env: "GOFLAGS=-modcacherw -modfile=alt.mod", want: "a"},
	{name: "-mod=mod", app: requiresLib, env: "GOFLAGS=-modcacherw -mod=mod", want: "v1.0.0"},
	{name: "before pruning", app: "go 1.15\nrequire x.test/old v1.0.0", then: "go 1.15\nrequire x.test/old v1.0.0", want: "v1.2.0", needsGo: true, complain: "%get"},

	{name: "vendored", app: requiresLib, vendor: true, want: "v1.0.0"},
	{name: "vendored replacement", app: requiresLib + "replace x.test/lib => ../b", vendor: true, want: "b"},
	{name: "vendored fork", app: requiresLib + "replace x.test/lib => x.test/Fork v1.5.0", vendor: true, want: "v1.5.0"},
	{name: "stale vendor", app: requiresLib, vendor: true, then: requiresLib + "replace x.test/lib => ../a", complain: "go mod vendor"},
	{name: "vendor unused", app: requiresLib, vendor: true, then: requiresLib + "replace x.test/lib => ../a", env: "GOFLAGS=-modcacherw -mod=readonly", want: "a"},
	{name: "a module's vendor in a workspace", app: requiresLib, vendor: true, other: "go 1.24\nrequire x.test/lib v1.1.0", want: "v1.1.0"},

	{name: "the higher of two", app: requiresLib, other: "go 1.24\nrequire x.test/lib v1.1.0", want: "v1.1.0"},
	{name: "raised from afar", app: requiresLib, other: "go 1.24\nrequire x.test/raises v1.0.0", want: "v1.1.0"},
	{name: "replaced by a later module", app: requiresLib, other: "go 1.24\nreplace x.test/lib => ../a", want: "a"},
	{name: "go.work replaces first", app: requiresLib + "replace x.test/lib v1.0.0 => ../a", other: "go 1.24", work: "replace x.test/lib => ./b", want: "b"},
	{name: "in the workspace", app: requiresLib, other: "go 1.24", work: "use ./a", want: "a"},
	{name: "GOWORK off", app: requiresLib, other: "go 1.24", work: "use ./a", env: "GOWORK=off", want: "v1.0.0"},
}

var compiled = regexp.MustCompile(`-p x\.test/lib -lang=(\S+) .* (\S+)\.go\n`)

func TestFindAgreesWithGoBuild(t *testing.T) {
	proxy := publish(t)
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			root := t.TempDir()
			for name, value := range map[string]string{
				"GOPROXY": "file://" + filepath.ToSlash(proxy), "GOMODCACHE": filepath.Join(root, "cache"), "GOFLAGS": "-modcacherw",
				"GOSUMDB": "off", "GOENV": "off", "GOWORK": "", "GOPRIVATE": "", "GONOPROXY": "", "GOTOOLCHAIN": "local",
			} {
				t.Setenv(name, value)
			}
			write(t, root, map[string]string{
				"app/go.mod": "module x.test/app\n" + s.app, "app/app.go": "package app\nimport _ \"x.test/lib\"",
				"app/alt.mod": "module x.test/app\n" + requiresLib + "replace x.test/lib => ../a",
				"a/go.mod":    "module x.test/lib\ngo 1.20", "a/a.go": "package lib",
				"b/go.mod": "module x.test/lib\ngo 1.19", "b/b.go": "package lib",
			})
			t.Chdir(filepath.Join(root, "app"))
			mustGo(t, "build", "-n", "-mod=mod")
			if s.vendor {
				mustGo(t, "mod", "vendor")
			}
			if s.other != "" {
				write(t, root, map[string]string{"other/go.mod": "module x.test/other\n" + s.other, "go.work": "go 1.24\nuse ./app\nuse ./other\n" + s.work})
				mustGo(t, "mod", "download", "all")
			}
			if s.then != "" {
				write(t, root, map[string]string{"app/go.mod": "module x.test/app\n" + s.then + "\n"})
			}
			if name, value, ok := strings.Cut(s.env, "="); ok {
				t.Setenv(name, value)
			}

			if s.other != "" && s.env != "GOWORK=off" {
				s.needsGo, s.complain = true, "go.work, which only the go command can follow"
			}

			withGo, errWithGo := NewBuild(nil).Find("x.test/lib")
			output, err := exec.Command("go", "build", "-n", "x.test/lib").CombinedOutput()
			t.Setenv("PATH", "")
			without, errWithout := NewBuild(nil).Find("x.test/lib")

			if s.complain != "" && (errWithout == nil || !strings.Contains(errWithout.Error(), s.complain)) {
				t.Errorf("without go: got %v, %v; want an error with %q", without, errWithout, s.complain)
			}
			if s.want == "" {
				if err == nil || errWithGo == nil {
					t.Errorf("go build gave %v and Find %v; want both to fail", err, errWithGo)
				}
				return
			}
			match := compiled.FindSubmatch(output)
			if match == nil || filepath.Base(string(match[2])) != s.want {
				t.Fatalf("go build does not compile %s.go:\n%s", s.want, output)
			}
			if errWithGo != nil || !isFile(filepath.Join(withGo.Dir, s.want+".go")) || withGo.GoVersion != string(match[1]) {
				t.Errorf("got %v, %v; want %s.go in %s", withGo, errWithGo, s.want, match[1])
			}
			if !s.needsGo && (errWithout != nil || without.Dir != withGo.Dir || without.GoVersion != withGo.GoVersion || without.Mutable != withGo.Mutable) {
				t.Errorf("without go: got %v, %v; want %v", without, errWithout, withGo)
			}
		})
	}
}

func TestFindDownloadsAndChangesNothing(t *testing.T) {
	root := t.TempDir()
	const goMod = "module x.test/app\ngo 1.24\n"
	write(t, root, map[string]string{"go.mod": goMod, "own/own.go": "package own\nimport _ \"x.test/lib\""})
	t.Chdir(root)
	t.Setenv("GOPROXY", "file://"+filepath.ToSlash(publish(t)))
	t.Setenv("GOMODCACHE", filepath.Join(root, "cache"))
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOFLAGS", "-mod=mod -modcacherw")
	b := NewBuild(nil)
	// What it imports may be built into gox.
	if found, err := b.Find("x.test/app/own"); err != nil || filepath.Base(found.Dir) != "own" {
		t.Errorf("got %v, %v; want the module's own package", found, err)
	}
	for path, want := range map[string]string{
		"x.test/lib": "run: %get x.test/lib", "x.test/app/none": "no such package", "x.test/app/...": "malformed",
		"-n": "malformed", "all": "not among the standard", "expvar": "not among the standard",
	} {
		if found, err := b.Find(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want an error with %q", path, found, err, want)
		}
	}
	now, _ := os.ReadFile("go.mod")
	if _, err := os.Stat("cache/x.test"); string(now) != goMod || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("go.mod is now %q, and looking for a download gives %v", now, err)
	}
}

func TestGetLeavesAFolderWithoutAModuleAlone(t *testing.T) {
	folder, other := t.TempDir(), t.TempDir()
	for name, value := range map[string]string{
		"GOPROXY": "file://" + filepath.ToSlash(publish(t)), "GOMODCACHE": t.TempDir(), "GOFLAGS": "-modcacherw", "GOSUMDB": "off", "GOX_CACHE": t.TempDir(),
	} {
		t.Setenv(name, value)
	}
	t.Chdir(folder)
	if _, err := NewBuild(nil).Find("x.test/lib"); err == nil || !strings.Contains(err.Error(), "%get x.test/lib") {
		t.Errorf("before Get: got the error %v, want advice", err)
	}
	if err := Get([]string{"-tool"}); err == nil || RootOf(folder).Dir != "" {
		t.Errorf("a flag: got the error %v and the module %v, want only an error", err, RootOf(folder))
	}
	for _, version := range []string{"v1.1.0", "v1.0.0"} {
		if err := Get([]string{"x.test/lib@" + version}); err != nil {
			t.Fatal(err)
		}
		if found, err := NewBuild(nil).Find("x.test/lib"); err != nil || !isFile(filepath.Join(found.Dir, version+".go")) {
			t.Errorf("got %v, %v; want %s", found, err, version)
		}
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 || !RootOf(folder).Fetched || RootOf(other).Dir != "" {
		t.Errorf("the folder has %v and the module %v, and another has %v", left, RootOf(folder), RootOf(other))
	}
}

// publish returns a folder that serves as a module proxy.
func publish(t *testing.T) string {
	files := map[string]string{}
	for name, rest := range published {
		path, version, _ := strings.Cut(name, " ")
		goMod := fmt.Sprintf("module %s\n%s\n", strings.Replace(path, "Fork", "lib", 1), rest)
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for name, content := range map[string]string{"go.mod": goMod, version + ".go": "package lib"} {
			file, err := w.Create(path + "@" + version + "/" + name)
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprint(file, content)
		}
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		at := strings.Replace(path, "F", "!f", 1) + "/@v/"
		files[at+"list"] += version + "\n"
		files[at+version+".info"], files[at+version+".mod"], files[at+version+".zip"] = `{"Version":"`+version+`"}`, goMod, archive.String()
	}
	dir := t.TempDir()
	write(t, dir, files)
	return dir
}

func write(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
}

func mustGo(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		t.Fatalf("go %v: %v\n%s", args, err, output)
	}
}
