package op

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

func init() { register(Full{}, Arange{}, Linspace{}, Eye{}) }

// Full makes a tensor with one value throughout.
type Full struct {
	Spec  array.Spec
	Value array.Scalar
}

func (Full) Name() string { return "Full" }

func (o Full) Infer(s *Inference) {
	s.Result(o.Spec.DType, o.Spec.Shape)
	if !o.Value.Fits(o.Spec.DType) {
		s.Fail(errs.ErrValue, "%v is out of range for %v", o.Value, o.Spec.DType)
	}
}

func (o Full) CPU(r *Run) { cpu.Fill(r.Ctx, r.Out[0], o.Value) }

// Arange makes the whole numbers below Len.
type Arange struct {
	DType array.DType
	Len   int
}

func (Arange) Name() string { return "Arange" }

func (o Arange) Infer(s *Inference) {
	inferSequence(s, o.DType, o.Len, array.IntScalar(int64(max(o.Len-1, 0))))
}

func (Arange) CPU(r *Run) { cpu.Arange(r.Ctx, r.Out[0]) }

// Linspace makes Len evenly spaced values.
type Linspace struct {
	DType       array.DType
	Len         int
	First, Last array.Scalar
}

func (Linspace) Name() string { return "Linspace" }

func (o Linspace) Infer(s *Inference) { inferSequence(s, o.DType, o.Len, o.First, o.Last) }

func (o Linspace) CPU(r *Run) { cpu.Linspace(r.Ctx, r.Out[0], o.First.Float(), o.Last.Float()) }

func inferSequence(s *Inference, dtype array.DType, n int, ends ...array.Scalar) {
	s.Result(dtype, []int{n})
	if dtype == array.Bool {
		s.Fail(errs.ErrDType, "not defined for bool")
	}
	for _, end := range ends {
		if v := end.Float(); math.IsNaN(v) || math.IsInf(v, 0) || !end.Fits(dtype) {
			s.Fail(errs.ErrValue, "%v is out of range for %v", end, dtype)
		}
	}
}

// Eye makes an identity matrix.
type Eye struct {
	DType array.DType
	N     int
}

func (Eye) Name() string { return "Eye" }

func (o Eye) Infer(s *Inference) { s.Result(o.DType, []int{o.N, o.N}) }

func (o Eye) CPU(r *Run) {
	cpu.Fill(r.Ctx, r.Out[0], array.IntScalar(0))
	cpu.Fill(r.Ctx, o.diagonal(r), array.IntScalar(1))
}

func (o Eye) diagonal(r *Run) array.View {
	diagonal := r.Out[0]
	diagonal.Shape, diagonal.Strides = []int{o.N}, []int{o.N + 1}
	return diagonal
}
