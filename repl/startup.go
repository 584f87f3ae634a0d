package repl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/shell/session"
)

// runStartup runs the user's start-up file, up to its first error.
func (c *console) runStartup() {
	path, named := os.Getenv("GOX_STARTUP"), true
	if path == "" {
		path, named = userFile("XDG_CONFIG_HOME", ".config", "startup.gox"), false
	}
	nb, err := script.Load(path)
	if err != nil {
		if named || !errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintln(c.out.stderr, "gox: the start-up file did not run:", err)
		}
		return
	}
	for _, cell := range script.Runnable(nb) {
		if failure := c.execute(session.Cell{Code: cell.Code, File: path, Line: max(cell.Line, 1), Dir: script.Folder(path), Silent: true}); failure != nil {
			c.out.failure(failure)
			return
		}
	}
}

// userFile returns the path of a file of gox's in one of the XDG folders, or "" if there is no home.
func userFile(variable, inHome, name string) string {
	folder := os.Getenv(variable)
	if !filepath.IsAbs(folder) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		folder = filepath.Join(home, inHome)
	}
	return filepath.Join(folder, "gox", name)
}
