package magic

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/gox-notebook/gox/internal/memory"
	"github.com/gox-notebook/gox/internal/pool"
)

var memoryMagics = []*Magic{
	{
		Name: "%mem", Arguments: "[--json | limit [DEVICE] SIZE|off | auto on|off]",
		Summary: "Shows each device's memory and who holds it.",
		Details: "It sweeps first, so live is exact. `--json` prints the same as one line, with sizes in bytes. " +
			"`auto off` stops the memory line after each cell.",
		Run: func(c *Call) error {
			if words := strings.Fields(c.Args); len(words) > 0 && words[0] == "limit" {
				return memLimit(words[1:])
			}
			switch args := strings.Join(strings.Fields(c.Args), " "); args {
			case "":
				fmt.Println(measure(c))
			case "--json":
				return json.NewEncoder(os.Stdout).Encode(measure(c))
			case "auto on", "auto off":
				c.SetMemoryLine(args == "auto on")
			default:
				return c.usageError("cannot understand %q", args)
			}
			return nil
		},
	},
	{
		Name:    "%gc",
		Summary: "Frees the tensors that nothing reaches, and says how much that was.",
		Details: "Their memory becomes cached. It also returns the Go heap's spare pages to the system.",
		Run: func(*Call) error {
			before := memory.GoHeap()
			swept := pool.Collect()
			debug.FreeOSMemory()
			fmt.Printf("freed %s in %s; Go heap %s → %s\n", pool.FormatBytes(swept.Bytes), plural(swept.Buffers, "buffer"),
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
		Name: "%device", Arguments: "[DEVICE]",
		Summary: "Shows the default device, or sets it.",
		Details: "New tensors are made there unless `tensor.On` says otherwise. A device is written as `cpu:1`.",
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
			pool.WaitAll()
			return nil
		},
	},
}

func measure(c *Call) memory.Report {
	return memory.Measure(c.Scope().Variables(), len(c.Goroutines()) > 0)
}

// takeDevice removes a leading device from words. Without one it is the default device.
func takeDevice(words []string) (*pool.Device, []string, error) {
	if len(words) == 0 || !strings.HasPrefix(words[0], "cpu") && !strings.HasPrefix(words[0], "gpu") {
		return pool.Default(), words, nil
	}
	device, err := pool.Parse(words[0])
	return device, words[1:], err
}

func memLimit(words []string) error {
	device, words, err := takeDevice(words)
	if err != nil {
		return err
	}
	limit, err := pool.ParseLimit(strings.Join(words, " "))
	if err == nil {
		device.SetLimit(limit)
	}
	return err
}
