package cuda

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/quant"
)

// Dequantize sets the rows of the dense view out to those of a quantised matrix that the
// indexes name, which are in range, or if they are the zero View, to those from first on.
func Dequantize(s *Stream, out, weight, indexes array.View, first int) {
	m, _ := quant.Of(weight.Spec)
	args := dequantizeArgs{
		out: Addr(&out), data: Addr(&weight), indexes: Addr(&indexes), count: int64(out.Len() / 4), first: int64(first),
		rows: int64(m.Rows), rowBytes: int64(m.RowBytes()), bytes: int64(m.Bytes), zero: int64(m.Zero), groupQuads: int64(m.Group / 4),
		scaleAt: int64(m.Scale), minAt: int64(m.Min), quads: divisorOf(m.Size / 4), blocks: divisorOf(m.Columns / m.Size),
	}
	packFields(args.codes[:], m.Codes)
	packFields(args.scales[:], m.Scales)
	packFields(args.mins[:], m.Mins)
	launchThreads(s, dequantizeKernel, out.Len()/4, &args)
}

func packField(f quant.Field) uint32 { return uint32(f.At | f.Shift<<8 | f.Bits<<16 | f.To<<24) }

func packFields(dst []uint64, lists [][]quant.Field) {
	for i, fields := range lists {
		for _, f := range fields {
			dst[i] = dst[i]<<32 | uint64(packField(f))
		}
	}
}

// packings has each format as kernels/packed.h reads it.
var packings = func() map[*quant.Format]*packing {
	all := map[*quant.Format]*packing{}
	for _, f := range quant.Formats {
		all[f] = packingOf(f)
	}
	return all
}()

func packingOf(f *quant.Format) *packing {
	mask := func(field quant.Field) uint32 { return (1<<field.Bits - 1) * quant.EachByte }
	p := &packing{
		bytes: int32(f.Bytes), logRuns: int32(ceilLog2(f.Size / 16)), zero: int32(f.Zero), scaleAt: int32(f.Scale), minAt: int32(f.Min),
		groupScales: int32(len(f.Scales)), groupMins: int32(len(f.Mins)), lowMask: mask(f.Codes[0][0]), twoTo23: math.Float32bits(1 << 23),
	}
	if len(f.Codes[0]) > 1 {
		first, next := f.Codes[0][1], f.Codes[1][1]
		p.highMask, p.highStep, p.highTurn = mask(first), int32(next.At-first.At), int32(next.Shift-first.Shift)
	}
	for i := range f.Size / 16 {
		pair := func(lists [][]quant.Field, at int) (packed [2]uint32) {
			for j := 0; lists != nil && j < len(lists[at]); j++ {
				packed[j] = packField(lists[at][j])
			}
			return packed
		}
		codes, group := pair(f.Codes, 4*i), 16*i/f.Group
		p.runs[i] = runFields{codes[0], codes[1], pair(f.Scales, group), pair(f.Mins, group)}
	}
	return p
}

// packedPlan cuts the depth into parts where that fills the card, so its workspace is bounded.
func packedPlan(tokens, outputs, depth int) productPlan {
	const side, resident = 128, 2 * 132
	down, across := ceilDiv(tokens, side), ceilDiv(outputs, side)
	return productPlan{Products: Products{DType: array.Float32, Batch: 1, M: tokens, N: outputs, K: depth}, down: down, across: across,
		parts: max(1, min(depth/minShare, resident/max(1, down*across)))}
}

// PackedProductWorkspace returns the bytes that PackedProduct needs.
func PackedProductWorkspace(tokens, outputs, depth int) int64 {
	return packedPlan(tokens, outputs, depth).workspace()
}

// PackedProduct sets out to x·weightᵀ, or if turned to x·weight, plus the bias unless that is the zero View. The weight
// is quantised, and the others are dense and Float32. It reports false, with nothing written, if tensor cores cannot do that.
func PackedProduct(s *Stream, out, x, weight, bias array.View, turned bool, work Workspace) bool {
	m, _ := quant.Of(weight.Spec)
	if !s.uses(packedFamily) || Addr(&weight)%16 != 0 || !turned && Addr(&x)%16 != 0 || max(m.Rows, m.Columns) > 1<<30 {
		return false
	}
	plan, k := packedPlan(out.Shape[0], out.Shape[1], x.Shape[1]), packedProductKernel
	if turned {
		k = packedProductTurnedKernel
	}
	args := packedProductArgs{
		in: Addr(&x), weights: Addr(&weight), bias: Addr(&bias), tokens: int64(plan.M), outputs: int64(plan.N), depth: int64(plan.K),
		rows: int64(m.Rows), rowBytes: int64(m.RowBytes()), share: int64(ceilDiv(ceilDiv(plan.K, plan.parts), 32) * 32),
		down: uint32(plan.down), across: uint32(plan.across), packing: *packings[m.Format],
	}
	_, args.out = plan.begin(Addr(&out), &work)
	launchBlocks(s, k, plan.blocks(), blockSize, &args)
	plan.finish(s, Addr(&out), args.out, work)
	return true
}
