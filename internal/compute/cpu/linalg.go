package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/linalg"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
)

// A Factoring is one call of a kernel that works on each matrix in the last two
// axes of In[0], in float64. All its views share the axes before those.
type Factoring struct {
	Ctx     *callctx.Context
	Name    string // for errors
	In, Out []array.View
	Work    []byte
	Space   int // elements of the workspace that one matrix takes
}

// FactoringWorkspace returns the bytes for a batch of matrices, of which threads
// take one each if they are small.
func FactoringWorkspace(batch []int, space int) int64 {
	const small = 1 << 18
	if space > small {
		return 8 * int64(space)
	}
	return 8 * int64(space) * int64(min(array.Product(batch), parallel.Threads()))
}

// A member is one matrix's share of a Factoring.
type member struct {
	*Factoring
	linalg.Space
}

// each calls do with a copy of each matrix of In[0], perhaps transposed.
func (f *Factoring) each(transposed bool, do func(m *member, a linalg.Matrix)) {
	batch, work := f.In[0].Shape[:f.In[0].Rank()-2], array.Reinterpret[float64](f.Work)
	count, space := array.Product(batch), max(f.Space, 1)
	group := max(1, min(64, taskSize/space))
	parallel.ForWorkers(f.Ctx, len(work)/space, ceilDiv(count, group), func(worker, task int) {
		for i := task * group; i < min(count, (task+1)*group); i++ {
			m := member{f, linalg.Space{Ctx: f.Ctx, Free: work[worker*f.Space:][:f.Space], Op: f.Name, Batch: batch, Index: i}}
			a, finite := m.load(0, transposed)
			if !finite {
				m.Fail(linalg.NotFinite)
			}
			do(&m, a)
		}
	})
}

// of returns this member's part of a view, perhaps transposed.
func (m *member) of(v array.View, transposed bool) array.View {
	starts := array.View{Spec: array.Spec{Shape: m.Batch}, Strides: v.Strides}
	v.Offset += starts.At(m.Index).Offset
	v.Shape, v.Strides = v.Shape[len(m.Batch):], v.Strides[len(m.Batch):]
	if transposed {
		v.Shape, v.Strides = []int{v.Shape[1], v.Shape[0]}, []int{v.Strides[1], v.Strides[0]}
	}
	return v
}

func matrixView(a linalg.Matrix) array.View {
	v := array.ViewOf(a.Data, array.Spec{DType: array.Float64, Shape: []int{a.Rows, a.Cols}})
	v.Strides[0] = a.Stride
	return v
}

func (m *member) load(input int, transposed bool) (a linalg.Matrix, finite bool) {
	v := m.of(m.In[input], transposed)
	a = m.Matrix(v.Shape[0], v.Shape[1])
	Copy(m.Space.Ctx, matrixView(a), v)
	return a, m.Largest(a) <= math.MaxFloat64
}

func (m *member) store(output int, a linalg.Matrix, transposed bool) {
	to, from := m.of(m.Out[output], transposed), matrixView(a)
	if to.Rank() == 1 {
		from.Shape, from.Strides = from.Shape[1:], from.Strides[1:]
	}
	Copy(m.Space.Ctx, to, from)
}

// Solve writes In[0]⁻¹·In[1]. It refuses a matrix whose condition number is above the limit and,
// unless that is infinite, a right-hand side that is not finite.
func (f *Factoring) Solve(limit float64) {
	f.each(false, func(m *member, a linalg.Matrix) {
		b, finite := m.load(1, false)
		if !finite && !math.IsInf(limit, 1) {
			m.Fail(linalg.RightSideNotFinite)
		}
		m.Factor(a).Solve(b, limit)
		m.store(0, b, false)
	})
}

// Det writes the determinant, or its sign and the logarithm of its magnitude.
func (f *Factoring) Det(log bool) {
	f.each(false, func(m *member, a linalg.Matrix) {
		fraction, exponent := 1.0, 0
		if a.Rows > 0 {
			fraction, exponent = m.Factor(a).Determinant()
		}
		results := []float64{math.Ldexp(fraction, exponent)}
		if log {
			sign := float64(truth(fraction > 0)) - float64(truth(fraction < 0))
			results = []float64{sign, math.Log(math.Abs(2*fraction)) + float64(exponent-1)*math.Ln2}
		}
		for i, v := range results {
			Fill(nil, m.of(m.Out[i], false), array.FloatScalar(v))
		}
	})
}

// Cofactors writes the signed determinant of what is left without each element's
// row and column.
func (f *Factoring) Cofactors() {
	f.each(false, func(m *member, a linalg.Matrix) { m.store(0, m.Adjugate(a), true) })
}

// Cholesky writes the lower triangular factor.
func (f *Factoring) Cholesky() {
	f.each(false, func(m *member, a linalg.Matrix) {
		m.Space.Cholesky(a)
		m.store(0, a, true)
	})
}

// QR writes the reduced factors.
func (f *Factoring) QR() {
	f.each(true, func(m *member, a linalg.Matrix) {
		l, q := m.LQ(a)
		m.store(0, q, true)
		m.store(1, l, true)
	})
}

// SVD writes the singular values and, if there are more outputs, U and Vᵀ.
func (f *Factoring) SVD() {
	shape := f.In[0].Shape[f.In[0].Rank()-2:]
	tall, vectors := shape[0] > shape[1], len(f.Out) > 1
	f.each(tall, func(m *member, a linalg.Matrix) {
		result := m.Space.SVD(a, tall, vectors)
		if m.store(0, result.Values, false); vectors {
			m.store(1, result.Left, true)
			m.store(2, result.Right, false)
		}
	})
}

// Eigen writes the eigenvalues of symmetric matrices and, if there is another
// output, their eigenvectors as columns.
func (f *Factoring) Eigen() {
	f.each(false, func(m *member, a linalg.Matrix) {
		result := m.Space.Eigen(a, len(f.Out) > 1)
		if m.store(0, result.Values, false); len(f.Out) > 1 {
			m.store(1, result.Right, true)
		}
	})
}
