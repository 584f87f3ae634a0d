package plan

import (
	"math"
	"slices"
)

// recompute returns a backward pass that computes most activations again rather
// than have them kept, after Chen, Xu, Zhang and Guestrin (arXiv 1604.06174).
//
// The forward pass is cut into segments, and only what passes from one to
// another is kept. With n activations, √n segments of √n each need the least, so
// counts around that are tried. No op is run more than twice.
func recompute(forward, backward []*step) []*step {
	saved, crossing := profile(forward, backward)
	var total int64
	count := 0
	for _, bytes := range saved {
		if total += bytes; bytes > 0 {
			count++
		}
	}
	peak := func(backward []*step) int64 {
		all := slices.Concat(forward, backward)
		return mostAlive(tenancies(all), len(all))
	}
	best, least := backward, peak(backward)
	for _, factor := range []float64{0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 2.8} {
		segments := max(2, factor*math.Sqrt(float64(count)))
		candidate := rerun(forward, backward, cut(saved, crossing, int64(float64(total)/segments)))
		if bytes := peak(candidate); bytes < least {
			best, least = candidate, bytes
		}
	}
	return best
}

// profile returns, for each forward step, the bytes that it makes for the backward
// pass, and the bytes that later forward steps still need when it is done.
func profile(forward, backward []*step) (saved, crossing []int64) {
	saved, crossing = make([]int64, len(forward)), make([]int64, len(forward))
	wanted, needed := readBy(backward), map[*block]bool{}
	var alive int64
	for i, s := range slices.Backward(forward) {
		crossing[i] = alive
		for _, v := range s.out {
			if wanted[v.block] {
				saved[i] += v.block.bytes
			}
			if needed[v.block] {
				alive -= v.block.bytes
			}
		}
		for _, v := range s.in {
			if v.block.home.kind != inArgument && !needed[v.block] {
				needed[v.block] = true
				alive += v.block.bytes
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

// rerun returns the backward steps, each after the forward steps that it needs again.
func rerun(forward, backward []*step, segment []int) []*step {
	segmentOf := make(map[*step]int, len(forward))
	for i, s := range forward {
		segmentOf[s] = segment[i]
	}
	dropped := map[*block]bool{}
	for i, s := range forward {
		for _, v := range s.in {
			if segmentOf[v.block.maker] != segment[i] {
				delete(dropped, v.block)
			}
		}
		for _, v := range s.out {
			dropped[v.block] = segment[i] != segment[len(segment)-1]
		}
	}
	for _, s := range forward {
		for _, v := range s.out {
			if v.block.home.kind == inOutput { // the caller's by now, whoever reads it
				dropped[v.block] = true
			}
		}
	}

	var steps []*step
	again := map[*block]*block{}
	var add func(s *step) *step
	add = func(s *step) *step {
		copied := *s
		copied.in = slices.Clone(s.in)
		for i, v := range s.in {
			if !dropped[v.block] {
				continue
			}
			if again[v.block] == nil {
				maker := add(v.block.maker)
				maker.out = slices.Clone(maker.out)
				for k, made := range maker.out {
					again[made.block] = &block{bytes: made.block.bytes, maker: maker}
					maker.out[k] = &Value{made.view, again[made.block]}
				}
			}
			copied.in[i] = &Value{v.view, again[v.block]}
		}
		steps = append(steps, &copied)
		return &copied
	}
	for _, s := range backward {
		add(s)
	}
	return steps
}
