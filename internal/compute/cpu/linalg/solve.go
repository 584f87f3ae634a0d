package linalg

import (
	"math"

	"gonum.org/v1/gonum/blas"

	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
)

// A triangle is one half of a square matrix, perhaps transposed.
type triangle struct {
	half      blas.Uplo
	transpose blas.Transpose
	diagonal  blas.Diag
}

// divide overwrites b with t⁻¹·b, for that triangle of a.
func (s *Space) divide(t triangle, a, b Matrix) {
	const width = 256
	n, downward := a.Rows, (t.half == blas.Lower) == (t.transpose == blas.NoTrans)
	whole := a.strided()
	if t.transpose == blas.Trans {
		whole = whole.T()
	}
	for done := 0; done < n; done += panel {
		size := min(panel, n-done)
		first, rest := done, done+size
		if !downward {
			first, rest = n-done-size, 0
		}
		corner, solved := a.part(first, n, first, n), b.part(first, first+size, 0, b.Cols)
		parallel.Ranges(s.Ctx, b.Cols, width, func(lo, hi int) {
			basic.Dtrsm(blas.Left, t.half, t.transpose, t.diagonal, size, hi-lo, 1, corner.Data, a.Stride, solved.Data[lo:], b.Stride)
		})
		columns := whole
		columns.Offset = rest*whole.RowStride + first*whole.ColStride
		s.subtractProduct(b.part(rest, rest+n-done-size, 0, b.Cols), columns, solved)
	}
}

// An LU is the factors of a square matrix whose rows and columns were first
// scaled to like sizes, so that the choice of units does not make it singular.
type LU struct {
	space                 *Space
	factors               Matrix
	pivots                []int
	rowScale, columnScale []float64
	norm                  float64
	singular              bool
}

// LUSpace returns the elements that Factor and its result's methods take.
func LUSpace(n int) int { return 5 * n }

// Factor factors a, which is square and not empty.
func (s *Space) Factor(a Matrix) *LU {
	n := a.Rows
	f := &LU{space: s, factors: a, pivots: make([]int, n), rowScale: s.vector(n), columnScale: s.vector(n)}
	f.equilibrate()
	for j := 0; j < n; j += panel {
		parallel.Check(s.Ctx)
		end := min(j+panel, n)
		corner, right := a.part(j, end, j, end), a.part(j, end, end, n)
		if !lapack.Dgetf2(n-j, end-j, corner.Data, a.Stride, f.pivots[j:end]) {
			f.singular = true
			break
		}
		for i := j; i < end; i++ {
			f.pivots[i] += j
			this, other := a.Row(i), a.Row(f.pivots[i])
			basic.Dswap(j, this, 1, other, 1)
			basic.Dswap(n-end, this[end:], 1, other[end:], 1)
		}
		s.divide(triangle{blas.Lower, blas.NoTrans, blas.Unit}, corner, right)
		s.subtractProduct(a.part(end, n, end, n), a.part(end, n, j, end).strided(), right)
	}
	return f
}

func (f *LU) equilibrate() {
	s, sums := f.space, f.space.vector(f.factors.Rows)
	s.eachRow(f.factors, func(i int, row []float64) {
		f.rowScale[i] = scaleFor(row[basic.Idamax(len(row), row, 1)])
		scale(f.rowScale[i], row)
	})
	clear(sums)
	s.scan(f.factors, func(_, j int, piece []float64) {
		for k, v := range piece {
			sums[j+k] += math.Abs(v)
		}
	})
	for j, sum := range sums {
		f.columnScale[j] = scaleFor(sum)
		f.norm = max(f.norm, sum*f.columnScale[j])
	}
	s.eachRow(f.factors, func(_ int, row []float64) {
		for j := range row {
			row[j] *= f.columnScale[j]
		}
	})
}

