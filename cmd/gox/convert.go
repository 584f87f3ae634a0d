package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/shell/script"
)

// convertFile turns a notebook into a script, a script into a notebook, or either into a program.
func convertFile(args []string) error {
	flags := newFlagSet()
	if err := parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() < 1 || flags.NArg() > 2 {
		return usageError("convert needs a FILE, and takes the name of the result after it")
	}
	from, to := flags.Arg(0), flags.Arg(1)
	if filepath.Ext(to) == ".go" {
		return convertToGo(from, to)
	}
	nb, err := script.Load(from)
	if err != nil {
		return err
	}
	extension := ".ipynb"
	if script.HasNotebookName(from) {
		extension = ".gox"
	}
	if flags.NArg() == 1 {
		to = strings.TrimSuffix(from, filepath.Ext(from)) + extension
		if _, err := os.Lstat(to); err == nil {
			return fmt.Errorf("%s exists; to replace it, name it after %s", to, from)
		}
	}
	if !strings.EqualFold(filepath.Ext(to), extension) {
		return usageErrorf("the result of converting %s must end in %s or .go; got %q", from, extension, to)
	}
	if extension == ".ipynb" {
		return atomicfile.WriteBytes(to, nb.JSON())
	}
	content, unclosed := script.FromNotebook(nb)
	if len(unclosed) > 0 {
		return fmt.Errorf("%s: cell %d leaves a raw string or a comment open, which in a script would swallow the next", from, unclosed[0])
	}
	return atomicfile.WriteBytes(to, content)
}
