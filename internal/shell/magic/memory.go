package magic

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/shell/memory"
	"github.com/gox-notebook/gox/tensor"
)

var memoryMagics = []*Magic{
	{
		Name: "%mem", Arguments: "[NAME | --json | COMMAND]", Next: nextOfMem,
		Summary: "Shows each device's memory and who holds it; sets limits and pools.",
		Details: "It sweeps first, so live is exact.\n\n" +
			"- `%mem NAME` lists the buffers that one variable holds, or a part of it such as `net.layers[0]`.\n" +
			"- `%mem timeline` plots live, pool and used after each cell, with peaks and failures.\n" +
			"- `%mem map` draws the pool's blocks.\n" +
			"- `%mem --json` prints the report as one line, with sizes in bytes.\n" +
			"- `%mem limit [DEVICE] SIZE|off` caps a pool, at a size such as `1.5GiB`.\n" +
			"- `%mem pool [DEVICE] bestfit|naive|round|unpooled` changes the type of pool.\n" +
			"- `%mem idle DURATION|off` empties the caches once no cell has run for a time such as `10m`.\n" +
			"- `%mem snapshot FILE` writes the pools for PyTorch's `torch.cuda._memory_viz`.\n" +
			"- `%mem auto on|off` starts or stops the memory line after each cell.\n\n" +
			"With no value, `limit`, `pool` and `idle` show the setting.",
		Run: mem,
	},
	{
		Name: "%%memit", Effect: OnNames,
		Summary: "Runs the rest of the cell and gives its peak, with the lines that make it up.",
		Details: "The peak is the highest live, which includes unreachable tensors until they are swept. " +
			"Each line is given with what it had allocated that was live at that moment.",
		Run: memit,
	},
	{
		Name: "%%leak", Arguments: "[N]",
		Summary: "Runs the rest of the cell N times (10) and says what grows with each run, and where.",
		Details: "It watches tensors, the Go heap and goroutines, after one more run to warm up. " +
			"Variables that the code defines are not kept.",
		Run: leak,
	},
	{
		Name:    "%gc",
		Summary: "Frees the tensors that nothing reaches, and says how much that was.",
		Details: "Their memory becomes cached. It also returns the Go heap's spare pages to the system.",
		Run: func(*Call) error {
			before := memory.GoHeap()
			swept := pool.Collect()
			debug.FreeOSMemory()
			fmt.Printf("freed %s in %s; Go heap %s → %s\n", pool.FormatBytes(swept.Bytes), textfmt.Plural(swept.Buffers, "buffer"),
				pool.FormatBytes(before), pool.FormatBytes(memory.GoHeap()))
			return nil
		},
	},
	{
		Name:    "%empty_cache",
		Summary: "Hands cached memory back to the system.",
		Details: "It sweeps first, and shows the pool and the system's own figure before and after.",
		Run: func(*Call) error {
			pool.Collect()
			for _, device := range pool.Devices() {
				before := device.Stats()
				returned := device.EmptyCache()
				after, size := device.Stats(), pool.FormatBytes
				fmt.Printf("%v  returned %s · pool %s → %s │ used %s → %s\n", device, size(returned),
					size(before.Pool), size(after.Pool), size(before.Used), size(after.Used))
			}
			return nil
		},
	},
	{
		Name: "%device", Arguments: "[DEVICE]", Next: nextOfDevice,
		Summary: "Shows the default device, or sets it.",
		Details: "New tensors are made there unless `tensor.On` says otherwise. A device is written as `cpu:1` or `gpu:0`.",
		Run: func(c *Call) error {
			if c.Args == "" {
				fmt.Println(pool.Default())
				return nil
			}
			device, err := pool.Parse(c.Args)
			if err == nil {
				pool.SetDefault(device)
			}
			return err
		},
	},
	{
		Name:    "%waitall",
		Summary: "Waits until every device has finished its queued work.",
		Run: func(*Call) error {
			tensor.WaitAll()
			return nil
		},
	},
}

func memit(c *Call) error {
	if strings.TrimSpace(c.Body.Text) == "" {
		return c.usageError("there is no code to measure")
	}
	run, err := c.Prepare(c.Body)
	if err != nil {
		return err
	}
	// The peak of a cell that runs out of memory is of the most interest.
	report := c.Memory().WatchPeak()
	defer func() { fmt.Println(report()) }()
	return run()
}

// LeakRuns reads the argument of %%leak.
func (c *Call) LeakRuns() (int, error) {
	runs, err := strconv.Atoi(cmp.Or(c.Args, "10"))
	if err != nil || runs < 2 {
		return 0, c.usageError("got %q, want a count of 2 or more", c.Args)
	}
	return runs, nil
}

func leak(c *Call) error {
	runs, err := c.LeakRuns()
	if err != nil {
		return err
	}
	program, err := compileRepeatable(c, c.Body, "run", cell.Options{Repeat: true, Stepwise: true})
	if err != nil {
		return err
	}
	fmt.Println(c.Memory().FindLeaks(runs, memory.Body{
		Cell: c.Body.Cell, Line: c.Body.Line,
		Run: func(after func(line int)) { program.Run(cell.Hooks{Count: 1, After: after}) },
		Goroutines: func() []callctx.Site {
			return lists.Map(c.Goroutines(), func(g Goroutine) callctx.Site { return g.Started })
		},
	}))
	return nil
}
