package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// Suppress takes the dense inputs of op.Suppress.
func Suppress(s *Stream, of attr.Suppression, out array.View, in []array.View) {
	args := suppressArgs{
		out: Addr(&out), boxes: Addr(&in[0]), candidates: Addr(&in[1]),
		count: int64(of.Boxes), lists: int64(of.Lists), length: int64(of.Candidates), most: int64(of.Most), overlap: of.Overlap,
	}
	if len(in) > 2 {
		args.classes = Addr(&in[2])
	}
	launchBlocks(s, suppressKernels[in[0].DType], of.Batch*of.Lists, min(ceilDiv(of.Most, warp)*warp, blockSize), &args)
}

func newRegionArgs(of *attr.RegionPooling, out *array.View, in []array.View, threads int) *regionArgs {
	guide := &in[0]
	if len(in) > 3 {
		guide = &in[3]
	}
	return &regionArgs{
		out: Addr(out), in: Addr(&in[0]), guide: Addr(guide), corners: Addr(&in[1]), owners: Addr(&in[2]),
		count: int64(threads), boxes: int64(of.Boxes), channels: int64(of.Channels),
		binning: int64(of.Binning), samples: int64(of.Samples), aligned: flag(of.Aligned), sensitive: flag(of.Sensitive), scale: of.Scale,
		bins: [2]int64{int64(of.Size[0]), int64(of.Size[1])}, image: [2]int64{int64(of.Image[0]), int64(of.Image[1])},
	}
}

// PoolRegions takes the dense inputs of op.PoolRegions.
func PoolRegions(s *Stream, of *attr.RegionPooling, out array.View, in []array.View) {
	launchThreads(s, poolRegionsKernels[out.DType], out.Len(), newRegionArgs(of, &out, in, out.Len()))
}

// SpreadRegions takes those of op.PoolRegionsGrad.
func SpreadRegions(s *Stream, of *attr.RegionPooling, out array.View, in []array.View) {
	Fill(s, out, array.IntScalar(0))
	rows := of.Batch * of.Channels * of.Image[0]
	launchThreads(s, spreadRegionsKernels[out.DType], rows, newRegionArgs(of, &out, in, rows))
}
