// Package dataset feeds a training loop: a [Loader] makes batches from any indexable [Source],
// such as tensors, a function or a folder of images, which [Map] can transform on the way.
//
// Invariants:
//   - Each item has random draws of its own, which the pass's seed and the item's place in the
//     pass decide. So neither the batches nor the caller's draws depend on the workers.
//   - What a loader computes is a constant to every Grad.
//   - However a pass ends, its workers have stopped by then, and it has freed all that it made
//     and did not yield. It never frees a tensor that the user's code may still hold.
package dataset

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/rows"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A Source has items, counted from 0. Each is an input and a target, which may be nil in all.
// A loader with [Workers] calls Item from several goroutines at once.
type Source interface {
	Len() int
	Item(i int) (x, y *tensor.Tensor, err error)
}

func fail(op string, kind error, format string, args ...any) {
	panic(errs.Errorf(op, kind, format, args...))
}

func atLeast(op, what string, n, least int) int {
	if n < least {
		fail(op, tensor.ErrValue, "%s is %d, want at least %d", what, n, least)
	}
	return n
}

func length(op string, s Source) int {
	if folder, ok := s.(*Folder); s == nil || ok && folder == nil {
		fail(op, tensor.ErrValue, "the source is nil")
	}
	return atLeast(op, "the source's length", s.Len(), 0)
}

func checkIndex(op string, i, n int) {
	if i < 0 || i >= n {
		fail(op, tensor.ErrIndex, "index %d is out of range for %d items", i, n)
	}
}

// A part is an item's input or target.
type part struct {
	*tensor.Tensor
	own bool // no code of the user's has the handle
}

func (p part) free() {
	if p.own {
		p.Free()
	}
}

// returned makes a part of a result of the user's code, which only an interpreter can vouch for.
func returned(t *tensor.Tensor, since uint64) part {
	return part{t, (*core.Tensor)(t).IsTransferred(since)}
}

// fetch is s.Item, and says what may be freed. It goes by the exact type, as a
// method would be promoted to a user's source that embeds one of these.
func fetch(s Source, i int) (x, y part, err error) {
	switch s := s.(type) {
	case *subset:
		checkIndex("Item", i, s.Len())
		return fetch(s.source, s.indexes[i])
	case *mapped:
		return s.fetch(i)
	case *tensors, *Folder:
		x.Tensor, y.Tensor, err = s.Item(i)
		x.own, y.own = true, true
		return x, y, err
	}
	since := pool.LastSerial()
	input, target, err := s.Item(i)
	return returned(input, since), returned(target, since), err
}

func handOver(x, y part, err error) (_, _ *tensor.Tensor, _ error) { return x.Tensor, y.Tensor, err }

type function struct {
	n    int
	item func(i int) (x, y *tensor.Tensor, err error)
}

// Func returns a source of n items that a function makes.
func Func(n int, item func(i int) (x, y *tensor.Tensor, err error)) Source {
	if item == nil {
		fail("Func", tensor.ErrValue, "the function is nil")
	}
	return &function{atLeast("Func", "the number of items", n, 0), item}
}

func (f *function) Len() int { return f.n }

func (f *function) Item(i int) (x, y *tensor.Tensor, err error) {
	checkIndex("Item", i, f.n)
	return f.item(i)
}

type tensors struct {
	x, y *tensor.Tensor
	n    int
}

// Tensors returns a source whose items are matching rows of x and y. y may be nil.
func Tensors(x, y *tensor.Tensor) Source { return &tensors{x, y, rows.Count("Tensors", x, y)} }

func (t *tensors) Len() int { return t.n }

// Item copies, so that an augmentation in place does not change the data.
func (t *tensors) Item(i int) (x, y *tensor.Tensor, err error) {
	checkIndex("Item", i, t.n)
	var views, made scratch.List
	defer views.Free()
	defer made.Free()
	if x = made.Add(views.Add(t.x.At(i)).Clone()); t.y != nil {
		y = views.Add(t.y.At(i)).Clone()
	}
	made.Keep()
	return x, y, nil
}

type subset struct {
	source  Source
	indexes []int
}

