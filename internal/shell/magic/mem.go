package magic

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/suggest"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
)

// memCommands are given the words after their own.
var memCommands = map[string]func(c *Call, words []string) error{
	"--json": memJSON, "auto": memAuto, "idle": memIdle, "limit": memLimit, "pool": memPool, "snapshot": memSnapshot,
	"timeline": memTimeline, "map": memMap,
}

func mem(c *Call) error {
	if err := pool.Default().Configure(); err != nil {
		return err
	}
	if c.Args == "" {
		output.Print(c.Memory().Measure().Bundle())
		return nil
	}
	variables := c.variableNames()
	// A variable wins over a command of its name that has no value.
	root := c.Args[:strings.IndexAny(c.Args+".", ".[")]
	if slices.Contains(variables, root) {
		fmt.Print(c.Memory().Open(c.Args))
		return nil
	}
	words, err := c.Words()
	if err != nil {
		return err
	}
	if len(words) > 1 && slices.Contains([]string{"--json", "timeline", "map"}, words[0]) {
		return memUsage(words[1:], words[0])
	} else if len(words) > 0 && memCommands[words[0]] != nil {
		return memCommands[words[0]](c, words[1:])
	}
	if len(words) > 1 && slices.Contains(variables, words[0]) {
		return fmt.Errorf("it opens one variable at a time, not %q", c.Args)
	}
	root, _, _ = strings.Cut(root, " ")
	variables = slices.AppendSeq(variables, maps.Keys(memCommands))
	slices.Sort(variables)
	if nearest := suggest.Nearest(root, variables); nearest != "" {
		return fmt.Errorf("%s is neither a variable nor a command; did you mean %s?", root, nearest)
	}
	return fmt.Errorf("%s is neither a variable nor one of --json, timeline, map, limit, pool, idle, snapshot and auto", root)
}

func memUsage(words []string, usage string) error {
	return fmt.Errorf("cannot understand %q; usage: %%mem %s", strings.Join(words, " "), usage)
}

func memJSON(c *Call, _ []string) error {
	return json.NewEncoder(os.Stdout).Encode(c.Memory().Measure())
}

func memTimeline(c *Call, _ []string) error {
	bundles := c.Meter().Timeline()
	if bundles == nil {
		fmt.Println("the timeline starts when a cell that has made a tensor ends")
	}
	for _, data := range bundles {
		output.Print(data)
	}
	return nil
}

func memMap(c *Call, _ []string) error {
	output.Print(c.Memory().Map())
	return nil
}

func memAuto(c *Call, words []string) error {
	if len(words) != 1 || words[0] != "on" && words[0] != "off" {
		return memUsage(words, "auto on|off")
	}
	c.SetMemoryLine(words[0] == "on")
	return nil
}

// takeDevice removes a leading device from words. Without one it is the default device.
func takeDevice(words []string) (device *pool.Device, rest []string, err error) {
	if len(words) == 0 || words[0] != "cpu" && words[0] != "gpu" && !strings.Contains(words[0], ":") {
		return pool.Default(), words, nil
	}
	if device, err = pool.Parse(words[0]); err != nil {
		return nil, nil, err
	}
	return device, words[1:], device.Configure()
}

func memLimit(_ *Call, words []string) error {
	device, words, err := takeDevice(words)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		fmt.Printf("%v  limit %s\n", device, pool.FormatBytes(device.Stats().Limit))
		return nil
	}
	limit, err := pool.ParseLimit(strings.Join(words, " "))
	if err != nil {
		return err
	}
	pool.Collect()
	device.SetLimit(limit)
	if live := device.Ledger().Live; limit > 0 && live > limit {
		fmt.Fprintf(os.Stderr, "warning: %s is live on %v already, so no tensor can be made there until that is under %s\n",
			pool.FormatBytes(live), device, pool.FormatBytes(limit))
	}
	return nil
}

func memPool(_ *Call, words []string) error {
	device, words, err := takeDevice(words)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		fmt.Printf("%v  pool %s\n", device, device.PoolType())
		return nil
	}
	return device.SetPoolType(strings.Join(words, " "))
}

func memIdle(c *Call, words []string) error {
	switch text := strings.Join(words, " "); {
	case text == "" && c.Idle() == 0:
		fmt.Println("idle off")
	case text == "":
		fmt.Println("idle", c.Idle())
	case text == "off":
		c.SetIdle(0)
	default:
		after, err := time.ParseDuration(text)
		if err != nil || after <= 0 {
			return fmt.Errorf("%q is not a time to wait; want one such as 30s, 10m or 1h, or off", text)
		}
		c.SetIdle(after)
	}
	return nil
}

func memSnapshot(c *Call, words []string) error {
	if len(words) != 1 {
		return fmt.Errorf("got %s, want one file; usage: %%mem snapshot FILE", textfmt.Plural(len(words), "word"))
	}
	path, err := expandPath(words[0])
	if err != nil {
		return err
	}
	if err := atomicfile.WriteBytes(path, c.Memory().Snapshot()); err != nil {
		return err
	}
	fmt.Printf("wrote %s; read it with python -m torch.cuda._memory_viz\n", path)
	return nil
}
