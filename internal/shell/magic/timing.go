package magic

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/shell/assist"
)

const (
	timeDetails   = "The clock starts once the code has compiled, and stops when every device has finished."
	timeitDetails = "It makes RUNS runs (7) of LOOPS loops, by default enough to last 0.2 s. " +
		"Variables that the code defines are not kept. " + timeDetails
)

var timingMagics = []*Magic{
	{
		Name: "%time", Arguments: "CODE", Effect: OnNames, Next: goCode,
		Summary: "Runs the rest of the line and says how long it took.", Details: timeDetails,
		Run: func(c *Call) error { return timeOnce(c, c.ArgsCode) },
	},
	{
		Name: "%%time", Effect: OnNames,
		Summary: "Runs the rest of the cell and says how long it took.", Details: timeDetails,
		Run: func(c *Call) error { return timeOnce(c, c.Body) },
	},
	{
		Name: "%timeit", Arguments: "[-n LOOPS] [-r RUNS] CODE", Next: timeitOptionsThen(assist.Code),
		Summary: "Times the rest of the line over many runs.", Details: timeitDetails,
		Run: timeRepeatedly,
	},
	{
		Name: "%%timeit", Arguments: "[-n LOOPS] [-r RUNS]", Next: timeitOptionsThen(0),
		Summary: "Times the rest of the cell over many runs.", Details: timeitDetails,
		Run: timeRepeatedly,
	},
	profileMagic,
	{
		Name: "%threads", Arguments: "[N|auto]", Next: oneOf("auto"),
		Summary: "Shows how many threads tensor ops use on the CPU, or sets it.",
		Details: "`auto`, the default, follows the processors that the process may run on and the container's CPU limit, " +
			"or `GOMAXPROCS` if that is set. Goroutines that run ops at the same time share the threads. Results do not depend on the count.",
		Run: threads,
	},
}

func threads(c *Call) error {
	switch n, err := strconv.Atoi(c.Args); {
	case c.Args == "":
		fmt.Println(textfmt.Plural(parallel.Threads(), "thread"))
	case c.Args == "auto":
		parallel.SetThreads(0)
	case err != nil || n < 1 || n > parallel.MaxThreads:
		return c.usageError("%q is not a count from 1 to %d", c.Args, parallel.MaxThreads)
	default:
		parallel.SetThreads(n)
		if most := parallel.DefaultThreads(); n > most {
			fmt.Printf("this process has processors for %s, so %d will not be faster\n", textfmt.Plural(most, "thread"), n)
		}
	}
	return nil
}

var (
	timeitOptions = regexp.MustCompile(`^\s*(?:-[nr] *\d+(?:\s+|$))*`)
	timeitOption  = regexp.MustCompile(`-([nr]) *(\d+)`)
)

func timed(f func()) time.Duration {
	pool.WaitAll()
	start := time.Now()
	f()
	pool.WaitAll()
	return time.Since(start)
}

func timeOnce(c *Call, code cell.Source) error {
	if strings.TrimSpace(code.Text) == "" {
		return c.usageError("there is no code to time")
	}
	run, err := c.Prepare(code)
	if err != nil {
		return err
	}
	elapsed := timed(func() { err = run() })
	if err == nil {
		fmt.Println("Wall time:", textfmt.Seconds(elapsed.Seconds()))
	}
	return err
}

// TimeitOptions reads a use of %timeit or %%timeit. With no -n, loops is 0.
func (c *Call) TimeitOptions() (runs, loops int, code cell.Source, err error) {
	options, code := timeitOptions.FindString(c.ArgsCode.Text), c.Body
	if rest := c.ArgsCode.Slice(len(options), len(c.ArgsCode.Text)); c.Magic.Name == "%timeit" {
		code = rest
	} else if text := strings.TrimSpace(rest.Text); text != "" {
		return 0, 0, code, c.usageError("cannot understand %q", text)
	}
	counts := map[string]int{"r": 7}
	for _, option := range timeitOption.FindAllStringSubmatch(options, -1) {
		n, err := strconv.Atoi(option[2])
		if err != nil || n < 1 {
			return 0, 0, code, c.usageError("-%s needs a count of 1 or more", option[1])
		}
		counts[option[1]] = n
	}
	return counts["r"], counts["n"], code, nil
}

func timeRepeatedly(c *Call) error {
	runs, loops, source, err := c.TimeitOptions()
	if err != nil {
		return err
	}
	program, err := compileRepeatable(c, source, "time", cell.Options{Repeat: true})
	if err != nil {
		return err
	}
	run := func(loops int) float64 {
		return timed(func() { program.Run(cell.Hooks{Count: loops}) }).Seconds()
	}
	if loops == 0 {
		const enough, mostLoops = 0.2, 1_000_000_000
		for loops = 1; loops < mostLoops; {
			elapsed := run(loops)
			if elapsed >= enough {
				break
			}
			loops *= min(10, int(1.2*enough/elapsed)+1)
		}
	}
	var mean, squares float64
	for i := range runs {
		each := run(loops) / float64(loops)
		delta := each - mean
		mean += delta / float64(i+1)
		squares += delta * (each - mean)
	}
	fmt.Printf("%s ± %s per loop (mean ± std. dev. of %s, %s each)\n",
		textfmt.Seconds(mean), textfmt.Seconds(math.Sqrt(squares/float64(runs))), textfmt.Plural(runs, "run"), textfmt.Plural(loops, "loop"))
	return nil
}

// compileRepeatable compiles Go for a magic that will verb it many times.
func compileRepeatable(c *Call, source cell.Source, verb string, options cell.Options) (*cell.Program, error) {
	if strings.TrimSpace(source.Text) == "" {
		return nil, c.usageError("there is no code to %s", verb)
	}
	code, err := c.Scope().Parse(source)
	if err != nil {
		return nil, err
	}
	if len(code.Magics) > 0 {
		return nil, fmt.Errorf("it %ss Go, not %s", verb, code.Magics[0].Name)
	}
	return c.Scope().Compile(code, options)
}
