package kernel

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func installedArgv(t *testing.T, dir string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, "kernel.json"))
	if err != nil {
		t.Fatal(err)
	}
	var spec kernelSpec
	if err := json.Unmarshal(text, &spec); err != nil {
		t.Fatal(err)
	}
	return spec.Argv
}

func TestInstallUnderARelativePrefixAndAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	want, _ := filepath.Abs("my env/share/jupyter/kernels/gox")
	for _, program := range []string{"/old/gox", "/opt/my tools/gox"} {
		dir, err := install("my env", program, Options{})
		if dir != want || err != nil {
			t.Fatalf("got %q, %v; want %q", dir, err, want)
		}
		if got := installedArgv(t, dir); !slices.Equal(got, []string{program, "kernel", "-f", "{connection_file}"}) {
			t.Errorf("argv is %q", got)
		}
	}
}

func TestInstallKeepsTheUsersSettings(t *testing.T) {
	prefix := t.TempDir()
	dir := filepath.Join(prefix, "share", "jupyter", "kernels", "gox")
	path := filepath.Join(dir, "kernel.json")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	over := func(old string) (now string, err error) {
		if err := os.WriteFile(path, []byte(old), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err = install(prefix, "/new/gox", Options{})
		text, _ := os.ReadFile(path)
		return strings.Join(strings.Fields(string(text)), ""), err
	}
	const settings = `"env":{"GOX_CPU_MEM_LIMIT":"16GiB"},"metadata":{"a":1}`
	if now, err := over(`{"argv":["/old/gox"],` + settings + `}`); err != nil || !strings.Contains(now, settings) || installedArgv(t, dir)[0] != "/new/gox" {
		t.Errorf("got %s, %v", now, err)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("a private file is now %v, %v", info, err)
	}
	if now, err := over("{" + settings); err == nil || !strings.Contains(err.Error(), path) || now != "{"+settings {
		t.Errorf("over a broken file, got %s, %v", now, err)
	}
}

func TestInstallKeepsACopyOfAGoRunBinary(t *testing.T) {
	build := filepath.Join(t.TempDir(), "go-build123", "exe")
	if err := os.MkdirAll(build, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(build, "gox"), []byte("binary"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JUPYTER_DATA_DIR", t.TempDir())
	dir, err := install("", filepath.Join(build, "gox"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	os.RemoveAll(build)
	if image, err := os.ReadFile(installedArgv(t, dir)[0]); string(image) != "binary" {
		t.Errorf("the registered program holds %q, %v", image, err)
	}
}

func TestInstallNamesThePathItCannotWrite(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := Install(file, Options{}); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("got %v, want an error that names %s", err, file)
	}
}

func TestUserDataDir(t *testing.T) {
	for _, c := range []struct{ goos, env, want string }{
		{"linux", "HOME=/h", "/h/.local/share/jupyter"},
		{"linux", "HOME=/h XDG_DATA_HOME=", "/h/.local/share/jupyter"},
		{"linux", "HOME=/h XDG_DATA_HOME=/x", "/x/jupyter"},
		{"linux", "XDG_DATA_HOME=/x JUPYTER_DATA_DIR=/j", "/j"},
		{"linux", "", ""},
		{"darwin", "HOME=/h XDG_DATA_HOME=/x", "/h/Library/Jupyter"},
		{"darwin", "HOME=/h JUPYTER_PLATFORM_DIRS=Off", "/h/Library/Jupyter"},
		{"darwin", "HOME=/h JUPYTER_PLATFORM_DIRS=1", "/h/Library/Application Support/Jupyter"},
		{"windows", "APPDATA=/a LOCALAPPDATA=/l", "/a/jupyter"},
		{"windows", "APPDATA=/a LOCALAPPDATA=/l JUPYTER_PLATFORM_DIRS=1", "/l/Jupyter"},
		{"windows", "JUPYTER_CONFIG_DIR=/c USERPROFILE=/u", "/c/data"},
		{"windows", "USERPROFILE=/u", "/u/.jupyter/data"},
	} {
		got, err := userDataDir(c.goos, func(name string) (string, bool) {
			for setting := range strings.FieldsSeq(c.env) {
				if value, ok := strings.CutPrefix(setting, name+"="); ok {
					return value, true
				}
			}
			return "", false
		})
		if filepath.ToSlash(got) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s with %s: got %q, %v; want %q", c.goos, c.env, got, err, c.want)
		}
	}
}
