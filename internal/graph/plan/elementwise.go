package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// JoinsElementwise says whether plans for a GPU give a run of element-wise ops one launch.
// Plans that are compiled already stay as they are.
var JoinsElementwise = true

// joined is the op of such a run. It has an output for each result that something else reads.
type joined struct {
	chain  *cuda.Chain
	stored []int
}

func (*joined) Name() string               { return "Elementwise" }
func (*joined) Infer(*op.Inference)        { panic("plan: joined ops have their shapes already") }
func (*joined) TakesHalves(pool.Kind) bool { return true }
func (j *joined) GPU(r *op.Run)            { j.chain.Run(r.Stream, j.stored, r.Out, r.In) }

// A run is element-wise nodes, with results of one shape, that could be joined.
type run struct {
	nodes []*ir.Node
	links []cuda.Link
	in    []*ir.Value // that none of them makes
	chain *cuda.Chain
}

func (r *run) maker(v *ir.Value) int {
	return slices.IndexFunc(r.nodes, func(n *ir.Node) bool { return n.Out[0] == v.Root })
}

func (r *run) feeds(n *ir.Node) bool {
	return slices.ContainsFunc(n.In, func(v *ir.Value) bool { return r.maker(v) >= 0 })
}

// with returns a longer run, or false.
func (r run) with(n *ir.Node) (run, bool) {
	if len(n.Out) != 1 || n.Out[0].View.Len() == 0 || len(r.nodes) > 0 && !slices.Equal(n.Out[0].View.Shape, r.nodes[0].Out[0].View.Shape) {
		return r, false
	}
	link, ok := op.LinkOf(n.Op, lists.Map(n.In, func(v *ir.Value) array.View { return v.View }), n.Out[0].Spec())
	if !ok {
		return r, false
	}
	input := func(v *ir.Value) int {
		return slices.IndexFunc(r.in, func(w *ir.Value) bool { return w.Root == v.Root && w.View.SameLayout(&v.View) })
	}
	for _, v := range n.In {
		if made := r.maker(v) >= 0; made && !v.View.SameLayout(&v.Root.View) { // another thread has those elements
			return r, false
		} else if !made && input(v) < 0 {
			r.in = append(slices.Clip(r.in), v)
		}
	}
	r.nodes, r.links = append(slices.Clip(r.nodes), n), append(slices.Clip(r.links), link)
	steps := make([]cuda.Step, len(r.nodes))
	for i, n := range r.nodes {
		steps[i] = cuda.Step{Link: r.links[i], In: lists.Map(n.In, func(v *ir.Value) int {
			if maker := r.maker(v); maker >= 0 {
				return len(r.in) + maker
			}
			return input(v)
		})}
	}
	r.chain = cuda.NewChain(n.Out[0].View.Shape, len(r.in), steps)
	return r, r.chain != nil
}

// joinElementwise returns the two passes with their runs joined.
func (c *compiler) joinElementwise(forward, backward []*ir.Node) (_, _ []*ir.Node) {
	readers := map[*ir.Value][]*ir.Node{} // in order
	for _, n := range slices.Concat(forward, backward) {
		for _, v := range n.In {
			readers[v.Root] = append(readers[v.Root], n)
		}
	}
	j := joiner{c, readers}
	last := len(forward) - 1 // stands for the stores
	return append(j.pass(forward[:last]), forward[last]), j.pass(backward)
}

type joiner struct {
	*compiler
	readers map[*ir.Value][]*ir.Node
}

// pass gathers one run at a time. Other nodes go before it, if they can and that takes no more memory.
func (j joiner) pass(nodes []*ir.Node) (result []*ir.Node) {
	var open run
	var passed []*ir.Node // since the run's last
	finish := func() {
		result, open, passed = append(append(result, j.nodesFor(open)...), passed...), run{}, nil
	}
	for _, n := range nodes {
		if longer, ok := open.with(n); ok && (len(passed) == 0 || open.feeds(n)) {
			result, open, passed = append(result, passed...), longer, nil
		} else if len(open.nodes) > 0 && !open.feeds(n) && len(passed) < mostPassed && j.canWait(open) && !isElementwise(n) {
			passed = append(passed, n)
		} else if finish(); isElementwise(n) {
			open, _ = run{}.with(n)
		} else {
			result = append(result, n)
		}
	}
	finish()
	return result
}

// mostPassed is how many other nodes may come between two of a run's.
const mostPassed = 8

func isElementwise(n *ir.Node) bool {
	_, ok := run{}.with(n)
	return ok
}

// canWait reports whether putting a run off keeps no more bytes alive than running it would.
func (j joiner) canWait(r run) bool {
	var kept, made int64
	for root := range rootsOf(r.in) {
		if readers := j.readers[root]; j.homes[root].kind == inArena && slices.Contains(r.nodes, readers[len(readers)-1]) {
			kept += root.View.Bytes()
		}
	}
	for _, n := range r.nodes {
		if j.isNeeded(r, n.Out[0]) {
			made += n.Out[0].View.Bytes()
		}
	}
	return kept <= made
}

// isNeeded reports whether one of a run's results must be stored.
func (j joiner) isNeeded(r run, v *ir.Value) bool {
	return j.homes[v].kind != inArena || slices.ContainsFunc(j.readers[v], func(n *ir.Node) bool { return !slices.Contains(r.nodes, n) })
}

func (j joiner) nodesFor(r run) []*ir.Node {
	o := &joined{chain: r.chain}
	all := &ir.Node{Op: o, In: r.in}
	for i, n := range r.nodes {
		if j.isNeeded(r, n.Out[0]) {
			o.stored, all.Out = append(o.stored, i), append(all.Out, n.Out[0])
		}
	}
	if len(r.nodes) < 2 || len(all.Out) == 0 {
		return r.nodes
	}
	return []*ir.Node{all}
}
