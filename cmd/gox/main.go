// Gox is a Jupyter kernel, a terminal REPL and a script runner for tensor work
// in Go. Run "gox help" for its commands.
//
// This package only reads the command line and calls the others. It leaves
// flag.CommandLine alone, because scripts use that for their own flags.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	_ "github.com/gox-notebook/gox" // its source, for the Go toolchain
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/repl"
)

const usage = `gox runs Go cells over pooled tensors.

Usage:
  gox                         start the REPL, or run piped input as a script
  gox FILE [ARG...]           run a .gox script or an .ipynb notebook
  gox run FILE [ARG...]       the same, whatever the file is called
  gox - [ARG...]              run piped input, with arguments
  gox -e CODE [ARG...]        run one cell
  gox convert FILE [RESULT]   turn a notebook into a script, or a script into one
  gox convert FILE main.go    turn either into a Go program
  gox build FILE [-o NAME]    make an executable of it, for GOOS and GOARCH
  gox fmt [--check] FILE...   format scripts and notebooks
  gox install [--prefix DIR]  register the kernel with Jupyter, as "gox"
  gox kernel -f FILE          be that kernel; Jupyter runs this
  gox devices [--check]       show the devices that gox found, and test the GPUs
  gox version                 show the build
  gox help                    show this text

Flags, before FILE:
  --mem=off                   leave out the memory line after each cell
  --engine NAME               interpret with gox (the default) or yaegi; install
                              takes it too, and then registers "gox-yaegi"
  --output NOTEBOOK           write the cells and their outputs to an .ipynb file

Everything after FILE belongs to the script, as os.Args[1:].
`

const (
	statusFailed = 1
	statusUsage  = 2
)

// A usageError is a mistake on the command line.
type usageError string

func (e usageError) Error() string { return string(e) }

func usageErrorf(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

func main() {
	compiled.Start(openPlugin)
	session.Alone = true
	os.Exit(run(os.Args[1:]))
}

func run(args []string) (status int) {
	status, err := dispatch(args)
	var mistake usageError
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case errors.As(err, &mistake):
		fmt.Fprintf(os.Stderr, "gox: %s\nRun \"gox help\" for usage.\n", mistake)
		return statusUsage
	case err != nil:
		fmt.Fprintln(os.Stderr, "gox:", err)
		return statusFailed
	}
	return status
}

func dispatch(args []string) (status int, err error) {
	if len(args) > 0 && commands[args[0]] != nil {
		return 0, commands[args[0]](args[1:])
	}

	compiled.UseKernel()
	var options repl.Options
	var code *string
	flags := newFlagSet()
	flags.Func("mem", "", func(value string) error {
		if value != "on" && value != "off" {
			return errors.New("want on or off")
		}
		options.NoMemoryLine = value == "off"
		return nil
	})
	flags.Func("output", "", func(path string) error {
		if !script.HasNotebookName(path) {
			return errors.New("want a name that ends in .ipynb")
		}
		options.Output = path
		return nil
	})
	engineFlag(flags, &options.Engine)
	flags.Func("e", "", func(value string) error {
		if code != nil {
			return errors.New("-e may be given only once")
		}
		code = &value
		return nil
	})
	if err := parse(flags, args); err != nil {
		return 0, err
	}

	switch name := flags.Arg(0); {
	case code != nil:
		options.Args = flags.Args()
		return repl.RunCode(*code, options), nil
	case flags.NArg() == 0:
		return repl.Run(options), nil
	case name == "run":
		if err := parse(flags, flags.Args()[1:]); err != nil {
			return 0, err
		}
		if code != nil {
			return 0, usageError("run takes a FILE, not -e")
		}
		if flags.NArg() == 0 {
			return 0, usageError("run needs a FILE")
		}
	case commands[name] != nil:
		return 0, usageErrorf("%s takes no flags before its name", name)
	case !strings.ContainsAny(name, `./\`):
		if _, err := os.Stat(name); name != "-" && errors.Is(err, fs.ErrNotExist) {
			return 0, usageErrorf("%q is neither a command nor a file", name)
		}
	}
	options.Args = flags.Args()[1:]
	if path := lateOutput(options.Args); path != "" && options.Output == "" {
		fmt.Fprintf(os.Stderr, "gox: warning: --output %s goes to %s as an argument; for gox to write that notebook, put it before the file\n", path, flags.Arg(0))
	}
	if flags.Arg(0) == "-" {
		return repl.Run(options), nil
	}
	return repl.RunFile(flags.Arg(0), options), nil
}

// lateOutput returns a notebook that a script's arguments name with --output, as
// nbconvert's users write it.
func lateOutput(args []string) string {
	for i, arg := range args {
		name, path, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			path = args[i+1]
		}
		if (name == "--output" || name == "-output") && script.HasNotebookName(path) {
			return path
		}
	}
	return ""
}

func newFlagSet() *flag.FlagSet {
	flags := flag.NewFlagSet("gox", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

func engineFlag(flags *flag.FlagSet, name *string) {
	flags.Func("engine", "", func(value string) error {
		*name = value
		return session.CheckEngine(value)
	})
}

func parse(flags *flag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		return usageError(err.Error())
	}
	return err
}
