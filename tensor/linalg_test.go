package tensor_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"
	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

var doubles = tensor.Of(tensor.Float64)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// wantNear allows an error relative to the largest element.
func wantNear(t failer, what string, got, want *tensor.Tensor) {
	t.Helper()
	if want.Size() > 0 && !got.AllClose(want, 0, 1e-11*want.Abs().Max().Item()) {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func checkFactors(t failer, a *tensor.Tensor) {
	eye := doubles.Eye(min(a.Dim(-1), a.Dim(-2)))
	q, r := a.QR()
	wantNear(t, "QR", q.MatMul(r.Triu(0)), a)
	wantNear(t, "qᵀq", q.T().MatMul(q), eye)

	u, s, vt := a.SVD()
	wantNear(t, "SVD", u.MatMul(s.DiagEmbed()).MatMul(vt), a)
	wantNear(t, "uᵀu", u.T().MatMul(u), eye)
	wantNear(t, "vᵀv", vt.MatMul(vt.T()), eye)
	wantNear(t, "SingularValues", a.SingularValues(), s.Abs().SortDescending(-1))

	square := a.Slice(-1, 0, eye.Dim(0)).Slice(-2, 0, eye.Dim(0))
	symmetric := square.Add(square.T())
	values, vectors := symmetric.Eigh()
	wantNear(t, "Eigh", vectors.MatMul(values.DiagEmbed()).MatMul(vectors.T()), symmetric)
	wantNear(t, "the eigenvectors' products", vectors.T().MatMul(vectors), eye)
	wantNear(t, "Eigvalsh", symmetric.Eigvalsh(), values.Sort(-1))
}

func TestFactorisationsOnAnyLayout(t *testing.T) {
	check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{0, 1, 2, 3, 7, 33, 66})
		batch := rapid.SampledFrom([][]int{{}, {}, {0}, {2}, {2, 1}}).Draw(t, "batch")
		a, _ := drawTensor(t, append(slices.Clone(batch), size.Draw(t, "rows"), size.Draw(t, "columns")), tensor.Float64)
		if !a.IsFinite().All().Bool() {
			if err := tensor.Try(func() { a.SVD() }); !errors.Is(err, tensor.ErrValue) {
				t.Fatalf("got %v for a matrix that is not finite", err)
			}
			return
		}
		gram := a.MatMul(a.T()).Add(doubles.Eye(a.Dim(-2)).Mul(9))
		l := gram.Cholesky()
		wantNear(t, "Cholesky", l.Tril(0).MatMul(l.T()), gram)
		shuffled := gram.Flip(-1)
		wantNear(t, "Solve", shuffled.MatMul(shuffled.Solve(a)), a)
		_, logDet := shuffled.LogDet()
		wantNear(t, "LogDet", logDet, l.Diagonal(0).Log().Sum(-1).Mul(2))

		if rapid.Bool().Draw(t, "low rank") {
			a = a.Mul(a.Gt(7))
		}
		a.MulInPlace(rapid.SampledFrom([]float64{1, 1e-200, 1e200}).Draw(t, "scale"))
		checkFactors(t, a)
	})
}

// These orders are past those at which the kernels cut their work into pieces.
func TestLargeFactorisations(t *testing.T) {
	tensor.Seed(2)
	const n = 131
	matrices := tensors{doubles.Randn(n, 300)}
	if !raceDetector {
		matrices = append(matrices, doubles.Zeros(n, n), doubles.Ones(300, n), doubles.Eye(n), doubles.Randn(n, 3).MatMul(doubles.Randn(3, n)))
	}
	for _, a := range matrices {
		checkFactors(t, a)
	}
	a := doubles.Randn(430, 430)
	wantNear(t, "Inverse", a.MatMul(a.Inverse()), doubles.Eye(430))
	gram := a.MatMul(a.T())
	l := gram.Cholesky()
	wantNear(t, "Cholesky", l.MatMul(l.T()), gram)
}

func TestBadMatricesAreNamedAndKeepNothing(t *testing.T) {
	device, on := freshDevice(t)
	counting := on.Arange(9).Add(1).Reshape(3, 3)
	tenths, precise, wide := counting.Div(10), counting.As(tensor.Float64).Div(10), on.Ones(2, 3)
	batch := tensor.Stack(0, on.Eye(2), on.Ones(2, 2))
	indefinite, nan := on.From([][]float32{{1, 2}, {2, 1}}), on.Full(math.NaN(), 2, 2)
	storage.Collect()
	live := device.Stats().Live
	const notFinite = ": the matrix has an element that is NaN or infinite"
	for message, f := range map[string]func(){
		"Inverse: the matrix is singular":                               func() { counting.Inverse() },
		"Inverse: the matrix is singular to the precision of its dtype": func() { tenths.Inverse() },
		"Solve: the matrix is singular":                                 func() { precise.Solve(counting) },
		"Inverse: the matrix at [1] is singular":                        func() { batch.Inverse() },
		"Cholesky: the matrix is not positive definite":                 func() { indefinite.Cholesky() },
		"Cholesky: the matrix is not symmetric":                         func() { counting.Cholesky() },
		"Eigh: the matrix is not symmetric: element [0 1] is 2 and":     func() { counting.Eigh() },
		"Solve: the matrix has a right-hand side that has":              func() { indefinite.Solve(nan) },
		"LeastSquares: the right-hand side has":                         func() { indefinite.LeastSquares(nan) },
		"Inverse" + notFinite:                                           func() { nan.Inverse() },
		"Det" + notFinite:                                               func() { nan.Det() },
		"Cholesky" + notFinite:                                          func() { nan.Cholesky() },
		"QR" + notFinite:                                                func() { nan.QR() },
		"SVD" + notFinite:                                               func() { nan.SVD() },
		"Eigvalsh" + notFinite:                                          func() { nan.Eigvalsh() },
	} {
		wantError(t, tensor.ErrValue, message, f)
		wantLive(t, device, live)
	}
	wantError(t, tensor.ErrShape, "Inverse: got shape [2 3], want square", func() { wide.Inverse() })
	wantError(t, tensor.ErrShape, "Solve: shapes [3 3] and [2 3] do not match", func() { counting.Solve(wide) })
	runtime.KeepAlive(tensors{counting, tenths, precise, wide, batch, indefinite, nan})
}

