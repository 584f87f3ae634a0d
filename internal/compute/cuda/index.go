package cuda

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// The functions here take Int64 indexes that the caller checks, and pass over any that is out of range.

// Gather sets each element of the dense view out, counted in index's shape, to
// the one of in at the same position, but for the index along the axis.
func Gather(s *Stream, out, in, index array.View, axis int) {
	axes := make(extents, 0, usualRank)
	for k := index.Rank() - 1; k >= 0; k-- {
		stride := in.Strides[k]
		if k == axis {
			stride = 0
		}
		axes = axes.with(index.Shape[k], stride, index.Strides[k])
	}
	args := gatherArgs{
		out: Addr(&out), in: Addr(&in), index: Addr(&index),
		count: int64(out.Len()), limit: int64(in.Shape[axis]), stride: int64(in.Strides[axis]),
	}
	args.walk.set(nil, axes)
	launchThreads(s, gatherKernels.bits(in.DType), ceilDiv(out.Len(), 4), &args)
}

// Select copies the slices of in that the dense index names to the dense view out.
func Select(s *Stream, out, in, index array.View, axis int) {
	n := index.Len()
	index.Shape, index.Strides = slices.Clone(in.Shape), make([]int, in.Rank())
	index.Shape[axis], index.Strides[axis] = n, 1
	Gather(s, out, in, index, axis)
}

// shortScatter is the longest line of indexes that one thread takes in turn.
// Longer ones are sorted.
const shortScatter = 32

// scatterPiece is how many of the values for one place are added up apart, in a long line.
const scatterPiece = 256

// ScatterWorkspace returns the bytes needed to scatter so many values by lines of count indexes.
// Shared lines count as one.
func ScatterWorkspace(values, lines, count int) int64 {
	if count <= shortScatter || lines == 0 {
		return 0
	}
	bytes := RankWorkspace(lines, count, count)
	if count >= longLine {
		bytes = max(bytes, room(values/scatterPiece, 8))
	}
	return room(lines*count, 8) + bytes
}

// A Scattering is the reverse of Gather: Values, broadcast to Index's shape, are
// stored in Out or added to it where Index says, in order along the axis.
type Scattering struct {
	Out, Index, Values array.View
	Axis               int
	Add                bool
	Shared             bool // every line has the same indexes
	Skipped            int  // an index to pass over, or -1
}

// Run queues the scattering.
func (x *Scattering) Run(s *Stream, work Workspace) {
	if x.Index.Len() == 0 {
		return
	}
	rank, count := x.Index.Rank(), x.Index.Shape[x.Axis]
	stridesOf := func(axis int) strides {
		return strides{x.Out.Strides[axis], x.Index.Strides[axis], x.Values.BroadcastStride(axis, rank)}
	}
	var lines, indexLines extents
	for axis := rank - 1; axis >= 0; axis-- {
		if n, along := x.Index.Shape[axis], stridesOf(axis); axis != x.Axis {
			lines, indexLines = lines.with(n, along[:]...), indexLines.with(n, along[1], indexLines.count())
		}
	}
	args := scatterArgs{
		out: Addr(&x.Out), index: Addr(&x.Index), values: Addr(&x.Values), lines: divisorOf(lines.count()),
		count: int64(count), limit: int64(x.Out.Shape[x.Axis]), skipped: int64(x.Skipped), add: flag(x.Add), dtype: int64(x.Out.DType),
	}
	args.walk.set(extents{{count, stridesOf(x.Axis)}}, lines)
	threads := lines.count()
	if count > shortScatter {
		if x.Shared {
			indexLines = nil
		}
		sorted := indexLines.count()
		args.order, args.orderLine, args.orderStep = work.take(sorted*count, 8), flag(!x.Shared), int64(sorted)
		along := extent{count, strides{x.Index.Strides[x.Axis], sorted}}
		ranking{out: args.order, in: args.index, dtype: array.Int64, along: along, first: count}.run(s, indexLines, work)
		if x.Add && count >= longLine {
			args.sums, args.summing = work.take(threads*(count/scatterPiece), 8), 1
			launchThreads(s, scatterKernels[x.Out.DType], threads*(count/scatterPiece), &args)
			args.summing = 0
		}
		threads *= count
	}
	launchThreads(s, scatterKernels[x.Out.DType], threads, &args)
}
