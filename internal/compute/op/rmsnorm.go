package op

import (
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/norm"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// RMSNorm divides by the root of the mean square over the last axes, which have the
// given shape.
type RMSNorm struct {
	Weight  bool // it is the second input
	Epsilon float64
	Shape   []int
}

// centred returns the layer norm with the same inputs.
func (o RMSNorm) centred() LayerNorm {
	return LayerNorm{Affine: Affine{Weight: o.Weight}, Epsilon: o.Epsilon, Shape: o.Shape}
}

func (o RMSNorm) layer(x []int) attr.LayerNorm {
	l := o.centred().layer(x)
	l.Uncentred = true
	return l
}

func (o RMSNorm) Infer(s *Inference)           { o.centred().Infer(s) }
func (RMSNorm) MayOverwrite([]array.Spec) bool { return true }

func rmsNormCPU[T array.Float](o RMSNorm, r floatRun[T]) {
	weight, _ := o.centred().positions(len(r.In))
	norm.LayerForward(r.Ctx, o.layer(r.In[0].Shape), r.out(0), r.in(0), r.in(weight), nil)
}

func (o RMSNorm) GPU(r *Run) {
	weight, _ := o.centred().positions(len(r.In))
	cuda.LayerNorm(o.layer(r.In[0].Shape)).Forward(r.Stream, r.Out[0], r.In[0], optional(r.In, weight), array.View{}, r.GPUWork)
}

func (o RMSNorm) GPUWorkspace(in, out []array.Spec) int64 { return o.centred().GPUWorkspace(in, out) }

func (o RMSNorm) FreeAxes(in, out []array.Spec) []array.AxisSet {
	return rowsOf(in, out, 1, len(o.Shape))
}

func (o RMSNorm) Saves(input int) Saved { return o.centred().Saves(input) }

func (o RMSNorm) Backward(b *Backward) {
	o.centred().backward(b, RMSNormGrad{Of: o}, b.Grad(0), b.Input(0))
}

func (o RMSNorm) Decompose(b *Backward) []Value {
	return o.centred().applied(b, b.expr(b.Input(0)).overRMS(o.Epsilon, lists.Range(-len(o.Shape), 0)...), o.Shape)
}

// RMSNormGrad takes the gradient of the result, x and any weight. It gives the
// gradients of x and the weight.
type RMSNormGrad struct{ Of RMSNorm }

func (o RMSNormGrad) Infer(s *Inference) {
	dtype := s.denseFactors()
	s.Result(s.In[1].DType, s.In[1].Shape)
	s.Result(dtype, o.Of.Shape)
}

func (o RMSNormGrad) FreeAxes(in, out []array.Spec) []array.AxisSet {
	return rowsOf(in, out, 2, len(o.Of.Shape))
}

func (o RMSNormGrad) CPUWorkspace(in, _ []array.Spec) int64 {
	return int64(in[1].DType.Size()) * int64(norm.LayerGradWorkspace(o.Of.layer(in[1].Shape)))
}

func rmsNormGradCPU[T array.Float](o RMSNormGrad, r floatRun[T]) {
	norm.LayerGrad(r.Ctx, o.Of.layer(r.In[1].Shape), r.out(0), r.out(1), nil, r.in(0), r.in(1), r.in(2), r.work())
}

func (o RMSNormGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.LayerNorm(o.Of.layer(in[1].Shape)).GradWorkspace()
}

func (o RMSNormGrad) GPU(r *Run) {
	cuda.LayerNorm(o.Of.layer(r.In[1].Shape)).Grad(r.Stream, r.Out[0], r.Out[1], array.View{}, r.In[0], r.In[1], optional(r.In, 2), r.GPUWork)
}
