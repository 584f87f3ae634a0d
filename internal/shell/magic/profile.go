package magic

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/shell/assist"
	"github.com/gox-notebook/gox/internal/show/output"
)

var profileMagic = &Magic{
	Name: "%%profile", Arguments: "[-o FILE]", Effect: OnNames,
	Summary: "Runs the rest of the cell, and gives its time and memory by line and by op.",
	Details: "It also draws live over the cell. `-o trace.json` writes each op for Perfetto. A GPU's time is the card's own.",
	Next: func(_ Session, earlier []string) assist.Argument {
		if len(earlier) == 0 {
			return assist.Argument{Words: []string{"-o"}}
		}
		return onlyFirst(earlier[1:], assist.Argument{Operand: assist.File})
	},
	Run: profileCell,
}

func profileCell(c *Call) (err error) {
	path, err := tracePath(c)
	if err != nil {
		return err
	}
	if strings.TrimSpace(c.Body.Text) == "" {
		return c.usageError("there is no code to profile")
	}
	run, err := c.Prepare(c.Body)
	if err != nil {
		return err
	}
	pool.Collect()
	profile.Take(path != "", func() { err = run() }, func(r profile.Result) {
		for _, bundle := range c.Memory().Profile(r) {
			output.Print(bundle)
		}
		if path != "" {
			err = errors.Join(err, writeTrace(c, path, r))
		}
	})
	return err
}

// tracePath refuses a bad path now, rather than after a long run.
func tracePath(c *Call) (string, error) {
	words, err := c.Words()
	switch {
	case err != nil || len(words) == 0:
		return "", err
	case len(words) != 2 || words[0] != "-o":
		return "", c.usageError("cannot understand %q", c.Args)
	}
	path, err := expandPath(words[1])
	if err != nil {
		return "", err
	}
	return path, atomicfile.Check(path)
}

func writeTrace(c *Call, path string, r profile.Result) error {
	err := atomicfile.Write(path, func(w io.Writer) error { return c.Memory().WriteTrace(w, r) })
	if err == nil && len(r.Spans) == profile.MaxSpans {
		fmt.Printf("wrote the first %s ops to %s; open it in Perfetto\n", textfmt.Count(profile.MaxSpans), path)
	} else if err == nil {
		fmt.Printf("wrote %s; open it in Perfetto\n", path)
	}
	return err
}
