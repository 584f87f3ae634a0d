package optim

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// ClipNorm scales gradients in place so that their joint Euclidean norm is at most
// limit, and returns what it was before. If that is NaN or infinite it changes
// nothing, and the step is best skipped.
func ClipNorm(grads []*tensor.Tensor, limit float64) float64 {
	within("ClipNorm", "limit", limit, 0, math.Inf(1))
	var targets scratch.List
	defer targets.Free()
	collect("ClipNorm", grads, &targets)
	total := 0.0
	norms := core.Norms("ClipNorm", cores(targets))
	for i, g := range targets {
		if norms == nil {
			total = math.Hypot(total, normOf(g))
		} else {
			total = math.Hypot(total, float64(float32(norms[i])))
		}
	}
	if scale := limit / (total + 1e-6); scale < 1 && !math.IsInf(total, 0) {
		change(targets, func(batch *core.Updater, g *core.Tensor) { batch.Scale("ClipNorm", g, scale) })
	}
	return total
}

func normOf(g *tensor.Tensor) float64 {
	norm := (*tensor.Tensor)(core.Apply(op.Reduce{Kind: op.Norm, Power: 2, Unrounded: true}, (*core.Tensor)(g)))
	defer norm.Free()
	return norm.Item()
}

// ClipValue limits each element of the gradients, in place, to ±limit.
func ClipValue(grads []*tensor.Tensor, limit float64) {
	within("ClipValue", "limit", limit, 0, math.Inf(1))
	var targets scratch.List
	defer targets.Free()
	collect("ClipValue", grads, &targets)
	change(targets, func(batch *core.Updater, g *core.Tensor) { batch.Clamp("ClipValue", g, -limit, limit) })
}

// collect adds a handle on each gradient that is not nil or listed earlier.
func collect(op string, grads []*tensor.Tensor, targets *scratch.List) {
	for i, g := range grads {
		if g != nil && !slices.Contains(grads[:i], g) {
			floatInfo(op, "gradient", i, g)
			targets.Add(writable(op, g))
		}
	}
}

// change writes to each target that is not nil.
func change(targets []*tensor.Tensor, write func(*core.Updater, *core.Tensor)) {
	batch := core.NewUpdater(cores(targets))
	defer batch.End()
	core.Commit(func() {
		for _, g := range targets {
			if g != nil {
				write(batch, (*core.Tensor)(g))
			}
		}
		batch.Flush()
	})
}
