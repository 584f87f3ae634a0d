package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// An Inference is one use of a shape rule. It can be reused.
type Inference struct {
	// In has the inputs' specs. A rule changes a dtype with Cast.
	In []array.Spec
	// Out has the outputs' specs, in the order of the calls of Result.
	Out []array.Spec

	op    Op
	dense uint64 // a bit for each input; an op with more has no use for it
}

// Infer applies o's rule to s.In. Whoever then runs the kernel first converts
// each input to the dtype now in s.In, and makes it dense if NeedsDense.
func (s *Inference) Infer(o Op) {
	s.op, s.Out, s.dense = o, s.Out[:0], 0
	o.Infer(s)
}

// NeedsDense reports whether the rule called Dense for an input.
func (s *Inference) NeedsDense(input int) bool { return s.dense>>input&1 != 0 }

// Dense has the kernel given dense copies of those inputs that are not dense.
func (s *Inference) Dense(inputs ...int) {
	for _, i := range inputs {
		s.dense |= 1 << i
	}
}

// Cast has an input converted before the kernel sees it. Its gradient is
// converted back.
func (s *Inference) Cast(input int, dtype array.DType) { s.In[input].DType = dtype }

// Result declares the next output. The shape must not be changed afterwards.
func (s *Inference) Result(dtype array.DType, shape []int) {
	spec := array.Spec{DType: dtype, Shape: shape}
	if err := spec.Check(""); err != nil {
		err.Op = s.op.Name()
		panic(err)
	}
	s.Out = append(s.Out, spec)
}

// likeInput declares an output with the spec of the first input.
func (s *Inference) likeInput() { s.Result(s.In[0].DType, s.In[0].Shape) }

// Fail panics with an error of the given kind in the op's name.
func (s *Inference) Fail(kind error, format string, args ...any) {
	panic(errs.Errorf(s.op.Name(), kind, format, args...))
}

// Axis checks an axis of an input and counts it from the start.
func (s *Inference) Axis(input, axis int) int {
	return array.CheckAxis(s.op.Name(), axis, s.In[input].Shape)
}

// commonFloat brings the inputs from the given one on to their common dtype, which
// it returns. Integers are refused: they are usually pixels or labels, given by mistake.
func (s *Inference) commonFloat(from int) (dtype array.DType) {
	for _, in := range s.In[from:] {
		if !in.DType.IsFloat() {
			s.Fail(errs.ErrDType, "got %v of shape %v, want "+array.FloatNames+"; convert it with As", in.DType, in.Shape)
		}
		dtype = array.Promote(dtype, in.DType)
	}
	for i := from; i < len(s.In); i++ {
		s.Cast(i, dtype)
	}
	return dtype
}

// denseFloats is commonFloat, and also asks for all of the inputs dense.
func (s *Inference) denseFloats(from int) array.DType {
	for i := range s.In {
		s.Dense(i)
	}
	return s.commonFloat(from)
}

// wantShape checks the shape of an input, if there is such an input.
func (s *Inference) wantShape(input int, what string, shape ...int) {
	if input >= 0 && input < len(s.In) && !slices.Equal(s.In[input].Shape, shape) {
		s.Fail(errs.ErrShape, "the %s has shape %v, want %v for an input of shape %v", what, s.In[input].Shape, slices.Clone(shape), s.In[0].Shape)
	}
}

// wholeNumbers has an input of indexes read as Int64.
func (s *Inference) wholeNumbers(input int, what string) {
	if d := s.In[input].DType; d.IsFloat() || d == array.Bool {
		s.Fail(errs.ErrDType, "the %s are %v, want integers; convert them with As(tensor.Int64)", what, d)
	}
	s.Cast(input, array.Int64)
}
