package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/shell/convert"
	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/shell/session"
)

func programOf(path string) (*convert.Program, error) {
	compiled.UseKernel() // it may import what this one cannot
	nb, err := script.Load(path)
	if err != nil {
		return nil, err
	}
	s, err := session.New(session.Options{Script: true})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return convert.ToGo(s.Engine(), path, nb)
}

// convertToGo writes a script or a notebook as a Go program.
func convertToGo(from, to string) error {
	if sameFile(from, to) {
		return usageErrorf("the result would replace %s itself", from)
	}
	program, err := programOf(from)
	if err != nil {
		return err
	}
	for _, dir := range program.Dirs {
		if dir = cmp.Or(dir, "."); !sameFile(dir, filepath.Dir(to)) {
			return fmt.Errorf("%s embeds files, which Go looks for beside the program; write that into %s", from, dir)
		}
	}
	return atomicfile.WriteBytes(to, program.Source)
}

// build makes an executable of a script or a notebook.
func build(args []string) error {
	flags := newFlagSet()
	output := flags.String("o", "", "")
	if err := parse(flags, args); err != nil {
		return err
	} else if flags.NArg() == 0 {
		return usageError("build needs a FILE")
	}
	from := flags.Arg(0)
	if err := parseFlagsOnly(flags, flags.Args()[1:]); err != nil {
		return err
	}
	builder, err := convert.NewBuilder(os.Stderr)
	if err != nil {
		return err
	}
	if info, err := os.Stat(*output); *output == "" || err == nil && info.IsDir() || os.IsPathSeparator((*output)[len(*output)-1]) {
		*output = filepath.Join(*output, strings.TrimSuffix(filepath.Base(from), filepath.Ext(from)))
		if builder.GOOS == "windows" {
			*output += ".exe"
		}
	}
	if info, err := os.Stat(*output); sameFile(from, *output) || err == nil && info.IsDir() {
		return usageErrorf("%s is in the executable's way; give that another name with -o", *output)
	}
	program, err := programOf(from)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return builder.Build(ctx, program, *output)
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, errSecond := os.Stat(b)
	return err == nil && errSecond == nil && os.SameFile(first, second)
}
