package op

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

func init() { register(Literal{}, CheckLabels{}) }

// PReLU is LeakyReLU with a slope that has a gradient.
var PReLU = define("PReLU", 2, floating, cpu.LeakyReLU,
	fused("PReLUGrad", cpu.LeakyReLUGrad, first, second), fused("PReLUSlopeGrad", cpu.SlopeGrad, first))

// Lookup returns the record with a name, without its attributes, or nil.
func Lookup(name string) Op { return registered[name] }

// Inputs returns how many inputs the op takes.
func (m Map) Inputs() int { return m.input(m.Func.arity) }

// Arity returns how many operands the function takes.
func (f *Func) Arity() int { return f.arity }

// A Literal is a tensor that is part of a graph.
type Literal struct {
	Spec array.Spec
	Data string // the elements in row-major order, as they are in memory
}

func (Literal) Name() string { return "Literal" }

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

// CheckLabels converts class numbers, which MXNet holds as floats, to Int64. One
// that is neither a class nor ignored is an error.
type CheckLabels struct {
	Classes int
	Ignore  array.Scalar // or none
}

func (CheckLabels) Name() string { return "CheckLabels" }

func (CheckLabels) Infer(s *Inference) {
	s.Cast(0, array.Float64)
	s.Dense(0)
	s.Result(array.Int64, s.In[0].Shape)
}

func (o CheckLabels) CPU(r *Run) {
	for _, label := range array.Elements[float64](r.In[0]) {
		isClass := label >= 0 && label < float64(o.Classes) && label == float64(int64(label))
		if !isClass && (o.Ignore.DType() == 0 || label != o.Ignore.Float()) {
			panic(o.badLabel(label))
		}
	}
	cpu.Copy(r.Ctx, r.Out[0], r.In[0])
}

func (o CheckLabels) badLabel(label float64) *errs.Error {
	return errs.Errorf("SoftmaxOutput", errs.ErrIndex, "got the label %v, want a whole number from 0 to %d", label, o.Classes-1)
}
