package linalg

import "github.com/gox-notebook/gox/internal/compute/cpu/parallel"

// reflectors are Householder reflections. The j-th is I - tau[j]·v·vᵀ, where v is
// row j from column j+shift on, and zero before that.
type reflectors struct {
	rows  Matrix
	tau   []float64
	shift int
}

func (s *Space) reflectors(rows Matrix, count, shift int) reflectors {
	return reflectors{rows, s.vector(count), shift}
}

func (r reflectors) vector(j int) []float64 { return r.rows.Row(j)[j+r.shift:] }

// define makes the j-th reflector from the vector in its place, which it would
// turn into the returned number followed by zeros.
func (r reflectors) define(j int) (first float64) {
	v := r.vector(j)
	first, r.tau[j] = lapack.Dlarfg(len(v), v[0], v[1:], 1)
	v[0] = 1
	return first
}

// apply reflects a whole row.
func (r reflectors) apply(j int, row []float64) {
	v, x := r.vector(j), row[j+r.shift:]
	addScaled(x, -r.tau[j]*dot(v, x), v)
}

// unwind takes each row of m from the reflected coordinates back to the original ones.
func (s *Space) unwind(r reflectors, m Matrix) {
	// A group of rows shares each reflector while it is in the cache.
	group := min(max(taskSize/m.Cols, 1), 16)
	parallel.Ranges(s.Ctx, m.Rows, group, func(lo, hi int) {
		for j := len(r.tau) - 1; j >= 0; j-- {
			parallel.Check(s.Ctx)
			for i := lo; i < hi; i++ {
				r.apply(j, m.Row(i))
			}
		}
	})
}

// clearRow zeroes row j of the reflectors' own matrix beyond the diagonal, by a
// reflection of that row and the later ones, and returns its diagonal element.
func (s *Space) clearRow(r reflectors, j int) float64 {
	first := r.define(j)
	s.eachRow(r.rows.part(j+1, r.rows.Rows, 0, r.rows.Cols), func(_ int, row []float64) { r.apply(j, row) })
	return first
}

// LQSpace returns the elements that LQ takes.
func LQSpace(rows, cols int) int { return min(rows, cols) * (cols + 2) }

// LQ factors a into a lower triangle, and orthonormal rows. It is QR transposed.
func (s *Space) LQ(a Matrix) (l, q Matrix) {
	k, undo := min(a.Rows, a.Cols), s.normalise(a)
	r, diagonal := s.reflectors(a, k, 0), s.vector(k)
	for j := range k {
		diagonal[j] = s.clearRow(r, j)
	}
	q = s.identity(k, a.Cols)
	s.unwind(r, q)
	l = a.part(0, a.Rows, 0, k)
	s.eachRow(l, func(i int, row []float64) {
		if i < k {
			row[i] = diagonal[i]
			clear(row[i+1:])
		}
		scale(undo, row)
	})
	return l, q
}

// bidiagonalise reduces a, which has no more rows than columns, to the lower
// bidiagonal (d, e), by reflections of its rows (long) and its columns (short).
func (s *Space) bidiagonalise(a Matrix) (d, e []float64, long, short reflectors) {
	const width = 256
	k := a.Rows
	d, e = s.vector(k), s.vector(k-1)
	long, short = s.reflectors(a, k, 0), s.reflectors(s.Matrix(k-1, k), k-1, 1)
	for j := range k {
		if d[j] = s.clearRow(long, j); j == k-1 {
			break
		}
		v, rest := short.vector(j), a.part(j+1, k, j+1, a.Cols)
		for i := range v {
			v[i] = a.Row(j + 1 + i)[j]
		}
		e[j] = short.define(j)
		parallel.Ranges(s.Ctx, rest.Cols, width, func(lo, hi int) {
			sums := make([]float64, hi-lo)
			for i, weight := range v {
				addScaled(sums, weight, rest.Row(i)[lo:hi])
			}
			for i, weight := range v {
				addScaled(rest.Row(i)[lo:hi], -short.tau[j]*weight, sums)
			}
		})
	}
	return d, e, long, short
}

// tridiagonalise reduces the symmetric a to the diagonal d with e beside it.
func (s *Space) tridiagonalise(a Matrix) (d, e []float64, r reflectors) {
	n := a.Rows
	d, e, r = s.vector(n), s.vector(n-1), s.reflectors(a, n-1, 1)
	scratch := s.vector(n)
	for j := range n - 1 {
		d[j], e[j] = a.Row(j)[j], r.define(j)
		v, w, rest := r.vector(j), scratch[j+1:], a.part(j+1, n, j+1, n)
		s.eachRow(rest, func(i int, row []float64) { w[i] = r.tau[j] * dot(row, v) })
		addScaled(w, -r.tau[j]/2*dot(w, v), v)
		s.eachRow(rest, func(i int, row []float64) {
			addScaled(row, -v[i], w)
			addScaled(row, -w[i], v)
		})
	}
	d[n-1] = a.Row(n - 1)[n-1]
	return d, e, r
}
