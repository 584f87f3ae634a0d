package driver

import (
	"bytes"
	"errors"
	"slices"
	"weak"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
)

const (
	// leastNodes is the fewest launches that are worth a graph.
	leastNodes = 4
	// mostNodes bounds all of a GPU's graphs together. The least recently used go.
	mostNodes = 1 << 14
)

// A graph is a chain of steps that one call launches. It holds none of the memory that they name.
type graph struct {
	nativeGraph
	steps // as it would now run them

	routine weak.Pointer[Routine]
	part    int
	site    callctx.Site
	bytes   int64  // by which the card's free memory fell as it was made
	frees   uint64 // the GPU's, when it was made
}

// Graphs returns why Batch should not be used, or nil.
func (g *GPU) Graphs() error { return g.noGraphs }

// replay queues the held steps as a graph. If it reports false it has queued nothing: a
// graph is only a saving, so the steps can still go one by one.
func (g *GPU) replay(b *batch) bool {
	q := &g.batching
	if n := len(q.held.list); n < leastNodes || n > mostNodes {
		return false
	}
	var found *graph
	routine := weak.Make(b.routine)
	if i := slices.IndexFunc(q.graphs, func(x *graph) bool { return x.routine == routine && x.part == b.part && x.alike(&q.held) }); i >= 0 {
		found = q.graphs[i]
		if q.graphs = slices.Delete(q.graphs, i, i+1); g.update(found, &q.held) != nil {
			g.destroyGraph(&found.nativeGraph)
			found = nil
		}
	}
	if found == nil {
		b.built, found = true, &graph{routine: routine, part: b.part, site: b.site}
		if g.build(found, &q.held) != nil {
			g.destroyGraph(&found.nativeGraph)
			return false
		}
	}
	if g.launchGraph(&found.nativeGraph) != nil {
		g.destroyGraph(&found.nativeGraph)
		return false
	}
	found.steps, q.held = q.held, found.steps
	q.graphs = append(q.graphs, found)
	return true
}

func (g *GPU) build(x *graph, from *steps) error {
	nodes := len(from.list) + lists.Sum(g.batching.graphs, func(x *graph) int { return len(x.list) })
	g.dropGraphs(func(old *graph) bool {
		if nodes <= mostNodes {
			return false
		}
		nodes -= len(old.list)
		return true
	})
	x.frees = g.frees.Load()
	before, _, err := g.Memory()
	if err == nil {
		err = g.makeGraph(&x.nativeGraph, from)
	}
	if err != nil {
		return err
	}
	after, _, err := g.Memory()
	x.bytes = max(0, before-after)
	return err
}

// update sets each node that differs. Launches that are already queued keep what they had.
func (g *GPU) update(x *graph, to *steps) error {
	var changed []int
	for i, s := range to.list {
		switch old := x.list[i]; {
		case s.call != nil && x.frees != g.frees.Load():
			// To the driver a kernel's arguments are only bytes, but a library may also fill
			// and copy, and such a node could be tied to memory that has gone. So could a kernel to its plan.
			return errors.New("memory or a library's plan has been given back")
		case s.call != nil && s.call.args != old.call.args,
			s.blocks != old.blocks || s.threads != old.threads || !bytes.Equal(to.argsOf(i), x.argsOf(i)):
			changed = append(changed, i)
		}
	}
	if changed == nil {
		return nil
	}
	return g.setNodes(&x.nativeGraph, to, changed)
}

// dropGraphs destroys those that the test picks, oldest first, and those whose routine has gone.
// The driver lets a queued launch finish.
func (g *GPU) dropGraphs(picks func(*graph) bool) {
	g.batching.graphs = slices.DeleteFunc(g.batching.graphs, func(x *graph) bool {
		drop := picks(x) || x.routine.Value() == nil
		if drop {
			g.destroyGraph(&x.nativeGraph)
		}
		return drop
	})
}

// Forget destroys a routine's graphs.
func (g *GPU) Forget(r *Routine) {
	g.batching.mu.Lock()
	defer g.batching.mu.Unlock()
	g.dropGraphs(func(x *graph) bool { return x.routine.Value() == r })
}