// Subset returns the items of s at the indexes, which may repeat.
func Subset(s Source, indexes []int) Source {
	n := length("Subset", s)
	for _, i := range indexes {
		checkIndex("Subset", i, n)
	}
	return &subset{s, slices.Clone(indexes)}
}

func (s *subset) Len() int { return len(s.indexes) }

func (s *subset) Item(i int) (x, y *tensor.Tensor, err error) { return handOver(fetch(s, i)) }

// RandomSplit deals the items of s into subsets, in a way that tensor.Seed makes repeatable.
// The shares are fractions that add up to 1, or else counts that add up to the length.
func RandomSplit(s Source, shares ...float64) []Source {
	n, sum, whole := length("RandomSplit", s), 0.0, true
	for _, share := range shares {
		if sum, whole = sum+share, whole && share == math.Trunc(share); !(share >= 0) {
			fail("RandomSplit", tensor.ErrValue, "a share is %v, want at least 0", share)
		}
	}
	scale := float64(n)
	if whole && sum == scale {
		scale = 1
	} else if math.Abs(sum-1) > 1e-9 {
		fail("RandomSplit", tensor.ErrValue, "got the shares %v, want fractions that add up to 1, or counts that add up to %d", shares, n)
	}
	counts := lists.Map(shares, func(share float64) int { return int(share * scale) })
	for i := range n - lists.Sum(counts, func(count int) int { return count }) {
		counts[i%len(counts)]++
	}
	order := shuffled("RandomSplit", n)
	return lists.Map(counts, func(count int) Source {
		count = min(count, len(order))
		s := &subset{s, order[:count]}
		order = order[count:]
		return s
	})
}

// shuffled returns the order that optim.Batches would draw.
func shuffled(op string, n int) []int {
	order := tensor.On(storage.CPU(0)).RandPerm(n)
	defer order.Free()
	if callctx.Dry() != nil {
		return lists.Range(0, n)
	}
	return lists.Map(core.ToSlice[int64](op, (*core.Tensor)(order), (*core.Tensor)(order).Spec().DType), func(i int64) int { return int(i) })
}

type mapped struct {
	source Source
	steps  []nn.Module
}

// Map returns s with each input passed through the steps, every time that it is asked for.
// A step is a [Transform], or any module, such as an nn.Func.
func Map(s Source, steps ...nn.Module) Source {
	length("Map", s)
	if i := slices.Index(steps, nil); i >= 0 {
		fail("Map", tensor.ErrValue, "step %d is nil", i)
	}
	return &mapped{s, slices.Clone(steps)}
}

func (m *mapped) Len() int { return m.source.Len() }

func (m *mapped) Item(i int) (x, y *tensor.Tensor, err error) { return handOver(m.fetch(i)) }

func (m *mapped) fetch(i int) (_, _ part, _ error) {
	x, y, err := fetch(m.source, i)
	defer func() { x.free(); y.free() }()
	if err != nil {
		return part{}, part{}, err
	}
	if x.Tensor == y.Tensor && x.Tensor != nil { // the steps are not to reach the target
		y = part{y.Clone(), true}
	}
	for _, step := range m.steps {
		if t, ok := step.(*Transform); ok {
			next := t.Forward(x.Tensor)
			x.free()
			x = part{next, true}
			continue
		}
		lent, since := x, pool.LastSerial()
		x.own = false
		if x = returned(step.Forward(lent.Tensor), since); x.own && lent.own {
			(*core.Tensor)(lent.Tensor).FreeUnlessEscaped()
		}
	}
	input, target := x, y
	x, y = part{}, part{}
	return input, target, nil
}

// Rand returns a generator for choices that a source or a step makes in Go. Like tensor.Rand, it
// follows the loader's seed inside a loader, and tensor.Seed elsewhere. Call it for each item.
func Rand() *rand.Rand {
	if core.Tracing() {
		fail("Rand", tensor.ErrValue, "a random choice cannot be made under Trace, which would fix it for every run")
	}
	stream := core.NextStream()
	return rand.New(rand.NewPCG(mix(stream.Seed, stream.Number), stream.Seed))
}

// mix returns a seed that is unrelated to those of other pairs.
func mix(seed, n uint64) uint64 {
	first := rand.NewPCG(seed, n).Uint64()
	return rand.NewPCG(n, first).Uint64()
}
