package linalg

import (
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/blas"
	lapacktypes "gonum.org/v1/gonum/lapack"

	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
)

// quickOrder is the largest order for which one of gonum's iterations is over
// within a few milliseconds.
const quickOrder = 128

// iterate runs one of gonum's iterations on a matrix of order n, and returns
// whether it converged. A long one runs aside, so that an interrupt need not wait
// for it. It is then left to finish, so it must use nothing but the Go heap.
func (s *Space) iterate(n int, iteration func() bool) bool {
	if n <= quickOrder {
		return iteration()
	}
	converged := make(chan bool, 1)
	go func() {
		defer close(converged)
		defer func() { _ = recover() }() // a panic here would end the process; it counts as a failure
		converged <- iteration()
	}()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case ok := <-converged:
			return ok
		case <-tick.C:
			parallel.Check(s.Ctx)
		}
	}
}

// diagonalise replaces d by the singular values, descending, of the upper
// bidiagonal (d, e), and rotates the rows of left and right, which are square or
// empty, as its left and right singular vectors.
//
// The rotations depend only on d and e. So each strip of columns repeats the
// iteration for itself, in the cache, and no call of gonum takes more than O(n²).
func (s *Space) diagonalise(d, e []float64, left, right Matrix) {
	const width = 64
	n := len(d)
	var values []float64
	parallel.Ranges(s.Ctx, max(right.Cols, 1), width, func(lo, hi int) {
		d, e := slices.Clone(d), slices.Clone(e)
		strips := [2]Matrix{{Stride: 1}, {Stride: 1}}
		for k, m := range [2]Matrix{left, right} {
			if m.Rows > 0 {
				strips[k] = Matrix{n, hi - lo, hi - lo, make([]float64, n*(hi-lo))}
			}
			for i := range m.Rows {
				copy(strips[k].Row(i), m.Row(i)[lo:])
			}
		}
		if l, r := strips[0], strips[1]; !s.iterate(n, func() bool {
			return lapack.Dbdsqr(blas.Upper, n, r.Cols, 0, l.Cols, d, e, r.Data, r.Stride, nil, 1, l.Data, l.Stride, make([]float64, 4*n))
		}) {
			s.Fail(NoConvergence)
		}
		for k, m := range [2]Matrix{left, right} {
			for i := range m.Rows {
				copy(m.Row(i)[lo:], strips[k].Row(i))
			}
		}
		if lo == 0 {
			values = d
		}
	})
	copy(d, values)
}

// orient fixes the free sign of each row of m, so that its largest element is
// positive, and changes the partner's rows, if it has any, to match.
func (s *Space) orient(m, partner Matrix) {
	s.eachRow(m, func(i int, row []float64) {
		if row[basic.Idamax(len(row), row, 1)] < 0 {
			scale(-1, row)
			if partner.Rows > 0 {
				scale(-1, partner.Row(i))
			}
		}
	})
}

// A Spectrum is values, and a row for each of them in its matrices, if they were
// asked for.
type Spectrum struct {
	Values      Matrix // one row
	Left, Right Matrix
}

func asRow(x []float64) Matrix { return Matrix{1, len(x), len(x), x} }

// SVDSpace returns the elements that SVD takes.
func SVDSpace(rows, cols int, vectors bool) int {
	k := min(rows, cols)
	if vectors {
		return k*(k+4) + k*(rows+cols)
	}
	return k * (k + 4)
}

// SVD decomposes a matrix, given as a, or else as its transpose, whichever has
// no more rows than columns. The values descend.
func (s *Space) SVD(a Matrix, transposed, vectors bool) Spectrum {
	k, undo := a.Rows, s.normalise(a)
	d, e, long, short := s.bidiagonalise(a)
	result := Spectrum{Values: asRow(d)}
	if vectors {
		result.Left, result.Right = s.identity(k, k), s.identity(k, a.Cols)
	}
	// The upper bidiagonal is the transpose of ours, so the sides change places.
	s.diagonalise(d, e, result.Right, result.Left)
	if scale(undo, d); !vectors {
		return result
	}
	s.unwind(short, result.Left)
	s.unwind(long, result.Right)
	if transposed {
		result.Left, result.Right = result.Right, result.Left
	}
	s.orient(result.Right, result.Left)
	return result
}

// EigenSpace returns the elements that Eigen takes.
func EigenSpace(n int, vectors bool) int {
	if vectors {
		return n * (n + 4)
	}
	return 4 * n
}

// Eigen decomposes the symmetric a. The values ascend, and the vectors are Right.
func (s *Space) Eigen(a Matrix, vectors bool) Spectrum {
	s.symmetrise(a)
	n, undo := a.Rows, s.normalise(a)
	d, e, r := s.tridiagonalise(a)
	values, beside := slices.Clone(d), slices.Clone(e)
	if !s.iterate(n, func() bool { return lapack.Dsterf(n, values, beside) }) {
		s.Fail(NoConvergence)
	}
	result := Spectrum{Values: asRow(values)}
	if scale(undo, values); !vectors {
		return result
	}
	result.Right = s.identity(n, n)
	s.eigenvectors(d, e, result.Right)
	s.unwind(r, result.Right)
	s.orient(result.Right, Matrix{})
	return result
}

// eigenvectors turns the rows of the identity z into the eigenvectors of the
// tridiagonal (d, e), by ascending eigenvalue.
func (s *Space) eigenvectors(d, e []float64, z Matrix) {
	n := len(d)
	if n <= quickOrder {
		if !lapack.Dsteqr(lapacktypes.EVOrig, n, d, e, z.Data, z.Stride, make([]float64, 2*n)) {
			s.Fail(NoConvergence)
		}
		for i := range n {
			basic.Dswap(i, z.Row(i), 1, z.Data[i:], z.Stride)
		}
		return
	}
	// Dsteqr cannot work in strips. But shift·I - T is positive definite, so it is
	// BᵀB for a bidiagonal B, whose right singular vectors are the ones wanted.
	shift := 1 + s.Largest(asRow(d)) + 2*s.Largest(asRow(e))
	for i, above := 0, 0.0; i < n; i++ {
		if d[i] = math.Sqrt(shift - d[i] - above*above); i < n-1 {
			e[i] /= -d[i]
			above = e[i]
		}
	}
	s.diagonalise(d, e, Matrix{}, z)
}
