// Package linalg factors one float64 matrix at a time, with gonum's BLAS and LAPACK.
//
// gonum's drivers cannot be stopped, and run for minutes on a large matrix. So
// the loops over panels and reflectors are here, with the interrupt checked
// between gonum's calls.
//
// Invariants:
//   - Every element of an input is finite; gonum's iterations may not end otherwise.
//   - Inputs are overwritten, and results lie in the Space.
//   - Work is cut into tasks by shape alone.
//   - A fault of the data panics, with an *errs.Error that says which matrix has it.
package linalg

import (
	"fmt"
	"math"
	"sync"

	blasgonum "gonum.org/v1/gonum/blas/gonum"
	lapackgonum "gonum.org/v1/gonum/lapack/gonum"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/gemm"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

var (
	basic  blasgonum.Implementation
	lapack lapackgonum.Implementation
)

// taskSize is how many elements are worth handing to another thread.
const taskSize = 1 << 15

// A Matrix is row-major. Its rows start Stride elements apart.
type Matrix struct {
	Rows, Cols, Stride int
	Data               []float64
}

// Row returns the i-th row.
func (m Matrix) Row(i int) []float64 { return m.Data[i*m.Stride:][:m.Cols] }

// part returns rows [top, bottom) of columns [left, right).
func (m Matrix) part(top, bottom, left, right int) Matrix {
	return Matrix{bottom - top, right - left, m.Stride, m.Data[min(top*m.Stride+left, len(m.Data)):]}
}

func (m Matrix) strided() gemm.Matrix[float64] {
	return gemm.Matrix[float64]{Data: m.Data, RowStride: m.Stride, ColStride: 1}
}

// A Space is the memory for the work on one matrix, and the call that may interrupt it.
type Space struct {
	Ctx  *callctx.Context
	Free []float64

	// For errors: the op, and which matrix of what shape of batch this is.
	Op    string
	Batch []int
	Index int
}

// The faults of the data, as formats for Fail. A GPU's kernel has the same.
const (
	NotFinite           = "has an element that is NaN or infinite"
	RightSideNotFinite  = "has a right-hand side that " + NotFinite
	Singular            = "is singular"
	NearlySingular      = "is singular to the precision of its dtype: its condition number is about %.1g"
	NotSymmetric        = "is not symmetric: element [%d %d] is %.6g and [%d %d] is %.6g"
	NotPositiveDefinite = "is not positive definite"
	NoConvergence       = "could not be decomposed: the iteration did not converge"
)

// Fail panics with a fault of the data, which completes "the matrix ...".
func (s *Space) Fail(format string, args ...any) {
	place, index := "", array.DenseStrides(s.Batch)
	for axis, stride := range index {
		index[axis] = s.Index / stride % s.Batch[axis]
	}
	if len(index) > 0 {
		place = fmt.Sprint(" at ", index)
	}
	panic(errs.Errorf(s.Op, errs.ErrValue, "the matrix%s %s", place, fmt.Sprintf(format, args...)))
}

// Matrix takes memory whose contents are undefined.
func (s *Space) Matrix(rows, cols int) Matrix {
	data := s.Free[: rows*cols : rows*cols]
	s.Free = s.Free[rows*cols:]
	return Matrix{rows, cols, cols, data}
}

func (s *Space) vector(n int) []float64 { return s.Matrix(1, n).Data }

func (s *Space) identity(rows, cols int) Matrix {
	m := s.Matrix(rows, cols)
	s.eachRow(m, func(i int, row []float64) {
		clear(row)
		row[i] = 1
	})
	return m
}

// eachRow visits the rows in parallel.
func (s *Space) eachRow(m Matrix, visit func(i int, row []float64)) {
	parallel.Ranges(s.Ctx, m.Rows, taskSize/max(m.Cols, 1), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			visit(i, m.Row(i))
		}
	})
}

// scan visits every element in order, a piece of a row at a time.
func (s *Space) scan(m Matrix, visit func(i, j int, piece []float64)) {
	for i := range m.Rows {
		for j := 0; j < m.Cols; j += taskSize {
			parallel.Check(s.Ctx)
			visit(i, j, m.Row(i)[j:min(j+taskSize, m.Cols)])
		}
	}
}

// Largest returns the greatest magnitude in m, which is NaN if an element is.
func (s *Space) Largest(m Matrix) (top float64) {
	s.scan(m, func(_, _ int, piece []float64) { top = max(top, vec.ReduceMax(piece), -vec.ReduceMin(piece)) })
	return top
}

// scaleFor returns a power of two, and so an exact factor, that brings size near 1.
func scaleFor(size float64) float64 {
	_, exponent := math.Frexp(size)
	return math.Ldexp(1, -min(max(exponent, -1000), 1000))
}

// normalise scales m so that no square overflows, and returns the factor that undoes it.
func (s *Space) normalise(m Matrix) float64 {
	factor := scaleFor(s.Largest(m))
	s.scan(m, func(_, _ int, piece []float64) { scale(factor, piece) })
	return 1 / factor
}

func scale(by float64, x []float64) { basic.Dscal(len(x), by, x, 1) }
func dot(x, y []float64) float64    { return basic.Ddot(len(x), x, 1, y, 1) }

// addScaled adds by*x to y.
func addScaled(y []float64, by float64, x []float64) { basic.Daxpy(len(x), by, x, 1, y, 1) }

// panel is how many rows or columns a blocked factorisation takes at once.
const panel = 32

var tileScratch = sync.Pool{New: func() any { return new([]float64) }}

// subtractProduct takes a·b from c. b has at most a panel of rows.
func (s *Space) subtractProduct(c Matrix, a gemm.Matrix[float64], b Matrix) {
	const height, width = 384, 256
	across := (c.Cols + width - 1) / width
	parallel.For(s.Ctx, (c.Rows+height-1)/height*across, func(_, task int) {
		top, left := task/across*height, task%across*width
		tile := c.part(top, min(top+height, c.Rows), left, min(left+width, c.Cols))
		scratch := tileScratch.Get().(*[]float64)
		if need := b.Rows*tile.Cols + gemm.SerialWorkspace[float64](tile.Rows, tile.Cols, b.Rows); len(*scratch) < need {
			*scratch = make([]float64, need)
		}
		own := Space{Free: *scratch}
		negated, rows := own.Matrix(b.Rows, tile.Cols), a
		for i := range b.Rows {
			basic.Dscal(copy(negated.Row(i), b.Row(i)[left:]), -1, negated.Row(i), 1)
		}
		rows.Offset += top * a.RowStride
		gemm.MulSerial(s.Ctx, gemm.Product[float64]{
			M: tile.Rows, N: tile.Cols, K: b.Rows, A: rows, B: negated.strided(), C: tile.Data, CStride: tile.Stride, Accumulate: true,
		}, own.Free)
		tileScratch.Put(scratch)
	})
}
