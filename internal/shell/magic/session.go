package magic

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/shell/script"
)

var sessionMagics = []*Magic{
	{
		Name: "%run", Arguments: "FILE [ARG...]", Effect: OnNames, Next: files,
		Summary: "Runs a script or notebook in this session.",
		Details: "What it defines stays. While it runs, `os.Args` is the file and its arguments.",
		Run: func(c *Call) error {
			path, args, _, err := c.file("a file")
			if err != nil {
				return err
			}
			return c.RunFile(path, args)
		},
	},
	{
		Name: "%history", Arguments: "[-n] [CELLS...]", Next: oneOf("-n"),
		Summary: "Prints earlier cells.",
		Details: "CELLS are counts or ranges, such as `3` or `2-5`; the default is all. `-n` shows the counts.",
		Run: func(c *Call) error {
			words, numbered := takeFlag(strings.Fields(c.Args), "-n")
			inputs := c.Inputs()
			counts, err := chooseCells(words, len(inputs))
			for _, count := range counts {
				if code := strings.TrimRight(inputs[count-1], "\n"); numbered {
					fmt.Printf("%4d: %s\n", count, strings.ReplaceAll(code, "\n", "\n      "))
				} else {
					fmt.Println(code)
				}
			}
			return err
		},
	},
	{
		Name: "%save", Arguments: "[-f] FILE [CELLS...]", Next: flagAndFile("-f"),
		Summary: "Writes earlier cells as a script, or as a notebook if FILE ends in `.ipynb`.",
		Details: "CELLS are as for `%history`; the default is every cell that succeeded. " +
			"A name with no extension gets `.gox`. It replaces a file only with `-f`.",
		Run: save,
	},
	{
		Name: "%goroutines", Arguments: "[stop all|ID...]", Next: nextOfGoroutines,
		Summary: "Lists the goroutines that cells started, or stops them.",
		Details: "A stopped goroutine runs its deferred calls. One that is inside compiled code stops when it comes out.",
		Run:     goroutines,
	},
}

// chooseCells turns counts and ranges into counts. With none it chooses all.
func chooseCells(words []string, last int) ([]int, error) {
	if len(words) == 0 && last > 0 {
		words = []string{"1-" + strconv.Itoa(last)}
	}
	var counts []int
	for _, word := range words {
		first, second, isRange := strings.Cut(word, "-")
		if !isRange {
			second = first
		}
		from, errFrom := strconv.Atoi(first)
		to, errTo := strconv.Atoi(second)
		if errFrom != nil || errTo != nil || from > to {
			return nil, fmt.Errorf("%q is neither a cell's count nor a range such as 2-5", word)
		} else if from < 1 || to > last {
			return nil, fmt.Errorf("there is no cell %s: %s came before this one", word, textfmt.Plural(last, "cell"))
		}
		counts = append(counts, lists.Range(from, to+1)...)
	}
	return counts, nil
}

func save(c *Call) error {
	path, words, force, err := c.file("a file", "-f")
	if err != nil {
		return err
	}
	inputs := c.Inputs()
	if filepath.Ext(path) == "" {
		path += ".gox"
	}
	counts, err := chooseCells(words, len(inputs))
	if err != nil {
		return err
	}
	var cells []string
	for _, count := range counts {
		code := inputs[count-1]
		if len(words) > 0 || !c.Failed(count) && !strings.HasPrefix(code, "%save") {
			cells = append(cells, code)
		}
	}
	if _, err := os.Lstat(path); !force && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists; -f replaces it", path)
	}
	if err := atomicfile.WriteBytes(path, script.Format(path, cells)); err != nil {
		return err
	}
	fmt.Printf("wrote %s to %s\n", textfmt.Plural(len(cells), "cell"), path)
	return nil
}

func goroutines(c *Call) error {
	running, words := c.Goroutines(), strings.Fields(c.Args)
	switch {
	case len(words) == 0:
		fmt.Print(goroutineTable(running))
		return nil
	case words[0] != "stop" || len(words) == 1:
		return c.usageError("cannot understand %q", c.Args)
	}
	chosen := ids(running)
	if !slices.Equal(words[1:], []string{"all"}) {
		chosen = nil
		for _, word := range words[1:] {
			id, err := strconv.Atoi(word)
			if err != nil || !slices.Contains(ids(running), id) {
				return fmt.Errorf("there is no goroutine %s", word)
			}
			chosen = append(chosen, id)
		}
	}
	fmt.Println("stopped", textfmt.Plural(stop(c, chosen), "goroutine"))
	return nil
}

// stop stops goroutines and returns how many have ended.
func stop(c *Call, chosen []int) int {
	left := c.Stop(chosen)
	for _, g := range left {
		fmt.Printf("goroutine %d is inside the call at cell %d, line %d, and will stop when that returns\n", g.ID, g.At.Cell, g.At.Line)
	}
	return len(chosen) - len(left)
}

func ids(goroutines []Goroutine) []int {
	return lists.Map(goroutines, func(g Goroutine) int { return g.ID })
}

func goroutineTable(goroutines []Goroutine) string {
	const most = 50
	if len(goroutines) == 0 {
		return "no goroutines\n"
	}
	rows := []string{"ID\tStarted at\tLast call at\tAge"}
	for _, g := range goroutines[:min(most, len(goroutines))] {
		rows = append(rows, fmt.Sprintf("%d\tcell %d, line %d\tcell %d, line %d\t%v",
			g.ID, g.Started.Cell, g.Started.Line, g.At.Cell, g.At.Line, g.Age.Round(100*time.Millisecond)))
	}
	if len(goroutines) > most {
		rows = append(rows, fmt.Sprintf("and %d more", len(goroutines)-most))
	}
	return textfmt.Table(rows)
}
