package plan

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// recompute returns a backward pass that computes most activations again rather
// than have them kept, after Chen, Xu, Zhang and Guestrin (arXiv 1604.06174).
//
// The forward pass is cut into segments, and only what passes from one to
// another is kept. With n activations, √n segments of √n each need the least, so
// counts around that are tried. No op is run more than twice.
func (c *compiler) recompute(nodes, forward, backward []*ir.Node, gradients []*ir.Value) []*ir.Node {
	saved, crossing := profile(forward, kernels(backward))
	var total int64
	count := 0
	for _, bytes := range saved {
		if total += bytes; bytes > 0 {
			count++
		}
	}
	peak := func(backward []*ir.Node) int64 {
		all := slices.Concat(forward, backward)
		return mostAlive(c.tenancies(all), len(all))
	}
	best := c.backward(forward, backward, gradients)
	least := peak(best)
	for _, factor := range []float64{0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8} {
		segments := max(2, factor*math.Sqrt(float64(count)))
		candidate := c.rerun(nodes, forward, backward, gradients, cut(saved, crossing, int64(float64(total)/segments)))
		if bytes := peak(candidate); bytes < least {
			best, least = candidate, bytes
		}
	}
	return best
}

// profile returns, for each forward step, the bytes that it makes for the backward
// pass, and the bytes that later forward steps still need when it is done.
func profile(forward, backward []*ir.Node) (saved, crossing []int64) {
	saved, crossing = make([]int64, len(forward)), make([]int64, len(forward))
	wanted, needed := rootsOf(inputsOf(backward)), map[*ir.Value]bool{}
	var alive int64
	for i, s := range slices.Backward(forward) {
		crossing[i] = alive
		for _, v := range s.Out {
			if wanted[v.Root] {
				saved[i] += v.Root.View.Bytes()
			}
			if needed[v.Root] {
				alive -= v.Root.View.Bytes()
			}
		}
		for _, v := range s.In {
			if v.Root.Node != nil && !needed[v.Root] {
				needed[v.Root] = true
				alive += v.Root.View.Bytes()
			}
		}
	}
	return saved, crossing
}

// cut returns each forward step's segment. A segment saves about budget bytes,
// and ends where little crosses.
func cut(saved, crossing []int64, budget int64) []int {
	segment := make([]int, len(saved))
	for start, number := 0, 0; start < len(saved); number++ {
		end, sum := -1, int64(0)
		for i := start; i < len(saved) && (end < 0 || sum <= budget+budget/3); i++ {
			if sum += saved[i]; sum >= budget-budget/3 && (end < 0 || crossing[i] < crossing[end]) {
				end = i
			}
		}
		if end < 0 {
			end = len(saved) - 1
		}
		for ; start <= end; start++ {
			segment[start] = number
		}
	}
	return segment
}

// rerun returns the backward kernels, each after the forward ones that it needs again.
// nodes are the forward pass with its views.
func (c *compiler) rerun(nodes, forward, backward []*ir.Node, gradients []*ir.Value, segment []int) []*ir.Node {
	segmentOf, dropped := make(map[*ir.Node]int, len(forward)), map[*ir.Value]bool{}
	for i, n := range forward {
		for _, v := range n.In {
			if segmentOf[v.Root.Node] != segment[i] {
				delete(dropped, v.Root)
			}
		}
		for _, v := range n.Out {
			segmentOf[n], dropped[v] = segment[i], segment[i] != segment[len(segment)-1]
		}
	}
	for _, v := range c.Outputs { // the caller's by now, whoever reads them
		dropped[v.Root] = true
	}
	known := map[*ir.Value]op.Value{}
	for _, v := range slices.Concat(inputsOf(nodes), inputsOf(backward), gradients) {
		if _, isForward := segmentOf[v.Root.Node]; v.Root.Node == nil || isForward && !dropped[v.Root] {
			known[v] = v
		}
	}
	c.Nodes = nil
	for _, n := range kernels(backward) {
		ir.Evaluate(c, known, nil, n.Out)
	}
	gradients = ir.Values(ir.Evaluate(c, known, nil, gradients))
	return c.backward(forward, c.Nodes, gradients)
}
