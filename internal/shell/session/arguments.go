package session

import (
	"errors"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// setArgs makes os.Args, and package flag, those of a program just started.
func setArgs(args []string) (restore func()) {
	oldArgs, oldFlags := os.Args, flag.CommandLine
	os.Args, flag.CommandLine = args, flag.NewFlagSet(args[0], flag.ExitOnError)
	flag.CommandLine.Usage = func() { flag.Usage() }
	return func() { os.Args, flag.CommandLine = oldArgs, oldFlags }
}

// restartFlags is setArgs, but the flags stay defined, apart from those named.
func restartFlags(args []string, dropped ...string) {
	old := flag.CommandLine
	setArgs(args)
	old.VisitAll(func(f *flag.Flag) {
		if !slices.Contains(dropped, f.Name) {
			flag.Var(f.Value, f.Name, f.Usage)
			flag.Lookup(f.Name).DefValue = f.DefValue
		}
	})
}

var flagDefinition = regexp.MustCompile(`\bflag\.(?:(?:Bool|Duration|Float64|U?[Ii]nt(?:64)?|String|Text)?(?:Var|Func)?)\((?:[^"(),]+,\s*)?"([^"]+)"`)

// forgetFlags drops the flags that code defines, so that it can be run again:
// package flag panics at a second definition.
func forgetFlags(code string) {
	if !strings.Contains(code, "flag.") {
		return
	}
	names := lists.Map(flagDefinition.FindAllStringSubmatch(code, -1), func(match []string) string { return match[1] })
	if again := lists.Filter(names, func(name string) bool { return flag.Lookup(name) != nil }); again != nil {
		restartFlags(os.Args, again...)
	}
}

// SetArguments implements magic.Session.
func (e *execution) SetArguments(args []string) {
	if e.argsBefore == nil {
		e.argsBefore = os.Args
	}
	flag.Visit(func(f *flag.Flag) {
		// A Value of another kind may do anything when it is set, such as append.
		if _, plain := f.Value.(flag.Getter); plain {
			_ = f.Value.Set(f.DefValue) // it took this value once
		}
	})
	restartFlags(append([]string{os.Args[0]}, args...))
}

// ParseFlags implements magic.Session.
func (e *execution) ParseFlags(args []string) error {
	if len(args) == 0 && e.argsBefore != nil {
		args = os.Args[1:]
	}
	e.SetArguments(args)
	flag.CommandLine.Init(os.Args[0], flag.ContinueOnError)
	defer flag.CommandLine.Init(os.Args[0], flag.ExitOnError)
	if err := flag.CommandLine.Parse(args); !errors.Is(err, flag.ErrHelp) {
		return err
	}
	return errors.New("help was asked for, so the code did not run")
}

func (e *execution) restoreArguments() {
	if e.argsBefore != nil {
		os.Args = e.argsBefore
	}
}
