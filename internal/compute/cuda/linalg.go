package cuda

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Factoring is what is done to each matrix in the last two axes, as cpu.Factoring's method does it.
type Factoring int64

// As Task in kernels/linalg.cu.
const (
	Solve Factoring = iota
	Det
	Cofactors
	Cholesky
	QR
	Eigh
	SVD
)

// A Flaw is why a matrix was refused. It mirrors the kernel's.
type Flaw struct {
	Kind, Matrix int64 // the first is 0 for none
	Row, Column  int64 // below the diagonal, of NotSymmetric
	Values       [2]float64
}

// The kinds of Flaw.
const (
	NotFinite = iota + 1
	RightSideNotFinite
	Singular
	NearlySingular // by the condition number Values[0]
	NotSymmetric   // Values are those above and below
	NotPositiveDefinite
	NoConvergence
)

const flawBytes = int(unsafe.Sizeof(Flaw{}))

// layout returns how many blocks share the matrices, and the float64s that each works in.
func (f Factoring) layout(in []array.Spec) (blocks, space int) {
	rank := in[0].Rank()
	rows, cols := in[0].Shape[rank-2], in[0].Shape[rank-1]
	least := min(rows, cols)
	space = [...]int{Solve: 2, Det: 1, Cofactors: 2, Cholesky: 1, QR: 2, Eigh: 3, SVD: 2}[f]*rows*cols + 4*least + 1
	switch f {
	case Solve:
		space += rows * in[1].Shape[rank-1]
	case SVD:
		space += least * least
	}
	const plenty = 1 << 23
	return min(array.Product(in[0].Shape[:rank-2]), 4*busyBlocks, max(plenty/space, 128)), space
}

// Workspace returns the bytes that Run needs.
func (f Factoring) Workspace(in []array.Spec) int64 {
	blocks, space := f.layout(in)
	return room(blocks, flawBytes) + room(blocks*space, 8)
}

// Run writes the dense views out, waits, and returns the flaw of the first matrix that has
// one. limit is the most that Solve allows of a condition number.
func (f Factoring) Run(s *Stream, out, in []array.View, limit float64, work Workspace) (first Flaw) {
	blocks, space := f.layout(lists.Map(in, func(v array.View) array.Spec { return v.Spec }))
	a, b, rank := &in[0], &in[len(in)-1], in[0].Rank()
	var batch extents
	for axis := rank - 3; axis >= 0; axis-- {
		batch = batch.with(a.Shape[axis], a.Strides[axis], b.Strides[axis])
	}
	args := factorArgs{task: int64(f), count: int64(batch.count()), space: int64(space), limit: limit, outDtype: int64(out[0].DType)}
	args.flaws = work.take(blocks, flawBytes)
	args.work = work.take(blocks*space, 8)
	args.batch.set(nil, batch)
	for i := range in {
		v := &in[i]
		args.in[i] = matrixSource{Addr(v), int64(v.DType), [2]int64{int64(v.Shape[rank-2]), int64(v.Shape[rank-1])}, [2]int64{int64(v.Strides[rank-2]), int64(v.Strides[rank-1])}}
	}
	for i := range out {
		args.out[i] = Addr(&out[i])
	}
	elements := a.Shape[rank-2] * max(a.Shape[rank-1], b.Shape[rank-1])
	launchBlocks(s, factorKernel, blocks, 1<<min(max(ceilLog2(elements/8), ceilLog2(warp)), 9), &args)

	flaws := make([]Flaw, blocks)
	s.Download(unsafe.Slice((*byte)(unsafe.Pointer(&flaws[0])), blocks*flawBytes), args.flaws)
	for _, flaw := range flaws {
		if flaw.Kind != 0 && (first.Kind == 0 || flaw.Matrix < first.Matrix) {
			first = flaw
		}
	}
	return first
}
