package optim

import (
	"math"
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// An Accumulator adds up the gradients of several small batches, for one step as if of a
// large one. The zero value is ready to use, and it is safe from any goroutine.
type Accumulator struct {
	mu     sync.Mutex
	sums   []*tensor.Tensor // nil where every gradient has been
	weight float64          // of the sums; at 0 they are left over from the last Take
	undos  core.Undos       // of what a GPU may yet skip
}

// Add adds gradients, as tensor.Grad returns them, and keeps none. weight is how much the batch
// counts for: the number of terms that its loss is the mean of, or 1 if all batches are alike.
// A nil gradient counts as zeros. Half precision is added up in Float32. If Add panics, the sum is as it was.
func (a *Accumulator) Add(grads []*tensor.Tensor, weight float64) {
	if !(weight > 0 && weight <= math.MaxFloat32) {
		fail("Add", tensor.ErrValue, "the weight is %v, want a finite number above 0", weight)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	batch := core.NewUpdater(cores(grads), cores(a.sums))
	defer batch.End()
	a.undos.Resolve(batch)
	if a.weight > 0 && len(grads) != len(a.sums) {
		fail("Add", tensor.ErrShape, "got %d gradients, after %d before", len(grads), len(a.sums))
	}
	var made scratch.List
	defer made.Free()
	sums := make([]*tensor.Tensor, len(grads))
	copy(sums, a.sums)
	core.Unrecorded(func() {
		for i, g := range grads {
			if g == nil {
				if a.weight == 0 {
					sums[i] = nil
				}
				continue
			}
			floatInfo("Add", "gradient", i, g)
			core.RefuseUnsetMode("Add", (*core.Tensor)(g))
			// What Take returned may be added again, so it must not be cleared first.
			if suits(sums[i], g) && (a.weight > 0 || !core.MayOverlap((*core.Tensor)(sums[i]), (*core.Tensor)(g))) {
				continue
			}
			if a.weight > 0 && sums[i] != nil {
				fail("Add", tensor.ErrShape, "gradient %d has another shape, dtype or device than before", i)
			}
			sums[i] = made.Add(wideLike(g).Zeros(g.Shape()...))
		}
		reserve(sums, grads)
		for i, old := range a.sums {
			if old != nil && (i >= len(sums) || sums[i] != old) {
				core.SettleOwn() // freeing it cannot be undone
			}
		}
		core.Commit(func() {
			made.Keep()
			for i, g := range grads {
				if g != nil && a.weight == 0 {
					batch.Zero("Add", (*core.Tensor)(sums[i]))
				}
			}
			for i, g := range grads {
				if g != nil {
					batch.Update(nil, scaledSum(weight, 0), (*core.Tensor)(sums[i]), (*core.Tensor)(g))
				}
			}
			batch.Flush()
			a.undos.Add(batch, a.undoing())
			freeExcept(a.sums, sums)
			a.sums, a.weight = sums, a.weight+weight
		})
	})
}

// undoing returns what puts back the present sums and weight.
func (a *Accumulator) undoing() func() {
	sums, weight := a.sums, a.weight
	return func() {
		freeExcept(a.sums, sums)
		a.sums, a.weight = sums, weight
	}
}

// Take returns the weighted mean of what was added since the last Take. The tensors stay the
// accumulator's: they may be clipped and given to Step, and the next Add overwrites them.
func (a *Accumulator) Take() []*tensor.Tensor {
	a.mu.Lock()
	defer a.mu.Unlock()
	batch := core.NewUpdater(cores(a.sums))
	defer batch.End()
	a.undos.Resolve(batch)
	if a.weight == 0 {
		fail("Take", tensor.ErrValue, "no gradients were added since the last Take")
	}
	var targets scratch.List
	defer targets.Free()
	collect("Take", a.sums, &targets)
	core.Commit(func() {
		for _, sum := range targets {
			batch.Divide("Take", (*core.Tensor)(sum), a.weight)
		}
		batch.Flush()
		a.undos.Add(batch, a.undoing())
		a.weight = 0
	})
	return slices.Clone(a.sums)
}

// Free releases the sums now, and forgets what was added.
func (a *Accumulator) Free() {
	a.mu.Lock()
	defer a.mu.Unlock()
	freeExcept(a.sums, nil)
	a.sums, a.weight, a.undos = nil, 0, core.Undos{}
}

func freeExcept(old, kept []*tensor.Tensor) {
	keep := make(map[*tensor.Tensor]bool, len(kept))
	for _, t := range kept {
		keep[t] = true
	}
	for _, t := range old {
		if !keep[t] {
			t.Free()
		}
	}
}

// wide returns the dtype in which to add up values of one.
func wide(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Float64 {
		return dtype
	}
	return tensor.Float32
}

func wideLike(t *tensor.Tensor) tensor.Maker { return tensor.On(t.Device()).Of(wide(t.DType())) }

// suits reports whether sum, which may be nil or freed, is one in which to add up tensors like t.
func suits(sum, t *tensor.Tensor) bool {
	_, usable := (*core.Tensor)(sum).Info()
	return usable && sum.Device() == t.Device() && sum.DType() == wide(t.DType()) && slices.Equal(sum.Shape(), t.Shape())
}

// scaledSum adds factor·(x + share·sum) to sum, which is dense, in one pass. That is a step of SGD.
func scaledSum(factor, share float64) op.Op {
	return op.SGDStep{SGD: attr.SGD{LR: -factor, WeightDecay: share}}
}

func addScaled(sum, x *tensor.Tensor, factor float64) {
	core.Update(scaledSum(factor, 0), (*core.Tensor)(sum), (*core.Tensor)(x))
}

// reserve fails now if there is no room for what a scaledSum would take.
func reserve(sums, terms []*tensor.Tensor) {
	for i, x := range terms {
		if x != nil && isFloat(x) {
			reserveFor((*core.Tensor)(sums[i]), (*core.Tensor)(x))
		}
	}
}

func reserveFor(sum, x *core.Tensor) {
	info := x.MustInfo("Add")
	if !x.IsDense() {
		defer core.Empty("Add", info.Device, info.Spec).Free()
	}
	if info.DType.IsHalf() {
		bytes := core.UpdateWorkspace(op.SGDStep{}, sum, x)
		core.Empty("Add", info.Device, array.Spec{DType: array.Uint8, Shape: []int{int(bytes)}}).Free()
	}
}
