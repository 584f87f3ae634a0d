package memory

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
)

// A Body is compiled code to look for leaks in.
type Body struct {
	Cell, Line int // where it starts
	// Run runs it once, and calls after with the line of each top-level statement.
	Run func(after func(line int))
	// Goroutines returns where each running goroutine was started.
	Goroutines func() []callctx.Site
}

const (
	// mostReadings bounds the runs that are measured, since each reading collects.
	mostReadings = 10
	// heapNoise is how far the Go heap may drift by itself. Growth inside a
	// variable is counted exactly, so it is seen however small.
	heapNoise = 16 << 10
	// handleCost is more than a tensor takes of the Go heap.
	handleCost = 1 << 10
	mostCauses = 5
)

// A series is one figure's readings, the first from before any measured run.
type series []int64

func (s series) growth() int64 { return s[len(s)-1] - s[0] }

// grows tells a leak from a figure that wavers, and from a cache that fills in the
// first half of the runs.
func (s series) grows() bool {
	half := len(s) / 2
	if slices.IsSorted(s) {
		return s[len(s)-1] > s[half]
	}
	return slices.Min(s[half+len(s)%2:]) > slices.Max(s[:half]) && s[len(s)-1]-s[half] > s.growth()/5
}

// A tally has a series for each key. A key that is missing from a reading is 0.
type tally[K comparable] map[K]series

func (t tally[K]) add(key K, reading, readings int, n int64) {
	if t[key] == nil {
		t[key] = make(series, readings)
	}
	t[key][reading] += n
}

// growing returns the keys that grow, the fastest first.
func (t tally[K]) growing() []K {
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(t)), func(key K) bool { return !t[key].grows() })
	slices.SortFunc(keys, func(a, b K) int {
		return cmp.Or(cmp.Compare(t[b].growth(), t[a].growth()), cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)))
	})
	return keys
}

type origin struct {
	device *pool.Device
	site   callctx.Site
}

// A leakHunt is one use of FindLeaks.
type leakHunt struct {
	*Inspector
	body           Body
	runs, readings int

	live       tally[*pool.Device]
	tensors    tally[origin]
	weights    tally[string] // of the variables
	goroutines tally[callctx.Site]
	buffers    series
	heap       series
	own        int64         // what the hunt's records take of the heap
	lines      map[int]int64 // how the heap changed over each statement; 0 is the end of the run
}

// FindLeaks runs body once, then that many times more, and describes what grew.
func (in *Inspector) FindLeaks(runs int, body Body) string {
	readings := min(runs, mostReadings) + 1
	h := &leakHunt{
		Inspector: in, body: body, runs: runs, readings: readings,
		live: tally[*pool.Device]{}, tensors: tally[origin]{}, weights: tally[string]{}, goroutines: tally[callctx.Site]{},
		buffers: make(series, readings), heap: make(series, readings), lines: map[int]int64{0: 0},
	}
	body.Run(func(line int) { h.lines[line] = 0 })
	h.read(0)
	for reading, done := 1, 0; reading < readings; reading++ {
		for done++; done < runs*reading/(readings-1); done++ {
			body.Run(func(int) {})
		}
		// Collecting after each statement is slow, so it waits for a sign of growth.
		if h.heap[:reading].growth() > heapNoise/4 {
			h.runStepwise()
		} else {
			body.Run(func(int) {})
		}
		h.read(reading)
	}
	lines := slices.Concat(h.tensorLeaks(), h.heapLeaks(), h.goroutineLeaks())
	if len(lines) == 0 {
		return fmt.Sprintf("no leak in %d runs: tensors, the Go heap and goroutines are steady", runs)
	}
	return fmt.Sprintf("leak found in %d runs\n%s", runs, strings.Join(lines, "\n"))
}

// runStepwise runs the body, and notes how the heap changes over each statement.
func (h *leakHunt) runStepwise() {
	heap := liveHeap(2)
	after := func(line int) {
		now := liveHeap(2)
		h.lines[line], heap = h.lines[line]+now-heap, now
	}
	h.body.Run(after)
	after(0)
}

// liveHeap collects so many times first. A sync.Pool lets go only the second time.
func liveHeap(collections int) int64 {
	for range collections {
		runtime.GC()
	}
	return metric("/gc/heap/live:bytes")
}

// read takes one reading of everything.
func (h *leakHunt) read(reading int) {
	if len(h.body.Goroutines()) > 0 {
		time.Sleep(5 * time.Millisecond) // for those that are just finishing
	}
	pool.Collect()
	before := liveHeap(2)
	h.heap[reading] = before - h.own
	for _, device := range pool.InUse() {
		for _, b := range device.Buffers() {
			h.live.add(device, reading, h.readings, b.Bytes)
			h.tensors.add(origin{device, b.Site}, reading, h.readings, b.Bytes)
			h.buffers[reading]++
		}
	}
	for _, site := range h.body.Goroutines() {
		h.goroutines.add(site, reading, h.readings, 1)
	}
	weigh := searcher(walk.Finder{Captured: h.Captured, Weigh: true})
	for _, v := range h.Variables() {
		if r := weigh(v.Value); r.Complete {
			h.weights.add(v.Name, reading, h.readings, r.Bytes)
		}
	}
	h.own += liveHeap(1) - before
}

