package main

import (
	"flag"
	"fmt"
	"runtime"

	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/kernel"
)

// commands are those that run no script. Each gets the arguments after its name.
var commands = map[string]func(args []string) error{
	"build":     build,
	"convert":   convertFile,
	"fmt":       formatFiles,
	"install":   install,
	"kernel":    runKernel,
	"devices":   devices,
	"version":   version,
	"--version": version,
	"help":      func([]string) error { return flag.ErrHelp },
}

// parseFlagsOnly reads the flags of a command that takes nothing else.
func parseFlagsOnly(flags *flag.FlagSet, args []string) error {
	if err := parse(flags, args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return usageErrorf("unexpected argument %q", flags.Arg(0))
	}
	return nil
}

func install(args []string) error {
	flags := newFlagSet()
	var options kernel.Options
	engineFlag(flags, &options.Engine)
	prefix := ""
	flags.Func("prefix", "", func(dir string) error {
		// An unset $CONDA_PREFIX must not turn into an install for the user.
		if prefix = dir; dir == "" {
			return usageError("want a folder")
		}
		return nil
	})
	if err := parseFlagsOnly(flags, args); err != nil {
		return err
	}
	dir, err := kernel.Install(prefix, options)
	if err == nil {
		fmt.Println("Installed the gox kernel in", dir)
	}
	return err
}

func runKernel(args []string) error {
	compiled.UseKernel()
	flags := newFlagSet()
	var options kernel.Options
	engineFlag(flags, &options.Engine)
	connectionFile := flags.String("f", "", "")
	// Other arguments are ignored: "jupyter run FILE" hands its own to the kernel.
	if err := parse(flags, args); err != nil {
		return err
	}
	if *connectionFile == "" {
		return usageError("kernel needs -f FILE, the connection file that Jupyter writes")
	}
	return kernel.Run(*connectionFile, options)
}

func version(args []string) error {
	if err := parseFlagsOnly(newFlagSet(), args); err != nil {
		return err
	}
	fmt.Printf("gox %s %s %s/%s\n", session.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
