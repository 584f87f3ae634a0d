package kernel

import (
	"cmp"
	_ "embed" // for the logo
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/shell/session"
)

const kernelName = "gox"

//go:embed logo-svg.svg
var logo []byte

// kernelSpec is the content of kernel.json.
type kernelSpec struct {
	Argv          []string `json:"argv"`
	DisplayName   string   `json:"display_name"`
	Language      string   `json:"language"`
	InterruptMode string   `json:"interrupt_mode"`
	// The user's, which are kept.
	Env      json.RawMessage `json:"env,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Install registers the running program with Jupyter as the kernel "gox" and
// returns the folder that it wrote: prefix/share/jupyter/kernels/gox or, with
// an empty prefix, kernels/gox in the user's Jupyter data directory. With
// the engine yaegi the name is "gox-yaegi", so that both kernels can be installed.
// Jupyter starts the program with the arguments of "gox kernel", so it must take them.
func Install(prefix string, o Options) (dir string, err error) {
	program, err := os.Executable()
	if err == nil {
		dir, err = install(prefix, program, o)
	}
	if err != nil {
		return "", fmt.Errorf("cannot install the kernel: %w", err)
	}
	return dir, nil
}

func install(prefix, program string, o Options) (dir string, err error) {
	if err := session.CheckEngine(o.Engine); err != nil {
		return "", err
	}
	name, displayName, args := kernelName, "Go (gox)", []string{"kernel", "-f", "{connection_file}"}
	if o.Engine == "yaegi" {
		name, displayName, args = kernelName+"-yaegi", "Go (gox, yaegi)", slices.Insert(args, 1, "--engine", o.Engine)
	}
	data := filepath.Join(prefix, "share", "jupyter")
	if prefix == "" {
		if data, err = userDataDir(runtime.GOOS, os.LookupEnv); err != nil {
			return "", err
		}
	}
	if dir, err = filepath.Abs(filepath.Join(data, "kernels", name)); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	var old kernelSpec
	specPath := filepath.Join(dir, "kernel.json")
	if text, err := os.ReadFile(specPath); err == nil && len(text) > 0 {
		if err := json.Unmarshal(text, &old); err != nil {
			return "", fmt.Errorf("%s: %w; mend or remove it", specPath, err)
		}
	}
	var binary []atomicfile.File
	if builtByGoRun(program) {
		// The go command deletes such a binary when it likes, so keep a copy.
		image, err := os.ReadFile(program)
		if err != nil {
			return "", err
		}
		program = filepath.Join(dir, filepath.Base(program))
		binary = append(binary, atomicfile.File{Path: program, Mode: 0o755, Write: atomicfile.Bytes(image)})
	}
	spec, err := json.MarshalIndent(kernelSpec{
		Argv:        append([]string{program}, args...),
		DisplayName: displayName,
		Language:    "go",
		// A signal reaches a cell's child process as early as the kernel, so the
		// cell could see the child die, and go on, before it sees the interrupt.
		InterruptMode: "message",
		Env:           old.Env,
		Metadata:      old.Metadata,
	}, "", "  ")
	if err != nil {
		return "", err
	}
	files := []atomicfile.File{
		{Path: filepath.Join(dir, "logo-svg.svg"), Mode: 0o644, Write: atomicfile.Bytes(logo)},
		{Path: specPath, Mode: 0o644, Write: atomicfile.Bytes(append(spec, '\n'))},
	}
	_, err = atomicfile.WriteAll(append(files, binary...)...) // Jupyter may be reading, or running, the old ones
	return dir, err
}

func builtByGoRun(program string) bool {
	return slices.ContainsFunc(strings.Split(filepath.ToSlash(filepath.Dir(program)), "/"), func(folder string) bool {
		return strings.TrimRight(folder, "0123456789") == "go-build"
	})
}

// userDataDir gives the answer of "jupyter --data-dir".
func userDataDir(goos string, lookupEnv func(string) (string, bool)) (string, error) {
	// under joins elem to the folder that an environment variable names, if any.
	under := func(variable string, elem ...string) string {
		if folder, _ := lookupEnv(variable); folder != "" {
			return filepath.Join(folder, filepath.Join(elem...))
		}
		return ""
	}
	setting, isSet := lookupEnv("JUPYTER_PLATFORM_DIRS")
	platformDirs := isSet && !slices.Contains([]string{"no", "n", "false", "off", "0", "0.0"}, strings.ToLower(setting))

	dir := under("JUPYTER_DATA_DIR")
	switch {
	case goos == "windows" && platformDirs:
		dir = cmp.Or(dir, under("LOCALAPPDATA", "Jupyter"))
	case goos == "windows":
		dir = cmp.Or(dir, under("APPDATA", "jupyter"), under("JUPYTER_CONFIG_DIR", "data"),
			under("USERPROFILE", ".jupyter", "data"))
	case goos == "darwin" && platformDirs:
		dir = cmp.Or(dir, under("XDG_DATA_HOME", "Jupyter"),
			under("HOME", "Library", "Application Support", "Jupyter"))
	case goos == "darwin":
		dir = cmp.Or(dir, under("HOME", "Library", "Jupyter"))
	default:
		dir = cmp.Or(dir, under("XDG_DATA_HOME", "jupyter"), under("HOME", ".local", "share", "jupyter"))
	}
	if dir != "" {
		return dir, nil
	}
	return "", errors.New("there is no home directory; set JUPYTER_DATA_DIR or give a prefix")
}
