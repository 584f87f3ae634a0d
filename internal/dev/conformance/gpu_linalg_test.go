package conformance

import (
	"math"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
)

func TestGPUFactorsAsTheCPUDoes(t *testing.T) {
	tr := newTrial(t)
	for _, c := range []struct{ batch, rows, cols int }{{3, 1, 1}, {4, 2, 5}, {2, 7, 3}, {1, 18, 37}} {
		a := normal(oneOf(tr, floatTypes...), c.batch, c.rows, c.cols)
		square := a.Slice(1, 0, min(c.rows, c.cols)).Slice(2, 0, min(c.rows, c.cols))
		n := square.Dim(1)
		for _, o := range []op.Op{op.QR{}, op.SVD{}, op.SVD{Vectors: true}} {
			tr.must(tr.agree(100, o, a))
		}
		for _, o := range []op.Op{op.Det{}, op.Det{Log: true}, op.Lookup("Cofactors")} {
			tr.must(tr.agree(100, o, square))
		}
		tr.must(tr.agree(1000, op.Solve{}, square, normal(a.DType(), c.batch, n, 35)))
		symmetric := square.Add(square.Transpose(1, 2))
		tr.must(tr.agree(100, op.Eigh{Vectors: true}, symmetric))
		tr.must(tr.agree(100, op.Cholesky{}, symmetric.Add(tensor.Like(a).Eye(n).Mul(4*n+8))))
	}
	tr.must(tr.agree(100, op.Det{}, normal(tensor.Float64, 4100, 1, 1))) // more than there are blocks
}

func TestGPUFactorsAwkwardMatrices(t *testing.T) {
	tr := newTrial(t)
	of := tensor.Of(tensor.Float64)
	good := of.From([][]float64{{4, 1}, {1, 3}})
	for _, m := range [][][]float64{
		{{0, 0}, {0, 0}}, {{1, 0}, {0, 1}}, {{1, 2}, {2, 4}}, {{1, 2}, {3, 4}}, {{1, 3}, {3, 2}}, {{1, 1}, {1, math.NaN()}}, {{math.Inf(1), 0}, {0, 1}},
		{{4e300, 1e300}, {1e300, 3e300}}, {{4e-300, 1e-300}, {1e-300, 3e-300}}, {{1e-200, 0}, {0, 1}},
	} {
		a := tensor.Stack(0, good, of.From(m), of.From(m))
		for _, o := range []op.Op{op.SVD{}, op.Det{}, op.Det{Log: true}, op.Lookup("Cofactors"), op.Eigh{}, op.Cholesky{}, op.QR{}} {
			_ = tr.agree(10, o, a) // the same error is agreement too
		}
		_ = tr.agree(10, op.Solve{}, a, of.Ones(3, 2, 1))
	}
	for _, in := range []tensors{{tensor.From([][]float32{{1, 1}, {1, 1 + 0x1p-22}}), tensor.Ones(2, 1)}, {good, of.Full(math.NaN(), 2, 1)}} {
		if tr.agree(0, op.Solve{}, in...) == nil {
			t.Errorf("%v was solved for %v", in[0], in[1])
		}
	}

	// The vectors of a matrix of low rank are not unique, but are orthonormal.
	a := of.Randn(9, 2).MatMul(of.Randn(2, 6)).Mul(of.From([]float64{1, 1, 0, 1, 1, 1}))
	for _, a := range (tensors{a, a.T(), of.Ones(5, 5), of.Zeros(3, 4)}) {
		parts := applyRecord(op.SVD{Vectors: true}, nil, tensors{a.To(tr.gpu)})
		values, u, vt := parts[0], parts[1], parts[2]
		identity := of.Eye(values.Size()).Add(1)
		tr.must(differ(u.Mul(values).MatMul(vt).Add(100), a.Add(100), 1))
		tr.must(differ(u.T().MatMul(u).Add(1), identity, 1))
		tr.must(differ(vt.MatMul(vt.T()).Add(1), identity, 1))
	}
}
