package driver

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// Kept is what a GPU keeps for speed outside its pool. All of it is made again when needed.
type Kept struct {
	Pinned  int64 // of the host's memory, for uploads
	Staging int64 // of the card's, for uploads and for reading views
	Graphs  []KeptGraphs
}

// KeptGraphs are the graphs of the routines of one name, that were made at one place.
type KeptGraphs struct {
	Name         string
	Site         callctx.Site
	Count, Nodes int
	Bytes        int64 // by which the card's free memory fell as they were made
}

// ScratchBytes is the size of what TakeScratch gives.
const ScratchBytes = 1 << 20

// TakeScratch returns memory that the pool's limit does not touch, for PutScratch to take back.
// Only one goroutine at a time may have it.
func (g *GPU) TakeScratch() (Ptr, error) {
	if at := g.scratch.Swap(0); at != 0 {
		return Ptr(at), nil
	}
	return g.Alloc(ScratchBytes)
}

// PutScratch may be called while queued work still uses the memory.
func (g *GPU) PutScratch(at Ptr) {
	if !g.scratch.CompareAndSwap(0, uint64(at)) {
		_ = g.Free(at) // the GPU is lost if this fails
	}
}

// Kept describes it.
func (g *GPU) Kept() (k Kept) {
	g.stages.mu.Lock()
	k.Pinned, k.Staging = int64(g.stages.count)*stageBytes, int64(g.stages.twins)*stageBytes
	g.stages.mu.Unlock()
	if g.scratch.Load() != 0 {
		k.Staging += ScratchBytes
	}
	g.batching.mu.Lock()
	defer g.batching.mu.Unlock()
	g.dropGraphs(func(x *graph) bool {
		r := x.routine.Value()
		if r == nil {
			return true
		}
		i := slices.IndexFunc(k.Graphs, func(row KeptGraphs) bool { return row.Name == r.Name && row.Site == x.site })
		if i < 0 {
			i, k.Graphs = len(k.Graphs), append(k.Graphs, KeptGraphs{Name: r.Name, Site: x.site})
		}
		row := &k.Graphs[i]
		row.Count, row.Nodes, row.Bytes = row.Count+1, row.Nodes+len(x.list), row.Bytes+x.bytes
		return false
	})
	return k
}

// GiveBack hands all of it back, apart from what another goroutine is using just now.
func (g *GPU) GiveBack() {
	_ = g.settle() // which could make a graph; the batch keeps any error
	g.FreeStages()
	g.batching.mu.Lock()
	had := len(g.batching.graphs) > 0
	g.dropGraphs(func(*graph) bool { return true })
	g.batching.mu.Unlock()
	if had {
		_ = g.Wait() // a graph's memory goes only once it has run
	}
	g.pages.retry()
	if g.scratch.Load() == 0 {
		return
	}
	// On a card that others have filled it might not be had again, and then no view could be read.
	if free, _, err := g.Memory(); err == nil && free >= 8*ScratchBytes {
		if at := Ptr(g.scratch.Swap(0)); at != 0 && g.Free(at) != nil && g.Lost() == nil {
			g.PutScratch(at)
		}
	}
}
