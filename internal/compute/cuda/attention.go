package cuda

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// As in kernels/attention.cu.
const (
	attentionSide = 64

	ofQuery, ofKey, ofValue, ofBias, ofAllow, ofHide, ofOut, ofGrad, ofTarget = 0, 1, 2, 3, 4, 5, 6, 7, 8
)

func attentionTiles(n int) int { return max(1, ceilDiv(n, attentionSide)) }

// keptSums returns how many numbers one page's launch leaves for the next.
func keptSums(s *attr.AttentionShape) int {
	return s.Heads() * s.Queries * attentionTiles(s.Outputs) * (attentionSide + 2)
}

// AttentionWorkspace returns the bytes that Attention needs, if it computes in dtype.
func AttentionWorkspace(s *attr.AttentionShape, dtype array.DType, pages int) (bytes int64) {
	if splits(s, dtype) {
		bytes = partsWorkspace(s, pages)
	}
	if pages > 1 {
		bytes = max(bytes, room(keptSums(s), dtype.Size()))
	}
	return bytes
}

// AttentionGradWorkspace returns the bytes that AttentionGrad needs, for a result of dtype.
func AttentionGradWorkspace(s *attr.AttentionShape, dtype array.DType) int64 {
	bytes := room(s.Heads()*s.Queries, dtype.Computed().Size())
	if dtype.IsHalf() || splits(s, dtype) {
		bytes += room(2*s.Heads()*s.Queries, 4)
	}
	return bytes
}

func newAttentionArgs(a *attr.Attention, work Workspace) attentionArgs {
	back, ahead := a.Reach()
	back, ahead = min(max(back, -a.Queries), a.Keys), min(max(ahead, -a.Queries), a.Keys)
	args := attentionArgs{
		group: divisorOf(a.Group), queries: int64(a.Queries), keys: int64(a.Keys), width: int64(a.Width), outputs: int64(a.Outputs),
		back: int64(back), ahead: int64(ahead), scale: a.Scale, stats: Addr(&a.Stats), kept: work.Base, end: int64(a.Keys),
		drops: flag(a.Rate > 0), firstDraw: int64(a.First), stream: stream{a.Stream.Seed, a.Stream.Number},
		chunks: divisorOf(attentionTiles(a.Outputs)), down: divisorOf(attentionTiles(a.Queries)),
	}
	args.threshold, args.gain = a.Keeping()
	for i, v := range [...]*array.View{&a.Query, &a.Key[0], &a.Value[0], &a.Bias, &a.Allow, &a.Hide, &a.Out, &a.Grad} {
		args.give(a, i, v)
	}
	return args
}

// give sets an operand.
func (args *attentionArgs) give(a *attr.Attention, operand int, v *array.View) {
	args.of[operand] = headMatrices{Addr(v), int64(v.DType), int64(a.HeadStride(v)), int64(v.BroadcastStride(0, 2)), int64(v.BroadcastStride(1, 2))}
	args.rank = 0
	a.EachAxis(v, func(size, stride int) {
		if size == 1 && args.rank > 0 {
			return
		}
		if int(args.rank) == len(args.groups) {
			panic(errs.Errorf("Attention", errs.ErrShape, "the batch %v has too many axes for a GPU, which takes %d; Reshape it", a.Batch, len(args.groups)))
		}
		args.groups[args.rank].size, args.groups[args.rank].stride[operand] = divisorOf(size), int64(stride)
		args.rank++
	})
}

// Attention sets a.Out and a.Stats.
func Attention(s *Stream, a *attr.Attention, work Workspace) {
	if s.inParts(a) {
		attendInParts(s, a, work)
		return
	}
	args, k, threads, chunks := newAttentionArgs(a, work), attentionKernels[a.Stats.DType], blockSize, attentionTiles(a.Outputs)
	if s.onTensorCores(a) {
		k, threads, chunks = forHeads(a, &attend64Kernels, &attend128Kernels), halvesThreads, 1
	}
	args.end = 0
	for page := range a.Key {
		key := &a.Key[page]
		args.origin, args.end = args.end, args.end+int64(key.Shape[key.Rank()-2])
		args.give(a, ofKey, key)
		args.give(a, ofValue, &a.Value[page])
		launchBlocks(s, k, a.Heads()*attentionTiles(a.Queries)*chunks, threads, &args)
		if args.end == args.keys {
			return
		}
	}
}

