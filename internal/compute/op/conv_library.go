package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// On a GPU, a convolution is first offered whole to NVIDIA's libraries. If they decline, it takes
// its record's way, in the same workspace, and each tile or slab of that is offered in turn.

// convolutionOf reports false unless o is a convolution, or the gradient of a factor of one.
func convolutionOf(o Op, first, second []int) (ConvGrad, bool) {
	switch o := o.(type) {
	case Conv2D:
		return ConvGrad{Of: convResult, Conv: o.Geometry(first, second), Depth: point}, true
	case Conv2DGrad:
		return ConvGrad{Of: convOperand(o.Input), Conv: o.Conv, Depth: point}, o.Input < 2
	case Conv:
		return o.kernel(first, second), true
	case ConvGrad:
		return o, true
	}
	return ConvGrad{}, false
}

// forLibrary is convolutionOf for factors and a result of one dtype.
func forLibrary(o Op, first, second, out *array.Spec) (cuda.Convolution, bool) {
	if first.DType != out.DType || second.DType != out.DType {
		return cuda.Convolution{}, false
	}
	conv, ok := convolutionOf(o, first.Shape, second.Shape)
	return cuda.Convolution{Computed: int(conv.Of), DType: out.DType, Conv: conv.Conv, Depth: conv.Depth}, ok
}

func libraryWorkspace(o Op, in, out []array.Spec) int64 {
	if len(in) > 1 && len(out) == 1 {
		if conv, ok := forLibrary(o, &in[0], &in[1], &out[0]); ok {
			return conv.Workspace()
		}
	}
	return 0
}

// byLibrary reports whether a library has computed o.
func (r *Run) byLibrary(o Op) bool {
	if len(r.In) < 2 || len(r.Out) != 1 {
		return false
	}
	conv, ok := forLibrary(o, &r.In[0].Spec, &r.In[1].Spec, &r.Out[0].Spec)
	return ok && conv.ByLibrary(r.Stream, byOperand(convOperand(conv.Computed), r.In[0], r.In[1], r.Out[0]), optional(r.In, 2), r.GPUWork)
}
