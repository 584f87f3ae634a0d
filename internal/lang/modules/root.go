package modules

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gox-notebook/gox/internal/base/usercache"
)

// A Root is the module, or the workspace, that a folder's imports come from.
type Root struct {
	// Dir is where to run the go command. It is empty if there is no module.
	Dir string
	// GoMod is the module's go.mod, with go.sum beside it, and GoWork the workspace's go.work. Either may be empty.
	GoMod, GoWork string
	// Fetched is set if the folder has neither, and the module is the one that Get keeps for it.
	// The go command then needs GOWORK=off.
	Fetched bool
}

// RootOf returns what a session in a folder uses.
func RootOf(folder string) Root {
	folder, _ = filepath.Abs(folder) // a folder that is gone has no module
	r := Root{GoMod: findUp(folder, "go.mod")}
	if r.GoWork = cmp.Or(setting("GOWORK"), "auto"); r.GoWork == "auto" {
		r.GoWork = findUp(folder, "go.work")
	} else if r.GoWork == "off" {
		r.GoWork = ""
	}
	if name := cmp.Or(r.GoMod, r.GoWork); name != "" {
		r.Dir = filepath.Dir(name)
	} else if fetched, err := fetchedRoot(folder); err == nil && isFile(fetched.GoMod) {
		return fetched
	}
	return r
}

// fetchedRoot returns gox's own module for a folder, which need not exist.
func fetchedRoot(folder string) (Root, error) {
	cache, err := usercache.Dir()
	if real, err := filepath.EvalSymlinks(folder); err == nil {
		folder = real
	}
	dir := filepath.Join(cache, "modules", fmt.Sprintf("%.12x", sha256.Sum256([]byte(folder))))
	return Root{Dir: dir, GoMod: filepath.Join(dir, "go.mod"), Fetched: true}, err
}

// findUp returns the nearest file of that name in or above a folder, or "".
func findUp(dir, name string) string {
	for below := ""; dir != below; dir, below = filepath.Dir(dir), dir {
		if isFile(filepath.Join(dir, name)) {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// setting reads a variable as the go command does: the environment, then "go env -w".
func setting(name string) string {
	if value := os.Getenv(name); value != "" || os.Getenv("GOENV") == "off" {
		return value
	}
	config, _ := os.UserConfigDir()
	saved, _ := os.ReadFile(cmp.Or(os.Getenv("GOENV"), filepath.Join(config, "go", "env")))
	for line := range strings.Lines(string(saved)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			return value
		}
	}
	return ""
}
