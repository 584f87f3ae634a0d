// Pools compares the four types of pool on traces of randomly changing sizes.
//
//	go run ./bench/pools [-steps N] [-seed N] [-touch=false] [-limit SIZE]
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"text/tabwriter"
	"time"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/device/pool"
)

func main() {
	steps := flag.Int("steps", 1000, "steps in each trace")
	seed := flag.Uint64("seed", 1, "seed of the sizes")
	touch := flag.Bool("touch", true, "write to each page, so that the time includes page faults")
	limitText := flag.String("limit", "4GiB", "cap on each pool, or off; naive would otherwise fill the machine")
	flag.Parse()
	limit, err := pool.ParseLimit(*limitText)
	if err != nil {
		log.Fatal(err)
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "trace\tpool type\tpeak live\tpeak pool\tratio\tsystem allocs\ttime\t")
	index := 0
	for _, t := range traces {
		for _, poolType := range pool.Types() {
			index++
			device := errs.Must(pool.CPU(index))
			if err := device.SetPoolType(poolType); err != nil {
				log.Fatal(err)
			}
			device.SetLimit(limit)
			start := time.Now()
			peakPool, end := t.run(device, *seed, *steps, *touch)
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.2f\t%d\t%v\t\n", t.name, poolType, pool.FormatBytes(end.Peak), pool.FormatBytes(peakPool),
				float64(peakPool)/float64(end.Peak), end.SystemAllocs, time.Since(start).Round(time.Millisecond))
		}
	}
	table.Flush()
}