// Determinant returns the determinant as fraction × 2^exponent, which cannot overflow.
func (f *LU) Determinant() (fraction float64, exponent int) {
	if f.singular {
		return 0, 0
	}
	fraction = 1
	for i, pivot := range f.pivots {
		if pivot != i {
			fraction = -fraction
		}
		var gained int
		fraction, gained = math.Frexp(fraction * f.factors.Row(i)[i])
		exponent += gained - math.Ilogb(f.rowScale[i]) - math.Ilogb(f.columnScale[i])
	}
	return fraction, exponent
}

// condition estimates the scaled matrix's condition number in the 1-norm, which
// the order of its rows does not change.
func (f *LU) condition() float64 {
	s, n := f.space, f.factors.Rows
	x, v, signs := s.Matrix(n, 1), s.vector(n), make([]int, n)
	var state [3]int
	estimate, step := lapack.Dlacn2(n, v, x.Data, signs, 0, 0, &state)
	for ; step != 0; estimate, step = lapack.Dlacn2(n, v, x.Data, signs, estimate, step, &state) {
		if step == 1 {
			f.substitute(x)
		} else {
			s.divide(triangle{blas.Upper, blas.Trans, blas.NonUnit}, f.factors, x)
			s.divide(triangle{blas.Lower, blas.Trans, blas.Unit}, f.factors, x)
		}
		if !(s.Largest(x) < math.MaxFloat64) {
			return math.Inf(1)
		}
	}
	return estimate * f.norm
}

func (f *LU) substitute(b Matrix) {
	f.space.divide(triangle{blas.Lower, blas.NoTrans, blas.Unit}, f.factors, b)
	f.space.divide(triangle{blas.Upper, blas.NoTrans, blas.NonUnit}, f.factors, b)
}

// Solve overwrites b with a⁻¹·b, and fails if a is singular, or its condition number
// exceeds the limit, which may be infinite.
func (f *LU) Solve(b Matrix, limit float64) {
	s := f.space
	if f.singular {
		s.Fail(Singular)
	}
	if !math.IsInf(limit, 1) {
		if condition := f.condition(); condition > limit {
			s.Fail(NearlySingular, condition)
		}
	}
	s.scan(b, func(i, _ int, piece []float64) { scale(f.rowScale[i], piece) })
	s.scan(b, func(i, j int, piece []float64) { basic.Dswap(len(piece), piece, 1, b.Row(f.pivots[i])[j:], 1) })
	f.substitute(b)
	s.scan(b, func(i, _ int, piece []float64) { scale(f.columnScale[i], piece) })
}

// symmetrise averages away rounding errors. More asymmetry than they could
// explain is an error, since reading only one triangle would hide a mistake.
func (s *Space) symmetrise(a Matrix) {
	const tolerance = 1e-4
	allowed := tolerance * s.Largest(a)
	for i := range a.Rows {
		parallel.Check(s.Ctx)
		for j, below := range a.Row(i)[:i] {
			above := &a.Row(j)[i]
			if math.Abs(*above-below) > allowed {
				s.Fail(NotSymmetric, j, i, *above, i, j, below)
			}
			*above += (below - *above) / 2
			a.Row(i)[j] = *above
		}
	}
}

// Cholesky overwrites a with the upper triangular u for which a = uᵀ·u.
func (s *Space) Cholesky(a Matrix) {
	s.symmetrise(a)
	n := a.Rows
	for j := 0; j < n; j += panel {
		end := min(j+panel, n)
		corner, right := a.part(j, end, j, end), a.part(j, end, end, n)
		if !lapack.Dpotf2(blas.Upper, end-j, corner.Data, a.Stride) {
			s.Fail(NotPositiveDefinite)
		}
		s.divide(triangle{blas.Upper, blas.Trans, blas.NonUnit}, corner, right)
		s.subtractProduct(a.part(end, n, end, n), right.strided().T(), right)
	}
	s.eachRow(a, func(i int, row []float64) { clear(row[:i]) })
}
