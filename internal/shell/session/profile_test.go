package session

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gox-notebook/gox/display"
)

func TestProfileByLineAndByOp(t *testing.T) {
	t.Chdir(t.TempDir())
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.run("w := tensor.Ones(256, 256)\ndone := make(chan bool)\ngo func() { <-done; w.Sin(); done <- true }()")
	report := n.run(`%%profile -o "a trace.json"
kept := tensor.Ones(512, 256)
done <- true; <-done
for range 3 { kept.MatMul(w).Free() }
_, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
	return kept.MatMul(w).Sum()
})
go func() { w.Cos().Free(); done <- true }(); <-done
w.Add(tensor.Ones(3))`)
	for _, want := range []string{
		"......\n... 512 KiB      512 KiB  cell 2, line 2: kept := tensor.Ones(512, 256)\n......",
		"......\n... 256 KiB               cell 2, line 8: go func()...\n......",
		"......\n        5 ...  MatMul\n......",
		"......\nlive on cpu:0, peak ...\n......\nwrote a trace.json; open it in Perfetto\nPanic: cell 2:9: Add: ...\n......",
	} {
		if !matches(report, want) {
			t.Errorf("no\n%s\nin\n%s", want, report)
		}
	}
	n.expect("grads[0].Max().Item()", "=> 512")

	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Ts, Dur  float64
			Tid      int
			Args     struct {
				Line, Inputs string
				Flops, Bytes float64
			}
		}
	}
	content, err := os.ReadFile("a trace.json")
	if err == nil {
		err = json.Unmarshal(content, &trace)
	}
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	threads, ends := map[string]int{}, map[int]float64{}
	for _, e := range trace.TraceEvents {
		if e.Ph != "X" {
			continue
		}
		if e.Ts < ends[e.Tid] || e.Dur <= 0 {
			t.Errorf("%+v is empty, or overlaps the one before", e)
		}
		if threads[e.Name], ends[e.Tid] = e.Tid, e.Ts+e.Dur; e.Name == "MatMul" {
			if lines = append(lines, e.Args.Line[len("cell 2, line "):][:1]); e.Args.Flops != 2*512*256*256 {
				t.Errorf("got %+v, want %d flops", e, 2*512*256*256)
			}
		}
	}
	if got := strings.Join(lines, ""); got != "44465" {
		t.Errorf("the products are on the lines %s, want the backward one on Grad's", got)
	}
	if threads["Sin"] != 0 || threads["Cos"] == 0 || threads["Cos"] == threads["MatMul"] {
		t.Errorf("got the threads %v, want one for the cell's goroutine, and none for an earlier cell's", threads)
	}
	n.expect("%%profile -o nowhere/a.json\npanic(1)", "MagicError: ...nowhere...")
}

func TestProfileFindsALoopThatCallsNothing(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	// A sample may come late, so the loop grows until one has.
	for loops := 1 << 20; loops < 1<<34; loops *= 2 {
		if strings.Contains(n.run(fmt.Sprintf("%%%%profile\ntime.Now()\nfor i := 0; i < %d; i++ {}", loops)), "line 3: for i") {
			return
		}
	}
	t.Error("the loop's line was never listed")
}

// watcher lets the cell end once it has seen a line.
type watcher struct{ printer }

func (watcher) MemorySoFar(data display.Data) {
	if line := text(data).(string); strings.Contains(line, "live 1.00 MiB") {
		os.Setenv("SEEN", line)
	}
}

func TestTheMemoryLineOfARunningCell(t *testing.T) {
	defer func(period time.Duration) { watchPeriod = period }(watchPeriod)
	watchPeriod = time.Millisecond
	t.Setenv("SEEN", "")
	n := newNotebook(t, Options{})
	n.run("%gc")
	const code = `tensor.Ones(2 << 20).Free(); x := tensor.Ones(1 << 18); for os.Getenv("SEEN") == "" { runtime.Gosched() }`
	if failure := n.Execute(Cell{Code: code}, watcher{}); failure != nil {
		t.Fatal(failure)
	}
	// The line at the end still counts from the cell's start.
	for _, got := range []string{os.Getenv("SEEN") + "\n", n.run("")} {
		if !matches(got, "cpu:0  live 1.00 MiB (+1.00 MiB) · ... · peak 8.00 MiB ...\n......") {
			t.Errorf("got %q", got)
		}
	}
}
