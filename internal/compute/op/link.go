package op

import (
	"cmp"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// LinkOf returns an op as a GPU runs it in a chain of element-wise ops, or false if it cannot.
// The views need no memory.
func LinkOf(o Op, in []array.View, out array.Spec) (cuda.Link, bool) {
	switch o := o.(type) {
	case Map:
		constants := make([]array.Scalar, o.Func.arity)
		for operand := range constants {
			if o.isConstant(operand) {
				constants[operand] = o.constant(operand, in[0].DType)
			}
		}
		if o.Func.rule == selecting {
			return cuda.WhereLink(out.DType, constants)
		}
		r := Run{In: in, Out: []array.View{{Spec: out}}}
		dtype := cmp.Or(r.half(), in[0].DType)
		return o.gpuForms(dtype).Link(dtype, out.DType, constants)
	case Cast, Clone:
		link, ok := cuda.CopyLink(out.DType, in[0].DType)
		rank := in[0].Rank()
		return link, ok && (rank == 0 || in[0].Strides[rank-1] <= 1) // a transposition has a better kernel
	}
	return cuda.Link{}, false
}
