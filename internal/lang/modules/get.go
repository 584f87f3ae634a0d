package modules

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/waits"
)

// Get runs "go get" in the current directory's module. A folder that has none gets one in gox's cache.
func Get(queries []string) error {
	if i := slices.IndexFunc(queries, func(query string) bool { return strings.HasPrefix(query, "-") }); i >= 0 {
		return fmt.Errorf("%s is a flag, and it takes only modules", queries[i])
	} else if !HasGo() {
		return errors.New("it needs the go command on the PATH")
	}
	b := NewBuild(nil)
	if b.Dir == "" {
		if err := startModule(); err != nil {
			return fmt.Errorf("cannot make a module for this folder; GOX_CACHE chooses where: %w", err)
		}
		b = NewBuild(nil)
	}
	get := b.Command(slices.Concat([]string{"get", "-modfile=" + b.flags["modfile"]}, queries)...)
	get.Stdout, get.Stderr = os.Stderr, os.Stderr
	if err := waits.RunGroup(get); err != nil {
		return fmt.Errorf("go get: %w", err)
	}
	return nil
}

// startModule makes gox's own module for the current directory.
func startModule() error {
	folder, err := os.Getwd()
	if err != nil {
		return err
	}
	root, err := fetchedRoot(folder)
	if err != nil {
		return err
	} else if err := os.MkdirAll(root.Dir, 0o777); err != nil {
		return err
	}
	text := fmt.Sprintf("// For %q.\nmodule gox.invalid/session\n\ngo 1.26.0\n", folder)
	// At this version, a module's matrices are those that a tensor converts to.
	if gonum, ok := Linked("gonum.org/v1/gonum"); ok {
		text += fmt.Sprintf("\nrequire %s %s\n", gonum.Path, gonum.Version)
	}
	return os.WriteFile(root.GoMod, []byte(text), 0o666)
}

// Command returns the go command, set to run in the module.
func (b *Build) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = b.Dir
	cmd.Env = append(cmd.Environ(), b.Env...)
	return cmd
}
