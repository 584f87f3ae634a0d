package op

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// A Stream is the random bits of one draw.
type Stream = attr.Stream

// A Draw is the attributes that the random ops share.
type Draw struct {
	Spec   array.Spec
	Stream Stream
}

func (d Draw) inferFloat(s *Inference) {
	s.Result(d.Spec.DType, d.Spec.Shape)
	if !d.Spec.DType.IsFloat() {
		s.Fail(errs.ErrDType, "got %v, want "+array.FloatNames+"; RandInt draws integers", d.Spec.DType)
	}
}

// Rand draws uniformly from [0, 1).
type Rand struct{ Draw }

func (o Rand) Infer(s *Inference) { o.inferFloat(s) }
func (o Rand) CPU(r *Run)         { cpu.Uniform(r.Ctx, r.Out[0], o.Stream) }
func (o Rand) GPU(r *Run)         { cuda.Uniform(r.Stream, r.Out[0], o.Stream) }

// Randn draws from the standard normal distribution.
type Randn struct{ Draw }

func (o Randn) Infer(s *Inference) { o.inferFloat(s) }
func (o Randn) CPU(r *Run)         { cpu.Normal(r.Ctx, r.Out[0], o.Stream) }
func (o Randn) GPU(r *Run)         { cuda.Normal(r.Stream, r.Out[0], o.Stream) }

// RandInt draws whole numbers uniformly from [Low, High).
type RandInt struct {
	Draw
	Low, High int64
}

func (o RandInt) Infer(s *Inference) {
	s.Result(o.Spec.DType, o.Spec.Shape)
	if o.Low >= o.High {
		s.Fail(errs.ErrValue, "the range from %d to %d is empty", o.Low, o.High)
	}
	if !o.Spec.DType.HoldsIntegers(o.Low, o.High-1) {
		s.Fail(errs.ErrValue, "%v cannot hold every whole number from %d to %d", o.Spec.DType, o.Low, o.High-1)
	}
}

func (o RandInt) CPU(r *Run) { cpu.Integers(r.Ctx, r.Out[0], o.Stream, o.Low, o.High) }
func (o RandInt) GPU(r *Run) { cuda.Integers(r.Stream, r.Out[0], o.Stream, o.Low, o.High) }

// RandPerm shuffles the numbers below N.
type RandPerm struct {
	N      int
	Stream Stream
}

func (o RandPerm) Infer(s *Inference)                   { s.Result(array.Int64, []int{o.N}) }
func (o RandPerm) CPU(r *Run)                           { cpu.Permutation(r.Ctx, r.Out[0], o.Stream) }
func (o RandPerm) GPUWorkspace(_, _ []array.Spec) int64 { return cuda.PermutationWorkspace(o.N) }
func (o RandPerm) GPU(r *Run)                           { cuda.Permutation(r.Stream, r.Out[0], o.Stream, r.GPUWork) }

// Dropout zeroes each element with probability Rate, and scales the rest up to
// keep the mean. Its gradient makes the same draws again, so no mask is kept.
type Dropout struct {
	savesNothing
	Rate   float64
	Stream Stream
	First  int // the position of the input in a larger batch, in elements
}

func (o Dropout) Infer(s *Inference) {
	if !(o.Rate >= 0 && o.Rate <= 1) {
		s.Fail(errs.ErrValue, "the rate is %v, want 0 to 1", o.Rate)
	}
	s.Result(s.denseFloats(0), s.In[0].Shape)
}

func (Dropout) MayOverwrite([]array.Spec) bool { return true }

func dropoutCPU[T array.Float](o Dropout, r floatRun[T]) {
	cpu.Dropout(r.Ctx, r.out(0), r.in(0), o.Rate, o.Stream, o.First)
}

func (o Dropout) GPU(r *Run) { cuda.Dropout(r.Stream, r.Out[0], r.In[0], o.Rate, o.Stream, o.First) }

func (o Dropout) Backward(b *Backward) { b.Set(0, b.Builder.ApplyLast(o, b.Grad(0))) }
