// Memoryline times an empty cell with and without many live tensors, which is
// what the sweep and the memory line add to every cell, and then %mem.
//
//	go run ./bench/memoryline [-tensors N]
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/shell/session"
)

// quiet is a frontend that shows nothing.
type quiet struct{}

func (quiet) Result(display.Data)        {}
func (quiet) Display(display.Data, bool) {}
func (quiet) ClearOutput(bool)           {}
func (quiet) Page(string)                {}
func (quiet) MemoryLine(display.Data)    {}

func main() {
	tensors := flag.Int("tensors", 100_000, "how many to keep live")
	flag.Parse()
	s := errs.Must(session.New(session.Options{}))
	run := func(code string) time.Duration {
		start := time.Now()
		if failure := s.Execute(session.Cell{Code: code}, quiet{}); failure != nil {
			log.Fatal(failure)
		}
		return time.Since(start).Round(10 * time.Microsecond)
	}
	report := func(live int) {
		times := make([]time.Duration, 21)
		for i := range times {
			times[i] = run("")
		}
		fmt.Printf("an empty cell with %d live tensors: median %v, slowest %v\n", live, slices.Sorted(slices.Values(times))[len(times)/2], slices.Max(times))
	}
	report(0)
	run(fmt.Sprintf("var all []*tensor.Tensor\nfor range %d { all = append(all, tensor.Ones(4)) }", *tensors))
	report(*tensors)
	fmt.Printf("%%mem took %v\n", run("%mem"))
}
