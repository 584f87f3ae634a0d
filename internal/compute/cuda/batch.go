package cuda

import (
	"bytes"
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// A Batch gathers updates in place, of dense views, and gives all that have the same formula
// a launch or a few. Their order is not kept, so none may write what another reads or writes.
//
// An update's views are all Float64, or each a half or Float32. The zero View is an absent one.
type Batch struct{ groups []group }

type group struct {
	formula formula
	entries []updateEntry
}

// As Kind in kernels/update.cu.
const (
	sgdKind = iota
	adamKind
	rmspropKind
	runningKind
	scaleKind
	divideKind
	clampKind
	copyKind
	zeroKind
)

// updateShare is the elements of one block.
const updateShare = 2048

// add takes a target, its source, and the velocity, the mean and the mean square.
func (b *Batch) add(f formula, operands ...array.View) {
	e := updateEntry{count: int64(operands[0].Len())}
	if f.kind == runningKind {
		e.count = max(e.count, 1)
	} else if e.count == 0 {
		return
	}
	for i := range operands {
		if v := &operands[i]; v.DType != 0 {
			e.operands[i], f.dtypes[i] = Addr(v), uint8(v.DType)
			f.stored |= 1 << i
		}
	}
	at := slices.IndexFunc(b.groups, func(g group) bool { return bytes.Equal(bytesOf(&g.formula), bytesOf(&f)) }) // a NaN too
	if at < 0 {
		at, b.groups = len(b.groups), append(b.groups, group{formula: f})
	}
	b.groups[at].entries = append(b.groups[at].entries, e)
}

// Launch queues the updates, and empties the batch.
func (b *Batch) Launch(s *Stream, gate Gate) {
	groups := b.groups
	b.groups = nil
	for _, g := range groups {
		args, k := updateArgs{finding: gate.finding, gate: gate.below, formula: g.formula}, updateFloatsKernel
		if array.DType(g.formula.dtypes[0]).Size() == 8 {
			k = updateDoublesKernel
		}
		together := len(args.entries)
		if len(g.entries) > 1 && !s.uses(batchFamily) {
			together = 1
		}
		for entries := range slices.Chunk(g.entries, together) {
			blocks := 0
			for i, e := range entries {
				e.firstBlock = int64(blocks)
				args.entries[i], blocks = e, blocks+ceilDiv(int(e.count), updateShare)
			}
			args.count = int64(len(entries))
			launchBlocks(s, k, blocks, blockSize, &args)
		}
	}
}

// SGD is vec.SGDStep.
func (b *Batch) SGD(o attr.SGD, first bool, param, grad, velocity array.View) {
	b.add(formula{
		kind: sgdKind, first: int32(flag(first)), nesterov: int32(flag(o.Nesterov)),
		step: -o.LR, decay: o.WeightDecay, momentum: o.Momentum, gain: 1 - o.Dampening,
	}, param, grad, velocity)
}

// Adam is vec.AdamStep.
func (b *Batch) Adam(o attr.Adam, count int, param, grad, mean, square array.View) {
	f := formula{
		kind:   adamKind,
		step:   -o.LR / (1 - math.Pow(o.Beta1, float64(count))),
		unbias: 1 / math.Sqrt(1-math.Pow(o.Beta2, float64(count))),
		decay:  o.WeightDecay, shrink: 1, meanGain: 1 - o.Beta1, keep: o.Beta2, gain: 1 - o.Beta2, epsilon: o.Epsilon,
	}
	if o.Decoupled {
		f.decay, f.shrink = 0, 1-o.LR*o.WeightDecay
	}
	b.add(f, param, grad, array.View{}, mean, square)
}

// RMSprop is vec.RMSpropStep.
func (b *Batch) RMSprop(o attr.RMSprop, param, grad, square, velocity, mean array.View) {
	f := formula{kind: rmspropKind, step: -o.LR, decay: o.WeightDecay, keep: o.Keep, gain: o.Gain, epsilon: o.Epsilon, momentum: o.Momentum}
	b.add(f, param, grad, velocity, mean, square)
}

// Running moves the running statistics towards those of a batch with count values in
// each channel, and adds 1 to the Int64 batches.
func (b *Batch) Running(count int, momentum float64, runningMean, runningVariance, batches, mean, variance array.View) {
	f := formula{kind: runningKind, first: int32(flag(count == 0 || mean.Len() == 0)), keep: 1 - momentum, gain: momentum}
	f.unbias = momentum * (float64(count) / float64(count-1))
	b.add(f, runningMean, mean, runningVariance, variance, batches)
}

// Scale sets out to in times a number. They may be the same.
func (b *Batch) Scale(out, in array.View, factor float64) {
	b.add(formula{kind: scaleKind, gain: factor}, out, in)
}

// Divide divides v by a number.
func (b *Batch) Divide(v array.View, divisor float64) {
	b.add(formula{kind: divideKind, gain: divisor}, v)
}

// Clamp limits v's elements.
func (b *Batch) Clamp(v array.View, low, high float64) {
	b.add(formula{kind: clampKind, low: low, high: high}, v)
}

// Zero clears v.
func (b *Batch) Zero(v array.View) { b.add(formula{kind: zeroKind}, v) }

// Copy sets out to in.
func (b *Batch) Copy(out, in array.View) { b.add(formula{kind: copyKind}, out, in) }

// Batches reports whether a Batch can copy in to out. They may be integers of 4 or 8 bytes.
func Batches(out, in *array.View) bool {
	return out.DType.Computed() == in.DType.Computed() && out.DType.Size() > 1 && slices.Equal(out.Shape, in.Shape) && out.IsDense() && in.IsDense()
}

// LengthsWorkspace returns the bytes that Lengths needs.
func LengthsWorkspace(in []array.Spec) (total int64) {
	for _, s := range in {
		_, parts, _ := divide(1, s.Len(), false)
		total += room(parts, 8)
	}
	return total
}

// Lengths sets each Float64 of out to the Euclidean norm of a dense view of halves or Float32.
// Rounded to Float32, that is what Reduce gives.
func Lengths(s *Stream, out array.View, in []array.View, work Workspace) {
	args := lengthsArgs{out: Addr(&out)}
	for views := range slices.Chunk(in, len(args.entries)) {
		blocks := 0
		for i := range views {
			v := &views[i]
			logLanes, parts, share := divide(1, v.Len(), false)
			args.entries[i] = lengthEntry{
				in: Addr(v), partials: work.take(parts, 8), count: int64(v.Len()), share: int64(share), firstBlock: int64(blocks),
				parts: int32(parts), lanes: 1 << logLanes, mergingLanes: 1 << min(ceilLog2(parts), ceilLog2(blockSize)), dtype: int32(v.DType),
			}
			blocks += parts
		}
		args.count, args.merging = int64(len(views)), 0
		launchBlocks(s, lengthsKernel, blocks, blockSize, &args)
		args.merging = 1
		launchBlocks(s, lengthsKernel, len(views), blockSize, &args)
		args.out += Ptr(8 * len(views))
	}
}
