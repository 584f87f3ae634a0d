package op

import (
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// Full makes a tensor with one value throughout.
type Full struct {
	Spec  array.Spec
	Value array.Scalar
}

func (o Full) Infer(s *Inference) {
	s.Result(o.Spec.DType, o.Spec.Shape)
	if !o.Value.Fits(o.Spec.DType) {
		s.Fail(errs.ErrValue, "%v is out of range for %v", o.Value, o.Spec.DType)
	}
}

func (o Full) CPU(r *Run) { cpu.Fill(r.Ctx, r.Out[0], o.Value) }
func (o Full) GPU(r *Run) { cuda.Fill(r.Stream, r.Out[0], o.Value) }

// Arange makes the whole numbers below Len.
type Arange struct {
	DType array.DType
	Len   int
}

func (o Arange) Infer(s *Inference) {
	inferSequence(s, o.DType, o.Len, array.IntScalar(int64(max(o.Len-1, 0))))
}

func (Arange) CPU(r *Run) { cpu.Arange(r.Ctx, r.Out[0]) }
func (Arange) GPU(r *Run) { cuda.Arange(r.Stream, r.Out[0]) }

// Linspace makes Len evenly spaced values.
type Linspace struct {
	DType       array.DType
	Len         int
	First, Last array.Scalar
}

func (o Linspace) Infer(s *Inference) { inferSequence(s, o.DType, o.Len, o.First, o.Last) }

func (o Linspace) CPU(r *Run) { cpu.Linspace(r.Ctx, r.Out[0], o.First.Float(), o.Last.Float()) }
func (o Linspace) GPU(r *Run) { cuda.Linspace(r.Stream, r.Out[0], o.First.Float(), o.Last.Float()) }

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

func (o Eye) Infer(s *Inference) { s.Result(o.DType, []int{o.N, o.N}) }

func (o Eye) CPU(r *Run) {
	diagonal := r.Out[0]
	diagonal.Shape, diagonal.Strides = []int{o.N}, []int{o.N + 1}
	r.fill(r.Out[0], array.IntScalar(0))
	r.fill(diagonal, array.IntScalar(1))
}

func (o Eye) GPU(r *Run) { o.CPU(r) }

// A Literal is a tensor that is part of a graph.
type Literal struct {
	Spec array.Spec
	Data string // the elements in row-major order, as they are in memory
}

func (o Literal) Infer(s *Inference) {
	s.Result(o.Spec.DType, o.Spec.Shape)
	if int64(len(o.Data)) != o.Spec.Bytes() {
		s.Fail(errs.ErrValue, "got %d bytes for %v of shape %v", len(o.Data), o.Spec.DType, o.Spec.Shape)
	}
}

func (o Literal) CPU(r *Run) {
	out := unsafe.Slice((*byte)(r.Out[0].Pointer(0)), len(o.Data))
	copy(out, o.Data)
	if o.Spec.DType == array.Bool {
		for i, b := range out {
			out[i] = min(b, 1)
		}
	}
}

func (o Literal) GPU(r *Run) {
	r.Stream.Upload(cuda.Addr(&r.Out[0]), unsafe.Slice(unsafe.StringData(o.Data), len(o.Data)))
	if o.Spec.DType == array.Bool { // a file may have any byte for true
		cuda.Copy(r.Stream, r.Out[0], r.Out[0])
	}
}
