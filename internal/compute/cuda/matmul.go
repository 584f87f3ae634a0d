package cuda

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
)

var matMulMethods = byMethod{direct: dotsKernels, tiled: productKernels, wideTiled: wideProductKernels}

func (p Products) plan() productPlan {
	if min(p.M, p.N) > 2 && p.M*p.N > 256 {
		return p.inTiles(busyBlocks)
	}
	return productPlan{Products: p, parts: max(1, min(p.K/minShare, busyBlocks, busyBlocks*blockSize/4/max(1, p.outputs())))}
}

// MatMulWorkspace returns the bytes that MatMul needs.
func MatMulWorkspace(p Products) int64 {
	return max(p.plan().workspace(), BLASWorkspace(p.DType, p.M, p.N, p.K))
}

// MatMul multiplies the matrices in the last two axes of a and b, whose other axes
// are broadcast to those of the dense view out. Unless bias is the zero View, it is
// a dense vector to add to each row. No view is empty. Float32 and halves may be mixed.
func MatMul(s *Stream, out, a, b, bias array.View, work Workspace) {
	rank, matrices := out.Rank(), make(extents, 0, usualRank)
	for axis := rank - 3; axis >= 0; axis-- {
		matrices = matrices.with(out.Shape[axis], a.BroadcastStride(axis, rank), b.BroadcastStride(axis, rank))
	}
	m, n, batch := out.Shape[rank-2], out.Shape[rank-1], matrices.orOne()[0]
	matrix := func(v *array.View, batchStride int) Matrix {
		return Matrix{Addr(v), v.Strides[v.Rank()-2], v.Strides[v.Rank()-1], batchStride}
	}
	g := Gemm{
		DType: out.DType, M: m, N: n, K: a.Shape[a.Rank()-1], Batch: matrices.count(),
		A: matrix(&a, batch.strides[0]), B: matrix(&b, batch.strides[1]), C: Matrix{Addr(&out), n, 1, m * n},
	}
	g.mixture = [...]array.DType{a.DType, b.DType, bias.DType, out.DType}
	if i := slices.IndexFunc(g.mixture[:], array.DType.IsHalf); i >= 0 {
		g.DType = g.mixture[i]
	}
	if !s.blasProducts(g, matrices, &out, &bias, work) {
		multiply(s, &g, matrices, Addr(&bias), work)
	}
}

// multiply computes g without cuBLASLt, over a batch of any axes.
func multiply(s *Stream, g *Gemm, matrices extents, bias Ptr, work Workspace) {
	plan := Products{g.DType, g.Batch, g.M, g.N, g.K}.plan()
	args := matMulArgs{
		bias: bias,
		left: factor{g.A.Ptr, int64(g.A.Row), int64(g.A.Col)}, right: factor{g.B.Ptr, int64(g.B.Col), int64(g.B.Row)},
	}
	args.tiling, args.out = plan.begin(g.C.Ptr, &work)
	args.matrices.set(nil, matrices)
	if plan.method == direct {
		// Lanes share a dot product if the larger operand is consecutive along it.
		if g.M >= g.N && g.A.Col == 1 || g.N >= g.M && g.B.Row == 1 || plan.outputs() < warp {
			args.logLanes = int64(min(ceilLog2(ceilDiv(g.K, 8)), ceilLog2(warp)))
		}
		args.columns, args.rows, args.outputs = divisorOf(g.N), divisorOf(g.M), divisorOf(plan.outputs())
	}
	if !g.DType.IsHalf() {
		launchProduct(s, matMulMethods[plan.method][g.DType], plan, int(args.logLanes), &args)
		plan.finish(s, g.C.Ptr, args.out, work)
		return
	}
	mixed := mixedArgs{args, int64(g.mixture[0]), int64(g.mixture[1]), int64(g.mixture[2]), int64(g.mixture[3])}
	if plan.parts > 1 {
		mixed.outDtype = int64(array.Float32)
	}
	launchProduct(s, [...]*kernel{direct: mixedDotsKernel, tiled: mixedProductKernel}[plan.method], plan, int(args.logLanes), &mixed)
	plan.finishAs(s, g.mixture[3], g.C.Ptr, args.out, work)
}

func launchProduct[Args any](s *Stream, k *kernel, plan productPlan, logLanes int, args *Args) {
	if plan.method == direct {
		launchTeams(s, k, plan.outputs()*plan.parts, logLanes, args)
	} else {
		launchBlocks(s, k, plan.blocks(), blockSize, args)
	}
}
