package kernel

import (
	_ "embed" // for the logo
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/session"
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
	if builtByGoRun(program) {
		// The go command deletes such a binary when it likes, so keep a copy.
		image, err := os.ReadFile(program)
		if err != nil {
			return "", err
		}
		program = filepath.Join(dir, filepath.Base(program))
		if err := replaceFile(program, image, 0o755); err != nil {
			return "", err
		}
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
	if err := replaceFile(filepath.Join(dir, "logo-svg.svg"), logo, 0o644); err != nil {
		return "", err
	}
	mode := os.FileMode(0o644)
	if info, err := os.Stat(specPath); err == nil {
		mode = info.Mode().Perm() // env may hold secrets
	}
	return dir, replaceFile(specPath, append(spec, '\n'), mode)
}

func builtByGoRun(program string) bool {
	return slices.ContainsFunc(strings.Split(filepath.ToSlash(filepath.Dir(program)), "/"), func(folder string) bool {
		return strings.TrimRight(folder, "0123456789") == "go-build"
	})
}

// replaceFile swaps the new content in whole: Jupyter may be reading, or
// running, the old file.
func replaceFile(path string, content []byte, mode os.FileMode) error {
	draft := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	defer os.Remove(draft)
	if err := os.WriteFile(draft, content, mode); err != nil {
		return err
	}
	return os.Rename(draft, path)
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

	choices := []string{under("JUPYTER_DATA_DIR")}
	switch {
	case goos == "windows" && platformDirs:
		choices = append(choices, under("LOCALAPPDATA", "Jupyter"))
	case goos == "windows":
		choices = append(choices, under("APPDATA", "jupyter"), under("JUPYTER_CONFIG_DIR", "data"),
			under("USERPROFILE", ".jupyter", "data"))
	case goos == "darwin" && platformDirs:
		choices = append(choices, under("XDG_DATA_HOME", "Jupyter"),
			under("HOME", "Library", "Application Support", "Jupyter"))
	case goos == "darwin":
		choices = append(choices, under("HOME", "Library", "Jupyter"))
	default:
		choices = append(choices, under("XDG_DATA_HOME", "jupyter"), under("HOME", ".local", "share", "jupyter"))
	}
	for _, dir := range choices {
		if dir != "" {
			return dir, nil
		}
	}
	return "", errors.New("there is no home directory; set JUPYTER_DATA_DIR or give a prefix")
}
