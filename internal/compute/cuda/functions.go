package cuda

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Func is the source of an element-wise function: C++ expressions in the operands
// p, q, r and s, of type T. Each must be a string literal, for go generate to find, and
// may call what its module in kernels/ defines.
type Func struct {
	Floats   string // computed in the operands' precision: floats.cu, or floats4.cu if it has r or s
	Doubles  string // computed in float64, from up to three floats: doubles.cu
	Integers string // integers.cu
	Bools    string // where it differs from Integers
	Compare  string // of one or two operands of any dtype, giving Bool: compare.cu
	Domain   Domain
}

// A Domain says which operands a function refuses.
type Domain uint8

// The domains.
const (
	NonZeroDivisor   Domain = iota + 1 // among integers
	NonNegativePower                   // among integers
	Probabilities
)

// cases has the expressions that a module's kernels choose from.
type cases struct {
	kernels     *byDType
	expressions []string
}

// A form is a function for one dtype: a kernel, and the case in it.
type form struct {
	kernel *kernel
	code   int32
}

// Forms is a Func that is ready to run.
type Forms struct {
	of     [array.NumDTypes]form
	domain Domain
}

// Forms finds the function's expressions in the kernels.
func (f Func) Forms() *Forms {
	forms := &Forms{domain: f.Domain}
	forms.add(f.Floats, floatsCases, floats4Cases)
	forms.add(f.Doubles, doublesCases)
	forms.add(f.Compare, compareCases)
	forms.add(f.Integers, integersCases)
	forms.add(f.Bools, cases{&byDType{array.Bool: integersKernels[array.Bool]}, integersCases.expressions})
	return forms
}

func (f *Forms) add(expression string, modules ...cases) {
	for _, module := range modules {
		if code := slices.Index(module.expressions, expression); code >= 0 {
			for dtype, k := range module.kernels {
				if k != nil {
					f.of[dtype] = form{k, int32(code)}
				}
			}
			return
		}
	}
	if expression != "" {
		panic("cuda: no kernel has " + expression + "; run go generate ./internal/compute/op")
	}
}

// Map applies a function, or reports false if it has no form for the dtype. The
// operands have that dtype, and are broadcast to out's shape. If it is a half, each of
// them and out may be either half or Float32. One may share memory with
// out only if it has the same layout. The caller has called Check.
func Map(s *Stream, f *Forms, dtype array.DType, out *array.View, in ...Operand) bool {
	if f.of[dtype].kernel == nil {
		return false
	}
	f.of[dtype].apply(s, dtype.Computed(), out, in...)
	return true
}

// Where is Map for the choice, by a Bool operand, between two others.
func Where(s *Stream, out *array.View, in ...Operand) {
	form{kernel: whereKernels.bits(out.DType)}.apply(s, out.DType, out, in...)
}

// Check refuses, in the op's name, operands of the dtype that are outside the function's domain.
func (f *Forms) Check(s *Stream, late *Late, name string, dtype array.DType, in []Operand) {
	switch {
	case f.domain == NonNegativePower && !dtype.IsFloat():
		within(0, math.MaxInt64).requireOf(s, late, in[1], dtype, func(f fault) *errs.Error {
			return errs.Errorf(name, errs.ErrValue, "an integer cannot be raised to the negative power %d; convert it to a float first", f.Int())
		})
	case f.domain == NonZeroDivisor && !dtype.IsFloat():
		rule{rule: notZero}.requireOf(s, late, in[1], dtype, func(fault) *errs.Error {
			return errs.Errorf(name, errs.ErrValue, "integer division by zero")
		})
	case f.domain == Probabilities:
		rule{rule: probability}.requireOf(s, late, in[0], dtype, func(f fault) *errs.Error {
			return errs.Errorf(name, errs.ErrValue, "the probability %v is not from 0 to 1; for logits use BinaryCrossEntropyWithLogits", f.Float())
		})
		rule{rule: probability}.requireOf(s, late, in[1], dtype, func(f fault) *errs.Error {
			return errs.Errorf(name, errs.ErrValue, "the target %v is not from 0 to 1", f.Float())
		})
	}
}
