package op

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

func init() { register(Rand{}, Randn{}, RandInt{}, RandPerm{}) }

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

func (Rand) Name() string         { return "Rand" }
func (o Rand) Infer(s *Inference) { o.inferFloat(s) }
func (o Rand) CPU(r *Run)         { cpu.Uniform(r.Ctx, r.Out[0], o.Stream) }

// Randn draws from the standard normal distribution.
type Randn struct{ Draw }

func (Randn) Name() string         { return "Randn" }
func (o Randn) Infer(s *Inference) { o.inferFloat(s) }
func (o Randn) CPU(r *Run)         { cpu.Normal(r.Ctx, r.Out[0], o.Stream) }

// RandInt draws whole numbers uniformly from [Low, High).
type RandInt struct {
	Draw
	Low, High int64
}

func (RandInt) Name() string { return "RandInt" }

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

// RandPerm shuffles the numbers below N.
type RandPerm struct {
	N      int
	Stream Stream
}

func (RandPerm) Name() string         { return "RandPerm" }
func (o RandPerm) Infer(s *Inference) { s.Result(array.Int64, []int{o.N}) }
func (o RandPerm) CPU(r *Run)         { cpu.Permutation(r.Ctx, r.Out[0], o.Stream) }
