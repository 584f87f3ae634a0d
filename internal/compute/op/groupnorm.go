package op

import (
	"cmp"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/norm"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// GroupNorm normalises each group of an image's channels, which are axis 1.
type GroupNorm struct {
	Affine
	Epsilon  float64
	Groups   int // or 0 for one to each channel: instance normalisation
	Channels int // that the input must have, or 0 for any number
}

func (o GroupNorm) shape(x []int) attr.GroupNorm {
	return attr.GroupNorm{Size: x[0], Groups: cmp.Or(o.Groups, x[1]), Channels: x[1], Plane: array.Product(x[2:]), Epsilon: o.Epsilon}
}

func (o GroupNorm) Infer(s *Inference) {
	x, name := s.In[0].Shape, o.Name()
	if o.Groups == 0 {
		name = "InstanceNorm"
	}
	refuse := func(format string, args ...any) {
		panic(errs.Errorf(name, errs.ErrShape, "the input has shape %v, "+format, append([]any{x}, args...)...))
	}
	switch {
	case len(x) < 2 || x[1] == 0:
		refuse("want [batch channels ...] with at least one channel")
	case o.Channels != 0 && x[1] != o.Channels:
		refuse("want [batch %d ...]", o.Channels)
	case o.Groups < 0 || o.Groups > 0 && x[1]%o.Groups != 0:
		refuse("whose %d channels do not make %d equal groups", x[1], o.Groups)
	case o.Groups == 0 && array.Product(x[2:]) == 1:
		refuse("want [batch channels ...] with more than one value in each channel of an image")
	}
	o.check(s, x[1])
	s.Result(s.denseFactors(), x)
}

func (GroupNorm) MayOverwrite([]array.Spec) bool { return true }

func (GroupNorm) FreeAxes(in, out []array.Spec) []array.AxisSet {
	return rowsOf(in, out, 1, in[0].Rank()-1)
}

func groupNormCPU[T array.Float](o GroupNorm, r floatRun[T]) {
	weight, bias := o.positions(len(r.In))
	norm.GroupForward(r.Ctx, o.shape(r.In[0].Shape), r.out(0), r.in(0), r.in(weight), r.in(bias))
}

func (o GroupNorm) onGPU(x []int) cuda.RowNorm { return cuda.RowNorm{GroupNorm: o.shape(x)} }

func (o GroupNorm) GPU(r *Run) {
	weight, bias := o.positions(len(r.In))
	o.onGPU(r.In[0].Shape).Forward(r.Stream, r.Out[0], r.In[0], optional(r.In, weight), optional(r.In, bias), r.GPUWork)
}

func (o GroupNorm) GPUWorkspace(in, _ []array.Spec) int64 { return o.onGPU(in[0].Shape).Workspace() }

func (o GroupNorm) Saves(int) Saved      { return o.savesUpTo(1) }
func (o GroupNorm) Backward(b *Backward) { o.backward(b, GroupNormGrad{Of: o}, b.Grad(0), b.Input(0)) }

func (o GroupNorm) Decompose(b *Backward) []Value {
	shape := b.In[0].Shape
	groups := o.shape(shape).Layer()
	y := b.expr(b.Input(0)).reshaped(groups.Rows, groups.Width).standardized(o.Epsilon, 1)
	return o.applied(b, y.reshaped(shape...), along(1, len(shape), shape[1]))
}

// GroupNormGrad takes the gradient of the result, x and any weight. It gives the
// gradients of x, the weight and the bias.
type GroupNormGrad struct{ Of GroupNorm }

func (GroupNormGrad) Infer(s *Inference) { s.affineGrads(s.In[1].Shape[1:2]) }

func (GroupNormGrad) FreeAxes(in, out []array.Spec) []array.AxisSet {
	return rowsOf(in, out, 2, in[0].Rank()-1)
}

func (o GroupNormGrad) CPUWorkspace(in, _ []array.Spec) int64 {
	return 8 * int64(norm.GroupGradWorkspace(o.Of.shape(in[1].Shape)))
}

func groupNormGradCPU[T array.Float](o GroupNormGrad, r floatRun[T]) {
	norm.GroupGrad(r.Ctx, o.Of.shape(r.In[1].Shape), r.out(0), r.out(1), r.out(2), r.in(0), r.in(1), r.in(2), array.Reinterpret[float64](r.Work))
}

func (o GroupNormGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return o.Of.onGPU(in[1].Shape).GradWorkspace()
}

func (o GroupNormGrad) GPU(r *Run) {
	o.Of.onGPU(r.In[1].Shape).Grad(r.Stream, r.Out[0], r.Out[1], r.Out[2], r.In[0], r.In[1], optional(r.In, 2), r.GPUWork)
}
