package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/shell/tidy"
)

// formatFiles formats scripts and notebooks in place, and names those that change.
func formatFiles(args []string) error {
	flags := newFlagSet()
	check := flags.Bool("check", false, "")
	if err := parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return usageError("fmt needs a FILE, or - for piped input")
	}
	var failures []error
	for _, path := range flags.Args() {
		failures = append(failures, formatFile(path, *check))
	}
	return errors.Join(failures...)
}

func formatFile(path string, check bool) error {
	name, read := path, func() ([]byte, error) { return script.LoadContent(path) }
	if path == "-" {
		name, read = "stdin", func() ([]byte, error) { return script.ReadContent("stdin", os.Stdin) }
	}
	before, err := read()
	if err != nil {
		return err
	}
	switch after, err := tidy.File(name, before); {
	case err != nil:
		return err
	case check && !bytes.Equal(before, after):
		return fmt.Errorf("%s is not formatted", name)
	case path == "-" && !check:
		_, err = os.Stdout.Write(after)
		return err
	case !bytes.Equal(before, after):
		fmt.Println(path)
		return atomicfile.WriteBytes(path, after)
	}
	return nil
}
