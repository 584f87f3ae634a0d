package nn

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/core"
)

// savedByName returns the bytes that each module, with its parts, keeps for the backward pass.
//
// A step belongs to the innermost module that is known to have run it: a layer of this package
// whose result it made, a module of a Sequential, or the one whose weight it read. A module
// of the user's may have run it unseen, so it also belongs to any that ran those on both sides.
func (s *summarizer) savedByName(modules []part, all []*entry) map[string]int64 {
	owners, exact := make([]string, len(s.steps)), make([]bool, len(s.steps))
	claim := func(step int, name string) {
		if isBelow(name, owners[step]) {
			owners[step] = name
		}
	}
	for _, p := range modules {
		for _, run := range s.runsOf(p) {
			for i := run.from; i < min(run.to, len(s.steps)); i++ {
				if run.result == 0 || run.result == s.steps[i].Result {
					claim(i, p.name)
					exact[i] = exact[i] || run.result != 0
				}
			}
		}
	}
	layers := map[uint64]string{}
	for _, e := range slices.Backward(all) {
		layers[infoOf("Summary", e.tensor).BufferID] = parentOf(e.names[0])
	}
	for i, step := range s.steps {
		if name, ok := layers[step.Weight]; ok {
			claim(i, name)
			exact[i] = true
		}
	}
	for i, last := 0, -1; i < len(owners); i++ {
		if exact[i] {
			for between := last + 1; last >= 0 && between < i; between++ {
				claim(between, commonAncestor(owners[last], owners[i]))
			}
			last = i
		}
	}
	saved := map[string]int64{}
	for i, name := range owners {
		for saved[name] += s.steps[i].Saved; name != ""; saved[name] += s.steps[i].Saved {
			name = parentOf(name)
		}
	}
	return saved
}

// trainedOf returns what Params would.
func trainedOf(all []*entry) (params []*core.Tensor) {
	for _, e := range all {
		if t := (*core.Tensor)(e.tensor); e.trained && !e.isFrozen() && !e.tied && !slices.Contains(t.Strides(), 0) {
			params = append(params, t)
		}
	}
	return params
}
