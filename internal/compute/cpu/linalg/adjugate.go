package linalg

import (
	"math"

	"gonum.org/v1/gonum/blas"
)

// AdjugateSpace returns the elements that Adjugate takes.
func AdjugateSpace(n int) int { return n*n + 3*n }

// Adjugate returns the transposed cofactors of a, which is square and not empty.
//
// That is the inverse times the determinant, but either may not exist or not fit.
// So a is factored as l·d·u, with ones on the diagonals of the triangles, and only
// those are inverted. The adjugate of the diagonal d is products of its elements.
func (s *Space) Adjugate(a Matrix) Matrix {
	n := a.Rows
	f := &LU{space: s, factors: a, rowScale: s.vector(n), columnScale: s.vector(n)}
	f.equilibrate()
	rowSwaps, columnSwaps, result := make([]int, n-1), make([]int, n-1), s.identity(n, n)
	fraction, exponent := 1.0, 0 // of the product of all pivots but the last
	for k := range n - 1 {
		rowSwaps[k], columnSwaps[k] = s.pivotFully(a, k)
		pivot := a.Row(k)[k]
		if pivot == 0 { // the rank is n-2 or less
			s.eachRow(result, func(_ int, row []float64) { clear(row) })
			return result
		}
		if (rowSwaps[k] != k) != (columnSwaps[k] != k) {
			fraction = -fraction
		}
		var gained int
		fraction, gained = math.Frexp(fraction * pivot)
		exponent += gained
		s.eliminate(a, k)
	}

	s.divide(triangle{blas.Lower, blas.NoTrans, blas.Unit}, a, result)
	for k := range n - 1 {
		scale(a.Row(n - 1)[n-1]/a.Row(k)[k], result.Row(k))
	}
	s.divide(triangle{blas.Upper, blas.NoTrans, blas.Unit}, a, result)
	for k := n - 2; k >= 0; k-- {
		swap(result, k, columnSwaps[k], rowSwaps[k])
	}

	for k := range n {
		exponent -= math.Ilogb(f.rowScale[k]) + math.Ilogb(f.columnScale[k])
	}
	s.eachRow(result, func(i int, row []float64) {
		for j, v := range row {
			row[j] = math.Ldexp(v*fraction, exponent+math.Ilogb(f.columnScale[i])+math.Ilogb(f.rowScale[j]))
		}
	})
	return result
}

// pivotFully brings to [k k] the largest element from there on, and returns where it
// was. A pivot is then zero only if all that is left is.
func (s *Space) pivotFully(a Matrix, k int) (row, col int) {
	row, col = k, k
	s.scan(a.part(k, a.Rows, k, a.Cols), func(i, j int, piece []float64) {
		if at := basic.Idamax(len(piece), piece, 1); math.Abs(piece[at]) > math.Abs(a.Row(row)[col]) {
			row, col = k+i, k+j+at
		}
	})
	swap(a, k, row, col)
	return row, col
}

// swap exchanges the k-th row and the k-th column with others.
func swap(a Matrix, k, row, col int) {
	basic.Dswap(a.Cols, a.Row(k), 1, a.Row(row), 1)
	basic.Dswap(a.Rows, a.Data[k:], a.Stride, a.Data[col:], a.Stride)
}

// eliminate leaves l's column below the k-th pivot, and u's row beside it.
func (s *Space) eliminate(a Matrix, k int) {
	pivot, beside := a.Row(k)[k], a.Row(k)[k+1:]
	s.eachRow(a.part(k+1, a.Rows, k, a.Cols), func(_ int, row []float64) {
		row[0] /= pivot
		addScaled(row[1:], -row[0], beside)
	})
	for j := range beside {
		beside[j] /= pivot
	}
}