// AttentionGrad sets those of a's gradients that are present.
func AttentionGrad(s *Stream, a *attr.Attention, work Workspace) {
	all, dtype, blocks := attentionGradArgs{of: newAttentionArgs(a, work)}, a.Stats.DType, a.Heads()*attentionTiles(a.Queries)
	args, fast := &all.of, s.onTensorCores(a, a.Grad)
	if fast {
		gradsOnTensorCores(s, a, *args)
		if a.DBias.DType == 0 {
			return
		}
	}
	if s.inParts(a) || s.onTensorCores(a) {
		// Those round the scores otherwise, and a large score needs a top that is rounded as it is.
		work.take(a.Heads()*a.Queries, 4)
		args.stats = work.take(2*a.Heads()*a.Queries, 4)
		again := *args
		again.outputs, again.chunks = 0, divisorOf(1)
		launchBlocks(s, attentionKernels[dtype], blocks, blockSize, &again)
	}
	launchBlocks(s, attentionMeansKernels[dtype], blocks, attentionSide, args)
	launch := func(wanted int, target *array.View, owners, sharers extents, down, across, columns int) {
		if target.DType == 0 || fast && wanted != ofBias {
			return
		}
		args.give(a, ofTarget, target)
		all.heads.set(sharers, owners)
		down, across, columns = attentionTiles(down), attentionTiles(across), attentionTiles(columns)
		all.wanted, all.sharers = int64(wanted), int64(sharers.count())
		args.down, args.across, args.chunks = divisorOf(down), divisorOf(across), divisorOf(columns)
		launchBlocks(s, attentionGradKernels[dtype], owners.count()*down*across*columns, blockSize, &all)
	}
	groups, group := extents{}.with(a.Groups(), a.Group), extents{}.with(a.Group, 1)
	launch(ofQuery, &a.DQuery, extents{}.with(a.Heads(), 1), nil, a.Queries, 1, a.Width)
	launch(ofKey, &a.DKey, groups, group, 1, a.Keys, a.Width)
	launch(ofValue, &a.DValue, groups, group, 1, a.Keys, a.Outputs)

	var owners, sharers extents
	rank := len(a.Batch) + 2
	for axis, stride := rank-3, 1; axis >= 0; axis, stride = axis-1, stride*a.Batch[axis] {
		if a.DBias.BroadcastStride(axis, rank) == 0 {
			sharers = sharers.with(a.Batch[axis], stride)
		} else {
			owners = owners.with(a.Batch[axis], stride)
		}
	}
	launch(ofBias, &a.DBias, owners, sharers, a.Queries*min(1, a.DBias.BroadcastStride(0, 2)), a.Keys*a.DBias.BroadcastStride(1, 2), 1)
}

// Rotate is attention.Rotate. positions and frequencies are dense, or the zero View.
func Rotate(s *Stream, r attr.Rotary, out, x, positions, frequencies array.View) {
	rank := x.Rank()
	length, width := x.Shape[rank-2], x.Shape[rank-1]
	var vectors extents
	for axis := rank - 2; axis >= 0; axis-- {
		vectors = vectors.with(x.Shape[axis], x.Strides[axis])
	}
	step, gap := r.Pairing()
	count, threads := vectors.count(), width-r.Width/2
	args := rotaryArgs{
		out: Addr(&out), in: Addr(&x), positions: Addr(&positions), frequencies: Addr(&frequencies),
		count: int64(count), width: int64(width), pairs: int64(r.Width / 2), step: int64(step), gap: int64(gap), stride: int64(x.Strides[rank-1]),
		start: int64(r.Start), decay: math.Log(r.Base), direction: float64(1 - 2*flag(r.Inverse)),
		threads: divisorOf(threads), length: divisorOf(length), alike: divisorOf(count / positions.Len()),
	}
	args.vectors.set(nil, vectors)
	launchThreads(s, rotaryKernels[x.DType], count*threads, &args)
}
