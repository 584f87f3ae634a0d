// Package tiling is the arithmetic by which kernels cut their work into tasks, and
// their workspace among the workers.
package tiling

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
)

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return ceilDiv(n, unit) * unit }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// EvenStep returns the step, of at most limit or else 1, that cuts n into the
// fewest nearly equal pieces.
func EvenStep(n, limit int) int { return ceilDiv(n, ceilDiv(n, max(1, limit))) }

// StepFor returns a step, a multiple of unit, that cuts n into at most so many
// nearly equal pieces.
func StepFor(n, pieces, unit int) int { return RoundUp(ceilDiv(n, pieces), unit) }

// OddLines rounds n up to an odd number of cache lines, a stride that spreads over the cache's sets.
func OddLines[T isa.Float](n int) int {
	line := 64 / isa.Size[T]()
	return (ceilDiv(n, line) | 1) * line
}

// Workers returns how many the work can keep busy, if each needs so much of it.
func Workers(work, each float64) int { return int(max(1, min(float64(parallel.Threads()), work/each))) }

// A Budget is a kernel's workspace, in elements: a shared part, and then each worker's own.
type Budget[T isa.Float] struct{ Shared, Each, Workers int }

// Workspace returns the size of it all.
func (b Budget[T]) Workspace() int { return b.Shared + b.Workers*b.Each }

// Fit lays off the workers for whom work has no room, and panics if that is all.
func (b *Budget[T]) Fit(work []T) {
	if len(work) < b.Shared+b.Each {
		panic(fmt.Sprintf("the workspace has %d elements, want at least %d", len(work), b.Shared+b.Each))
	}
	b.Workers = min(b.Workers, (len(work)-b.Shared)/b.Each)
}

// ForEach runs each task with its worker's own part of work.
func (b Budget[T]) ForEach(ctx *callctx.Context, work []T, tasks int, do func(own []T, task int)) {
	parallel.ForWorkers(ctx, b.Workers, tasks, func(worker, task int) { do(work[b.Shared+worker*b.Each:][:b.Each], task) })
}