func (h *leakHunt) perRun(s series) string {
	if each := s.growth() / int64(h.runs); each > 0 {
		return "+" + size(each) + " per run"
	}
	return "+" + size(s.growth()) + " in all"
}

func (h *leakHunt) tensorLeaks() (lines []string) {
	growing, _ := h.inventories(h.live.growing()...)
	for _, d := range growing {
		lines = append(lines, fmt.Sprintf("%v  tensors %s", d.Device, h.perRun(h.live[d.Device])))
		origins := slices.DeleteFunc(h.tensors.growing(), func(o origin) bool { return o.device != d.Device })
		for _, o := range origins[:min(len(origins), mostCauses)] {
			holder := "no variable holds them"
			for _, b := range slices.Backward(d.buffers) {
				if b.Site == o.site && len(b.uses) > 0 {
					holder = "held by " + list(append([]string{b.uses[0].variable}, (&holding{b.uses[0].variable, []*buffer{b}, 0}).sharers()...))
					break
				}
			}
			lines = append(lines, fmt.Sprintf("  %s, %s, from %s", h.perRun(h.tensors[o]), holder, h.Quote(o.site)))
		}
	}
	return lines
}

func (h *leakHunt) heapLeaks() (lines []string) {
	// Leaked tensors and goroutines take some of the heap, and are reported as such.
	explained := max(h.buffers.growth(), 0) * handleCost
	variables := slices.DeleteFunc(h.weights.growing(), func(name string) bool { return h.weights[name].growth() <= explained })
	for _, site := range h.goroutines.growing() {
		explained += h.goroutines[site].growth() * heapNoise
	}
	overall := h.heap.grows() && h.heap[h.readings/2:].growth() > (heapNoise+explained)/2
	line := 0
	if overall {
		lines, line = []string{"Go heap  " + h.perRun(h.heap)}, h.blame()
	} else if len(variables) > 0 {
		lines = []string{"Go heap  " + h.perRun(h.weights[variables[0]])}
	}
	for _, name := range variables[:min(len(variables), mostCauses)] {
		note := fmt.Sprintf("  %s, held by %s", h.perRun(h.weights[name]), name)
		if at := cmp.Or(h.writerOf(name), callctx.Site{Cell: h.body.Cell, Line: line}); at.Line > 0 {
			note += ", at " + h.Quote(at)
		}
		lines = append(lines, note)
	}
	if overall && len(variables) == 0 {
		note := "  no variable holds it"
		if line > 0 {
			note += "; it grows at " + h.Quote(callctx.Site{Cell: h.body.Cell, Line: line})
		}
		lines = append(lines, note)
	}
	return lines
}

// blame returns the statement over which the heap grew most, or 0. Each fall is
// first set against the rise that is most like it: that was a temporary.
func (h *leakHunt) blame() (line int) {
	change := maps.Clone(h.lines)
	order := slices.SortedFunc(maps.Keys(change), func(a, b int) int { return cmp.Compare(change[a], change[b]) })
	for _, fell := range order {
		for change[fell] < 0 {
			rises := slices.DeleteFunc(slices.Clone(order), func(line int) bool { return change[line] <= 0 })
			if len(rises) == 0 {
				return 0
			}
			gap := func(line int) int64 { return max(change[line]+change[fell], -change[line]-change[fell]) }
			rose := slices.MinFunc(rises, func(a, b int) int { return cmp.Compare(gap(a), gap(b)) })
			both := min(change[rose], -change[fell])
			change[rose], change[fell] = change[rose]-both, change[fell]+both
		}
	}
	return slices.MaxFunc(order, func(a, b int) int { return cmp.Compare(change[a], change[b]) })
}

// writerOf finds a statement that starts with a variable, as "log = append(log, x)",
// "m[k] = x" and "buf.Write(x)" do: in the body, or else in the nearest of the
// session's functions that it calls. Failing that the site is zero.
func (h *leakHunt) writerOf(variable string) callctx.Site {
	type code struct {
		cell.Statement
		count int
	}
	var queue []code
	functions := map[string]code{}
	for count := 1; count <= h.body.Cell; count++ {
		source, _ := h.Source(count)
		for _, s := range cell.Statements(source) {
			if f, ok := s.Syntax.(*ast.FuncDecl); ok && s.Declaration {
				functions[f.Name.Name] = code{s, count}
			} else if ok && count == h.body.Cell && s.First >= h.body.Line {
				queue = append(queue, code{s, count})
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		var start token.Pos // of the latest statement
		for node := range ast.Preorder(queue[0].Syntax) {
			switch node := node.(type) {
			case ast.Stmt:
				start = node.Pos()
			case *ast.Ident:
				if node.Name == variable && node.Pos() == start {
					return callctx.Site{Cell: queue[0].count, Line: queue[0].Line(start)}
				} else if called, ok := functions[node.Name]; ok {
					queue = append(queue, called)
					delete(functions, node.Name)
				}
			}
		}
	}
	return callctx.Site{}
}

func (h *leakHunt) goroutineLeaks() []string {
	sites := h.goroutines.growing()
	return lists.Map(sites[:min(len(sites), mostCauses)], func(site callctx.Site) string {
		return fmt.Sprintf("goroutines  +%.3g per run, started at %s", float64(h.goroutines[site].growth())/float64(h.runs), h.Quote(site))
	})
}