func TestTheGradientOfDetIsTheCofactorsAtAnyRank(t *testing.T) {
	const n = 7
	tensor.Seed(1)
	precise := tensor.Of(tensor.Float64)
	var batch []*tensor.Tensor
	for rank := n - 2; rank <= n; rank++ {
		batch = append(batch, precise.Randn(n, rank).MatMul(precise.Randn(rank, n)))
	}
	a := tensor.Stack(0, batch...)
	got := gradOf(a, func() *tensor.Tensor { return a.Det().Sum() })
	for i := range n * n {
		// A determinant is linear in each element, so the difference is exact.
		moved := a.Clone()
		moved.Flatten(1).Slice(1, i, i+1).AddInPlace(1)
		if want, own := moved.Det().Sub(a.Det()), got.Flatten(1).T().At(i); !own.AllClose(want, 1e-9, 1e-9) {
			t.Errorf("element %d: got %v, want %v", i, own, want)
		}
	}
}

func TestUnitsDoNotMakeAMatrixSingular(t *testing.T) {
	wantValues(t, tensor.From([][]float32{{0x1p-60, 0x1p-20}, {0, 0x1p40}}).Inverse(), 0x1p60, -1, 0, 0x1p-40)
	sign, log := doubles.Eye(3).Mul(-1e200).LogDet()
	wantValues(t, sign, -1)
	wantNear(t, "LogDet", log, doubles.Full(3*math.Log(1e200)))
}

func TestAGradientThatDoesNotExistIsAnError(t *testing.T) {
	a := tensor.From([]float64{1, 1, 3}).DiagEmbed()
	through := func(column int) *tensor.Tensor {
		return gradOf(a, func() *tensor.Tensor {
			_, vectors := a.Eigh()
			return vectors.At(0, column)
		})
	}
	wantValues(t, through(2), 0, 0, 0.25, 0, 0, 0, 0.25, 0, 0)
	wantError(t, tensor.ErrGrad, "the gradient of Eigh: the loss depends on a vector whose value is repeated", func() { through(0) })
	wantValues(t, gradOf(a, func() *tensor.Tensor { return a.SingularValues().Sum() }), 1, 0, 0, 0, 1, 0, 0, 0, 1)

	flat := tensor.From([][]float64{{1, 0}, {0, 0}, {0, 0}})
	wantError(t, tensor.ErrGrad, "the gradient of SVD: the loss depends on a vector whose singular value is zero", func() {
		gradOf(flat, func() *tensor.Tensor {
			u, _, _ := flat.SVD()
			return u.Sum()
		})
	})
	wantError(t, tensor.ErrValue, "the gradient of LogDet: the matrix is singular", func() {
		gradOf(flat, func() *tensor.Tensor {
			_, logAbs := flat.Slice(0, 0, 2).LogDet()
			return logAbs
		})
	})
}

func TestGonumMatrices(t *testing.T) {
	dense := mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6})
	x := tensor.FromDense(dense.Slice(0, 2, 1, 3).T())
	wantValues(t, x, 2, 5, 3, 6)
	if got := x.As(tensor.Int32).T().Dense(); !mat.Equal(got, dense.Slice(0, 2, 1, 3)) || !mat.Equal(x.At(0).Dense(), dense.ColView(1)) {
		t.Errorf("got %v", mat.Formatted(got))
	}
	if got := tensor.Like(tensor.Ones()).FromDense(dense).DType(); got != tensor.Float32 || x.DType() != tensor.Float64 {
		t.Errorf("the dtypes are %v and %v", got, x.DType())
	}
	wantError(t, tensor.ErrShape, "Dense: got shape [0 2]", func() { tensor.Ones(0, 2).Dense() })
	wantError(t, tensor.ErrValue, "FromDense: the matrix is nil", func() { tensor.FromDense((*mat.Dense)(nil)) })
}

func TestAnInterruptedFactorisationKeepsNothing(t *testing.T) {
	device, on := freshDevice(t)
	a := on.Eye(2000).Add(1)
	storage.Collect()
	live := device.Stats().Live
	for name, f := range map[string]func(){"QR": func() { a.QR() }, "SVD": func() { a.SVD() }, "Eigh": func() { a.Eigh() }} {
		interrupt := new(callctx.Interrupt)
		interrupt.Own()
		time.AfterFunc(60*time.Millisecond, func() { interrupt.Raise() })
		err, _ := isatest.PanicOf(func() {
			defer callctx.Bind(callctx.New(callctx.Site{}, interrupt)).Restore()
			f()
		}).(error)
		if !errors.Is(err, callctx.ErrInterrupted) {
			t.Errorf("%s: got %v, want the interrupt", name, err)
		}
		wantLive(t, device, live)
	}
	runtime.KeepAlive(a)
}
