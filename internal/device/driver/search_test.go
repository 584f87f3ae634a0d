package driver

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
)

func TestWhereLibrariesAreSought(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("GPUs are for Linux")
	}
	root, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(root)
	put := func(name string) string {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o777) != nil || os.WriteFile(path, nil, 0o666) != nil {
			t.Fatal("cannot make ", path)
		}
		return path
	}
	const wheel = "/python3.12/site-packages/nvidia/cu13/lib/libx.so"
	want := []string{
		"libx.so", put("v[1]/lib" + wheel), put("conda/lib/libx.so"), put("tool/lib64" + wheel),
		put("usr/local/lib/python3.12/dist-packages/nvidia/x/lib/libx.so"), put("pyenv/versions/3.12/lib" + wheel), put("home/.local/lib" + wheel),
	}
	for _, inCheckout := range []string{"lib" + wheel, "bin/python3", ".venv/lib" + wheel, ".venv/bin/python3", ".local/lib" + wheel, "python3"} {
		put(inCheckout)
	}
	put("pyenv/shims/python")
	if err := os.Symlink(put("usr/bin/python3"), filepath.Dir(put("tool/bin/pip"))+"/python3"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("VIRTUAL_ENV", root+"/v[1]")
	t.Setenv("CONDA_PREFIX", root+"/conda")
	t.Setenv("PATH", "bin::.venv/bin:"+root+"/tool/bin:"+root+"/pyenv/shims")
	t.Setenv("HOME", root+"/home")
	t.Setenv("PYTHONUSERBASE", "")
	if got := candidates("libx.so"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	for name, relative := range map[string]string{"VIRTUAL_ENV": ".venv", "CONDA_PREFIX": ".", "PATH": ":bin", "HOME": ""} {
		t.Setenv(name, relative)
	}
	if got := candidates("libx.so"); len(got) != 1 {
		t.Errorf("got %q from the working folder", got[1:])
	}
}
