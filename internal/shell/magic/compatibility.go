package magic

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/lang/waits"
)

// compatibilityMagics are for notebooks that were written for gophernotes and GoNB.
var compatibilityMagics = []*Magic{
	{
		Name: "$", Arguments: "COMMAND", Effect: OnImports, Next: files,
		Summary: "Runs a program, as in gophernotes.",
		Details: "Unlike `!`, it uses no shell: the text is only split at spaces.",
		Run: func(c *Call) error {
			words := strings.Fields(c.Args)
			if len(words) == 0 {
				return nil
			}
			cmd := exec.Command(words[0], words[1:]...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return waits.Run(cmd)
		},
	},
	{
		Name: "%go111module", Arguments: "on|off", Next: oneOf("on", "off"),
		Summary: "Accepted, as in gophernotes.",
		Details: "Imports always come from the current directory's module, and `off` warns of that.",
		Run: func(c *Call) error {
			if c.Args == "off" {
				fmt.Fprintln(os.Stderr, "warning: gox has no GOPATH mode; imports come from the current directory's module")
			} else if c.Args != "on" {
				return c.usageError("got %q", c.Args)
			}
			return nil
		},
	},
	{
		Name: "%%", Arguments: "[ARG...]", Effect: OnNames,
		Summary: "Runs the rest of the cell as the body of `func main`, as in GoNB.",
		Details: "Its variables are local, and `defer` and `return` work as in any function. " +
			"Flags are parsed first, from ARGs or else those of `%args`.",
		Run: runAsMain,
	},
	{
		Name: "%main", Arguments: "[ARG...]", Effect: OnNames,
		Summary: "Is the same as `%%`.",
		Run:     runAsMain,
	},
	{
		Name: "%args", Arguments: "[ARG...]", Next: files,
		Summary: "Sets the program's arguments, as in GoNB.",
		Details: "They follow the name in `os.Args` until the cell ends, and flags that were set before go back to their defaults.",
		Run: func(c *Call) error {
			words, err := c.Words()
			if err == nil {
				c.SetArguments(words)
			}
			return err
		},
	},
}

func runAsMain(c *Call) error {
	words, err := c.Words()
	if err != nil {
		return err
	}
	magics, main := cell.AsMain(c.Body)
	runMagics, err := c.Prepare(magics)
	if err == nil {
		err = runMagics()
	}
	if err != nil || !lex.HasGo(c.Body.Text) {
		return err
	}
	run, err := c.Prepare(main)
	if err == nil {
		err = c.ParseFlags(words)
	}
	if err != nil {
		return err
	}
	return run()
}

// unsupportedMagics has GoNB's commands that gox does not, each with the nearest thing.
var unsupportedMagics = map[string]string{
	"%autoget %noautoget":         "imports come from the current directory's module, and %get MODULE adds to it",
	"%goflags":                    "cells are interpreted, not built; %env GOFLAGS=... reaches the go command that finds imports",
	"%goworkfix":                  "imports already follow the current directory's go.mod and go.work",
	"%list %ls":                   "%whos lists the variables, and NAME? describes any definition",
	"%remove %rm":                 "%del NAME removes a definition",
	"%track %untrack":             "a package is read when it is first imported; %run FILE reads a script again each time",
	"%with_inputs %with_password": "Go code that reads os.Stdin gets an input box, and os/exec can pass the answer on",
	"%widgets %widgets_hb":        "there are no widgets; display.Update and display.NewProgress change output in place",
	"%wasm":                       "cells run only in the kernel; display.JavaScript runs a script in the browser",
	"%test":                       "%%timeit times a cell, and !go test runs a package's tests",
	"%exec":                       "call the function, after %args if it needs arguments",
	"%capture":                    "os.WriteFile writes a file, and !COMMAND > FILE keeps a command's output",
	"%version":                    "!gox version prints the version",
	"%%script %%bash %%sh":        "!COMMAND runs one line, and %%writefile FILE and then !sh FILE run several",
}

var errBuildDirectory = errors.New("!* is GoNB's, and gox lacks it: there is no build directory; a plain ! runs in the current one, whose go.mod serves imports")
